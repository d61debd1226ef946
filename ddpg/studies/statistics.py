"""Statistics that hold up with few, wild seeds, as Agarwal et al. (2021) recommend.

Scores are (run,) on one task, or (task, run). A bootstrap draws each task's runs apart, so no task goes missing.
"""

import math
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
ENOUGH_SEEDS = 5  # with fewer, a bootstrap interval is too narrow to mean anything


class Estimate(NamedTuple):
    """A value with its 95% percentile-bootstrap interval."""

    value: float
    low: float
    high: float


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the last axis without its lowest and highest quarter, rounded down."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)


def iqm_estimate(scores: np.ndarray) -> Estimate:
    """The interquartile mean of all runs."""
    generator = np.random.default_rng(0)
    resampled = [runs[generator.integers(len(runs), size=(RESAMPLES, len(runs)))] for runs in np.atleast_2d(scores)]
    return _estimate(interquartile_mean(scores.ravel()), interquartile_mean(np.hstack(resampled)))


def chance_of_beating(a: np.ndarray, b: np.ndarray) -> Estimate:
    """The probability that a run of `a` scores above a run of `b` on the same task; a tie counts half."""
    generator = np.random.default_rng(0)
    chances = []
    resampled = []
    for ours, theirs in zip(np.atleast_2d(a), np.atleast_2d(b), strict=True):
        wins = (ours[:, None] > theirs) + 0.5 * (ours[:, None] == theirs)
        left, right = (generator.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n for n in wins.shape)
        chances.append(wins.mean())
        resampled.append((left @ wins * right).sum(axis=1))
    return _estimate(np.mean(chances, axis=0), np.mean(resampled, axis=0))


def rank_test(a: np.ndarray, b: np.ndarray) -> float:
    """The two-sided p-value of Mann and Whitney's test, summed over the tasks, by its normal approximation."""
    excess = 0.0  # of the ranks of `a`, over what they would be by chance
    variance = 0.0
    for ours, theirs in zip(np.atleast_2d(a), np.atleast_2d(b), strict=True):
        ranks = _centred_ranks(np.concatenate([ours, theirs]))
        excess += ranks[: len(ours)].sum()
        variance += len(ours) * len(theirs) * ranks.var() / (len(ranks) - 1)
    distance = abs(excess) - 0.5  # the correction for continuity
    return math.erfc(distance / math.sqrt(2 * variance)) if distance > 0 else 1.0


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks with a mean of 0. Equal values share theirs."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - len(values)) / 2


def _estimate(value: np.ndarray, resampled: np.ndarray) -> Estimate:
    return Estimate(float(value), *np.percentile(resampled, [2.5, 97.5]).tolist())
