"""The columns that a user names, and the record of what one source holds in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ddpg.common import limits
from ddpg.common.headers import name_and_unit, places_of
from ddpg.common.times import Times
from ddpg.envs.task import index_of
from ddpg.errors import InputError, suggestion


class Columns(NamedTuple):
    """As the user typed them: names, or numbers from 0. `a-b` is the difference of two named columns."""

    inputs: Sequence[str | int]
    outputs: Sequence[str | int]
    disturbances: Sequence[str | int] = ()
    time: str | int | None = None

    @property
    def signals(self) -> list[str | int]:
        return [*self.inputs, *self.disturbances, *self.outputs]


class Choice(NamedTuple):
    """A signal, and where it is among a source's columns."""

    name: str  # with its unit in square brackets
    place: int
    minus: int | None = None  # a column to subtract

    @property
    def places(self) -> list[int]:
        return [self.place] if self.minus is None else [self.place, self.minus]

    def of(self, columns: np.ndarray | Mapping[int, np.ndarray]) -> np.ndarray:
        """Its values, from a source's columns by their places."""
        return np.asarray(columns[self.place] - (0 if self.minus is None else columns[self.minus]))


@dataclass
class Written:
    """The rows of one source, as it has them. The signals are the inputs, the disturbances and then the outputs."""

    names: list[str]
    values: np.ndarray  # (row, signal), with NaN where there is no number
    is_empty: np.ndarray  # (row, signal): whether that is because nothing was written
    episodes: np.ndarray  # (row,): a number that changes where the plant was started anew
    times: Times | None = None
    step_seconds: float | None = None  # if it is stated, in place of times
    findings: list[str] = field(default_factory=list)


def choose(columns: Columns, headings: list[str], source: str) -> list[Choice]:
    """The inputs, the disturbances and then the outputs. A heading is empty for a column without a name."""
    roles = {"input": columns.inputs, "disturbance": columns.disturbances, "output": columns.outputs}
    uses = {} if columns.time is None else {place_of(columns.time, headings, source): "the time"}
    choices = []
    for role, typed in roles.items():
        for number, column in enumerate(typed):
            choice = _choice(column, headings, source)
            for place in choice.places:
                use = f"{'a' if role == 'disturbance' else 'an'} {role}"
                if place in uses:
                    how = f"twice as {use}" if uses[place] == use else f"both as {uses[place]} and as {use}"
                    raise _refusal(source, f"the column {headings[place] or place} is given {how}", headings)
                uses[place] = use
            is_own = choice.name and headings.count(headings[choice.place]) == 1
            choices.append(choice if is_own else choice._replace(name=f"{role}_{number}"))
    return choices


def place_of(column: str | int, headings: list[str], source: str) -> int:
    """The one column that a name or a number stands for."""
    places = _places(column, headings)
    if len(places) > 1:
        raise _refusal(source, f"has {len(places)} columns named {column}; give the one you mean by number", headings)
    if not places:
        hint = suggestion(str(column), [name_and_unit(heading)[0] for heading in headings if heading])
        raise _refusal(source, f"has no column {column}{hint}", headings)
    return places[0]


def require_few_rows(rows: float, source: str) -> None:
    limits.require_within(limits.LOG_ROWS, rows, "rows", source, "give a part of it")


def _places(column: str | int, headings: list[str]) -> list[int]:
    if not isinstance(column, str):
        return [int(column)] if 0 <= column < len(headings) else []
    if not column.strip():
        return []
    place = index_of(column.strip(), headings)  # a number, or a key of a plant's Dict
    return places_of(column, headings) or ([] if place is None else [place])


def _choice(column: str | int, headings: list[str], source: str) -> Choice:
    if isinstance(column, str) and not _places(column, headings):
        for dash in (index for index, character in enumerate(column) if character == "-"):
            pair = [_places(half, headings) for half in (column[:dash], column[dash + 1 :])]
            if all(len(places) == 1 for places in pair):
                (plus,), (minus,) = pair
                name, unit = name_and_unit(headings[plus])
                return Choice(name and _named(f"{name}-{name_and_unit(headings[minus])[0]}", unit), plus, minus)
    place = place_of(column, headings, source)
    return Choice(_named(*name_and_unit(headings[place])), place)


def _named(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit else name


def _refusal(source: str, cause: str, headings: list[str]) -> InputError:
    listed = ", ".join(f"{place}: {heading}" if heading else str(place) for place, heading in enumerate(headings))
    return InputError(f"{source}: {cause}{'' if cause.endswith('?') else '.'} Its columns are {listed:.1000}")
