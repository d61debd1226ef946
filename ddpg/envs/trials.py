"""Trial episodes on a copy of a plant, played to find out what it is like."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ddpg.common.team import Step, join_steps
from ddpg.envs.ends import Ending
from ddpg.envs.stepping.sampler import Sampler

SLOW_SECONDS = 0.005  # a plant whose step takes less is quick, and the clock then decides nothing
_TIMED_STEPS = 9

Actions = Callable[[], np.ndarray]  # gives the next (1, joint action)


class Trial(NamedTuple):
    """An episode, or its beginning."""

    steps: Step  # with time as the first axis; the observations are empty if they hold images
    ending: Ending | None  # None if it was stopped

    @property
    def length(self) -> int:
        return len(self.steps.done)


class Trials:
    """Plays episodes on a sampler of one copy, and keeps them with their timings."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.played: list[Trial] = []
        self.step_seconds: list[float] = []
        self.reset_seconds: list[float] = []
        self._start = time.perf_counter()

    @property
    def endings(self) -> list[Ending]:
        """Of the episodes that the plant, or the time limit, ended."""
        return [trial.ending for trial in self.played if trial.ending and not trial.ending.is_error]

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    @property
    def is_slow(self) -> bool:
        return len(self.step_seconds) > 2 and min(self.step_seconds[:_TIMED_STEPS]) > SLOW_SECONDS

    def play(self, actions: Actions, is_enough: Callable[[], bool]) -> Trial:
        """One episode, until it ends or there `is_enough`."""
        sampler = self.sampler
        before = time.perf_counter()
        sampler.begin(0)
        self.reset_seconds.append(time.perf_counter() - before)
        steps: list[Step] = []
        while not steps or not (steps[-1].done[0] or is_enough()):
            before = time.perf_counter()
            step = sampler.step(actions())
            self.step_seconds.append(time.perf_counter() - before)
            steps.append(_without_observations(step) if sampler.team.images else step)
        rollout = sampler.rollouts[0]
        self.played.append(Trial(join_steps(steps), None if rollout.agents else rollout.ending()))
        return self.played[-1]


def random_actions(size: int, generator: np.random.Generator) -> Actions:
    return lambda: generator.uniform(-1, 1, (1, size)).astype(np.float32)


def calm_actions(size: int, generator: np.random.Generator) -> Actions:
    """Near the middle of the range."""
    draw = random_actions(size, generator)
    return lambda: draw() / 20


def held_actions(size: int, generator: np.random.Generator) -> Iterator[Actions]:
    """For each episode, one action near the bounds. Every second is the opposite of the one before."""
    for _ in itertools.count():
        action = np.sign(random_actions(size, generator)()) * np.float32(0.9)
        yield action.copy
        yield (-action).copy


def _without_observations(step: Step) -> Step:
    nothing = np.zeros((1, 0), np.float32)
    return step._replace(observation=nothing, next_observation=nothing)
