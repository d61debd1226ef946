"""CSV logs with one step a row, as spreadsheets and loggers save them."""

import codecs
import contextlib
import csv
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.cells import could_be_thousands, decimal_mark, is_comment, to_number
from ddpg.config.yaml_files import encoding_of
from ddpg.data.episodes import Episode
from ddpg.data.files import COLUMN_OPTIONS, FileReader
from ddpg.data.steps import Steps, checked, split_episodes
from ddpg.errors import InputError, suggestion

SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 200
_STEPS_AT_ONCE = 5000
_TRUE = {"1", "true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero", "ja"}
_FALSE = {"", "0", "false", "f", "no", "n", "falsch", "faux", "falso", "nein"}


class TableReader(FileReader):
    def read_file(self, file: Path) -> Iterator[Episode]:
        wanted = {
            option: [str(name) for name in (names if isinstance(names, list) else [names])]
            for option in COLUMN_OPTIONS
            if (names := self.options.get(option)) is not None
        }
        table = _Table(file, wanted)
        self.ends_are_ambiguous = "done" in wanted and not wanted.keys() & {"terminated", "truncated"}
        decimal = self.options.get("decimal") or table.find_decimal_mark()
        yield from split_episodes(self._chunks(table, decimal), f"{file}, row", self.time_limit)

    def _chunks(self, table: "_Table", decimal: str) -> Iterator[Steps]:
        rows = table.rows()
        while chunk := list(itertools.islice(rows, _STEPS_AT_ONCE)):
            steps: dict[str, Any] = {"row": [number for number, *_ in chunk]}
            # A log without ends is one long episode, unless its user says how long they are.
            if "episode" in table.places or "max_episode_steps" not in self.options:
                steps["episode"] = np.array([episode for *_, episode in chunk], object)
            for option, places in ((name, own) for name, own in table.places.items() if name != "episode"):
                steps[option] = [
                    [table.value(option, cells, place, number, decimal) for place in places]
                    for number, cells, _ in chunk
                ]
            if "done" in steps:  # any end; the other flag, if there is one, says which kind
                done = np.array(steps.pop("done"))
                if "terminated" in steps:
                    steps["truncated"] = done & ~np.array(steps["terminated"]) | steps.get("truncated", False)
                else:
                    steps["terminated"] = done & ~np.array(steps.get("truncated", False))
            yield checked(steps, f"{table.file}, row")


class _Table:
    """A file's header, found by looking for the named columns, and the rows under it."""

    def __init__(self, file: Path, wanted: dict[str, list[str]]) -> None:
        self.file, self.encoding = file, _encoding(file)
        with file.open(encoding=self.encoding, errors="replace", newline="") as text:
            lines = list(itertools.islice(text, _HEADER_WITHIN))
        names = {_key(name) for own in wanted.values() for name in own}
        candidates = [
            (number, separator, _trimmed(next(_reader([line], separator), [])))
            for number, line in enumerate(lines)
            for separator in _SEPARATORS
        ]
        if not candidates:
            raise InputError(f"{file}: is empty")
        # The first row with the most named columns; among its separators, the one that is most common there.
        self.skip, self.separator, self.header = max(
            candidates, key=lambda c: (len(names & set(map(_key, c[2]))), c[1] != " " and len(c[2]) > 1, -c[0])
        )
        keys = [_key(cell) for cell in self.header]
        if missing := [option for option in ("observations", "actions", "rewards") if option not in wanted]:
            raise InputError(
                f"{file}: name its columns for {', '.join(missing)} in data.input_config, as in "
                f"{{observations: [x, v], actions: [u], rewards: r}}. It has: {', '.join(self.header):.300}"
            )

        def place_of(name: str) -> int:
            if self.header.count(name) == 1:  # v and V may both be columns
                return self.header.index(name)
            if keys.count(_key(name)) != 1:
                cause = "more than once" if _key(name) in keys else f"nowhere{suggestion(name, self.header)}"
                raise InputError(f"{file}, row {self.skip + 1}: the column {name} appears {cause}")
            return keys.index(_key(name))

        self.places = {option: [place_of(name) for name in own] for option, own in wanted.items()}
        self.numeric = [place for option in COLUMN_OPTIONS[:4] for place in self.places.get(option, ())]

    def rows(self) -> Iterator[tuple[int, list[str], str]]:
        """Each step's row number, cells and episode, past empty rows, comments and a row of units.

        An empty episode cell continues the one above, and a repeated header begins another log.
        """
        width, logs, label = None, 0, ""
        (episode, *_) = self.places.get("episode", [None])
        with self.file.open(encoding=self.encoding, errors="replace", newline="") as text:
            reader = _reader(itertools.islice(text, self.skip + 1, None), self.separator)
            for raw in reader:
                cells, number = _trimmed(raw), self.skip + 1 + reader.line_num
                logs += cells == self.header
                if not cells or cells == self.header:
                    continue
                if is_comment(cells[0]) and not (episode == 0 and re.fullmatch(r"#\S+", cells[0]) and cells[1:]):
                    continue
                cells += [""] * (len(self.header) - len(cells))
                if width is None and _are_units([cells[place] for place in self.numeric]):
                    continue
                width = width or len(raw)
                if len(cells) > len(self.header) or len(raw) < min(width, len(self.header)):
                    raise InputError(
                        f"{self.file}, row {number}: has {len(raw)} cells, but the header has {len(self.header)}"
                    )
                label = label if episode is None else cells[episode] or label
                yield number, cells, f"{logs} {label}"

    def find_decimal_mark(self) -> str:
        """From the first number that leaves no doubt, which `1,234` does not."""
        doubt = None
        for number, cells, _ in self.rows():
            for text in (cells[place] for place in self.numeric):
                if (mark := decimal_mark(text)) and not could_be_thousands(text):
                    return mark
                if mark == "," or (mark and self.separator == ";"):
                    doubt = doubt or f"{self.file}, row {number}: {text} could be a decimal or a number of thousands"
        if doubt:
            raise InputError(f"{doubt}; set data.input_config.decimal to '.' or ','")
        return "."

    def value(self, option: str, cells: list[str], place: int, number: int, decimal: str) -> Any:
        text = cells[place]
        is_flag = option in ("terminated", "truncated", "done")
        if is_flag and text.lower() in _TRUE | _FALSE:
            return text.lower() in _TRUE
        with contextlib.suppress(ValueError):
            if math.isfinite(value := to_number(text, decimal)) or not is_flag:
                return value != 0 if is_flag else value
        found = f"is {text!r:.40}, not a number with the decimal mark {decimal!r}" if text else "is empty"
        raise InputError(f"{self.file}, row {number}: {self.header[place]} {found}")


def _are_units(cells: list[str]) -> bool:
    """Words such as `m/s`; `1` is a unit too, but no other number is, nor `nan`."""
    is_number = [bool(re.fullmatch(r"[-+\u2212]?([\d.,\s]*\d[\d.,]*(e[-+]?\d+)?|nan|inf)", c, re.I)) for c in cells]
    return not all(is_number) and all(cell == "1" for cell, number in zip(cells, is_number, strict=True) if number)


def _reader(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.lstrip("#\ufeff").strip().casefold())


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip().strip("\x1a") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _encoding(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(100_000)
    try:
        codecs.getincrementaldecoder(encoding_of(start))().decode(start)
    except UnicodeDecodeError:
        return "cp1252"
    return encoding_of(start)
