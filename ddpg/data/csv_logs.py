"""CSV logs with one step a row."""

import logging
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from ddpg.common.tables import DecimalDoubtError, Table
from ddpg.data.episodes import Episode
from ddpg.data.files import COLUMN_OPTIONS, FileReader
from ddpg.data.steps import Steps, checked, cut, split_episodes
from ddpg.errors import InputError

log = logging.getLogger("ddpg")

SUFFIXES = (".csv", ".tsv", ".txt")
LONE_SUFFIXES = (".dat", ".xlsx", ".ods")  # in a folder, these are more often notes or copies
_REQUIRED = ("observations", "actions", "rewards")
_FLAGS = ("terminated", "truncated", "done")
_FLAG_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero", "ja"), 1.0),
    **dict.fromkeys(("", "false", "f", "no", "n", "falsch", "faux", "falso", "nein"), 0.0),
}

Columns = dict[str, list[str]]  # the names of the file's columns for each of COLUMN_OPTIONS


class CsvReader(FileReader):
    """Reads the columns that `data.input_config` names, or those that `record` writes."""

    formats = (*FileReader.formats, "excel")

    def read_file(self, file: Path) -> Iterator[Episode]:
        table, columns = _open(file, self.options)
        numeric = {option: names for option, names in columns.items() if option not in (*_FLAGS, "episode")}
        decimal = self.options.get("decimal")
        try:
            numbers = table.numbers([name for names in numeric.values() for name in names], decimal)
        except DecimalDoubtError as doubt:
            raise InputError(f"{doubt}, or set data.input_config.decimal") from None
        flags = {option: _flags(table, columns[option], decimal) for option in _FLAGS if option in columns}
        if table.has_header:
            observed, sent = (list(map(table.heading, columns[option])) for option in ("observations", "actions"))
            self.names = (observed, sent)
        self.ends_are_ambiguous = flags.keys() == {"done"}
        steps = {option: np.ascontiguousarray(numbers[names]) for option, names in numeric.items()}
        steps |= _ends(flags) | {"row": table.rows}
        # A log without ends is one long episode, unless its user says how long they are.
        if "episode" in columns or "max_episode_steps" not in self.options:
            steps["episode"] = _episode_numbers(table, columns)
        if len(table.rows):
            steps = _without_totals(checked(steps, f"{file}, row"), file)
            yield from split_episodes([steps], f"{file}, row", self.time_limit)


def _open(file: Path, options: Mapping[str, object]) -> tuple[Table, Columns]:
    given = {option: _as_list(options[option]) for option in COLUMN_OPTIONS if options.get(option) is not None}
    columns = {option: list(map(str, names)) for option, names in given.items()}
    if not given:
        table = Table(file, ["observation_0", "action_0"])
        columns = _recorded_columns(table)
    else:
        is_numbered = all(type(name) is int for names in given.values() for name in names)
        wanted = [] if is_numbered else [name for names in columns.values() for name in names]
        table = Table(file, wanted, label=next(iter(columns.get("episode", [])), None))
    if missing := [option for option in _REQUIRED if not columns.get(option)]:
        raise InputError(
            f"{file}: name its columns for {', '.join(missing)} in data.input_config, as in "
            f"{{observations: [x, v], actions: [u], rewards: r}}, or number them from 0. "
            f"It has: {', '.join(table.names):.300}"
        )
    return table, {option: names for option, names in columns.items() if names}


def _as_list(names: object) -> list[object]:
    return names if isinstance(names, list) else [names]


def _recorded_columns(table: Table) -> Columns:
    """The columns of a file that `record` wrote, or none if it is another file."""
    patterns = {
        "observations": r"observation_\d+",
        "actions": r"action_\d+",
        "next_observations": r"next_observation_\d+",
        "rewards": "reward",
        "terminated": "terminated",
        "truncated": "truncated",
        "episode": "episode",
    }
    found = {option: [name for name in table.names if re.fullmatch(own, name)] for option, own in patterns.items()}
    return found if all(found.values()) else {}


def _flags(table: Table, names: list[str], decimal: str | None) -> np.ndarray:
    """Columns of numbers, or of words such as `TRUE` and `no`, as booleans."""
    flags = table.numbers(names, decimal, allow_empty=True, allow_bad=True).replace([np.inf, -np.inf], np.nan)
    for name in flags.columns[flags.isna().any()]:
        words = table.text(name)
        flags[name] = flags[name].fillna(words.str.lower().map(_FLAG_WORDS))
        if flags[name].hasnans:
            row = flags[name].isna().idxmax()
            raise InputError(f"{table.file}, row {row}: {name} is {words[row]!r:.40}, not a flag such as 0 or TRUE")
    return flags.to_numpy() != 0


def _ends(flags: Steps) -> Steps:
    """The flags without `done`, which stands for any end. Another flag, if there is one, says which kind."""
    ends = {option: flag for option, flag in flags.items() if option != "done"}
    if "done" not in flags:
        return ends
    truncated = flags.get("truncated", np.False_)
    if "terminated" in flags:
        return ends | {"truncated": truncated | (flags["done"] & ~flags["terminated"])}
    return ends | {"terminated": flags["done"] & ~truncated}


def _episode_numbers(table: Table, columns: Columns) -> np.ndarray:
    """A new label or a repeated header begins an episode. An empty label continues the one above."""
    if "episode" not in columns:
        return table.sections
    labels = table.text(columns["episode"][0])
    codes, _ = labels.mask(labels == "").ffill().factorize()
    return table.sections + np.cumsum(np.diff(codes, prepend=0) != 0)


def _without_totals(steps: Steps, file: Path) -> Steps:
    """The steps without a last row that has no label, but holds the sums or the means of all the others."""
    numbers = np.column_stack([steps[option] for option in _REQUIRED])
    if len(numbers) < 5 or not numbers[-1].any():
        return steps
    is_last_row = partial(np.allclose, b=numbers[-1], rtol=2e-3, atol=0)
    # A plant at rest also ends at its means, but not by a jump.
    may_be_means = (numbers[-1] % 1).all() and not is_last_row(numbers[-2], rtol=0.01)
    if is_last_row(numbers[:-1].sum(axis=0)) or (may_be_means and is_last_row(numbers[:-1].mean(axis=0))):
        log.warning("%s, row %s: holds the totals or means of the rows above, and is left out.", file, steps["row"][-1])
        return cut(steps, slice(-1))
    return steps
