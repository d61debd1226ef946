"""Reshaping batches of sequences of teams. On torch tensors: B is batch, T time and N agents."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ddpg.errors import InputError


def batched_agents(agents: Sequence[str], batch_dict: Mapping[str, Any]) -> dict[str, Any]:
    """Stack each agent's (B, T, ...) entries into (B, T, N, ...) tensors.

    Args:
        agents: The agents' names, in the order to stack them.
        batch_dict: `observations`, `actions`, `rewards`, `terminals` and `truncations`, each a dict by agent, and
            perhaps `infos` with `legals` by agent, a `state` and a (B, T) `mask`.
    """

    def stack(by_agent: Mapping[str, Any], name: str) -> Tensor:
        if missing := [agent for agent in agents if agent not in by_agent]:
            raise InputError(f"the batch's {name} have no entry for {', '.join(missing)}")
        return torch.stack([torch.as_tensor(by_agent[agent]) for agent in agents], dim=2)

    batch: dict[str, Any] = {name: stack(batch_dict[name], name) for name in ("observations", "actions", "rewards")}
    batch |= {name: stack(batch_dict[name], name).float() for name in ("terminals", "truncations")}
    infos = batch_dict.get("infos") or {}
    if "legals" in infos:
        batch["legals"] = stack(infos["legals"], "legals")
    if "state" in infos:
        batch["state"] = torch.as_tensor(infos["state"]).float()
    ones = batch["terminals"].new_ones(batch["terminals"].shape[:2])
    batch["mask"] = torch.as_tensor(infos.get("mask", ones)).float()
    return batch


def switch_two_leading_dims(x: Tensor) -> Tensor:
    """Swap the axes of batch and time.

    Args:
        x: A (B, T, ...) or (T, B, ...) tensor.
    """
    return x.transpose(0, 1)


def merge_batch_and_agent_dim_of_time_major_sequence(x: Tensor) -> Tensor:
    """Join the axes of batch and agents, which gives (T, B * N, ...).

    Args:
        x: A (T, B, N, ...) tensor.
    """
    return x.flatten(1, 2)


def expand_batch_and_agent_dim_of_time_major_sequence(x: Tensor, B: int, N: int) -> Tensor:
    """Part the axes of batch and agents again, which gives (T, B, N, ...).

    Args:
        x: A (T, B * N, ...) tensor.
        B: The size of the batch.
        N: The number of agents.
    """
    return _split_axis(x, 1, (B, N))


def merge_time_batch_and_agent_dim(x: Tensor) -> Tensor:
    """Join the axes of time, batch and agents, which gives (T * B * N, ...).

    Args:
        x: A (T, B, N, ...) tensor.
    """
    return x.flatten(0, 2)


def expand_time_batch_and_agent_dim_of_time_major_sequence(x: Tensor, T: int, B: int, N: int) -> Tensor:
    """Part the axes of time, batch and agents again, which gives (T, B, N, ...).

    Args:
        x: A (T * B * N, ...) tensor.
        T: The number of steps.
        B: The size of the batch.
        N: The number of agents.
    """
    return _split_axis(x, 0, (T, B, N))


def concat_agent_id_to_obs(obs: Tensor, agent_id: int, N: int) -> Tensor:
    """Mark one observation as that of agent `agent_id` of `N`.

    A vector gets a one-hot id in front. An (H, W) or (H, W, C) image gets a first channel filled with
    `(agent_id + 0.5) / N`. The result is floating point.

    Args:
        obs: A vector or an image.
        agent_id: The agent's number, from 0.
        N: The number of agents.
    """
    if not 0 <= agent_id < N:
        raise InputError(f"agent_id is {agent_id}, but should be 0 to {N - 1}")
    return _with_id(torch.as_tensor(obs), agent_id, N, leading=0)


def batch_concat_agent_id_to_obs(obs: Tensor) -> Tensor:
    """Mark each observation with its agent, as `concat_agent_id_to_obs` does.

    Args:
        obs: (B, T, N, ...) vectors or images.
    """
    each = obs.unbind(dim=2)
    return torch.stack([_with_id(own, agent, len(each), leading=2) for agent, own in enumerate(each)], dim=2)


def unroll_rnn(rnn: Any, inputs: Tensor, resets: Tensor) -> Tensor:
    """Run a recurrent network over a sequence, and return its (T, B, ...) outputs.

    Args:
        rnn: It is called as `y, state = rnn(x, state)`, starting from `rnn.initial_state(B)`. The state is a tensor or
            a tuple of them.
        inputs: A (T, B, ...) tensor.
        resets: (T, B) flags. A true `resets[t, b]` restarts row `b` of the state after step `t`.
    """
    if resets.shape != inputs.shape[:2]:
        raise InputError(f"resets has the shape {tuple(resets.shape)}, but (T, B) is {tuple(inputs.shape[:2])}")
    initial = rnn.initial_state(inputs.shape[1])
    state = initial
    outputs = []
    for x, reset in zip(inputs, resets.bool(), strict=True):
        y, state = rnn(x, state)
        outputs.append(y)
        state = _restart(state, initial, reset)
    return torch.stack(outputs)


def gather(values: Tensor, indices: Tensor, axis: int = -1, keepdims: bool = False) -> Tensor:
    """Pick one entry along an axis for each index.

    Args:
        values: The tensor to pick from.
        indices: It has the shape of `values` without `axis`.
        axis: The axis that the indices count along.
        keepdims: Whether the result keeps that axis, with a length of 1.
    """
    picked = torch.take_along_dim(values, torch.as_tensor(indices).long().unsqueeze(axis), dim=axis)
    return picked if keepdims else picked.squeeze(axis)


def _split_axis(x: Tensor, axis: int, sizes: tuple[int, ...]) -> Tensor:
    if x.shape[axis] != torch.Size(sizes).numel():
        raise InputError(f"axis {axis} has length {x.shape[axis]}, which is not the product of {sizes}")
    return x.unflatten(axis, sizes)


def _restart(state: Any, initial: Any, reset: Tensor) -> Any:
    """The state, with the rows that `reset` marks put back to `initial`."""
    if isinstance(state, Tensor):
        return torch.where(reset.reshape(-1, *[1] * (state.ndim - 1)), initial, state)
    parts = [_restart(part, start, reset) for part, start in zip(state, initial, strict=True)]
    return type(state)(*parts) if hasattr(state, "_fields") else type(state)(parts)


def _with_id(obs: Tensor, agent_id: int, agents: int, leading: int) -> Tensor:
    """Observations with an agent's id in front. The first `leading` axes are not part of an observation."""
    if not obs.is_floating_point():
        obs = obs.float()
    rank = obs.ndim - leading
    if rank == 1:
        mark = obs.new_zeros(*obs.shape[:-1], agents)
        mark[..., agent_id] = 1
    elif rank in (2, 3):
        if rank == 2:
            obs = obs[..., None]
        mark = obs.new_full((*obs.shape[:-1], 1), (agent_id + 0.5) / agents)
    else:
        shape = tuple(obs.shape[leading:])
        raise InputError(f"an observation should be a vector, (H, W) or (H, W, C), not of shape {shape}")
    return torch.cat([mark, obs], dim=-1)
