"""Reading CSV files and spreadsheets as people and loggers save them, and writing CSV that is safe to open.

pandas reads the columns. This module finds what pandas has to be told: the decimal mark and the rows that hold data.
`headers.py` finds the header and the separator.
"""

import csv
import io
import logging
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddpg.common import limits
from ddpg.common.files import PathLike, line_lengths, read_text, require_size
from ddpg.common.headers import NUMBER, Header, header_above_data, header_with, key, name_and_unit, splits
from ddpg.common.limits import HEAD_LINES
from ddpg.common.machine import require_memory
from ddpg.common.spreadsheets import is_spreadsheet, sheet_text
from ddpg.errors import InputError, suggestion

if TYPE_CHECKING:
    import pandas

log = logging.getLogger("ddpg")

BROKEN = "\x1a"  # each cell of a line that a logger cut off or garbled; no other text has it
_COPIES = 4  # of a file, that reading it holds at once, at the least
_SAMPLE_ROWS = 1000
_AMBIGUOUS = re.compile(r"'?[-+\u2212\u2013]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}
_SEPARATORS = ";\t|, "
_CELL_END = "\x1f"  # takes the separator's place, so that no cell needs quotes
_DATE_THEN_TIME = re.compile(rf"(?<=\d){_CELL_END}(?=\d\d?:\d\d)")
_BLANK = f"{_CELL_END} \t\xa0\ufeff"
_SPREADSHEET_ERROR = re.compile(r"#(N/?A|NV|#+|[A-Z/0]+[!?])", re.IGNORECASE)
_TOTAL = re.compile(r"(.* |sub-?)?totals?|(zwischen)?summe|gesamt(ergebnis)?")
_STATISTIC = re.compile(
    r"sum|average|avg|mean|median|min(imum)?|max(imum)?|sd|std|std?[ .]*dev\w*|standard deviation"
    r"|variance|count|mittelwert"
)


Column = str | int  # its name, or its place from 0


class DecimalDoubtError(InputError):
    """No number tells whether a comma or a point is the decimal mark."""


class _Body(NamedTuple):
    data: bytes  # a line of column numbers, and then a line for each row of data
    rows: np.ndarray
    repeated_headers: list[int]
    units: list[str]  # the cells of a row of them, if there is one


class Table:
    """A table's columns by name, indexed by row number. Empty rows, comments, units and totals are left out.

    Args:
        file: The file to read.
        names: Columns to look for. The header is the first row that has most of them, in any letter case.
            With none, the columns are named by their numbers, from "0".
        separators: The characters that may separate cells.
        label: A column of labels. If it is the first, a row that begins with `#1` is data, and not a comment.
        text: The table itself, if `file` only names it.
    """

    def __init__(
        self,
        file: PathLike,
        names: Iterable[str] = (),
        separators: str = _SEPARATORS,
        label: str | None = None,
        text: str | None = None,
    ) -> None:
        self.file = file
        self._text = (table_text(file) if text is None else text).replace("\r\n", "\n").replace("\r", "\n")
        for control in ("\0", "\x1a", _CELL_END):  # a crash can leave zeros, and old tools end a file with Ctrl-Z
            self._text = self._text.replace(control, " ")
        if not self._text:
            raise InputError(f"{file}: is empty")
        self.head = self._text.split("\n", HEAD_LINES)[:HEAD_LINES]
        self.header_row, self._separator, self.names = self._header(list(names), separators)
        row = max(self.header_row, 1)
        limits.require_within(limits.HEADER_CHARACTERS, len(self.head[row - 1]), "characters", f"{file}, row {row}")
        self._has_labels = label is not None and self.has(label) and self._place(label) == 0

    @property
    def has_header(self) -> bool:
        return self.names != [str(place) for place in range(len(self.names))]

    def has(self, name: str) -> bool:
        return key(name) in map(key, self.names)

    @property
    def rows(self) -> np.ndarray:
        """The number of each row of data, from 1, as a spreadsheet shows it."""
        return self._body.rows

    @property
    def sections(self) -> np.ndarray:
        """For each row, how often the header was repeated above it, as it is where logs were joined."""
        return np.searchsorted(self._body.repeated_headers, self.rows)

    @property
    def headings(self) -> list[str]:
        """The names, each with its unit, also where that is in a row below."""
        units = [unit.strip("[]() ") for unit in self._body.units] + [""] * len(self.names)
        return [
            f"{name} [{unit}]" if unit not in ("", "-", "1") and not name_and_unit(name)[1] else name
            for name, unit in zip(self.names, units, strict=False)
        ]

    def heading(self, name: str) -> str:
        """A column's name as the file spells it, with its unit."""
        return self.headings[self._place(name)]

    @cached_property
    def sample(self) -> list[list[str]]:
        """Each column's first cells that are not empty."""
        cells = self._read(range(len(self.names)), rows=_SAMPLE_ROWS, dtype=object, na_filter=False)
        return [[cell.strip() for cell in cells[place] if cell.strip() not in ("", BROKEN)] for place in cells]

    def text(self, name: Column) -> "pandas.Series":
        """A column's cells as strings, without the spaces around them."""
        cells = self._read([name], dtype=object, na_filter=False)[name]
        cells[:] = np.array(list(map(str.strip, cells.tolist())), object)  # twice as quick as cells.str.strip()
        return cells

    def numbers(
        self, names: Sequence[Column], decimal: str | None = None, *, allow_empty: bool = False, allow_bad: bool = False
    ) -> "pandas.DataFrame":
        """These columns as float64. Unless it is given, the `decimal` mark is found from them.

        A cell that is empty, or bad in that it holds no number, is NaN if that is allowed, and otherwise an error.
        """
        decimal = decimal or self.decimal_mark(names)
        frame = self._read(names, decimal=decimal, keep_default_na=False, na_values=[""])
        for name in frame.select_dtypes(exclude="number"):
            frame[name] = frame[name].map(partial(_number, decimal=decimal))
        frame = frame.astype(float)
        if allow_empty and allow_bad:
            return frame
        for name in frame.columns[frame.isna().any()]:
            for row, cell in self.text(name)[frame[name].isna()].items():
                if not cell and not allow_empty:
                    raise InputError(f"{self.file}, row {row}: {name} is empty")
                if cell and not allow_bad and cell.lower().lstrip("-") != "nan":
                    problem = f"{name} is {cell!r:.40}, not a number with the decimal mark {decimal!r}"
                    raise InputError(f"{self.file}, row {row}: {problem}")
        return frame

    def _header(self, names: list[str], separators: str) -> Header:
        if names:
            return header_with(names, self.head, separators)
        return self._numbered_header(splits(self.head, separators), least_cells=min(2, len(separators)))

    def _place(self, name: Column) -> int:
        if isinstance(name, int):
            return name
        if self.names.count(name) == 1:  # v and V may both be columns
            return self.names.index(name)
        places = [place for place, own in enumerate(self.names) if key(own) == key(name)]
        if len(places) != 1:
            cause = "more than once" if places else f"nowhere{suggestion(name, self.names)}"
            raise InputError(f"{self.file}, row {max(self.header_row, 1)}: the column {name} appears {cause}")
        return places[0]

    def _read(self, names: Sequence[Column], rows: int | None = None, **options: object) -> "pandas.DataFrame":
        import pandas  # training and --help do not wait for it

        places = {name: str(self._place(name)) for name in names}
        options |= {"sep": _CELL_END, "quoting": csv.QUOTE_NONE, "skipinitialspace": True, "index_col": False}
        with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):  # text among numbers
            frame = pandas.read_csv(io.BytesIO(self._body.data), usecols=set(places.values()), nrows=rows, **options)
        return frame[list(places.values())].set_axis(list(places), axis=1).set_axis(self.rows[:rows])

    def _numbered_header(self, lines: Iterator[Header], least_cells: int) -> Header:
        """A header above the first row of numbers, which names each column by its number."""
        for row, separator, cells in lines:
            if len(cells) >= least_cells and sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2:
                numbers = [str(place) for place in range(len(cells))]
                filled = [cell for cell in cells if cell]
                below = [line for line in self.head[row:] if line.strip() and not line.startswith("#")]
                stands_out = len(filled) > 2 or (below and all("." in line for line in below))
                if not (filled == numbers[: len(filled)] and stands_out):
                    return Header(row - 1, separator, numbers)
                log.warning("%s, row %s: taken for the header of numbers that pandas writes.", self.file, row)
                return Header(row, separator, cells)
        raise InputError(f"{self.file}: has no row of numbers near its start")

    def decimal_mark(self, names: Sequence[Column]) -> str:
        """The mark in the first number that leaves no doubt, which `1,234` does not."""
        if b"," not in self._body.data and self._separator != ";":
            return "."
        doubt = ""
        for row, cell in (item for name in names for item in self.text(name).items()):
            marks = [character for character in cell if character in ".,"]
            if marks and _AMBIGUOUS.fullmatch(cell):
                if not doubt and (marks == [","] or self._separator == ";"):
                    doubt = f"{self.file}, row {row}: {cell} could be a decimal or a number of thousands"
            elif marks and NUMBER.fullmatch(re.sub("['\u2019]", "", cell)):
                return marks[-1] if marks.count(marks[-1]) == 1 else _OTHER_MARK[marks[-1]]
        if doubt:
            raise DecimalDoubtError(f"{doubt}; save it with commas and decimal points")
        return "."

    @cached_property
    def _body(self) -> _Body:
        header = None
        lines = []
        rows = []
        repeated_headers = []
        for row, line in enumerate(self._lines(), start=1):
            content = line.strip(_BLANK)
            if row <= self.header_row:
                header = content
            elif content and content == header:
                repeated_headers.append(row)
            elif content and not (content[0] == "#" and _is_comment(line, self._has_labels)):
                lines.append(line)
                rows.append(row)
        units = [cell for index in _unit_lines(lines)[-1:] for cell in _cells(lines[index])]
        for find, kind in ((_unit_lines, "a row of units"), (_summary_lines, "a total or summary of the rows above")):
            if found := find(lines):
                log.warning("%s, row %.80s: left out, as %s.", self.file, ", ".join(str(rows[i]) for i in found), kind)
            for index in reversed(found):
                del lines[index], rows[index]
        self._check_widths(lines, rows)
        lines.insert(0, _CELL_END.join(map(str, range(len(self.names)))))
        data = io.BytesIO()
        data.writelines(f"{line}\n".encode() for line in lines)  # a join would hold one more copy of the file
        return _Body(data.getvalue(), np.array(rows, np.int64), repeated_headers, units)

    def _lines(self) -> list[str]:
        """A line for each of the file's rows, without quotes and with `_CELL_END` between its cells."""
        if self._separator != " " and '"' not in self._text:
            lines = self._text.split("\n")
            for index, line in enumerate(lines):
                lines[index] = line.replace(self._separator, _CELL_END)
            return lines
        lines = [*self._text.split("\n"), ""]
        for index, line in enumerate(lines):
            if index < self.header_row - 1 or (line.startswith("# ") and line != self.head[self.header_row - 1]):
                lines[index] = ""  # a title or a comment may hold a lone quote
        joined: list[str] = []
        try:
            for cells in csv.reader(lines, delimiter=self._separator, skipinitialspace=True):
                joined.append(_CELL_END.join(cells))
        except csv.Error as error:
            raise InputError(f"{self.file}, row {len(joined) + 1}: {error}; is a quote left open?") from None
        if joined[-1]:  # the empty line that was added has become part of a cell
            raise InputError(f"{self.file}, row {len(joined)}: has a quote that is never closed")
        return joined

    def _check_widths(self, lines: list[str], rows: list[int]) -> None:
        """Refuse a row that has lost or gained a cell, which pandas would read into the wrong columns."""
        for index in self._ragged(lines):
            width = len(_cells(lines[index]))
            raise InputError(f"{self.file}, row {rows[index]}: has {width} cells, but the header has {len(self.names)}")

    def _ragged(self, lines: list[str]) -> Iterator[int]:
        widths = np.array([line.count(_CELL_END) + 1 for line in lines])
        for index in np.flatnonzero(widths != len(self.names)).tolist():
            is_short = widths[index] < min(widths[0], len(self.names))
            if is_short or lines[index].rstrip(_BLANK).count(_CELL_END) >= len(self.names):
                yield index


class LoggedTable(Table):
    """A logger's table of several columns. It need have none of the `names`, nor any header.

    Each cell of a line that was cut off or garbled is `BROKEN`, as long as such lines are few.
    """

    def numbers_before_unit(self, column: Column) -> "pandas.Series":
        """The numbers of a column whose cells are such as `21.5 C`. NaN where a cell lacks the commonest unit."""
        parts = self.text(column).str.extract(r"^([-+]?\d[\d.,]*) ?([^-/\d.,:\s][^\t]*)$").fillna("")
        cells = parts[0].where(parts[1] == parts[1].mode().iloc[-1], "")
        own = Table(self.file, ["row", "value"], "\t", text=cells.to_csv(sep="\t", header=["value"], index_label="row"))
        return own.numbers(["value"], allow_empty=True, allow_bad=True)["value"].set_axis(self.rows)

    def _header(self, names: list[str], separators: str) -> Header:
        if header := header_above_data(names, self.head, separators):
            return header
        raise InputError(f"{self.file}: has no row with two or more numbers in its first {HEAD_LINES} lines")

    def _check_widths(self, lines: list[str], rows: list[int]) -> None:
        if self._separator == " " and lines and lines[0].rstrip(_BLANK).count(_CELL_END) == len(self.names):
            lines[:] = [_DATE_THEN_TIME.sub(" ", line) for line in lines]  # both lie under one heading
        ragged = list(self._ragged(lines))
        if len(ragged) > max(2, len(lines) / 20):
            super()._check_widths(lines, rows)
        for index in ragged:
            lines[index] = _CELL_END.join([BROKEN] * len(self.names))


class FrameTable(LoggedTable):
    """A DataFrame as a logger's table. Its index is a last column, unless it only numbers the rows."""

    def __init__(self, name: str, frame: "pandas.DataFrame") -> None:
        self.file = name
        self.names = [" ".join(map(str, own)) if isinstance(own, tuple) else str(own) for own in frame.columns]
        self._columns = [column.array for _, column in frame.items()]
        for index in map(frame.index.get_level_values, range(frame.index.nlevels)):
            if index.name or index.dtype.kind not in "iuf":
                self.names.append(str(index.name or "index"))
                self._columns.append(index.array)
        self._body = _Body(b"", np.arange(1, len(frame) + 1), [], [])

    def decimal_mark(self, names: Sequence[Column]) -> str:
        return "."

    def _read(self, names: Sequence[Column], rows: int | None = None, **options: object) -> "pandas.DataFrame":
        import pandas

        frame = pandas.DataFrame({name: self._columns[self._place(name)][:rows] for name in names}, self.rows[:rows])
        return frame.astype(str).fillna("").astype(object) if options.get("dtype") is object else frame


def table_text(file: PathLike, most_rows: float = math.inf) -> str:
    """A text file's content, or a spreadsheet's largest sheet with tabs between its cells.

    A text file is first skimmed, so that one with too many rows or too long a line is refused without being held.
    """
    size = require_size(file, limits.FILE_BYTES, "split it into several files")
    if is_spreadsheet(file):
        return sheet_text(file)
    most_lines = most_rows + HEAD_LINES
    for row, length in enumerate(line_lengths(file, limits.LINE_CHARACTERS), start=1):
        if length > limits.LINE_CHARACTERS:
            raise InputError(f"{file}, row {row}: is longer than the limit of {limits.LINE_CHARACTERS:,} characters")
        if row > most_lines:
            raise InputError(f"{file}: has more rows than the limit of {most_rows:,}; give a part of it")
    require_memory(_COPIES * size, f"{file}: reading it")
    return read_text(file)


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Rows as a CSV file in UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def as_text(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split(_CELL_END)]


def _is_comment(line: str, has_labels: bool) -> bool:
    first, *others = _cells(line)
    is_label = has_labels and re.fullmatch(r"#\S+", first) and any(others)
    return first.startswith("#") and not is_label and not _SPREADSHEET_ERROR.fullmatch(first)


def _unit_lines(lines: list[str]) -> list[int]:
    """The first lines, if they have words above the numbers and no values of their own. `1` is a unit too."""

    def is_value(cell: str) -> bool:
        is_time = re.match(r"\d+[-./:]\d", cell)
        return cell != "1" and bool(is_time or NUMBER.fullmatch(cell) or _SPREADSHEET_ERROR.fullmatch(cell))

    head = [_cells(line) for line in lines[:HEAD_LINES]]
    first = next((index for index, cells in enumerate(head) if any(map(is_value, cells))), 0)
    return [
        index
        for index in range(first)
        if any(cell not in ("", "1") and is_value(below) for cell, below in zip(head[index], head[first], strict=False))
    ]


def _summary_lines(lines: list[str]) -> list[int]:
    """Lines labelled as totals, and as statistics at the end. A word that the lines nearby share is data."""

    def words(start: int, stop: int) -> set[str]:
        return {cell.strip(":.") for line in lines[max(start, 0) : stop] for cell in _cells(line.lower())}

    found = set()
    for index, line in enumerate(map(str.lower, lines)):
        if "total" in line or "summe" in line or "gesamt" in line:
            own = words(index, index + 1) - words(index - 1, index) - words(index + 1, index + 2)
            if any(map(_TOTAL.fullmatch, own)):
                found.add(index)
    for index in reversed(range(len(lines))):
        own = words(index, index + 1) - words(index - 1000, index)
        if index not in found and not any(map(_STATISTIC.fullmatch, own)):
            break
        found.add(index)
    return sorted(found)


def _number(cell: object, decimal: str) -> float:
    """The number in a cell, or NaN. The other mark, spaces and apostrophes may only group thousands."""
    if isinstance(cell, float):
        return cell
    text = str(cell).strip().removeprefix("'").replace("\u2212", "-").replace("\u2013", "-")
    other = _OTHER_MARK[decimal]
    if groups := re.match(rf"[-+]?[1-9]\d{{0,2}}([{other} \xa0\u202f'\u2019]\d{{3}})+(?!\d)", text):
        text = re.sub(r"[^-+\d]", "", groups[0]) + text[groups.end() :]
    try:
        return np.nan if other in text or "_" in text else float(text.replace(",", "."))
    except ValueError:
        return np.nan
