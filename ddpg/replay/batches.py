"""Serving batches from the store: n-step transitions, alone or as windows of consecutive steps."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ddpg.common.team import Team, Window
from ddpg.replay import kernels
from ddpg.replay.store import Replay

Array = TypeVar("Array")


class Batch(NamedTuple, Generic[Array]):
    """Sampled transitions, as float32 arrays or tensors. With memory, both observations are a `Window`."""

    observation: Any  # (batch, joint observation)
    action: Array  # (batch, joint action)
    reward: Array  # (batch, agent), summed over up to n steps
    discount: Array  # (batch, agent), gamma ** steps; 0 only after a true end
    next_observation: Any  # (batch, joint observation), after those steps
    present: Array  # (batch, agent), 1 where the agent acted
    next_present: Array  # (batch, agent), 1 where it could act again


def empty_batch(team: Team, size: int) -> Batch[np.ndarray]:
    observation, agents = team.observation_size, len(team.agents)
    widths = (observation, team.action_size, agents, agents, observation, agents, agents)
    return Batch(*(np.zeros((size, width), np.float32) for width in widths))


class Batcher:
    def __init__(self, replay: Replay, n_step: int, gamma: float) -> None:
        self.replay, self.n_step, self.gamma = replay, int(n_step), float(gamma)
        self._widths = replay.team.observation_size, replay.team.action_size, len(replay.team.agents)

    def draw(self, size: int, shares: Sequence[float]) -> np.ndarray:
        """Rows from the lanes and then each recording, in these shares."""
        if len(shares) == 1:
            return self.replay.draw(size)
        counts = np.diff(np.rint(np.cumsum([0, *shares]) * size / sum(shares)).astype(int)).tolist()
        sources = [None, *range(len(shares) - 1)]
        return np.concatenate([self.replay.draw(n, source) for n, source in zip(counts, sources, strict=True) if n])

    def transitions(self, rows: np.ndarray) -> Batch[np.ndarray]:
        return self.gather(rows, with_observations=True)[0]

    def sequences(
        self, rows: np.ndarray, steps: int, burn_in: int, generator: np.random.Generator
    ) -> Batch[np.ndarray]:
        """A window of up to `steps` steps around each row, after up to `burn_in` that only warm the memory.

        A window never leaves its episode, so no reset falls inside. The batch has a row for each step that
        counts; burn-in and padding are masked by having none.
        """
        replay = self.replay
        behind, ahead = replay.extent(rows)
        # Not starting at the row itself gives an episode's first steps their share of windows.
        lead = np.minimum(generator.integers(steps, size=len(rows)), behind)
        warm, count = np.minimum(burn_in, behind - lead), np.minimum(steps, lead + ahead)
        first, last_time = replay.moved(rows, -lead - warm), warm + lead + ahead

        sequence, offset = np.nonzero(np.arange(count.max()) < count[:, None])
        time = warm[sequence] + offset
        step_rows = replay.moved(first[sequence], time)
        batch, next_rows = self.gather(step_rows, with_observations=False)
        next_time = time + replay.age[next_rows] - replay.age[step_rows]

        times = np.minimum(np.arange(next_time.max() + 1)[:, None], last_time)  # padding repeats the last row
        grid = replay.moved(first, times)
        observation = replay.observations(grid.ravel()).reshape(*grid.shape, -1)
        began = replay.age[grid] > 0
        began[0] &= behind > lead + warm  # the action before a window may have been overwritten
        previous_action = replay.action[replay.moved(grid, -began.astype(np.int64))] * began[..., None]
        window = Window(observation, previous_action, time, sequence)
        return batch._replace(observation=window, next_observation=window._replace(time=next_time))

    def gather(self, rows: np.ndarray, with_observations: bool) -> tuple[Batch[np.ndarray], np.ndarray]:
        """The transitions that start at `rows`, and the rows that they end at."""
        replay, count = self.replay, len(rows)
        seen = np.empty((2 * with_observations, count, self._widths[0]), np.float32)
        action, next_rows = np.empty((count, self._widths[1]), np.float32), np.empty(count, np.int64)
        by_agent = np.empty((4, count, self._widths[2]), np.float32)
        inputs = (replay.store, replay.segments, replay.rings, rows, self.n_step, self.gamma)
        kernels.transitions(*inputs, seen, action, by_agent, next_rows)
        first, following = (seen[0], seen[1]) if with_observations else (None, None)
        return Batch(first, action, by_agent[0], by_agent[1], following, by_agent[2], by_agent[3]), next_rows
