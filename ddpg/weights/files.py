"""Weights files: a state dict of plain tensors that says what it is.

The description travels as JSON in the state dict's metadata, where torch keeps module versions. So any
`state_dict()` of our networks carries it, and the keys are only the network's own.
"""

import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from gymnasium.spaces import flatten_space
from pydantic import BaseModel
from torch import Tensor, nn

from ddpg import upgrades
from ddpg.common import limits
from ddpg.common.descriptions import parse_description
from ddpg.common.files import PathLike, as_path
from ddpg.common.team import mapping_of
from ddpg.config import FrozenConfig
from ddpg.config.schema import PID, ControlConfig, Count, EnvConfig, Real, Share
from ddpg.envs.ends import Knowledge
from ddpg.envs.space_json import space_from_json, space_to_json
from ddpg.envs.spaces import AgentSpaces
from ddpg.envs.stepping.vector import one_copy
from ddpg.envs.wrapper_notes import KeepNote
from ddpg.envs.wrapping import Wrapping
from ddpg.errors import DamagedFileError, InputError, summarize
from ddpg.learning.actor_critic import ActorCritic
from ddpg.networks.blueprint import Blueprint, Kind
from ddpg.weights.pid_gains import PidGains
from ddpg.weights.torch_files import TorchFile

_MOST_BOUNDS = 64
_KEY = "ddpg"


class AgentDescription(BaseModel):
    policy: str
    observation_space: dict[str, Any]
    action_space: dict[str, Any]
    offset: tuple[Real, ...] = ()
    names: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    bounds: list[tuple[float, float]] = []  # of each flat observation, unless they are very many
    seen: list[tuple[float, float]] = []  # the range that training covered of each, less its offset; empty if unknown

    @classmethod
    def of(cls, policy: str, spaces: AgentSpaces) -> "AgentDescription":
        observation = space_to_json(spaces.observation, exact=False)
        action = space_to_json(spaces.action if spaces.nested is None else spaces.nested)
        box: Any = flatten_space(spaces.observation)
        bounds = np.stack([box.low, box.high], axis=1).tolist() if box.low.size <= _MOST_BOUNDS else []
        further: Any = {"offset": spaces.offset, "names": spaces.names, "bounds": bounds}
        return cls(policy=policy, observation_space=observation, action_space=action, **further)

    def spaces(self) -> AgentSpaces:
        observation = space_from_json(self.observation_space)
        action = space_from_json(self.action_space)
        return AgentSpaces.of(observation, action, "its action space", self.offset)._replace(names=self.names)


class Description(BaseModel):
    format: int = upgrades.WEIGHTS
    network: Blueprint
    env: EnvConfig | None
    control: ControlConfig = ControlConfig()
    wrapping: Wrapping = Wrapping()
    ends: Knowledge = Knowledge()
    gamma: Share
    policy: str
    ids: Count = 0
    central: bool = False
    solo: bool = True
    sees_state: bool = False  # whether a central critic got the environment's state()
    agents: dict[str, AgentDescription]  # the whole team, in order
    pid: PidGains | None = None  # as tuned on the plant before training
    controller: Literal["policy", "pid"] = "policy"  # which of the two is played and exported

    @property
    def has_integral_action(self) -> bool:
        return self.control.integral_action and bool(self.wrapping.task.closed_loops)

    @property
    def plays_as_shipped(self) -> bool:
        """Whether its Controller has more to it than the network and what a sampler does."""
        return self.has_integral_action or self.controller == PID

    @property
    def knows_its_setpoints(self) -> bool:
        """Whether its Controller works out errors, and so holds any fixed set-point itself."""
        return self.plays_as_shipped or bool(self.env and self.env.history)

    @property
    def offset(self) -> tuple[float, ...]:
        return next(iter(self.agents.values())).offset if self.solo else ()


@dataclass(frozen=True)
class Weights:
    path: Path
    description: Description
    tensors: dict[str, Tensor]

    def as_pid(self) -> "Weights":
        """With the PID as their Controller. The network stays, for a run to start from."""
        return replace(self, description=self.description.model_copy(update={"controller": PID}))

    def build(self) -> nn.Module:
        """The network, ready to play."""
        with torch.random.fork_rng(devices=[]):
            network = self.description.network.build()
        self.check_loads_into(network)
        network.load_state_dict(self.tensors)
        return network.eval().requires_grad_(False)

    def check_loads_into(self, network: nn.Module) -> None:
        found, wanted = (
            {name: tuple(tensor.shape) for name, tensor in state.items()}
            for state in (self.tensors, network.state_dict())
        )
        for name in {**wanted, **found}:
            if found.get(name) != wanted.get(name):
                raise InputError(
                    f"{self.path}: does not fit the network: {name} is {found.get(name, 'missing')} "
                    f"in the file and {wanted.get(name, 'missing')} in the network"
                )


class Describer:
    """Has every state dict of these policies' networks carry its description.

    `env` is None for networks that are trained without a plant.
    """

    def __init__(
        self,
        policies: Sequence[ActorCritic],
        spaces: Mapping[str, AgentSpaces],
        config: FrozenConfig,
        env: EnvConfig | None,
        pid: PidGains | None = None,
    ) -> None:
        mapping = mapping_of([policy.role for policy in policies])
        self._agents = {name: AgentDescription.of(mapping[name], own).model_dump() for name, own in spaces.items()}
        self._described: list[tuple[Any, dict[str, Any]]] = []
        for policy in policies:
            role = policy.role
            for part in policy.parts.values():
                description = Description(
                    network=part.blueprint,
                    env=env and one_copy(env),
                    control=config.control,
                    gamma=config.agent.gamma,
                    policy=role.name,
                    ids=role.ids,
                    central=role.central,
                    solo=role.team.solo,
                    sees_state=role.team.state_size > 0,
                    agents={},
                    pid=pid,
                )
                for network in (part.local, part.target):
                    network.register_state_dict_post_hook(_attach_description)
                    self._described.append((network, description.model_dump()))
        self.update([[] for _ in spaces], Knowledge(), Wrapping())

    def update(self, seen: Sequence[list[tuple[float, float]]], ends: Knowledge, wrapping: Wrapping) -> None:
        """Add what training has found out: each agent's ranges of observations, the plant's ends and its wrappers."""
        agents = {name: own | {"seen": ranges} for (name, own), ranges in zip(self._agents.items(), seen, strict=True)}
        found = {"agents": agents, "ends": ends.model_dump(mode="json"), "wrapping": wrapping.model_dump()}
        for network, description in self._described:
            network.description = json.dumps(description | found)


def _attach_description(network: Any, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    metadata[_KEY] = network.description


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    """With copies of its tensors: a view would bring its whole buffer along."""
    state = network.state_dict()
    for name, tensor in state.items():
        state[name] = tensor.to("cpu", copy=True)
    return state


def serialize(state: dict[str, Tensor]) -> bytes:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def marked_as_pid(data: bytes) -> bytes:
    """An actor's file, with the PID that it describes as its Controller."""
    state = torch.load(io.BytesIO(data), weights_only=True)
    metadata = state._metadata[""]
    metadata[_KEY] = json.dumps(json.loads(metadata[_KEY]) | {"controller": PID})
    return serialize(state)


def description_in(path: PathLike, state: Any) -> Description | None:
    """Of the state dict that was read from `path`. None if it is someone else's."""
    metadata = getattr(state, "_metadata", None)
    if not (isinstance(metadata, dict) and isinstance(metadata.get(""), dict) and _KEY in metadata[""]):
        return None
    try:
        stored = parse_description(metadata[""][_KEY], path)
        description = Description(**upgrades.weights_description(as_path(path), stored))
        for agent in description.agents.values():
            agent.spaces()
        if description.wrapping.bare:
            description.wrapping.bare.spaces()
        for note in description.wrapping.notes:
            if isinstance(note, KeepNote):
                limits.require_within(limits.SPACE_NUMBERS, note.size, f"numbers before {note.name}", path)
    except InputError:
        raise
    except Exception as error:
        raise DamagedFileError(f"{path}: its description is damaged ({summarize(error):.200})") from None
    return description


def read_weights(path: PathLike, kind: Kind, file: TorchFile) -> Weights | None:
    """None if the file is someone else's."""
    state = file.content
    description = description_in(path, state)
    if description is None:
        return None
    if description.network.kind != kind:
        raise InputError(
            f"{path}: was given as the {kind}, but holds the {description.network.kind}; are the two swapped?"
        )
    for name, tensor in state.items():
        if not isinstance(tensor, Tensor) or not tensor.isfinite().all():
            raise DamagedFileError(f"{path}: {name} holds NaN, inf or something other than numbers")
    _require_its_tensors(path, description.network, state)
    return Weights(as_path(path), description, dict(state))


def _require_its_tensors(path: PathLike, network: Blueprint, state: dict[str, Tensor]) -> None:
    """Refuse a description of a far larger network than the file holds, before memory is taken for that one."""
    pixels = network.frames * sum(abs(math.prod(image.shape)) for image in network.images)
    limits.require_within(limits.SPACE_NUMBERS, max(network.state_size, pixels), "numbers in its network's input", path)
    held = sum(tensor.numel() for tensor in state.values())
    least = _least_weights(network, pixels)
    if least > held:
        raise DamagedFileError(f"{path}: is damaged: it describes {least:,} weights or more, but holds {held:,}")


def _least_weights(network: Blueprint, pixels: int) -> int:
    """A lower bound on the weights of what a blueprint builds. So many of its inputs are pixels."""
    if network.own_class:
        return network.critics * network.outputs
    inputs = max(1, network.state_size - pixels)
    if network.kind == "actor":
        widths = [inputs, *network.hidden, network.action_size]
    else:
        widths = [inputs, *network.hidden, network.outputs * max(1, network.atoms)]
    layers = sum(before * after for before, after in pairwise(widths))
    memory = 0 if network.memory == "none" else math.prod(network.hidden[:1]) ** 2
    return network.critics * max(layers, network.action_size) + memory
