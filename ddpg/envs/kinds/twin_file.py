"""A `.twin` file: JSON with an ensemble's weights, and stretches of its log, which give starts, noise and loads."""

import json
from functools import lru_cache
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ddpg.common import limits
from ddpg.common.files import PathLike, check_format, read_bytes, require_size
from ddpg.config.schema import Positive, Real
from ddpg.envs.kinds.twin_model import Sizes, Tap
from ddpg.errors import InputError

FORMAT = 1
MOST_ROWS = 10_000  # of its log that a twin keeps
MOST_SIGNALS = 32
_MOST_STEPS = 1_000_000  # of a dead time


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Column(_Data):
    """One of the log's signals. The model sees it less its centre, over its spread."""

    name: str
    centre: Real
    spread: Positive
    low: Real
    high: Real


class Scale(NamedTuple):
    """Of some columns."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, columns: list[Column]) -> "Scale":
        return cls(*np.array([(column.centre, column.spread) for column in columns]).T)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self.centre) / self.spread)

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values * self.spread + self.centre)


class Stretch(_Data):
    """Unbroken rows of the log, scaled: inputs, disturbances and outputs. An output that is missing is None."""

    rows: list[list[Real | None]]
    lead: Annotated[int, Field(ge=0)]  # the rows before the one whose state is stored

    @classmethod
    def of(cls, table: np.ndarray, lead: int) -> "Stretch":
        return cls(rows=np.ma.masked_invalid(table.round(6)).tolist(), lead=lead)

    @property
    def table(self) -> np.ndarray:
        return np.array(self.rows, float)


class StoredMember(_Data):
    weights: list[Real]
    first_states: list[list[Real]]  # for each stretch


class Twin(_Data):
    MEMBER: ClassVar = "member"  # the attribute that picks one, in place of a draw for each episode

    format: int = FORMAT
    inputs: Annotated[list[Column], Field(min_length=1, max_length=MOST_SIGNALS)]
    disturbances: Annotated[list[Column], Field(max_length=MOST_SIGNALS)]
    outputs: Annotated[list[Column], Field(min_length=1, max_length=MOST_SIGNALS)]
    step_seconds: Positive | None
    unpredicted: list[str]  # the outputs that it predicts no better than a constant
    taps: Annotated[list[Tap], Field(min_length=1)]
    states: Annotated[int, Field(gt=0)]
    width: Annotated[int, Field(ge=0)]
    members: Annotated[list[StoredMember], Field(min_length=1, max_length=100)]
    stretches: Annotated[list[Stretch], Field(min_length=1)]

    def __hash__(self) -> int:
        return hash(tuple(self.members[0].weights))

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.states, len(self.taps), len(self.outputs), self.width)

    @property
    def driving(self) -> list[Column]:
        return self.inputs + self.disturbances

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        driving = len(self.driving)
        if not all(0 <= tap.column < driving and 0 <= tap.delay <= _MOST_STEPS for tap in self.taps):
            raise ValueError("a dead time is not that of an input")
        if any(column.low > column.high for column in self.driving + self.outputs):
            raise ValueError("a column's range ends below its start")
        for member in self.members:
            shape = list(map(len, member.first_states))
            if len(member.weights) != self.sizes.weights or shape != [self.states] * len(self.stretches):
                raise ValueError("a member does not have the stated sizes")
        for stretch in self.stretches:
            is_whole = all(
                len(row) == driving + len(self.outputs) and None not in row[:driving] for row in stretch.rows
            )
            if not is_whole or stretch.lead >= len(stretch.rows):
                raise ValueError("a stretch of the log is incomplete")
        return self


def unpredicted(name: str) -> str:
    """The sentences for one of `Twin.unpredicted`."""
    return (
        f"The twin predicts {name} no better than a constant does, or no better with the inputs than without, so "
        "no controller for it can be trained. "
        "Check that the inputs are those that act on it, and log larger steps of them."
    )


def read_twin(path: PathLike) -> Twin:
    require_size(path, limits.TWIN_BYTES)
    return _parsed(read_bytes(path), str(path))


@lru_cache(maxsize=4)
def _parsed(data: bytes, path: str) -> Twin:
    try:
        fields = json.loads(data)
        version = fields["format"]
    except (ValueError, RecursionError, TypeError, KeyError):
        raise InputError(f"{path}: is not a twin, or is cut short; `identify` makes one from a log") from None
    check_format(path, version, FORMAT)
    try:
        return Twin.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: is damaged: {' '.join([*map(str, first['loc']), first['msg']])}") from None
