"""Finding a table's header and separator among its first lines, and the name and the unit in a heading."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import product
from statistics import median_high
from typing import NamedTuple

from ddpg.common import limits

NUMBER = re.compile(r"[-+\u2212\u2013]?([\d.,\s]*\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
# A date or a time of day, somewhere in a cell.
CLOCK = re.compile(r"\d:\d\d|\b\d{1,4}([-./])\d\d?\1\d{1,4}\b|\d[-. ]+[A-Za-z]{3,9}[-., ]+\d\d|[a-z] \d\d?, \d{4}")
_ONE_NUMBER = re.compile(
    r"'?[-+\u2212\u2013]?(\d{1,3}([., \xa0\u202f']\d{3})+|\d*)([.,]\d+|\.)?(?<=[\d.])([eE][-+]?\d+)?"
)
_ONE_TIME = re.compile(r"([^;|\t,]|,(?= \d{4}| \d\d?:| [A-Z])|(?<=:\d\d),(?=\d{3}$)){4,40}")
_UNIT = re.compile(r"(?:\[(?![\d, ]+\])([^][]*)\]|\((?![\d, ]+\))([^()]*)\))$")  # the 1 of `x[1]` is an index
_TYPED_UNIT = re.compile(r"(?<=\d)( ?[%\xb0][CF]?| [A-Za-z/]{1,5})$")


class Header(NamedTuple):
    row: int  # from 1; the row above the data if there is no header
    separator: str
    names: list[str]


def key(name: str) -> str:
    """What is left of a name without its letter case, and with one kind of space."""
    return re.sub(r"[\s_-]+", " ", name.lstrip("#\ufeff").strip().casefold())


def name_and_unit(heading: str) -> tuple[str, str]:
    """`level` and `m`, for `level [m]` or `level (m)`."""
    heading = " ".join(heading.lstrip("#%\ufeff").replace("\uff08", "(").replace("\uff09", ")").split())
    unit = _UNIT.search(heading)
    if not unit or not unit.start():
        return heading, ""
    return heading[: unit.start()].strip(), (unit[1] or unit[2] or "").strip()


def places_of(name: str, headings: list[str]) -> list[int]:
    """The headings that a name stands for: those spelt like it, or else in any case, or else without their unit."""
    bare, unit = name_and_unit(name)
    parts = list(map(name_and_unit, headings))
    spellings = (
        [heading == name for heading in headings],
        [own == bare and unit in ("", own_unit) for own, own_unit in parts],
        [key(own) == key(bare) and key(unit) in ("", key(own_unit)) for own, own_unit in parts],
    )
    return next(([place for place, fits in enumerate(each) if fits] for each in spellings if any(each)), [])


def splits(head: list[str], separators: str) -> Iterator[Header]:
    """Each line as a header, under each separator. Title rows and decimal commas mislead `csv.Sniffer`."""
    for (row, line), separator in product(enumerate(head, start=1), separators):
        reader = csv.reader([line[: limits.HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True)
        cells = [cell.strip() for cell in next(reader)]
        while cells and not cells[-1]:
            cells.pop()
        if separator == " " and cells[:1] in (["#"], ["%"]) and not any(map(NUMBER.fullmatch, cells)):
            del cells[0]  # as numpy and MATLAB mark a header
        yield Header(row, separator, cells)


def header_with(names: Iterable[str], head: list[str], separators: str) -> Header:
    """The first row that has most of these names."""
    keys = set(map(key, names))

    def fit(header: Header) -> tuple[int, bool]:
        return len(keys.intersection(map(key, header.names))), header.separator != " " and len(header.names) > 1

    return max(splits(head, separators), key=fit)


def header_above_data(names: Iterable[str], head: list[str], separators: str) -> Header | None:
    """The header of a table of several columns, which may have none of these names. None if there are no data.

    The data are the rows of numbers and times. If no row above them is a header, the columns are named by number.
    """
    data = max((_data_rows(head, separator) for separator in separators), key=_value_characters)
    if not data:
        return None
    separator = data[0].separator
    width = median_high(len(row.names) for row in data)
    above = [row for row in splits(head[: data[len(data) // 2].row - 1], separator) if _is_words(row.names)]
    spaced = [Header(row.row, separator, cells) for row in above for cells in _spaced_headings(head[row.row - 1])]
    above += [row for row in spaced if len(row.names) == width and (separator == " " or head[row.row - 1][0] == "#")]
    first = next(row for row in data if len(row.names) >= width)
    wanted = {key(name_and_unit(name)[0]) for name in names if not name.isdecimal()}

    def fit(header: Header) -> tuple[int, bool, int]:
        found = wanted.intersection(key(name_and_unit(name)[0]) for name in header.names)
        return len(found), len(header.names) == width, sum(map(bool, header.names))

    headers = [row for row in above if fit(row)[0] or (row.row < first.row and len(row.names) >= width)]
    if headers:
        return max(headers, key=fit)
    numbers = [str(place) for place in range(max(len(row.names) for row in data))]
    if first.names in (numbers, ["", *numbers[:-1]]):  # as pandas writes columns without names
        return Header(first.row, separator, numbers)
    # A capture of a serial port may begin in the middle of a line.
    whole = next((row for row in data if head[row.row - 1].count(separator) >= width - 1), first)
    return Header(whole.row - 1, separator, numbers)


def _is_value(cell: str) -> bool:
    is_time = CLOCK.search(cell) and _ONE_TIME.fullmatch(cell) and not cell.endswith(",")
    return bool(is_time or _ONE_NUMBER.fullmatch(_TYPED_UNIT.sub("", cell)))


def _is_words(cells: list[str]) -> bool:
    return sum(map(_is_value, cells)) < min(2, sum(map(bool, cells)))


def _data_rows(head: list[str], separator: str) -> list[Header]:
    return [row for row in splits(head, separator) if sum(map(_is_value, row.names)) >= 2]


def _value_characters(rows: list[Header]) -> int:
    """The right separator leaves most digits in cells that are values."""
    return sum(sum(map(str.isdigit, cell)) for row in rows for cell in row.names if _is_value(cell))


def _spaced_headings(line: str) -> list[list[str]]:
    """Where spaces separate, a heading may still have one: before its unit, or if several lie between headings."""
    line = line[: limits.HEADER_CHARACTERS].strip("#% ")
    return [re.split(r" {2,}", line), re.split(r" +(?![ \[(])", line)]
