"""A first linear model, by regressions alone: its time scale, its dead times, and its states.

The states come from predictor-based subspace identification (Chiuso, 2007), which holds in closed loop too.
"""

from typing import NamedTuple

import numpy as np
import torch

from ddpg.envs.kinds.twin_model import Sizes, Tap, delayed
from ddpg.identification.rows import Rows, regress, residuals, with_a_constant

_MOST_LAGS = 30
_FARTHEST_LAGS = 300
_SPAN = 10  # lags, that are tried at each distance
_ROWS_FOR_EACH_WEIGHT = 4
_LEAST_BLOCKS = 64  # that a coarser rate leaves of the log
_CLEAR_EFFECT = 0.3  # the share of a block's surprise that the inputs explain
_PRICE_OF_A_LAG = 4.0  # in twice the log-likelihood, where noise alone gains 1


class Linear(NamedTuple):
    """A model to refine, and the states that it gives some of the log's rows."""

    sizes: Sizes
    weights: torch.Tensor
    rows: np.ndarray
    states: np.ndarray  # (row, state)


def timing_of(rows: Rows) -> tuple[int, list[Tap]]:
    """The rows in a *block*, and a tap for each dead time that an input has to an output.

    Rows are averaged in blocks, as a slow plant hardly moves from one row to the next.
    """
    taps = [Tap(column, 0) for column in range(rows.inputs.shape[1])]
    regression = _at_its_time_scale(rows, taps)
    for _ in range(2):  # a long dead time makes the plant look slower than it is
        far = [Tap(column, delay + regression.block * regression.far_lags(column)) for column, delay in taps]
        if far == taps:
            break
        taps = far
        regression = _at_its_time_scale(rows, taps)
    block = regression.block
    return block, [Tap(column, delay + block * lags) for column, delay in taps for lags in regression.dead_lags(column)]


def _at_its_time_scale(rows: Rows, taps: list[Tap]) -> "_Regression":
    """With the shortest blocks in which the inputs have a clear effect."""
    inputs = drive_of(rows, taps)
    blocks = [2**power for power in range(12) if not power or rows.longest >= _LEAST_BLOCKS * 2**power]
    effects = np.array([_Regression(rows, inputs, block).effect() for block in blocks])
    return _Regression(rows, inputs, blocks[np.argmax(effects >= min(_CLEAR_EFFECT, effects.max() / 2))])


def drive_of(rows: Rows, taps: list[Tap]) -> np.ndarray:
    return delayed(rows.inputs, taps, rows.first)


def linear_models(rows: Rows, drive: np.ndarray, block: int, orders: list[int]) -> list[Linear]:
    """One with each of these numbers of states, as far as the log bears them."""
    regression = _Regression(rows, drive, block)
    past = regression.past.reshape(len(regression.rows), -1)
    later = regression.past_of(1).reshape(past.shape)
    centre = past.mean(axis=0)
    to_states = _state_directions(regression, past - centre)
    drive_now, outputs_now = np.split(later[:, : regression.signals.shape[1]], [drive.shape[1]], axis=1)
    models = []
    for order in sorted({min(order, to_states.shape[1]) for order in orders}):
        states = (past - centre) @ to_states[:, :order]
        change = ((later - centre) @ to_states[:, :order] - states) / block
        sensors = regress(with_a_constant(states), outputs_now)
        innovations = outputs_now - with_a_constant(states) @ sensors
        motion = regress(with_a_constant(np.column_stack([states, drive_now, innovations])), change, ridge=1e-7)
        sizes = Sizes(order, drive.shape[1], rows.outputs.shape[1], width=0)
        models.append(Linear(sizes, _weights(sizes, motion, sensors), regression.rows, states))
    return models


class _Regression:
    """Of a block's mean outputs on the means of the blocks before it."""

    def __init__(self, rows: Rows, inputs: np.ndarray, block: int) -> None:
        self._table = rows
        self.block = block
        self.inputs = inputs.shape[1]
        self.signals = np.column_stack([inputs, rows.outputs])
        affordable = len(rows) // (block * _ROWS_FOR_EACH_WEIGHT * self.signals.shape[1])
        self.lags = max(2, min(_MOST_LAGS, affordable, rows.longest // (4 * block)))
        self.rows = rows.sample(before=self.lags * block, after=block)
        self.past = self.past_of(0)
        self.targets = rows.means(rows.outputs, self.rows, [-block, 0])[:, 0]
        self._samples = min(len(self.rows), len(rows) / block)  # blocks that overlap are not independent

    def past_of(self, ahead: int) -> np.ndarray:
        """As it is so many blocks later: (row, lag, signal), with the newest first."""
        return self._table.means(self.signals, self.rows, self.block * (np.arange(self.lags + 1) - ahead))

    def effect(self) -> float:
        """The share of the best explained output's surprise that the inputs explain, beyond what chance would."""
        own_past = self.past[:, :, self.inputs :]
        without = self._variance(residuals(own_past, self.targets), own_past[0].size)
        return float((1 - self._variance(residuals(self.past, self.targets), self.past[0].size) / without).max())

    def dead_lags(self, column: int) -> list[int]:
        """For each output that this input moves, how many of its newest lags tell nothing."""
        features = with_a_constant(self.past)
        gram = features.T @ features + 1e-9 * len(features) * np.eye(features.shape[1])
        moments = features.T @ self.targets
        own = column + self.signals.shape[1] * np.arange(self.lags)
        costs = []
        for dead in range(self.lags + 1):
            kept = np.setdiff1d(np.arange(len(gram)), own[:dead])
            explained = moments[kept] * np.linalg.solve(gram[np.ix_(kept, kept)], moments[kept])
            left = np.square(self.targets).sum(axis=0) - explained.sum(axis=0)
            costs.append(self._samples * np.log(np.maximum(left, 1e-12)))
        best = np.argmin(np.array(costs) - _PRICE_OF_A_LAG * np.arange(self.lags + 1)[:, None], axis=0)
        return sorted(set(best[best < self.lags].tolist())) or [0]

    def far_lags(self, column: int) -> int:
        """By how many blocks to delay an input, if its effect comes too late for `dead_lags` to see it whole."""
        reach = min(_FARTHEST_LAGS, self._table.longest // (4 * self.block))
        if reach < 2 * max(self.lags, _SPAN):
            return 0
        others = np.delete(self.past, column, axis=2)
        edges = self.block * np.arange(reach + 1)
        lagged = residuals(others, self._table.means(self.signals[:, [column]], self.rows, edges)[..., 0])
        left = residuals(others, self.targets)
        firsts = np.arange(0, reach - _SPAN + 1, _SPAN // 2)
        after = [residuals(lagged[:, first : first + _SPAN], left).var(axis=0) for first in firsts]
        gains = self._samples * np.log((left.var(axis=0) + 1e-12) / (np.array(after) + 1e-12)).sum(axis=1)
        near = gains[firsts + _SPAN <= max(self.lags // 2, _SPAN)].max()
        is_far = gains.max() > 1.5 * near + _PRICE_OF_A_LAG * _SPAN * left.shape[1]
        return max(0, int(firsts[gains.argmax()]) - _SPAN // 2) if is_far else 0

    def _variance(self, left: np.ndarray, weights: int) -> np.ndarray:
        return np.asarray(np.square(left).mean(axis=0) / max(1 - weights / self._samples, 0.1) + 1e-12)


def _state_directions(regression: _Regression, past: np.ndarray) -> np.ndarray:
    """From the past to states of unit variance, with those first that say most of the future: (feature, state)."""
    weights = regress(past, regression.targets - regression.targets.mean(axis=0), ridge=1e-7)
    signals = regression.signals.shape[1]
    ahead = range(max(2, regression.lags // 2))
    to_future = np.column_stack([np.pad(weights[n * signals :], [(0, n * signals), (0, 0)]) for n in ahead])
    _, strengths, directions = np.linalg.svd(past @ to_future / np.sqrt(len(past)), full_matrices=False)
    is_real = strengths > 1e-6 * strengths[0]
    return np.asarray(to_future @ directions[is_real].T / strengths[is_real])


def _weights(sizes: Sizes, motion: np.ndarray, sensors: np.ndarray) -> torch.Tensor:
    """From the two regressions, whose last rows are their constants."""
    weights = torch.zeros(sizes.weights)
    model = sizes.model(weights)
    model.motion.weight.numpy()[:] = motion[: sizes.states + sizes.drives]
    model.motion.bias.numpy()[:] = motion[-1]
    model.correction.numpy()[:] = motion[sizes.states + sizes.drives : -1]
    model.sensors.weight.numpy()[:] = sensors[:-1]
    model.sensors.bias.numpy()[:] = sensors[-1]
    return weights
