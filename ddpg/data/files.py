"""What the readers of files share: their options, and the guard against files that expand without end."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ddpg.common import limits
from ddpg.common.formats import require_format
from ddpg.common.imports import import_module
from ddpg.data.episodes import Episode
from ddpg.data.interfaces import InputReader, IOContext
from ddpg.errors import DamagedFileError, InputError, suggestion, summarize

COLUMN_OPTIONS = (
    *("observations", "actions", "rewards", "next_observations"),
    *("terminated", "truncated", "done", "episode"),
)
_INPUT_CHOICES = {"decimal": (".", ","), "done_means": ("terminated", "truncated")}
_INPUT_COUNTS = ("max_episode_steps", "max_expanded_bytes")
_INPUT_OPTIONS = (*COLUMN_OPTIONS, *_INPUT_CHOICES, *_INPUT_COUNTS, "action_low", "action_high")


class FileReader(InputReader):
    """Reads `files` in turn. Any failure of a parser becomes an error that names the file."""

    # The keys in common/formats.py that it may meet.
    formats: tuple[str, ...] = ("text", "zip", "npz", "hdf5", "parquet", "packed")

    def __init__(self, ioctx: IOContext, files: list[Path]) -> None:
        super().__init__(ioctx)
        self.files = files
        self.options: dict[str, Any] = ioctx.input_config

    def __iter__(self) -> Iterator[Episode]:
        for file in self.files:
            require_format(file, "recorded steps in this format", *self.formats)
            with naming(str(file)):
                yield from self.read_file(file)

    def read_file(self, file: Path) -> Iterator[Episode]:
        raise NotImplementedError

    @property
    def time_limit(self) -> int | None:
        return time_limit_of(self.ioctx)

    def expansion_limit(self, packed: int) -> int:
        """The most bytes that this many packed ones may expand to."""
        return int(self.options.get("max_expanded_bytes") or limits.most_unpacked(packed))

    def check_expansion(self, where: str | Path, packed: int, expanded: int) -> None:
        if expanded > (limit := self.expansion_limit(packed)):
            raise InputError(
                f"{where}: expands from {packed:,} bytes past the limit of {limit:,}; "
                "if you trust it, raise data.input_config.max_expanded_bytes"
            )

    def check_zip(self, file: Path, archive: zipfile.ZipFile) -> None:
        """Refuse an archive that declares too large a content. Python's zipfile never unpacks more than that."""
        self.check_expansion(file, file.stat().st_size, sum(member.file_size for member in archive.infolist()))


def check_options(options: dict[str, Any]) -> None:
    """Raise if `data.input_config` has an option or a value that the built-in readers do not know."""
    problems = []
    for key, value in options.items():
        if key not in _INPUT_OPTIONS:
            problems.append(f"{key} is not an option of the built-in readers{suggestion(key, _INPUT_OPTIONS)}")
        elif key in _INPUT_CHOICES and value not in _INPUT_CHOICES[key]:
            problems.append(f"{key} should be {' or '.join(map(repr, _INPUT_CHOICES[key]))}")
        elif key in _INPUT_COUNTS and not (isinstance(value, int | float) and 1 <= value < 1e18):
            problems.append(f"{key} should be a positive number")
    if problems:
        raise InputError("\n".join(f"data.input_config.{problem}" for problem in problems))


def time_limit_of(ioctx: IOContext) -> int | None:
    """The time limit that the data was recorded with, if it is known."""
    stated = ioctx.input_config.get("max_episode_steps") or ioctx.config.env.max_episode_steps
    return int(stated) if stated else getattr(ioctx.worker, "time_limit", None)


@contextmanager
def naming(where: str) -> Iterator[None]:
    """Turn a parser's exception into an error that names the place in the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise DamagedFileError(
            f"{where}: is cut off, damaged or not in this format ({summarize(error):.200})"
        ) from None


def check_hdf5(reader: FileReader, file: Path, group: Any) -> None:
    """Refuse a group that reaches into other files, or that holds far more than the file's size."""
    h5py = import_module("h5py", str(file))
    expanded = 0
    groups = [(group, 0)]
    entered = set()
    while groups:
        group, depth = groups.pop()
        limits.require_within(limits.DEPTH, depth, "levels of groups", file)
        for name in group:
            is_local = isinstance(group.get(name, getlink=True), h5py.HardLink) and group[name].id not in entered
            if is_local and isinstance(item := group[name], h5py.Group):
                entered.add(item.id)
                groups.append((item, depth + 1))
            elif not is_local or item.external or item.is_virtual:
                raise InputError(f"{file}: {name} is a link or lies in another file, which is not followed")
            else:
                expanded += item.nbytes
    reader.check_expansion(file, file.stat().st_size, expanded)
