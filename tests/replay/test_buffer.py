from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg import ReplayBuffer
from ddpg.common.team import Status, Step, Team, Window
from ddpg.errors import InputError
from ddpg.replay import Batcher, Replay

GAMMA = 0.5
endings = st.sampled_from([Status.GOING] * 3 + [Status.TERMINATED, Status.TRUNCATED])


class ListModel:
    """A lane as a list of rows: each is [observation, reward, status], and no status means nobody acted."""

    def __init__(self, size):
        self.size, self.rows, self.over = size, [], True

    def add(self, observation, reward, status, next_observation):
        if self.over:
            self.rows.append([observation, None, None])
        self.rows[-1][1:] = reward, status
        self.rows = [*self.rows, [next_observation, None, None]][-self.size :]
        self.over = status != Status.GOING

    def transitions(self, n_step):
        for start, (observation, _, status) in enumerate(self.rows):
            if status is not None:
                total, steps = 0, 0
                while steps < n_step and self.rows[start + steps][2] is not None:
                    total += GAMMA**steps * self.rows[start + steps][1]
                    status, steps = self.rows[start + steps][2], steps + 1
                discount = 0 if status == Status.TERMINATED else GAMMA**steps
                yield observation, -observation, total, discount, self.rows[start + steps][0]


def fill(replay, script):
    """Every observation is a new number. Yields the models after each step."""
    lanes = len(replay.written)
    models, now = [ListModel(replay.lane_size) for _ in range(lanes)], np.arange(lanes) * 1000.0
    for statuses in script:
        status = np.uint8(statuses[:lanes])
        columns = [np.float32(column)[:, None] for column in (now, -now, now % 7, now + 1)]
        replay.add(Step(*columns[:3], status[:, None], columns[3], status != Status.GOING))
        for lane, model in enumerate(models):
            model.add(now[lane], now[lane] % 7, status[lane], now[lane] + 1)
        now = now + np.where(status == Status.GOING, 1, 2)
        yield models


def as_rows(batch):
    return [tuple(row) for row in np.hstack(batch[:5]).tolist()]


def sampled(replay, size=1500, n_step=1):
    return as_rows(Batcher(replay, n_step, GAMMA).transitions(replay.draw(size)))


scripts = st.lists(st.tuples(endings, endings, endings), min_size=1, max_size=30)


@given(st.integers(1, 3), st.integers(2, 12), st.integers(1, 5), scripts)
def test_it_serves_exactly_what_a_list_would(lanes, lane_size, n_step, script):
    replay = Replay(Team.of_one(1, 1), lanes * lane_size, lanes)
    for models in fill(replay, script):
        expected = {row for model in models for row in model.transitions(n_step)}
        assert len(replay) == len(expected)
        assert set(sampled(replay, n_step=n_step)) == expected


@given(st.integers(1, 3), st.integers(2, 12), scripts, st.integers(1, 9))
def test_pieces_rebuild_it(lanes, lane_size, script, every):
    original, rebuilt = (Replay(Team.of_one(1, 1), lanes * lane_size, lanes) for _ in range(2))
    saved = original.written.copy()
    for number, _ in enumerate(fill(original, script), start=1):
        if number % every == 0 or number == len(script):
            piece = original.rows_since(saved)
            assert len(piece["age"]) <= lanes * (2 * every + 1)
            rebuilt.put_rows(piece)
            saved = piece["stop"]
    rebuilt.load_state_dict(original.state_dict())
    assert len(rebuilt) == len(original)
    assert sampled(rebuilt, 50, 3) == sampled(original, 50, 3)


@given(st.integers(1, 3), st.integers(2, 12), st.integers(1, 3), scripts, st.integers(1, 5), st.integers(0, 3))
def test_windows_hold_consecutive_steps_of_one_episode(lanes, lane_size, n_step, script, steps, burn_in):
    replay = Replay(Team.of_one(1, 1), lanes * lane_size, lanes)
    *_, models = fill(replay, script)
    batch = Batcher(replay, n_step, GAMMA).sequences(replay.draw(400), steps, burn_in, np.random.default_rng(0))
    window, next_window = batch.observation, batch.next_observation
    is_real = batch.present.reshape(window.shift.shape) > 0
    sequences, places = is_real.nonzero()
    times, next_times = (one.shift[is_real].astype(int) + places for one in (window, next_window))
    flat = type(batch)(*(field if isinstance(field, Window) else field[is_real.ravel()] for field in batch))._replace(
        observation=window.observation[sequences, times],
        next_observation=next_window.observation[sequences, next_times],
    )
    assert set(as_rows(flat)) == {row for model in models for row in model.transitions(n_step)}
    stored = {row[0] for model in models for row in model.rows if row[2] is not None}
    for sequence in range(0, 400, 20):
        own, last = times[sequences == sequence], next_times[sequences == sequence].max()
        seen, before = (array[sequence, : last + 1, 0] for array in next_window[:2])
        assert np.diff(seen).tolist() == [1] * last
        assert before[1:].tolist() == (-seen[:-1]).tolist()
        has_past = seen[0] - 1 in stored
        assert before[0] == (1 - seen[0] if has_past else 0)
        assert len(own) <= steps
        assert own[0] == burn_in if has_past else own[0] <= burn_in


def test_sampling_is_uniform_although_lanes_fill_unequally():
    replay = Replay(Team.of_one(1, 1), 100, 2)
    list(fill(replay, [(Status.GOING, Status.TERMINATED)] * 10))
    counts = Counter(sampled(replay, 40_000))
    assert len(counts) == 20
    assert all(1800 < count < 2200 for count in counts.values())


def test_a_step_that_starts_elsewhere_begins_a_new_episode():
    buffer = ReplayBuffer(1, 1, n_step=3, gamma=GAMMA)
    buffer.add([0], [0], 1, [1], False)
    buffer.add([5], [0], 4, [6], False)
    assert set(as_rows(buffer.sample(99))) == {(0, 0, 1, GAMMA, 1), (5, 0, 4, GAMMA, 6)}


def test_bad_use_is_refused_before_the_kernels_see_it():
    buffer = ReplayBuffer(2, 1)
    with pytest.raises(InputError, match="empty"):
        buffer.sample(1)
    with pytest.raises(InputError, match="next_state has 3"):
        buffer.add([0, 0], [0], 0, [0, 0, 0], False)
    with pytest.raises(InputError, match="reward holds NaN"):
        buffer.add([0, 0], [0], np.nan, [0, 0], False)
    with pytest.raises(InputError, match="shapes"):
        Replay(Team.of_one(1, 1), 10).add(Step(*[np.zeros((2, 1), np.float32)] * 6))
    with pytest.raises(InputError, match=r"replay.size .* GB"):
        ReplayBuffer(100, 1, size=10**13)
