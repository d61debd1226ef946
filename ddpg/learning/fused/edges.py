"""What goes into the networks and comes out of them: inputs, actions, losses and their deltas.

Column `member * batch + sample` of a network's rows holds that member's view of that sample.
`picks` is (member, feature): a column of a joint vector, or one of the two constants below.
"""

import math

import numpy as np
from numpy import ndarray

from ddpg.common.jit import helper, kernel

ZERO, ONE = -1, -2
CRITIC_LOSS, MEAN_Q, ACTOR_LOSS, SATURATED = range(4)  # places in a `report`


@helper
def _pick(joint: ndarray, sample: int, column: int) -> np.float32:
    return joint[sample, column] if column >= 0 else np.float32(column == ONE)


@kernel
def observe(joint: ndarray, present: ndarray, picks: ndarray, members: ndarray, statistics: ndarray) -> None:
    """Welford's update of `statistics`, which holds the means, then the variances, then the count."""
    features = picks.shape[1]
    for sample in range(len(joint)):
        for member in range(len(picks)):
            if len(members) and not present[sample, members[member]]:
                continue
            statistics[2 * features] += 1
            share = 1 / statistics[2 * features]
            for feature in range(features):
                shift = _pick(joint, sample, picks[member, feature]) - statistics[feature]
                variance = statistics[features + feature]
                statistics[features + feature] += share * ((1 - share) * shift * shift - variance)
                statistics[feature] += share * shift


@kernel
def feed(
    joint: ndarray, picks: ndarray, statistics: ndarray, limits: tuple[float, float], values: ndarray, first_row: int
) -> None:
    """Write each member's features into the rows from `first_row`, normalised if there are statistics."""
    batch, (members, features) = len(joint), picks.shape
    for feature in range(features):
        row = values[first_row + feature]
        for member in range(members):
            column, part = picks[member, feature], row[member * batch :]
            for sample in range(batch):
                part[sample] = _pick(joint, sample, column)
        if len(statistics):
            mean, clip = np.float32(statistics[feature]), np.float32(limits[1])
            scale = np.float32(1 / math.sqrt(statistics[features + feature] + limits[0]))
            for place in range(members * batch):
                row[place] = min(max((row[place] - mean) * scale, -clip), clip)


@kernel
def read_actions(actions: ndarray, picks: ndarray, joint: ndarray) -> None:
    """Write an actor's (action, column) rows into the members' places in the joint action."""
    batch = len(joint)
    for member in range(len(picks)):
        for unit in range(picks.shape[1]):
            for sample in range(batch):
                joint[sample, picks[member, unit]] = actions[unit, member * batch + sample]


@kernel
def smooth(action: ndarray, noise: ndarray, sigma: float, clip: float, owners: ndarray, present: ndarray) -> None:
    """Add clipped noise to the joint action, and zero the actions of agents that have left."""
    for sample in range(len(action)):
        for column in range(action.shape[1]):
            noisy = action[sample, column] + min(max(sigma * noise[sample, column], -clip), clip)
            action[sample, column] = min(max(noisy, -1.0), 1.0) * present[sample, owners[column]]


@kernel
def add_noise(action: ndarray, noise: ndarray, sigma: float) -> None:
    for env in range(len(action)):
        for column in range(action.shape[1]):
            noisy = action[env, column] + sigma * noise[env, column]
            action[env, column] = -1 if noisy < -1 else 1 if noisy > 1 else noisy  # NaN stays, and is reported


@helper
def _headcount(present: ndarray, members: ndarray) -> float:
    count = 0.0
    for sample in range(len(present)):
        for agent in members:
            count += present[sample, agent]
    return max(count, 1.0)


@helper
def _clear(deltas: ndarray) -> None:
    for head in range(deltas.shape[0]):
        for row in range(deltas.shape[1]):
            for column in range(deltas.shape[2]):
                deltas[head, row, column] = 0


@kernel
def bellman_target(
    next_values: ndarray, central: bool, members: ndarray, reward: ndarray, discount: ndarray, target: ndarray
) -> None:
    """`target[member, sample]` from the lowest of the (head, output, column) `next_values`."""
    batch = len(reward)
    for member, agent in enumerate(members):
        output, start = (member, 0) if central else (0, member * batch)
        for sample in range(batch):
            lowest = next_values[0, output, start + sample]
            for head in range(1, len(next_values)):
                lowest = min(lowest, next_values[head, output, start + sample])
            target[member, sample] = reward[sample, agent] + discount[sample, agent] * lowest


@kernel
def critic_loss(
    values: ndarray,
    deltas: ndarray,
    central: bool,
    members: ndarray,
    present: ndarray,
    target: ndarray,
    huber: bool,
    errors: ndarray,
    report: ndarray,
) -> None:
    """Report the loss, whose derivative goes into `deltas`, and the mean value. `errors` gets each sample's largest."""
    batch, share = len(present), 1 / (_headcount(present, members) * len(values))
    loss = mean_value = 0.0
    _clear(deltas)
    for sample in range(batch):
        errors[sample] = 0
    for head in range(len(values)):
        for member, agent in enumerate(members):
            output, start = (member, 0) if central else (0, member * batch)
            for sample in range(batch):
                value, weight = values[head, output, start + sample], present[sample, agent] * share
                error = value - target[member, sample]
                is_linear = huber and abs(error) > 1
                loss += weight * (2 * abs(error) - np.float32(1) if is_linear else error * error)
                mean_value += weight * value
                deltas[head, output, start + sample] = 2 * weight * (np.sign(error) if is_linear else error)
                errors[sample] = max(errors[sample], abs(error) * present[sample, agent])
    report[CRITIC_LOSS], report[MEAN_Q] = loss, mean_value


@kernel
def swap_in(actions: ndarray, own: ndarray, batch: int, critic_actions: ndarray) -> None:
    """In each member's columns, put its actor's choice at rows `own[member]` of the critic's action."""
    for member in range(len(own)):
        for unit in range(len(actions)):
            for column in range(member * batch, (member + 1) * batch):
                critic_actions[own[member] + unit, column] = actions[unit, column]


@kernel
def value_loss(
    values: ndarray,
    deltas: ndarray,
    central: bool,
    members: ndarray,
    present: ndarray,
    smallest_scale: float,
    report: ndarray,
) -> None:
    """Report minus the first critic's mean value of each member's choice; its derivative goes into `deltas`.

    With a `smallest_scale`, values are divided by their mean size.
    """
    batch, share = len(present), 1 / _headcount(present, members)
    loss = size = 0.0
    if smallest_scale:
        for member, agent in enumerate(members):
            for sample in range(batch):
                size += (
                    share * present[sample, agent] * abs(values[0, member if central else 0, member * batch + sample])
                )
        share /= max(size, smallest_scale)
    _clear(deltas)
    for member, agent in enumerate(members):
        output = member if central else 0
        for sample in range(batch):
            weight = present[sample, agent] * share
            loss -= weight * values[0, output, member * batch + sample]
            deltas[0, output, member * batch + sample] = -weight
    report[ACTOR_LOSS] = loss


@kernel
def through_tanh(
    action_deltas: ndarray,
    own: ndarray,
    preactivations: ndarray,
    actions: ndarray,
    members: ndarray,
    present: ndarray,
    recorded: ndarray,
    picks: ndarray,
    settings: tuple[float, float, float],
    deltas: ndarray,
    report: ndarray,
) -> None:
    """The actor's output deltas from the critic's. Adds the cloning loss and the penalty to the report."""
    cloning, penalty, saturation = settings
    batch, share = len(present), 1 / (_headcount(present, members) * len(actions))
    loss = saturated = 0.0
    for member, agent in enumerate(members):
        for unit in range(len(actions)):
            for sample in range(batch):
                column, weight = member * batch + sample, present[sample, agent] * share
                x, y = preactivations[unit, column], actions[unit, column]
                error = y - recorded[sample, picks[member, unit]]
                loss += weight * (cloning * error * error + penalty * x * x)
                saturated += weight * (abs(y) > saturation)
                slope = (action_deltas[own[member] + unit, column] + 2 * cloning * weight * error) * (1 - y * y)
                deltas[unit, column] = slope + 2 * penalty * weight * x
    report[ACTOR_LOSS] += loss
    report[SATURATED] = saturated
