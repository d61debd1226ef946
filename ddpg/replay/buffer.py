"""A preallocated store that keeps each observation once.

Each environment writes to its own lane, a ring of rows. A row holds an observation and what was done
there, and the next row holds the observation that followed. So an episode of T steps takes T + 1
rows, and nobody acts in the last: n-step sums stop at such a row, which also marks the write position.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ddpg.errors import InputError
from ddpg.memory import require_memory
from ddpg.replay import kernels
from ddpg.team import Status, Step, Team

Array = TypeVar("Array")
COLUMNS = ("observation", "action", "reward", "status", "age")


class Batch(NamedTuple, Generic[Array]):
    """Sampled transitions, as float32 arrays or tensors."""

    observation: Array  # (batch, joint observation)
    action: Array  # (batch, joint action)
    reward: Array  # (batch, agent), summed over up to n steps
    discount: Array  # (batch, agent), gamma ** steps; 0 only after a true end
    next_observation: Array  # (batch, joint observation), after those steps
    present: Array  # (batch, agent), 1 where the agent acted
    next_present: Array  # (batch, agent), 1 where it could act again


def empty_batch(team: Team, size: int) -> Batch[np.ndarray]:
    observation, agents = team.observation_size, len(team.agents)
    widths = (observation, team.action_size, agents, agents, observation, agents, agents)
    return Batch(*(np.zeros((size, width), np.float32) for width in widths))


class Replay:
    def __init__(
        self, team: Team, size: int, lanes: int = 1, n_step: int = 1, gamma: float = 0.99, seed: int = 0
    ) -> None:
        if size < 2 * lanes or n_step < 1 or not 0 <= gamma <= 1:
            raise InputError(f"a replay needs size >= {2 * lanes}, n_step >= 1 and gamma in [0, 1]")
        self.team, self.n_step, self.gamma = team, int(n_step), float(gamma)
        self.lane_size = size // lanes
        rows, agents = self.lane_size * lanes, len(team.agents)
        self.row_bytes = 4 * (team.observation_size + team.action_size + 1) + 5 * agents
        require_memory(rows * self.row_bytes, f"replay.size of {size:,}")
        self.store: kernels.Store = (
            np.zeros((rows, team.observation_size), np.float32),
            np.zeros((rows, team.action_size), np.float32),
            np.zeros((rows, agents), np.float32),
            np.zeros((rows, agents), np.uint8),
            np.zeros(rows, np.int32),  # steps since the episode began
        )
        self.written = np.zeros(lanes, np.int64)  # rows ever written to each lane
        self.unfinished = np.zeros(lanes, np.bool_)  # whether the lane's last episode may go on
        self.generator = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self.steps = 0
        widths = (team.observation_size, team.action_size, agents, agents, team.observation_size)
        self._step_shapes = [*((lanes, width) for width in widths), (lanes,)]

    def __len__(self) -> int:
        return self.steps

    def compile(self) -> None:
        """Run the kernels once on a scratch replay, so that the first real step does not wait for them."""
        scratch = Replay(Team.of_one(1, 1), size=2)
        scratch.add(single_step(scratch.team, 0, 0, 0, 0, False, False))
        scratch.sample(1)

    def add(self, step: Step) -> None:
        """Store a step of each lane. One that does not start where the last ended begins an episode."""
        if (shapes := [array.shape for array in step]) != self._step_shapes:
            raise InputError(f"a step has the shapes {shapes}, but this replay stores {self._step_shapes}")
        self.steps += kernels.add(self.store, self.written, self.unfinished, *step)

    def cut(self, lane: int) -> None:
        """End the lane's episode where it is, as a time limit would."""
        self.unfinished[lane] = False

    def sample(self, size: int) -> Batch[np.ndarray]:
        """Transitions drawn uniformly, with replacement."""
        if not self.steps:
            raise InputError("cannot sample from an empty replay")
        rows = np.empty(size, np.int64)
        kernels.draw(self.store[3], self.written, self.generator, rows)
        batch = empty_batch(self.team, size)
        kernels.gather(self.store, self.lane_size, rows, self.n_step, self.gamma, *batch)
        return batch

    def state_dict(self) -> dict[str, Any]:
        """All but the rows, which `rows_since` hands out in pieces."""
        return {name: getattr(self, name).copy() for name in ("written", "unfinished", "generator")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call it after `put_rows`."""
        for name in ("written", "unfinished", "generator"):
            getattr(self, name)[:] = state[name]
        self.steps = int(np.count_nonzero(self.store[3].any(axis=1)))

    def rows_since(self, written: np.ndarray) -> dict[str, np.ndarray]:
        """The rows that changed since the lanes' counts were `written`; the last one then was still open."""
        start = np.maximum(np.maximum(written - 1, self.written - self.lane_size), 0)
        rows = self._rows(start, self.written)
        columns = {name: array[rows] for name, array in zip(COLUMNS, self.store, strict=True)}
        return {"start": start, "stop": self.written.copy(), **columns}

    def put_rows(self, piece: dict[str, np.ndarray]) -> None:
        """Put back what `rows_since` gave. Pieces go in oldest first."""
        rows = self._rows(piece["start"], piece["stop"])
        for name, array in zip(COLUMNS, self.store, strict=True):
            array[rows] = piece[name]

    def drop_rows(self, start: np.ndarray, stop: np.ndarray) -> None:
        """In place of a piece that was lost, leave rows that are never sampled."""
        self.store[3][self._rows(start, stop)] = Status.ABSENT

    def _rows(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        size = self.lane_size
        return np.concatenate(
            [lane * size + np.arange(start[lane], stop[lane]) % size for lane in range(len(self.written))]
        )


def single_step(
    team: Team,
    state: ArrayLike,
    action: ArrayLike,
    reward: ArrayLike,
    next_state: ArrayLike,
    terminated: bool,
    truncated: bool,
) -> Step:
    """One agent's step in one environment, checked."""
    status = Status.TERMINATED if terminated else Status.TRUNCATED if truncated else Status.GOING
    return Step(
        as_row("state", state, team.observation_size),
        as_row("action", action, team.action_size),
        as_row("reward", reward, 1),
        np.array([[status]], np.uint8),
        as_row("next_state", next_state, team.observation_size),
        np.array([status != Status.GOING]),
    )


def as_row(name: str, values: ArrayLike, size: int) -> np.ndarray:
    """`size` finite numbers as a (1, size) float32 array."""
    try:
        row = np.array(values, np.float32, order="C").reshape(1, -1)
    except (TypeError, ValueError):
        raise InputError(f"{name} should be an array of {size} number(s), not {values!r:.80}") from None
    if row.size != size:
        raise InputError(f"{name} has {row.size} number(s), but should have {size}")
    if not np.isfinite(row).all():
        raise InputError(f"{name} holds NaN or inf: {row[0]}")
    return row


class ReplayBuffer:
    """The replay for one agent in one environment, for a loop of your own."""

    def __init__(
        self,
        state_size: int,
        action_size: int,
        *,
        size: int = 1_000_000,
        n_step: int = 1,
        gamma: float = 0.99,
        seed: int = 0,
    ) -> None:
        self._replay = Replay(Team.of_one(state_size, action_size), int(size), 1, n_step, gamma, seed)

    def __len__(self) -> int:
        return len(self._replay)

    def add(
        self,
        state: ArrayLike,
        action: ArrayLike,
        reward: float,
        next_state: ArrayLike,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        team = self._replay.team
        self._replay.add(single_step(team, state, action, reward, next_state, terminated, truncated))

    def sample(self, batch_size: int) -> Batch[np.ndarray]:
        """Arrays `observation`, `action`, `reward`, `discount` and `next_observation`, a row a sample."""
        return self._replay.sample(batch_size)
