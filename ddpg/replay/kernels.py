"""The replay's inner loops. store.py describes the layout and checks the shapes.

`rings` is (rows in all the lanes, rows in one). `segments` says where each stretch of a joint observation is
stored: how many rows back, whether among the pixels, at which column there, at which column here, and its length.
"""

import numpy as np
from numpy import ndarray

from ddpg.common.jit import helper, kernel, prefetch
from ddpg.common.team import Status

ABSENT = int(Status.ABSENT)
GOING = int(Status.GOING)
TERMINATED = int(Status.TERMINATED)
_FLOATS_IN_A_LINE = 16  # of the cache
_PREFETCHED_FLOATS = 64  # the processor itself follows a longer row

Store = tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray]  # floats, pixels, action, reward, status, age
Rings = tuple[int, int]


@helper
def _copy(source: ndarray, target: ndarray, length: int) -> None:
    for column in range(np.uint64(length)):  # numba would check each signed index for counting from the end
        target[column] = source[column]


@helper
def _is_step(status: ndarray, row: int) -> bool:
    """Whether anyone acted in this row; if not, it holds only the observation that an episode reached."""
    acted = False
    for agent in range(status.shape[1]):
        acted |= status[row, agent] != ABSENT
    return acted


@helper
def _moved(row: int, by: int, rings: Rings) -> int:
    """The row that many steps later, around the end of its lane if need be."""
    if row >= rings[0] or by == 0:
        return row + by
    place = row if row < rings[1] else row % rings[1]  # dividing is slow, and seldom needed
    return row + by if 0 <= place + by < rings[1] else row - place + (place + by) % rings[1]


@helper
def _room(age: ndarray, rings: Rings, written: ndarray, lookback: int, row: int) -> tuple[int, int]:
    """How many earlier rows of this episode can be read, and how many newer rows of any episode there are.

    The first is negative if the frames that this row stacks have been overwritten.
    """
    if row >= rings[0]:
        return np.int64(age[row]), len(age) - 1 - row  # type: ignore[return-value]
    count = written[row // rings[1]]
    newer = (count - 1 - row) % rings[1]
    older = min(count, rings[1]) - 1 - newer
    return age[row] if age[row] <= older else older - lookback, newer


@helper
def _random(generator: ndarray) -> float:
    """Uniform in [0, 1), from SplitMix64, whose whole state is `generator[0]`."""
    generator[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = generator[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12))) * 2.0**-52


@helper
def _open_row(store: Store, segments: ndarray, row: int, observation: ndarray, new_age: np.int64) -> int:
    """Write an observation's newest frame over a row; returns the number of steps that this drops."""
    floats, pixels, _, _, status, age = store
    dropped = _is_step(status, row)
    for number in range(len(segments)):
        back, is_pixels, there, here, length = segments[number]
        if back == 0 and is_pixels:
            _copy(observation[here:], pixels[row, there:], length)
        elif back == 0:
            _copy(observation[here:], floats[row, there:], length)
    for agent in range(status.shape[1]):
        status[row, agent] = ABSENT
    age[row] = new_age
    return 1 if dropped else 0


@kernel
def add(
    store: Store,
    segments: ndarray,
    rings: Rings,
    written: ndarray,
    unfinished: ndarray,
    priorities: ndarray,
    observation: ndarray,
    action: ndarray,
    reward: ndarray,
    status: ndarray,
    next_observation: ndarray,
    done: ndarray,
) -> int:
    """Append a step to each lane; returns the change in the number of stored steps."""
    floats, _, stored_action, stored_reward, stored_status, age = store
    change = 0
    for lane in range(len(written)):
        row = lane * rings[1] + (written[lane] - 1) % rings[1]
        continues = unfinished[lane]
        for number in range(len(segments)):
            back, is_pixels, there, here, length = segments[number]
            for column in range(0 if back or is_pixels else length):
                continues &= floats[row, there + column] == observation[lane, here + column]
        if not continues:
            row = lane * rings[1] + written[lane] % rings[1]
            change -= _open_row(store, segments, row, observation[lane], np.int64(0))
            written[lane] += 1
        _copy(action[lane], stored_action[row], action.shape[1])
        _copy(reward[lane], stored_reward[row], reward.shape[1])
        for agent in range(status.shape[1]):
            stored_status[row, agent] = status[lane, agent]
        change += _is_step(stored_status, row)
        if len(priorities):
            priorities[row] = 0
        following = lane * rings[1] + written[lane] % rings[1]
        change -= _open_row(store, segments, following, next_observation[lane], np.int64(age[row]) + 1)
        written[lane] += 1
        unfinished[lane] = not done[lane]
    return change


@helper
def _any_row(rings: Rings, written: ndarray, region: tuple[int, int, int], generator: ndarray, recency: float) -> int:
    """With a `recency` above 1, it lies back from its lane's newest by a uniform share of the lane to that power."""
    first, lanes, filled = region
    lane = int(_random(generator) * lanes) if lanes > 1 else 0
    share = _random(generator)
    if recency <= 1:
        return first + lane * rings[1] + int(share * filled)
    share = share * share if recency == 2 else share**recency  # a power is slow
    place = written[lane] - 1 - int(share * filled)
    return first + lane * rings[1] + (place if 0 <= place < rings[1] else place % rings[1])


@helper
def _prefetch_step(store: Store, row: int) -> None:
    """A large replay is not in the cache. Asked for all of a batch's rows at once, memory serves many in parallel."""
    floats, _, action, reward, status, _ = store
    width = floats.shape[1]
    for column in range(0, min(2 * width, _PREFETCHED_FLOATS) + _FLOATS_IN_A_LINE - 1, _FLOATS_IN_A_LINE):
        prefetch(floats, row * width + min(column, 2 * width - 1))  # the next observation too
    prefetch(action, row * action.shape[1])
    prefetch(reward, row * reward.shape[1])
    prefetch(status, row * status.shape[1])


@kernel
def draw(
    store: Store,
    rings: Rings,
    written: ndarray,
    lookback: int,
    region: tuple[int, int, int],
    priorities: ndarray,
    highest: float,
    generator: ndarray,
    recency: float,
    rows: ndarray,
) -> None:
    """Fill `rows` with steps. `region` is (first row, lanes, rows used in each); it has one."""
    _, _, _, _, status, age = store
    kept = 0
    while kept < len(rows):
        # A priority's test takes the next random number after its row's, or a stored run would go on with other rows.
        stop = kept + 1 if len(priorities) else len(rows)
        for sample in range(kept, stop):
            rows[sample] = _any_row(rings, written, region, generator, recency)
            _prefetch_step(store, rows[sample])
        for row in rows[kept:stop]:
            if len(priorities) and 0 < priorities[row] < _random(generator) * highest:
                continue
            if _is_step(status, row) and (lookback == 0 or _room(age, rings, written, lookback, row)[0] >= 0):
                rows[kept] = row
                kept += 1


@kernel
def prioritize(priorities: ndarray, rows: ndarray, errors: ndarray, exponent: float, ceiling: float) -> float:
    """Set these rows' priorities from their errors, and return the highest."""
    highest = 1.0
    for sample, row in enumerate(rows):
        priorities[row] = min(errors[sample] ** np.float32(exponent), ceiling) if errors[sample] > 1 else 1
        highest = max(highest, priorities[row])
    return highest


@kernel
def extent(
    age: ndarray, rings: Rings, written: ndarray, lookback: int, rows: ndarray, behind: ndarray, ahead: ndarray
) -> None:
    """How many steps of each row's episode lie before it, and how many from it on."""
    for sample, row in enumerate(rows):
        behind[sample], high = _room(age, rings, written, lookback, row)
        low = np.int64(0)
        while low < high:  # ages rise by one for just as long as the episode lasts
            middle = (low + high + 1) // 2
            if age[_moved(row, middle, rings)] == age[row] + middle:  # type: ignore[arg-type]
                low = middle
            else:
                high = middle - 1  # type: ignore[assignment]
        ahead[sample] = low


@kernel
def read(store: Store, segments: ndarray, rings: Rings, rows: ndarray, observation: ndarray) -> None:
    """The joint observations of `rows`. A stack that reaches before its episode repeats the first frame."""
    floats, pixels, _, _, _, age = store
    for number in range(len(segments)):
        back, is_pixels, there, here, length = segments[number]
        for sample in range(len(rows)):
            row = _moved(rows[sample], -min(back, age[rows[sample]]), rings) if back else rows[sample]
            if is_pixels:
                _copy(pixels[row, there:], observation[sample, here:], length)
            else:
                _copy(floats[row, there:], observation[sample, here:], length)


@kernel
def transitions(
    store: Store,
    segments: ndarray,
    rings: Rings,
    rows: ndarray,
    n_step: int,
    gamma: float,
    with_observations: bool,
    observation: ndarray,
    action: ndarray,
    reward: ndarray,
    discount: ndarray,
    next_observation: ndarray,
    present: ndarray,
    next_present: ndarray,
    next_rows: ndarray,
) -> None:
    """The n-step transitions that start at `rows`."""
    _, _, stored_action, stored_reward, status, _ = store
    agents = status.shape[1]
    for sample in range(len(rows)):
        first = rows[sample]
        last = first
        row = first
        _copy(stored_action[row], action[sample], action.shape[1])
        for agent in range(agents):
            reward[sample, agent] = 0
        weight = 1.0
        for _step in range(n_step):
            someone_left = False
            for agent in range(agents):
                reward[sample, agent] += weight * stored_reward[row, agent]
                someone_left |= status[row, agent] > GOING
            weight *= gamma
            last = row
            row = _moved(row, np.int64(1), rings)  # type: ignore[arg-type]
            if someone_left or not _is_step(status, row):
                break
        next_rows[sample] = row
        for agent in range(agents):
            goes_on = status[last, agent] != ABSENT and status[last, agent] != TERMINATED
            present[sample, agent] = status[first, agent] != ABSENT
            next_present[sample, agent] = goes_on
            discount[sample, agent] = weight if goes_on else 0.0
    if with_observations:
        read(store, segments, rings, rows, observation)
        read(store, segments, rings, next_rows, next_observation)
