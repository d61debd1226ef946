"""CSV logs with one step a row."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.common.tables import Table
from ddpg.data.episodes import Episode
from ddpg.data.files import COLUMN_OPTIONS, FileReader
from ddpg.data.steps import Steps, checked, split_episodes
from ddpg.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt")
_STEPS_AT_ONCE = 5000
_TRUE = {"1", "true", "t", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero", "ja"}
_FALSE = {"", "0", "false", "f", "no", "n", "falsch", "faux", "falso", "nein"}


class CsvReader(FileReader):
    def read_file(self, file: Path) -> Iterator[Episode]:
        wanted = {
            option: [str(name) for name in (names if isinstance(names, list) else [names])]
            for option in COLUMN_OPTIONS
            if (names := self.options.get(option)) is not None
        }
        table = Table(file, (name for names in wanted.values() for name in names))
        if missing := [option for option in ("observations", "actions", "rewards") if option not in wanted]:
            raise InputError(
                f"{file}: name its columns for {', '.join(missing)} in data.input_config, as in "
                f"{{observations: [x, v], actions: [u], rewards: r}}. It has: {', '.join(table.header):.300}"
            )
        self.ends_are_ambiguous = "done" in wanted and not wanted.keys() & {"terminated", "truncated"}
        places = {option: list(map(table.place_of, names)) for option, names in wanted.items()}
        yield from split_episodes(self._chunks(table, places), f"{file}, row", self.time_limit)

    def _chunks(self, table: Table, places: dict[str, list[int]]) -> Iterator[Steps]:
        numeric = [place for option in COLUMN_OPTIONS[:4] for place in places.get(option, ())]
        episode = next(iter(places.pop("episode", [])), None)
        decimal = self.options.get("decimal") or table.find_decimal_mark(
            table.rows(numeric, episode == 0), numeric, "set data.input_config.decimal to '.' or ','"
        )
        rows = _with_episodes(table, numeric, episode)
        while chunk := list(islice(rows, _STEPS_AT_ONCE)):
            steps: dict[str, Any] = {"row": [row for row, *_ in chunk]}
            # A log without ends is one long episode, unless its user says how long they are.
            if episode is not None or "max_episode_steps" not in self.options:
                steps["episode"] = np.array([label for *_, label in chunk], object)
            for option, own in places.items():
                read = Table.number if option in COLUMN_OPTIONS[:4] else _flag
                steps[option] = [[read(table, row, cells, place, decimal) for place in own] for row, cells, _ in chunk]
            if "done" in steps:  # any end; the other flag, if there is one, says which kind
                done = np.array(steps.pop("done"))
                if "terminated" in steps:
                    steps["truncated"] = done & ~np.array(steps["terminated"]) | steps.get("truncated", False)
                else:
                    steps["terminated"] = done & ~np.array(steps.get("truncated", False))
            yield checked(steps, f"{table.file}, row")


def _with_episodes(table: Table, numeric: list[int], episode: int | None) -> Iterator[tuple[int, list[str], str]]:
    """An empty episode cell continues the one above, and a repeated header begins another log."""
    logs, label = 0, ""
    for row, cells in table.rows(numeric, episode == 0):
        if cells == table.header:
            logs += 1
        else:
            label = label if episode is None else cells[episode] or label
            yield row, cells, f"{logs} {label}"


def _flag(table: Table, row: int, cells: list[str], place: int, decimal: str) -> bool:
    if (word := cells[place].lower()) in _TRUE or word in _FALSE:
        return word in _TRUE
    if not math.isfinite(value := table.number(row, cells, place, decimal)):
        raise InputError(f"{table.file}, row {row}: {table.header[place]} is {value}, not a flag")
    return value != 0
