"""A log's segments as one scaled table, from which regressions and windows take their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_SAMPLES = 20_000  # rows that one regression takes
_AT_REST = 0.1  # of an output's deviation: how far it may move before the first move of an input


@dataclass(frozen=True)
class Rows:
    """Scaled rows, one segment after another."""

    inputs: np.ndarray  # (row, input), with the disturbances last
    outputs: np.ndarray  # (row, output), with the cells that were left out filled in
    is_known: np.ndarray  # (row, output)
    first: np.ndarray  # (row,): the first row of its segment
    stop: np.ndarray  # (row,): the row after its segment
    began_at_rest: np.ndarray  # (row,): whether its segment's first row also stands for the time before

    @classmethod
    def of(cls, segments: Sequence[np.ndarray], outputs: int) -> "Rows":
        """From scaled segments, whose last columns are these outputs."""
        lengths = list(map(len, segments))
        stops = np.cumsum(lengths)
        filled = [_filled(segment) for segment in segments]
        table = np.concatenate(filled)
        return cls(
            inputs=table[:, :-outputs],
            outputs=table[:, -outputs:],
            is_known=np.isfinite(np.concatenate(segments)[:, -outputs:]),
            first=np.repeat(stops - lengths, lengths),
            stop=np.repeat(stops, lengths),
            began_at_rest=np.repeat([_began_at_rest(segment, outputs) for segment in filled], lengths),
        )

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def longest(self) -> int:
        """The rows of its longest segment."""
        return int((self.stop - self.first).max())

    def sample(self, before: int, after: int, most: int = MOST_SAMPLES) -> np.ndarray:
        """Rows that have so many before them, and so many from them on. Always the same ones."""
        rows = np.arange(len(self))
        has_past = (rows - self.first >= before) | self.began_at_rest
        found = rows[has_past & (rows + after <= self.stop)]
        return found if len(found) <= most else np.sort(np.random.default_rng(0).choice(found, most, replace=False))

    def previous(self, values: np.ndarray) -> np.ndarray:
        """Each row gets the values of the one before. The first of a segment keeps its own."""
        return np.asarray(values[np.maximum(np.arange(len(self)) - 1, self.first)])

    def means(self, values: np.ndarray, rows: np.ndarray, edges: Sequence[int] | np.ndarray) -> np.ndarray:
        """The means between neighbouring `edges`, which count steps back from each row: (row, block, column).

        So the edges 0, 1 and 3 give the row before, and the mean of the two before that.
        """
        sums = np.concatenate([np.zeros((1, values.shape[1])), values.cumsum(axis=0)])
        first = self.first[rows, None]
        ends = rows[:, None] - np.asarray(edges)
        totals = sums[np.maximum(ends, first)] + np.minimum(ends - first, 0)[..., None] * values[first]
        return np.asarray(-np.diff(totals, axis=1) / np.diff(edges)[:, None])


def widening_edges(reach: int, growth: float = 1.25) -> np.ndarray:
    """For `Rows.means`: single rows at first, and then ever wider blocks."""
    count = int(np.log(reach) / np.log(growth)) + 2
    return np.unique(np.r_[0, np.geomspace(1, reach, count).round()]).astype(int)


def regress(features: np.ndarray, targets: np.ndarray, ridge: float = 1e-9) -> np.ndarray:
    """Least squares, with a `ridge` for each row."""
    gram = features.T @ features + ridge * len(features) * np.eye(features.shape[1])
    return np.asarray(np.linalg.solve(gram, features.T @ targets))


def residuals(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What the features and a constant leave unexplained."""
    features = with_a_constant(features)
    return np.asarray(targets - features @ regress(features, targets))


def with_a_constant(features: np.ndarray) -> np.ndarray:
    """As (row, feature), with ones last."""
    return np.column_stack([features.reshape(len(features), -1), np.ones(len(features))])


def _filled(segment: np.ndarray) -> np.ndarray:
    rows = np.arange(len(segment))
    filled = np.nan_to_num(segment)
    for column, values in enumerate(segment.T):
        if (is_known := np.isfinite(values)).any():
            filled[:, column] = np.interp(rows, rows[is_known], values[is_known])
    return filled


def _began_at_rest(segment: np.ndarray, outputs: int) -> bool:
    """Whether its inputs held still at first, and so did its outputs."""
    inputs = segment[:, :-outputs]
    still = int(np.argmax((inputs != inputs[0]).any(axis=1)))
    return still > 2 and bool(segment[:still, -outputs:].std(axis=0).max() < _AT_REST)
