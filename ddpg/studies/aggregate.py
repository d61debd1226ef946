"""The variants over all tasks, with each task's returns on a common scale."""

from collections.abc import Mapping, Sequence

import numpy as np

from ddpg.studies.comparison import Comparison
from ddpg.studies.contest import Contest
from ddpg.studies.jobs import POLICIES
from ddpg.studies.request import Scale

ALL_TASKS = "all tasks"


class Aggregate(Contest):
    """Its scores are (task, run), and are 0 and 1 at the ends of each task's scale."""

    def __init__(self, tasks: Sequence[Comparison], scales: Mapping[str, Scale]) -> None:
        super().__init__(ALL_TASKS, [run for task in tasks for own in task.runs.values() for run in own])
        self.tasks = tasks
        self.scales = {task.title: scales.get(task.title) or _scale_of_its_runs(task) for task in tasks}
        self.scores = {policy: self._scores(policy) for policy in POLICIES}

    def standings(self, variant: str) -> np.ndarray:
        standings = np.array([task.standings(variant) for task in self.tasks])
        standings[..., 1] = self._normalized(standings[..., 1])
        return standings

    def places(self, variant: str) -> np.ndarray:
        return np.array([task.places(variant) for task in self.tasks])

    def _scores(self, policy: str) -> dict[str, np.ndarray]:
        return {
            variant: self._normalized(np.array([task.scores[policy][variant] for task in self.tasks]))
            for variant in self.runs
            if all(variant in task.scores[policy] for task in self.tasks)
        }

    def _normalized(self, returns: np.ndarray) -> np.ndarray:
        """Of (task, run) returns. Where a scale has no length, all runs are at its end."""
        low, high = np.array(list(self.scales.values())).T[..., None]
        return (returns - low) / np.where(high > low, high - low, 1)


def aggregate(tasks: Sequence[Comparison], scales: Mapping[str, Scale]) -> Aggregate | None:
    """Over the tasks that were played, if they are several and have the same variants.

    A lone variant would be measured against itself, unless each task's scale is given.
    """
    played = [task for task in tasks if task.ranked()]
    if len(played) < 2 or any(task.runs.keys() != played[0].runs.keys() for task in played):
        return None
    has_all_scales = all(task.title in scales for task in played)
    return Aggregate(played, scales) if has_all_scales or len(played[0].runs) > 1 else None


def _scale_of_its_runs(task: Comparison) -> Scale:
    """From random play, or the worst run if that is lower, to the best run."""
    returns = np.concatenate(list(task.scores["best"].values()))
    at_random = [run.value("random_return") for own in task.runs.values() for run in own]
    known = [value for value in at_random if value is not None]
    low = min(returns.min(), np.mean(known)) if known else returns.min()
    return Scale(float(low), float(returns.max()))
