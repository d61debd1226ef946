"""The replay's inner loops. buffer.py describes the layout and checks the shapes."""

import numpy as np
from numpy import ndarray

from ddpg.compiling import helper, kernel
from ddpg.team import Status

ABSENT, GOING, TERMINATED = int(Status.ABSENT), int(Status.GOING), int(Status.TERMINATED)

Store = tuple[ndarray, ndarray, ndarray, ndarray, ndarray]  # observation, action, reward, status, age


@helper
def copy_row(source: ndarray, source_row: int, target: ndarray, target_row: int) -> None:
    for column in range(source.shape[1]):
        target[target_row, column] = source[source_row, column]


@helper
def is_step(status: ndarray, row: int) -> bool:
    """Whether anyone acted in this row; if not, it holds only the observation that an episode reached."""
    acted = False
    for agent in range(status.shape[1]):
        acted |= status[row, agent] != ABSENT
    return acted


@helper
def following(row: int, lane_size: int) -> int:
    return row + 1 if (row + 1) % lane_size else row + 1 - lane_size


@helper
def random_below(generator: ndarray, limit: int) -> int:
    """SplitMix64, whose whole state is `generator[0]`."""
    generator[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = generator[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) % np.uint64(limit)))


@helper
def _open_row(store: Store, written: ndarray, lane: int, observations: ndarray, age: np.int64) -> int:
    """Write an observation over the lane's oldest row; returns the number of steps that this drops."""
    stored_observation, _, _, stored_status, stored_age = store
    lane_size = len(stored_age) // len(written)
    row = lane * lane_size + written[lane] % lane_size
    dropped = is_step(stored_status, row)
    copy_row(observations, lane, stored_observation, row)
    for agent in range(stored_status.shape[1]):
        stored_status[row, agent] = ABSENT
    stored_age[row] = age
    written[lane] += 1
    return 1 if dropped else 0


@kernel
def add(
    store: Store,
    written: ndarray,
    unfinished: ndarray,
    observation: ndarray,
    action: ndarray,
    reward: ndarray,
    status: ndarray,
    next_observation: ndarray,
    done: ndarray,
) -> int:
    """Append a step to each lane; returns the change in the number of stored steps."""
    stored_observation, stored_action, stored_reward, stored_status, stored_age = store
    lane_size = len(stored_age) // len(written)
    change = 0
    for lane in range(len(written)):
        row = lane * lane_size + (written[lane] - 1) % lane_size
        continues = unfinished[lane]
        for column in range(observation.shape[1]):
            continues &= stored_observation[row, column] == observation[lane, column]
        if not continues:
            change -= _open_row(store, written, lane, observation, np.int64(0))
            row = following(row, lane_size)
        copy_row(action, lane, stored_action, row)
        copy_row(reward, lane, stored_reward, row)
        copy_row(status, lane, stored_status, row)
        change += is_step(stored_status, row)
        change -= _open_row(store, written, lane, next_observation, np.int64(stored_age[row]) + 1)
        unfinished[lane] = not done[lane]
    return change


@kernel
def draw(status: ndarray, written: ndarray, generator: ndarray, rows: ndarray) -> None:
    """Fill `rows` with stored steps, each equally likely. There must be at least one."""
    lane_size = len(status) // len(written)
    filled = 0
    for count in written:
        filled = max(filled, min(count, lane_size))
    for sample in range(len(rows)):
        while True:
            lane, place = divmod(random_below(generator, filled * len(written)), filled)
            rows[sample] = lane * lane_size + place
            if is_step(status, rows[sample]):
                break


@kernel
def gather(
    store: Store,
    lane_size: int,
    rows: ndarray,
    n_step: int,
    gamma: float,
    observation: ndarray,
    action: ndarray,
    reward: ndarray,
    discount: ndarray,
    next_observation: ndarray,
    present: ndarray,
    next_present: ndarray,
) -> None:
    """Fill a batch with the n-step transitions that start at `rows`."""
    stored_observation, stored_action, stored_reward, status, _ = store
    agents = status.shape[1]
    for sample in range(len(rows)):
        first = last = row = rows[sample]
        copy_row(stored_observation, row, observation, sample)
        copy_row(stored_action, row, action, sample)
        for agent in range(agents):
            reward[sample, agent] = 0
        weight = 1.0
        for _step in range(n_step):
            someone_left = False
            for agent in range(agents):
                reward[sample, agent] += weight * stored_reward[row, agent]
                someone_left |= status[row, agent] > GOING
            weight *= gamma
            last, row = row, following(row, lane_size)
            if someone_left or not is_step(status, row):
                break
        copy_row(stored_observation, row, next_observation, sample)
        for agent in range(agents):
            goes_on = status[last, agent] != ABSENT and status[last, agent] != TERMINATED
            present[sample, agent] = status[first, agent] != ABSENT
            next_present[sample, agent] = goes_on
            discount[sample, agent] = weight if goes_on else 0.0
