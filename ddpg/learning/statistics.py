"""Keeping the networks' observation statistics, at a cost that suits every step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from ddpg.common.jit import helper, kernel
from ddpg.learning.actor_critic import ActorCritic

ZERO, ONE = -1, -2  # in place of a column of the joint observation, for a member's one-hot id


class Statistics:
    def __init__(self, policies: Sequence[ActorCritic]) -> None:
        self.kept: list[tuple[Any, ...]] = []
        for policy in policies:
            role, members = policy.role, np.array(policy.role.members)
            seen = np.hstack([np.where(policy.view.ids.cpu().numpy() > 0, ONE, ZERO), role.observation_columns])
            state = (np.r_[role.team.state_slice][None], members[:0]) if role.central else (seen, members)
            for part, (picks, whose) in ((policy.actor, (seen, members)), (policy.critic, state)):
                if len(part.statistics):
                    picks = np.ascontiguousarray(picks[:, part.local.perception.vector_columns.tolist()], np.int64)
                    values = part.statistics.numpy() if part.statistics.is_cpu else part.statistics
                    self.kept.append((picks, whose.astype(np.int64), values))
        self._shape = policies[0].role.team.observation_size, len(policies[0].role.team.agents)
        self.add(np.zeros((0, self._shape[0]), np.float32), np.zeros((0, self._shape[1]), np.uint8))  # compiles it

    def add(self, observation: np.ndarray, present: np.ndarray) -> None:
        """(env, joint observation), and (env, agent), which is nonzero for those who are."""
        if (*observation.shape, *present.shape) != (len(present), self._shape[0], len(present), self._shape[1]):
            raise ValueError(f"observations of the shape {observation.shape} do not fit {present.shape} agents")
        for picks, members, values in self.kept:
            if isinstance(values, ndarray):
                _observe(observation, present, picks, members, values)
            else:
                _observe(observation, present, picks, members, on_host := values.cpu().numpy())
                values.copy_(torch.from_numpy(on_host), non_blocking=True)


@helper
def _pick(joint: ndarray, sample: int, column: int) -> np.float32:
    return joint[sample, column] if column >= 0 else np.float32(column == ONE)


@kernel
def _observe(joint: ndarray, present: ndarray, picks: ndarray, members: ndarray, statistics: ndarray) -> None:
    """Welford's update of `statistics`, which holds the means, then the variances, then the count.

    `picks` are (member, feature) columns. Without `members`, every sample counts.
    """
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
