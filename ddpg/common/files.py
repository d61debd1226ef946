"""Reading with clear errors, and writing all or nothing."""

import codecs
import contextlib
import importlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ddpg.common import limits
from ddpg.errors import InputError, MissingFileError

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".ddpg-partial"


def as_path(path: PathLike) -> Path:
    """The path with `~` expanded."""
    # Unlike Path.expanduser, this leaves `~name` alone when there is no such user.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def natural_order(name: PathLike) -> list[str | int]:
    """A sort key that puts `part_2` before `part_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(name)))]


@contextlib.contextmanager
def _reading(path: PathLike) -> Iterator[Path]:
    try:
        yield as_path(path)
    except FileNotFoundError:
        raise MissingFileError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def require_size(path: PathLike, limit: int, way_out: str = "") -> int:
    """The file's size in bytes, which may not pass the limit."""
    with _reading(path) as file:
        size = file.stat().st_size
    limits.require_within(limit, size, "bytes", path, way_out)
    return size


def read_bytes(path: PathLike, limit: int = -1) -> bytes:
    """The file's first `limit` bytes, or all of them."""
    with _reading(path) as file, file.open("rb") as stream:
        return stream.read(limit)


def line_lengths(path: PathLike, longest: int) -> Iterator[int]:
    """The characters in each line of a text file, which is never held whole. A line past `longest` comes in pieces.

    The zeros with which a logger or a crash fills a file up do not count.
    """
    encoding = json.detect_encoding(read_bytes(path, 4))
    with _reading(path) as file, file.open(encoding=encoding, errors="replace") as stream:
        for line in iter(partial(stream.readline, longest + 1), ""):
            yield len(line.rstrip("\n\0"))


def read_text(path: PathLike, limit: int = -1) -> str:
    """A text file's content, from UTF-8, UTF-16, UTF-32 or a Western code page."""
    from bs4.dammit import UnicodeDammit  # --help does not wait for it

    data = read_bytes(path, limit)
    if data in (b"", codecs.BOM_UTF8):  # it would warn of these
        return ""
    return UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252", "cp850"]).unicode_markup or ""


def check_format(path: PathLike, version: object, newest: int) -> None:
    """Refuse a file whose format `version` is later than the `newest` that this ddpg reads."""
    if not isinstance(version, int) or version > newest:
        raise InputError(f"{path}: has format version {version}, but this ddpg reads up to {newest}; upgrade ddpg")


def write_atomically(path: PathLike, data: bytes, *, durable: bool = False) -> None:
    """Write a file so that a crash leaves the old one or the whole new one. `durable` outlasts a power cut."""
    path = as_path(path)
    unfinished = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with unfinished.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                _sync(file.fileno())
        replace(unfinished, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        if isinstance(error, OSError):
            error.filename = str(path)
        raise
    if durable:
        _sync_folder(path.parent)


def replace(source: Path, target: Path) -> None:
    """Rename a file over another, with retries: Windows refuses while a viewer or a virus scanner has it open."""
    for seconds in (0.01, 0.05, 0.2, 0.5, 1.0):
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    with contextlib.suppress(ImportError, AttributeError, OSError):  # on macOS, that stops at the drive's cache
        fcntl: Any = importlib.import_module("fcntl")
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def write_output(path: PathLike, data: bytes) -> Path:
    """Write a file that the user named, making its folder."""
    path = as_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    return path


def require_writable(path: PathLike) -> None:
    """Refuse, before any work is done, a file that `write_output` could not write."""
    target = as_path(path).absolute()
    try:
        if target.is_dir():
            raise InputError(f"{path}: cannot be written: it is a folder")
        folder = next(parent for parent in target.parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def figure_format(path: PathLike) -> str:
    """The image format that a figure's name asks for."""
    suffix = as_path(path).suffix.lower().lstrip(".")
    if suffix not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: a figure's name should end in .png, .svg or .pdf")
    return suffix


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Windows and some network drives cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_fmu(name: object) -> bool:
    """Whether a plant's name is that of an FMU's file."""
    return isinstance(name, str) and name.lower().endswith(".fmu")


def is_twin(name: object) -> bool:
    """Whether a plant's name is that of a twin's file."""
    return isinstance(name, str) and name.lower().endswith(".twin")
