"""Opening any torch file as data. Nothing in one is ever run, and there is no unsafe way to fall back on."""

import io
import json
import re
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from ddpg.common import limits
from ddpg.common.files import PathLike, read_bytes, require_size
from ddpg.common.formats import require_format
from ddpg.errors import DamagedFileError, InputError

_RESAVE = "In the environment that made it, load it and save just the tensors: torch.save(network.state_dict(), FILE)"
# Checkpoints often keep scores or counters beside the weights. These load as empty stand-ins.
_IGNORED = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *("numpy.dtype", "numpy.ndarray", "collections.deque", "argparse.Namespace"),
)


class TorchFile(NamedTuple):
    content: Any
    sb3: dict[str, Any] | None = None  # the readable settings of a Stable-Baselines3 zip


class Ignored:
    """Stands in for an object that is not loaded."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def open_torch_file(path: PathLike) -> TorchFile:
    kind = require_format(path, "weights that can be read", "sb3", "torch", "pickle")
    size = require_size(path, limits.FILE_BYTES, _RESAVE)
    file = _opened(path, kind)
    limits.require_within(limits.most_unpacked(size), _claimed_bytes(file.content), "bytes in its tensors", path)
    return file


def _claimed_bytes(content: Any) -> int:
    """What its tensors take once each is copied. One that repeats a number takes next to nothing in the file."""
    total = 0
    entered = set()
    pending = [content]
    while pending:
        node = pending.pop()
        if isinstance(node, torch.Tensor):
            total += node.numel() * node.element_size()
        elif isinstance(node, Mapping | list | tuple) and id(node) not in entered:
            entered.add(id(node))
            pending += node.values() if isinstance(node, Mapping) else node
    return total


def _opened(path: PathLike, kind: str | None) -> TorchFile:
    data = read_bytes(path)
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                _check_archive(path, archive, len(data))
                if kind == "sb3":
                    return TorchFile(_load(archive.read("policy.pth")), json.loads(archive.read("data")))
        return TorchFile(_load(data))
    except InputError:
        raise
    except Exception as error:
        if named := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise InputError(
                f"{path}: refused, because it holds the Python object {named[1]}, "
                f"whose loading could run code. {_RESAVE}"
            ) from None
        if kind == "pickle" and data.endswith(b"."):
            raise InputError(f"{path}: is a pickle, such as scores, and not a torch file. {_RESAVE}") from None
        cause = "is empty" if not data else "is cut off, damaged or not a weights file"
        raise DamagedFileError(f"{path}: {cause} ({type(error).__name__})") from None


def _check_archive(path: PathLike, archive: zipfile.ZipFile, size: int) -> None:
    unpacked = sum(entry.file_size for entry in archive.infolist())
    limits.require_within(limits.most_unpacked(size), unpacked, "bytes once it is unpacked", path)
    # torch does not look at the checksums, so a changed byte would load as a changed weight.
    if archive.testzip() or any(entry.external_attr & 0x10 and entry.file_size for entry in archive.infolist()):
        raise zipfile.BadZipFile("a checksum does not match")


def _load(data: bytes) -> Any:
    stand_ins: Any = [(Ignored, name) for name in _IGNORED]
    with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(stand_ins):
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
