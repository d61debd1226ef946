"""Reshaping batches of sequences of teams. On torch tensors: B is batch, T time and N agents."""

import torch
from torch import Tensor

from ddpg.errors import InputError


def concat_agent_id_to_obs(obs: Tensor, agent_id: int, N: int) -> Tensor:
    """Mark one observation as that of agent `agent_id` of `N`.

    A vector gets a one-hot id in front. An (H, W) or (H, W, C) image gets a first channel filled with
    `(agent_id + 0.5) / N`. The result is floating point.
    """
    if not 0 <= agent_id < N:
        raise InputError(f"agent_id is {agent_id}, but should be 0 to {N - 1}")
    return _with_id(torch.as_tensor(obs), agent_id, N, leading=0)


def _with_id(obs: Tensor, agent_id: int, agents: int, leading: int) -> Tensor:
    obs = obs if obs.is_floating_point() else obs.float()
    rank = obs.ndim - leading
    if rank == 1:
        mark = obs.new_zeros(*obs.shape[:-1], agents)
        mark[..., agent_id] = 1
    elif rank in (2, 3):
        obs = obs if rank == 3 else obs[..., None]
        mark = obs.new_full((*obs.shape[:-1], 1), (agent_id + 0.5) / agents)
    else:
        shape = tuple(obs.shape[leading:])
        raise InputError(f"an observation should be a vector, (H, W) or (H, W, C), not of shape {shape}")
    return torch.cat([mark, obs], dim=-1)
