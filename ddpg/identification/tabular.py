"""A log in a CSV file, a spreadsheet or a DataFrame."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddpg.common import limits
from ddpg.common.files import PathLike
from ddpg.common.formats import require_format
from ddpg.common.headers import places_of
from ddpg.common.tables import BROKEN, FrameTable, LoggedTable, table_text
from ddpg.common.times import Times, find_time, read_times, rises, stated_step, with_its_date
from ddpg.common.words import count
from ddpg.errors import InputError
from ddpg.identification.signals import Choice, Columns, Written, choose, place_of, require_few_rows

if TYPE_CHECKING:
    import pandas

_SWITCH_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_VALUE_NAMES = ("value", "val", "state", "wert")
_MOST_TAGS = 10_000


class _Cells(NamedTuple):
    """A column."""

    numbers: np.ndarray  # NaN where a cell has none
    words: np.ndarray  # what such a cell has instead; empty for the others


def read_file(file: PathLike, columns: Columns) -> Written:
    """The rows of a text file or a spreadsheet."""
    require_format(file, "a plant's log", "text", "excel")
    text = table_text(file, limits.LOG_ROWS)
    names = [column for column in (*columns.signals, columns.time) if isinstance(column, str)]
    return _read(LoggedTable(file, names, text=text), columns)


def read_frame(frame: "pandas.DataFrame", source: str, columns: Columns) -> Written:
    """The rows of a DataFrame, which messages call `source`."""
    return _read(FrameTable(source, frame), columns)


def _read(table: LoggedTable, columns: Columns) -> Written:
    source = str(table.file)
    require_few_rows(len(table.rows), source)
    if not len(table.rows):
        raise InputError(f"{source}: has no rows")
    headings = ["" if heading == str(place) else heading for place, heading in enumerate(table.headings)]
    if tags := _tag_columns(table, columns.signals):
        return _read_tags(table, *tags, columns)
    choices = choose(columns, headings, source)
    used = [place for choice in choices for place in choice.places]
    unused = [place for place in range(len(headings)) if place not in used]
    time = _time_columns(table, columns.time, headings, unused)
    decimal = table.decimal_mark([*used, *(place for place in time if rises(table, place))])
    written = _signals(choices, {place: _cells(table, place, decimal) for place in used}, source)
    if step := stated_step(table, time or unused, decimal):
        place, written.step_seconds = step
        written.findings.append(f"The step of {written.step_seconds:g} s is taken from the column {headings[place]}.")
    elif time:
        _add_times(written, table, time, decimal, is_found=columns.time is None)
    written.episodes = _episodes(table, unused) + (0 if written.times else table.sections)
    return written


def _tag_columns(table: LoggedTable, typed: list[str | int]) -> tuple[int, int] | None:
    """The columns of tags and of values, if a row holds one value of one of the `typed` signals, and no column does."""
    names = [name for name in typed if isinstance(name, str) and not name.isdecimal()]
    values = [place for name in _VALUE_NAMES for place in places_of(name, table.names)]
    if not (names and values) or any(places_of(name, table.names) for name in names):
        return None
    for place, cells in enumerate(table.sample):
        if 0 < len(set(cells)) <= len(cells) / 2 and place != values[0]:
            tags = table.text(place).unique().tolist()[:_MOST_TAGS]
            if any(places_of(name, tags) for name in names):
                return place, values[0]
    return None


def _read_tags(table: LoggedTable, tag: int, value: int, columns: Columns) -> Written:
    """A historian's list of tags, times and values, as a table with a column for each tag."""
    codes, tags = table.text(tag).factorize()
    choices = choose(columns._replace(time=None), tags.tolist(), str(table.file))
    unused = [place for place in range(len(table.names)) if place not in (tag, value)]
    time = _time_columns(table, columns.time, table.headings, unused)
    if not time:
        raise InputError(f"{table.file}: has a row for each value of a tag, but no column of times")
    decimal = table.decimal_mark([value])
    numbers, words = _cells(table, value, decimal)
    cells = {
        place: _Cells(np.where(codes == place, numbers, np.nan), np.where(codes == place, words, ""))
        for choice in choices
        for place in choice.places
    }
    written = _signals(choices, cells, str(table.file))
    times = _add_times(written, table, time, decimal, is_found=columns.time is None)
    rows = np.flatnonzero(np.isin(codes, list(cells)))
    rows = rows[np.argsort(times.seconds[rows], kind="stable")]
    written.findings.append(f"Each row holds one value, of the signal that the column {table.names[tag]} names.")
    return replace(
        written,
        values=written.values[rows],
        is_empty=written.is_empty[rows],
        episodes=written.episodes[rows],
        times=times._replace(seconds=times.seconds[rows]),
    )


def _time_columns(table: LoggedTable, typed: str | int | None, headings: list[str], unused: list[int]) -> list[int]:
    """Without a header, a first column that rises steadily is the time, unless it only counts the rows."""
    if typed is not None:
        return with_its_date(table, place_of(typed, headings, str(table.file)), unused)
    if (found := find_time(table, unused)) or table.has_header:
        return found
    cells = table.sample[0]
    place = int(cells in ([str(row + first) for row in range(len(cells))] for first in (0, 1)))
    return [place] if place in unused and rises(table, place) else []


def _add_times(written: Written, table: LoggedTable, places: list[int], decimal: str, is_found: bool) -> Times:
    written.times = read_times(table, places, decimal)
    name = " and ".join(table.headings[place] or str(place) for place in places)
    if np.isfinite(written.times.seconds).mean() <= 0.5:
        cell = next(iter(table.sample[places[-1]]), "")
        raise InputError(f"{table.file}: the column {name} should hold times, but begins with {cell!r:.40}")
    if is_found:
        written.findings.append(f"The time is taken from the column{'s' * (len(places) > 1)} {name}.")
    return written.times


def _cells(table: LoggedTable, place: int, decimal: str) -> _Cells:
    numbers = table.numbers([place], decimal, allow_empty=True, allow_bad=True)[place]
    if np.isfinite(numbers).all():
        return _Cells(numbers.to_numpy(), np.broadcast_to(np.array("", object), len(numbers)))
    words = table.text(place)
    if numbers.isna().all():
        numbers = words.str.lower().map(_SWITCH_WORDS).astype(float)
    if numbers.isna().all():
        numbers = table.numbers_before_unit(place)
    is_number = np.isfinite(numbers)
    return _Cells(numbers.where(is_number).to_numpy(), words.mask(is_number, "").to_numpy())


def _signals(choices: list[Choice], cells: dict[int, _Cells], source: str) -> Written:
    values = np.column_stack([choice.of({place: own.numbers for place, own in cells.items()}) for choice in choices])
    is_empty = np.isnan(values)
    findings = []
    if broken := max(np.count_nonzero(own.words == BROKEN) for own in cells.values()):
        findings.append(f"Left out {count(broken, 'line')} with too few or too many cells.")
    for signal, choice in enumerate(choices):
        bad: Counter[str] = Counter()
        for words in (cells[place].words for place in choice.places):
            is_empty[:, signal] &= words == ""
            bad.update(words[(words != "") & (words != BROKEN)])
        examples = ", ".join(f"{word!r:.40}" for word, _ in bad.most_common(3))
        if np.isnan(values[:, signal]).all():
            raise InputError(f"{source}: nothing is left, as {choice.name} has only {examples or 'empty cells'}")
        if bad:
            findings.append(f"Left out {count(bad.total(), 'cell')} of {choice.name} with no number: {examples}.")
    return Written([choice.name for choice in choices], values, is_empty, np.zeros(len(values), int), findings=findings)


def _episodes(table: LoggedTable, unused: list[int]) -> np.ndarray:
    """The files of `record` and of `evaluate --trajectory` number their episodes, and the steps in each."""
    starts = np.zeros(len(table.rows), bool)
    episode, step = ([own for own in places_of(name, table.names) if own in unused] for name in ("episode", "step"))
    if episode:
        labels = table.text(episode[0])
        codes, _ = labels.mask(labels.isin(["", BROKEN])).ffill().factorize()
        starts[1:] = np.diff(codes) != 0
    if episode and step:
        starts[1:] |= np.diff(table.numbers(step[:1], ".", allow_empty=True, allow_bad=True)[step[0]]) < 0
    return np.cumsum(starts)
