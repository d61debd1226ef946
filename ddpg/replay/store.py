"""A preallocated store that keeps each observation once.

Each environment writes to its own lane, a ring of rows. A row holds an observation and what was done there, and
the next row holds the observation that followed. So an episode of T steps takes T + 1 rows, and nobody acts in
the last: n-step sums stop at such a row, which also marks the write position. A row holds only the newest of
stacked frames, with images as uint8. Recorded episodes lie after the lanes, in rows that are never overwritten.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ddpg.common.machine import require_memory
from ddpg.common.team import Status, Step, Team
from ddpg.errors import InputError
from ddpg.replay import kernels
from ddpg.replay.priorities import Priorities

COLUMNS = ("floats", "pixels", "action", "reward", "status", "age")


class Rows(NamedTuple):
    """A whole episode as it is stored: T + 1 rows of each."""

    floats: np.ndarray
    pixels: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    status: np.ndarray


class Replay:
    """The stored steps of a team.

    Args:
        team: The sizes of its observations and actions.
        size: The number of rows for live steps, in all lanes together.
        lanes: The number of environments, each of which has its own ring of rows.
        seed: The seed of `draw`.
        recorded_rows: Further rows, for `add_recording`.
        prioritized: Whether rows are drawn by priority.
        info_keys: How many values of `info` are kept for each agent's step.
    """

    def __init__(
        self,
        team: Team,
        size: int,
        lanes: int = 1,
        seed: int = 0,
        recorded_rows: int = 0,
        prioritized: bool = False,
        info_keys: int = 0,
    ) -> None:
        if size < (team.frames + 1) * lanes:
            raise InputError(f"replay.size is {size}, but should be at least {(team.frames + 1) * lanes}")
        self.team = team
        self.lane_size = size // lanes if lanes else 1
        self.rings = (self.lane_size * lanes, self.lane_size)
        self.segments = segments_of(team)
        newest = self.segments[self.segments[:, 0] == 0]
        _, is_pixels, _, _, lengths = newest.T
        floats = int(lengths[is_pixels == 0].sum())
        pixels = int(lengths[is_pixels == 1].sum())
        rows = self.rings[0] + recorded_rows
        agents = len(team.agents)
        self.row_bytes = 4 * (floats + team.action_size + 1 + info_keys * agents) + pixels + 5 * agents
        require_memory(rows * self.row_bytes, f"replay.size of {size:,}" if lanes else "the recorded data")
        self.floats = np.zeros((rows, floats), np.float32)
        self.pixels = np.zeros((rows, pixels), np.uint8)
        self.action = np.zeros((rows, team.action_size), np.float32)
        self.reward = np.zeros((rows, agents), np.float32)
        self.status = np.zeros((rows, agents), np.uint8)
        self.age = np.zeros(rows, np.int32)  # steps since the episode began
        self.info = np.zeros((rows, info_keys * agents), np.float32)  # key after key
        self.store: kernels.Store = (self.floats, self.pixels, self.action, self.reward, self.status, self.age)
        self.priorities = Priorities(rows if prioritized else 0)
        self.written = np.zeros(lanes, np.int64)  # rows ever written to each lane
        self.unfinished = np.zeros(lanes, np.bool_)  # whether the lane's last episode may go on
        self.generator = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self.steps = 0  # in the lanes
        self.recordings: list[range] = []
        widths = (team.observation_size, team.action_size, agents, agents, team.observation_size)
        self._step_shapes = [*((lanes, width) for width in widths), (lanes,)]

    def __len__(self) -> int:
        return self.steps

    def add(self, step: Step) -> None:
        """Store a step of each lane. One that does not start where the last ended begins an episode."""
        *arrays, info = step
        shapes = [array.shape for array in arrays]
        if shapes != self._step_shapes:
            raise InputError(f"a step has the shapes {shapes}, but this replay stores {self._step_shapes}")
        self.steps += kernels.add(
            self.store, self.segments, self.rings, self.written, self.unfinished, self.priorities.values, *arrays
        )
        if self.info.size:  # a step without any, as in a user's own loop, has zeros
            rows = self.lane_rows(self.written - 2, self.written - 1)
            self.info[rows] = info.reshape(len(rows), -1) if info.size else 0

    def cut(self, lane: int) -> None:
        """End the lane's episode where it is, as a time limit would."""
        self.unfinished[lane] = False

    def add_recording(self, episodes: list[Rows]) -> None:
        """Move recorded episodes into the replay. The list is emptied as they go, so that none is held twice."""
        first = self.recordings[-1].stop if self.recordings else self.rings[0]
        stop = first + sum(len(episode.status) for episode in episodes)
        self.recordings.append(range(first, stop))
        while episodes:
            episode = episodes.pop()
            start = stop - len(episode.status)
            for column, values in zip(self.store, (*episode, np.arange(stop - start)), strict=True):
                column[start:stop] = values
            stop = start

    def draw(self, count: int, recording: int | None = None, recency: float = 1.0) -> np.ndarray:
        """The rows of steps from the lanes or from one recording, drawn with replacement: by priority, or all alike."""
        if recording is not None:
            region = (self.recordings[recording].start, 1, len(self.recordings[recording]))
            recency = 1.0
        elif self.steps:
            region = (0, len(self.written), min(max(self.written.tolist()), self.lane_size))
        else:
            raise InputError("cannot sample from an empty replay")
        rows = np.empty(count, np.int64)
        odds = (self.priorities.values, self.priorities.highest, self.generator, recency)
        kernels.draw(self.store, self.rings, self.written, self.team.frames - 1, region, *odds, rows)
        return rows

    def observations(self, rows: np.ndarray) -> np.ndarray:
        """(row, joint observation) for rows that came from `draw` or `moved`."""
        observation = np.empty((len(rows), self.team.observation_size), np.float32)
        kernels.read(self.store, self.segments, self.rings, rows, observation)
        return observation

    def extent(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many stored steps of each row's episode lie before it, and how many from it on."""
        behind = np.empty_like(rows)
        ahead = np.empty_like(rows)
        kernels.extent(self.age, self.rings, self.written, self.team.frames - 1, rows, behind, ahead)
        return behind, ahead

    def moved(self, rows: np.ndarray, by: np.ndarray | np.int64) -> np.ndarray:
        """The rows that many steps later; `by` must stay within their `extent`."""
        place = rows % self.lane_size
        return np.where(rows < self.rings[0], rows - place + (place + by) % self.lane_size, rows + by)

    def state_dict(self) -> dict[str, Any]:
        """The state apart from the rows, which `rows_since` hands out in pieces."""
        state = {name: getattr(self, name).copy() for name in ("written", "unfinished", "generator")}
        if len(self.priorities.values):
            state["priorities"] = self.priorities.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state, after `put_rows` has restored the rows."""
        for name in ("written", "unfinished", "generator"):
            getattr(self, name)[:] = state[name]
        if len(self.priorities.values):
            self.priorities.load_state_dict(state["priorities"])
        self.steps = int(np.count_nonzero(self.status[: self.rings[0]].any(axis=1)))

    def rows_since(self, written: np.ndarray) -> dict[str, np.ndarray]:
        """The rows that changed since the lanes' counts were `written`; the last one then was still open."""
        start = np.maximum(np.maximum(written - 1, self.written - self.lane_size), 0)
        rows = self.lane_rows(start, self.written)
        columns = {name: array[rows] for name, array in zip(COLUMNS, self.store, strict=True)}
        if self.info.size:
            columns["info"] = self.info[rows]
        return {"start": start, "stop": self.written.copy(), **columns}

    def put_rows(self, piece: dict[str, np.ndarray]) -> None:
        """Put back what `rows_since` gave. Pieces go in oldest first."""
        rows = self.lane_rows(piece["start"], piece["stop"])
        for name, array in zip(COLUMNS, self.store, strict=True):
            array[rows] = piece[name]
        if "info" in piece:
            self.info[rows] = piece["info"]

    def drop_rows(self, start: np.ndarray, stop: np.ndarray) -> None:
        """In place of a piece that was lost, leave rows that are never sampled, and end its episodes there."""
        rows = self.lane_rows(start, stop)
        self.status[rows] = Status.ABSENT
        self.age[rows[1:]] = 0

    def lane_rows(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The rows that each lane wrote while its count went from `start` to `stop`."""
        size = self.lane_size
        return np.concatenate([lane * size + np.arange(start[lane], stop[lane]) % size for lane in range(len(start))])


def segments_of(team: Team) -> np.ndarray:
    """Where each stretch of a joint observation is stored; kernels.py names the columns."""
    segments: list[list[int]] = []
    stored = [0, 0]
    first = 0
    for size in (*team.observation_sizes, team.state_size):
        frame = size // team.frames
        edges = [0, *(edge for image in team.images for edge in (image.start, image.stop) if frame), frame]
        for number, (start, stop) in enumerate(pairwise(edges)):
            is_pixels = number % 2
            for back in range(team.frames if stop > start else 0):
                here = first + (team.frames - 1 - back) * frame + start
                segments.append([back, is_pixels, stored[is_pixels], here, stop - start])
            stored[is_pixels] += stop - start
        first += size
    return np.array(segments, np.int64)
