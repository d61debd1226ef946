"""What a run has measured: scores, evaluations and time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ddpg.common.team import Role
from ddpg.envs.sampler import Rollout

RECENT_EPISODES = 10


class History:
    def __init__(self, roles: Sequence[Role]) -> None:
        self.roles = roles
        self.scores: list[float] = []
        self.policy_scores: list[list[float]] = [[] for _ in roles]
        self.evaluation_step = 0
        self.evaluation_return: float | None = None
        self.best_return: float | None = None

    def add_episode(self, rollout: Rollout) -> None:
        self.scores.append(rollout.score)
        for role, scores in zip(self.roles, self.policy_scores, strict=True):
            scores.append(sum(rollout.returns[member] for member in role.members) / len(role.members))

    def add_evaluation(self, step: int, mean_return: float) -> bool:
        """Returns whether it is the best so far. A tie goes to the later weights, which have learnt more."""
        self.evaluation_step, self.evaluation_return = step, mean_return
        if is_best := self.best_return is None or mean_return >= self.best_return:
            self.best_return = mean_return
        return is_best

    def forget_best(self) -> None:
        self.best_return = None

    @property
    def recent_score(self) -> float | None:
        recent = self.scores[-RECENT_EPISODES:]
        return sum(recent) / len(recent) if recent else None

    def state_dict(self) -> dict[str, Any]:
        return {
            "scores": np.array([self.scores, *self.policy_scores]),
            "evaluation": [self.evaluation_step, self.evaluation_return, self.best_return],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scores, *self.policy_scores = state["scores"].tolist()
        self.evaluation_step, self.evaluation_return, self.best_return = state["evaluation"]


class Clock:
    """Seconds of training, summed over resumes. It stands still unless it is `running`."""

    def __init__(self) -> None:
        self._banked = 0.0
        self._since: float | None = None
        self.first_update: tuple[int, float] | None = None  # its step and second

    @property
    def seconds(self) -> float:
        return self._banked + (0.0 if self._since is None else time.perf_counter() - self._since)

    @contextmanager
    def running(self, running: bool = True) -> Iterator[None]:
        was_running = self._since is not None
        self._switch(running)
        try:
            yield
        finally:
            self._switch(was_running)

    def _switch(self, running: bool) -> None:
        self._banked, self._since = self.seconds, time.perf_counter() if running else None

    def note_first_update(self, step: int) -> None:
        self.first_update = step, self.seconds

    def steps_per_second(self, steps: int) -> float:
        """From the first update on, once there are steps after it."""
        first_step, first_second = self.first_update if self.first_update and self.first_update[0] < steps else (0, 0.0)
        elapsed = self.seconds - first_second
        return (steps - first_step) / elapsed if elapsed > 0 else 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "first_update": self.first_update}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._banked, self.first_update = state["seconds"], state["first_update"]
