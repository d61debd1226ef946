"""Decorators that compile loops over arrays with numba, and cache the result."""

import logging
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache

log = logging.getLogger("ddpg")
Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled functions never allocate, so they can do without numba's reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def helper(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and cache it. Nothing in it checks bounds."""
    # numba only watches a function's own file, but kernels inline helpers from those beside it.
    neighbours = sorted(Path(function.__code__.co_filename).parent.glob("*.py"))
    function.__qualname__ += f"_{zlib.crc32(b''.join(file.read_bytes() for file in neighbours)):08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    """numba's cache, except that a damaged file or a full disk only costs a compilation, and old versions go."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._version = function.__qualname__[-8:]
        self._versions = f"{Path(function.__code__.co_filename).stem}.*{function.__name__}_{'[0-9a-f]' * 8}-*.nb[ic]"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling fails in many ways
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)
            for file in Path(self.cache_path).glob(self._versions):
                if self._version not in file.name:
                    file.unlink()


@numba.extending.intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """For kernels: start to load the entry at this flat index of an array into the cache, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        options = [cgutils.int32_t(value) for value in (0, 2, 1)]  # to be read, into the second level, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(option.type for option in options)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *options])

    return numba.void(array, numba.intp), emit


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: object) -> None:
        if not self.announced:
            self.announced = True
            log.info("Compiling for this CPU. This takes some seconds, and later runs reuse the result.")

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say so once if anything inside has to be compiled."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
