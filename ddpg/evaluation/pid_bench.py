"""The plant on which a PID is tuned: episodes on seeds of their own, played as quickly as can be, and their loss."""

import math
import os
import time
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ddpg.common.seeds import Stream, derive_seed
from ddpg.common.team import SOLO
from ddpg.control.pid import in_its_space
from ddpg.envs.ends import End, Judge, Outcome
from ddpg.envs.plant import Plant
from ddpg.envs.spaces import ActionScale, flatten
from ddpg.envs.stepping.adapter import IDLE, Reply
from ddpg.envs.stepping.rollout import Rollout
from ddpg.envs.stepping.vector import VectorEnv
from ddpg.envs.task import Limit, Task
from ddpg.errors import InputError
from ddpg.evaluation import ranking

Law = Callable[[np.ndarray], np.ndarray]  # from a flat observation to an action of the plant's box

_LONGEST_EPISODE = 2000  # a longer one is cut there, to leave steps for enough trials
_WAITING_SECONDS = 3e-4  # of a step
_CPU_TICK = 1 / 64 if os.name == "nt" else 0.0  # Windows counts CPU time in these, so an episode can seem to take none
_MARGIN = 0.08  # of the room between a signal's usual values and its limit, which is to stay unused
_MARGIN_PRICE = 0.5  # a share of the cost, for using all of that margin
_TRAVEL_PRICE = 0.01  # the greatest share of the cost that is given up for a calmer actuator
_RESTLESS = 0.05  # of an action's range in a step: the travel that has half of that price
_FAILURE_PRICE = 1e6  # beyond the logarithm of any cost
_SURVIVAL_PRICE = 5.0  # so that a search among failures finds its way out


class Episode(NamedTuple):
    """What was seen and sent in one episode."""

    outcome: Outcome
    observations: list[np.ndarray]  # flat, from the reset on
    actions: list[np.ndarray]
    limited: np.ndarray  # (step, limit): the limited signals


class Bench:
    """Plays numbered episodes on one copy, and counts their steps. An error in the plant is a severe failure."""

    def __init__(self, plant: Plant, envs: VectorEnv) -> None:
        self.task = plant.task
        self.spaces = plant.spaces[SOLO]
        self.scale = ActionScale(self.spaces.action)
        self.steps = 0
        self.step_seconds = math.inf  # in the quickest episode so far
        self.longest = 1  # episode so far
        self.last_error: Exception | None = None
        self._envs = envs
        self._most_steps = min(plant.time_limit or _LONGEST_EPISODE, _LONGEST_EPISODE)
        self._judge = Judge(plant.settings.done_means, self._most_steps, plant.knowledge)

    def play(self, law: Law, number: int) -> Episode:
        """The episode of this number under `law`."""
        start = time.perf_counter()
        cpu_start = time.process_time()
        rollout = Rollout(number, IDLE, (), [0.0])
        observations: list[np.ndarray] = []
        actions: list[np.ndarray] = []
        replies: list[Reply] = []
        try:
            self._play(law, number, observations, actions, replies)
        except InputError:  # a setting is wrong
            raise
        except Exception as error:
            self.last_error = error
            rollout.is_cut = True
            self._envs.renew(0)
        self.steps += max(len(replies), 1)
        self.longest = max(self.longest, len(replies))
        if replies:
            self._note_pace(time.perf_counter() - start, time.process_time() - cpu_start, len(replies))
        return Episode(self._outcome(rollout, replies), observations, actions, _limited(self.task, replies))

    def _note_pace(self, seconds: float, cpu_seconds: float, steps: int) -> None:
        """A busy machine must not make a quick plant seem slow, so the wall clock counts only for long waits."""
        counted = seconds if seconds > _WAITING_SECONDS * steps else min(seconds, cpu_seconds + _CPU_TICK)
        self.step_seconds = min(self.step_seconds, counted / steps)

    def _play(self, law: Law, number: int, observations: list[Any], actions: list[Any], replies: list[Reply]) -> None:
        """It passes the sampler by, which would take as long as a quick plant does."""
        adapter = self._envs.adapters[0].adapter
        spaces = self.spaces
        reply = adapter.reset(_seed_of(number))
        while True:
            observations.append(flatten(spaces.observation, reply.observation).copy())
            if not reply.agents or len(replies) == self._most_steps:
                break
            action = law(observations[-1])
            if math.isnan(action.item(0)):
                raise FloatingPointError("the observation is not finite")
            actions.append(action)
            reply = adapter.step(in_its_space(action.copy(), spaces))
            replies.append(reply)

    def _outcome(self, rollout: Rollout, replies: list[Reply]) -> Outcome:
        """An early end that saves costs is severe here unless it is a goal: a search would learn to seek it."""
        rewards = np.array([reply.reward for reply in replies], float).ravel()
        rollout.is_cut |= not np.isfinite(rewards).all()
        rollout.rewards = rewards[np.isfinite(rewards)].tolist()
        rollout.returns = [sum(rollout.rewards)]
        rollout.reply = replies[-1] if replies else IDLE
        outcome = self._judge.judge(rollout.ending()._replace(fingerprint=zlib.crc32(rewards.data)))
        saves_costs = outcome.end in (End.UNKNOWN, End.FAILURE) and outcome.score < 0 and outcome.steps < self.longest
        return outcome._replace(is_severe=outcome.is_severe or saves_costs)


class Loss:
    """One number that orders controllers as `ranking.standing` does, with small prices for margins and travel.

    Args:
        bench: Where the episodes were played.
        probes: Episodes whose first steps show where the limited signals usually are.
    """

    def __init__(self, bench: Bench, probes: Sequence[Episode]) -> None:
        self._bench = bench
        limits = bench.task.limits
        usual = np.median([one.limited[0] for one in probes if len(one.limited)], axis=0)
        inner = [_inner_ends(limit, value, bench.task) for limit, value in zip(limits, usual, strict=True)]
        self._ends = np.array([limit.ends for limit in limits]).reshape(-1, 2)
        room = np.abs(self._ends - np.reshape(inner, (-1, 2)))
        self._room = np.where(np.isfinite(room) & (room > 0), room, 1.0)

    def __call__(self, episodes: Sequence[Episode]) -> float:
        outcomes = [episode.outcome for episode in episodes]
        full_steps = self._bench.longest
        safe_share, merit = ranking.standing(outcomes, full_steps)
        used_margin = max(0.0, 1 - min(map(self.clearance, episodes)) / _MARGIN)
        travel = float(np.mean([self._travel(episode) for episode in episodes]))
        prices = _MARGIN_PRICE * used_margin + _TRAVEL_PRICE * travel / (travel + _RESTLESS)
        lost_share = sum(1 - one.steps / full_steps for one in outcomes if one.is_severe) / len(outcomes)
        cost = -merit + abs(merit) * prices
        return _FAILURE_PRICE * (1 - safe_share) + _SURVIVAL_PRICE * lost_share + math.asinh(1e12 * cost)

    def clearance(self, episode: Episode) -> float:
        """How far it stayed from the nearest limit, as a share of the room there is. A severe failure has none."""
        if episode.outcome.is_severe:
            return 0.0
        gaps = (episode.limited[:, :, None] - self._ends) * [1, -1] / self._room
        return float(np.fmin.reduce(gaps, axis=None, initial=math.inf))

    def _travel(self, episode: Episode) -> float:
        """The mean change of an action in a step, as a share of its range."""
        if len(episode.actions) < 2:
            return 0.0
        actions = self._bench.scale.from_env(np.concatenate(episode.actions).reshape(len(episode.actions), -1))
        return float(np.abs(np.diff(actions, axis=0)).mean()) / 2


@cache
def _seed_of(episode: int) -> int:
    return derive_seed(0, Stream.TUNING, episode)


def _limited(task: Task, replies: Sequence[Reply]) -> np.ndarray:
    columns = [[reply.info.get(limit.output.name, math.nan) for reply in replies] for limit in task.limits]
    return np.array(columns, float).reshape(len(task.limits), len(replies)).T


def _inner_ends(limit: Limit, usual: float, task: Task) -> tuple[float, float]:
    """The least and the most that a limited signal has to be: its usual value, and any set-points."""
    values = [usual, *(value for loop in task.loops if loop.output == limit.output for value in loop.setpoints or ())]
    return min(values), max(values)
