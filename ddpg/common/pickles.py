"""Pickles of plain data, read without running anything that they name."""

import collections
import io
import math
import pickle
import re
from typing import Any, ClassVar

import numpy as np

from ddpg.common.files import PathLike, read_bytes, write_atomically
from ddpg.errors import DamagedFileError, InputError, summarize


def pkl_dump(data: Any, fname: PathLike) -> None:
    """Write a pickle, all or nothing.

    Args:
        data: Anything that can be pickled.
        fname: The file to write.
    """
    write_atomically(fname, pickle.dumps(data, protocol=4))


def pkl_load(fname: PathLike, trusted: bool = False) -> Any:
    """Load a pickle.

    Args:
        fname: The file.
        trusted: Whether it may run code. Otherwise only plain containers, deques and numpy data load.
    """
    data = read_bytes(fname)
    try:
        return pickle.loads(data) if trusted else plain_loads(data)
    except RefusedError as error:
        raise InputError(
            f"{fname}: refused, because it holds {error}, which is not plain data and could run code. "
            "If you wrote it yourself, read it with pkl_load(fname, trusted=True)"
        ) from None
    except Exception as error:
        raise DamagedFileError(f"{fname}: is damaged, cut off or not a pickle ({summarize(error):.200})") from None


def plain_loads(data: bytes) -> Any:
    """Unpickle plain data, and raise `RefusedError` at anything else."""
    return _PlainUnpickler(io.BytesIO(data), encoding="latin1").load()


class RefusedError(pickle.UnpicklingError):
    """The pickle names something that is not data."""


# numpy's own constructors trust their arguments, and crash the process on crafted ones. These check them.
def _dtype(code: Any, *_: Any) -> np.dtype[Any]:
    if not (isinstance(code, str) and re.fullmatch(r"[biufcOSU][0-9]{1,6}", code)):
        raise RefusedError(f"the numpy type {code!r:.40}")
    return np.dtype("O" if code[0] == "O" else code, False, True)


def _from_buffer(buffer: Any, dtype: Any, shape: Any = (), order: Any = "C", axes: Any = None) -> np.ndarray:
    flat = np.frombuffer(buffer.encode("latin1") if isinstance(buffer, str) else buffer, dtype).copy()
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _scalar(dtype: Any, buffer: Any) -> Any:
    return dtype.type() if dtype.itemsize == 0 else _from_buffer(buffer, dtype)[()]


def _bytes(text: Any = b"", encoding: Any = "latin1") -> bytes:
    return text if isinstance(text, bytes) else str.encode(text, "latin1")


_ALLOWED: dict[str, Any] = {
    **{f"builtins.{kind.__name__}": kind for kind in (set, frozenset, list, tuple, dict, complex, int, float)},
    "builtins.bytes": _bytes,
    "builtins.bytearray": lambda *args: bytearray(_bytes(*args)),
    "_codecs.encode": _bytes,
    "collections.deque": collections.deque,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    "numpy.dtype": _dtype,
    "numpy.ndarray": None,
    "numpy._core.multiarray._reconstruct": lambda *_: np.empty(0, np.int8),
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
}


class _PlainUnpickler(pickle._Unpickler):
    """An unpickler of plain data. It builds on the Python one, since only its instructions can be replaced."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    read: Any

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}".replace("numpy.core.", "numpy._core.").replace("__builtin__.", "builtins.")
        if path not in _ALLOWED:
            raise RefusedError(f"{module}.{name}"[:100])
        return _ALLOWED[path]

    def load_build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, np.dtype):
            own_state: Any = target.newbyteorder(state[1]).__reduce__()
            target.__setstate__(own_state[2])  # type: ignore[attr-defined]
        elif isinstance(target, np.ndarray):
            shape, dtype, _, content = state[-4:]
            if len(content) != math.prod(map(int, shape)) * (1 if dtype.hasobject else dtype.itemsize):
                raise ValueError("an array's data does not match its shape")
            target.__setstate__(state)
        elif not isinstance(target, collections.OrderedDict):
            raise RefusedError(f"attributes for a {type(target).__name__}")

    def load_bytearray8(self) -> None:
        # The original allocates the stated length before it finds out whether the file is that long.
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch[pickle.BUILD[0]] = load_build
    dispatch[pickle.BYTEARRAY8[0]] = load_bytearray8


class Inert:
    """Stands for any class or function that a pickle names, and for what those would give. It only keeps its state."""

    state: Any = None

    def __init__(self, *_: Any) -> None:
        pass


class _InertUnpickler(_PlainUnpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(_PlainUnpickler.dispatch)

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except RefusedError:
            return Inert

    def load_build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, Inert):
            target.state = self.stack.pop()
        else:
            super().load_build()

    dispatch[pickle.BUILD[0]] = load_build


def inert_loads(data: bytes) -> Any:
    """Unpickle data with an `Inert` in place of each object that is not plain data."""
    return _InertUnpickler(io.BytesIO(data), encoding="latin1").load()
