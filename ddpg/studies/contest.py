"""Ranking variants by their runs, on one task or over several."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ddpg.evaluation import ranking
from ddpg.studies.records import RunRecord
from ddpg.studies.statistics import (
    ENOUGH_SEEDS,
    Estimate,
    chance_of_beating,
    interquartile_mean,
    iqm_estimate,
    rank_test,
)

LOWEST = ranking.Standing(-1.0, -np.inf)  # of what did not finish


class Pair(NamedTuple):
    """Two variants, the higher ranked first."""

    first: str
    second: str
    chance: Estimate  # that a run of the first ranks above one of the second
    verdict: str


class Contest(ABC):
    """Variants and their runs, on one task or on several.

    `scores` has, for the `best` and the `last` policy, each variant's scores as `statistics` takes them.
    """

    def __init__(self, title: str, runs: Sequence[RunRecord]) -> None:
        self.title = title
        self.runs: dict[str, list[RunRecord]] = {}  # by variant
        for run in runs:
            self.runs.setdefault(run.entry.variant, []).append(run)
        self.scores: dict[str, dict[str, np.ndarray]] = {}

    @abstractmethod
    def standings(self, variant: str) -> np.ndarray:
        """(..., run, 2): the `ranking.Standing` of each run's best policy."""

    @abstractmethod
    def places(self, variant: str) -> np.ndarray:
        """(..., run): a number for each run, which is higher where it ranks higher on its task."""

    @property
    def has_too_few_seeds(self) -> bool:
        return any(len({run.seed for run in own}) < ENOUGH_SEEDS for own in self.runs.values())

    def estimate(self, variant: str, policy: str) -> Estimate | None:
        """The IQM of its scores, if any of its runs has one."""
        has_one = variant in self.scores[policy] and self.failed_runs(variant) < len(self.runs[variant])
        return iqm_estimate(self.scores[policy][variant]) if has_one else None

    def failed_runs(self, variant: str) -> int:
        return sum(run.result is None for run in self.runs[variant])

    def failures(self, variant: str, policy: str) -> tuple[int, int]:
        """How many of its unseen episodes failed, and how many there were."""
        outcomes = [outcome for run in self.runs[variant] for outcome in run.outcomes(policy)]
        return ranking.count_failures(outcomes), len(outcomes)

    def ranked(self) -> list[str]:
        """The variants with the best first. It is empty if no run has played."""
        return sorted(self.runs, key=self._standing, reverse=True) if self.scores["best"] else []

    def pairs(self) -> list[Pair]:
        return [self._pair(*variants) for variants in combinations(self.ranked(), 2)]

    def _standing(self, variant: str) -> ranking.Standing:
        """The share of all its episodes without a severe failure, and then the IQM of its runs' merits."""
        if self.failed_runs(variant) == len(self.runs[variant]):
            return LOWEST
        safe_shares, merits = self.standings(variant).reshape(-1, 2).T
        return ranking.Standing(round(float(safe_shares.mean()), 9), float(interquartile_mean(merits)))

    def _pair(self, first: str, second: str) -> Pair:
        places = self.places(first)
        rival_places = self.places(second)
        chance = chance_of_beating(places, rival_places)
        # With five seeds, the interval alone would tell equal variants apart in one study of ten.
        is_clear = rank_test(places, rival_places) < 1 - ranking.CONFIDENCE
        if self.has_too_few_seeds:
            verdict = "too few seeds to tell"
        elif is_clear and chance.low > 0.5:
            verdict = "the first is better"
        elif is_clear and chance.high < 0.5:
            verdict = "the second is better in most runs, but the first ranks higher over all episodes"
        else:
            verdict = "cannot be told apart with these seeds"
        return Pair(first, second, chance, verdict)
