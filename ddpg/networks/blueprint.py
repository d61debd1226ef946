"""All that it takes to build a network again, users' own networks included."""

import inspect
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from ddpg.common.imports import import_object
from ddpg.common.team import Image, Role
from ddpg.config import FrozenConfig
from ddpg.config.schema import Activation, Count, ImportPath, Memory, Norms, Positive, PositiveCount
from ddpg.errors import InputError, summarize
from ddpg.networks.encoder import ObservationEncoder
from ddpg.networks.mlp import Actor, Critic
from ddpg.networks.values import BaseCritic, ValueScale

Kind = Literal["actor", "critic"]
MEMORY_WITHOUT_LAYERS = 64  # a memory is otherwise as wide as the first hidden layer
KINDS: tuple[Kind, Kind] = ("actor", "critic")


class Blueprint(BaseModel):
    """The architecture of an actor or a critic. Weights files store it."""

    kind: Kind
    state_size: PositiveCount
    action_size: PositiveCount
    hidden: list[PositiveCount]
    activation: Activation
    normalize_observations: bool
    layer_norm: bool = False
    action_layer: Count = 0
    critics: PositiveCount = 1
    outputs: PositiveCount = 1
    norms: Norms = []
    memory: Memory = "none"
    frames: PositiveCount = 1
    images: tuple[Image, ...] = ()
    own_class: ImportPath | None = None
    clip: Positive | None = None
    normalize_rewards: bool = False
    value_knee: Positive | None = None
    atoms: Count = 0
    value_limit: Positive = 5000.0
    gain_limit: Positive | None = None

    @classmethod
    def of(cls, kind: Kind, config: FrozenConfig, role: Role) -> "Blueprint":
        """The blueprint that a config asks for, for the policy with this role."""
        model = config.model
        state_size, action_size = role.actor_sizes if kind == "actor" else role.critic_sizes
        shared: dict[str, Any] = {
            "kind": kind,
            "state_size": state_size,
            "action_size": action_size,
            "normalize_observations": config.agent.normalize_observations,
            "norms": getattr(model, f"{kind}_norms"),
            "memory": model.memory,
            "frames": role.team.frames,
            "images": role.team.images,
        }
        if kind == "actor":
            return cls(
                **shared,
                hidden=model.actor_hidden,
                activation=model.activation,
                own_class=model.actor,
                clip=model.actor_clip,
            )
        return cls(
            **shared,
            hidden=model.critic_hidden,
            activation=model.critic_activation,
            layer_norm=model.layer_norm,
            action_layer=model.action_layer,
            critics=config.agent.critics,
            outputs=role.critic_outputs,
            own_class=model.critic,
            normalize_rewards=config.agent.normalize_rewards,
            value_knee=model.value_knee,
            atoms=model.atoms,
            value_limit=model.value_limit,
            gain_limit=model.gain_limit,
        )

    def settings(self) -> dict[str, Any]:
        """The settings under which `of` gives this blueprint, by dotted key."""
        shared = {
            "agent.normalize_observations": self.normalize_observations,
            f"model.{self.kind}_hidden": self.hidden,
            f"model.{self.kind}": self.own_class,
            f"model.{self.kind}_norms": self.norms,
            "model.memory": self.memory,
        }
        if self.kind == "actor":
            return shared | {"model.activation": self.activation, "model.actor_clip": self.clip}
        return shared | {
            "model.critic_activation": self.activation,
            "model.layer_norm": self.layer_norm,
            "model.action_layer": self.action_layer,
            "agent.critics": self.critics,
            "agent.normalize_rewards": self.normalize_rewards,
            "model.value_knee": self.value_knee,
            "model.atoms": self.atoms,
            "model.value_limit": self.value_limit,
            "model.gain_limit": self.gain_limit,
        }

    def build(self) -> nn.Module:
        """A new network with fresh weights."""
        if self.own_class:
            return OwnActor(self) if self.kind == "actor" else OwnCritic(self)
        encoder = ObservationEncoder(
            self.state_size,
            self.normalize_observations,
            self.images,
            self.frames if self.images else 1,
            self.memory,
            self.hidden[0] if self.hidden else MEMORY_WITHOUT_LAYERS,
            self.action_size,
        )
        network = Actor if self.kind == "actor" else Critic
        scale = ValueScale(
            self.normalize_rewards, self.value_knee, self.atoms, self.value_limit, self.outputs, self.gain_limit
        )
        return network(**_accepted(network, dict(self, encoder=encoder, scale=scale)))


class OwnActor(nn.Module):
    """A user's actor behind our observation statistics."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.perception = ObservationEncoder(blueprint.state_size, blueprint.normalize_observations)
        self.network = _build_own(blueprint).network

    def preactivation(self, observation: Tensor) -> Tensor:
        return self(observation).clamp(-1 + 1e-6, 1 - 1e-6).atanh()

    def forward(self, observation: Tensor) -> Tensor:
        return self.network(self.perception(observation))


class OwnCritic(BaseCritic):
    """A copy of a user's critic for each estimate and member, behind our observation statistics."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.perception = ObservationEncoder(blueprint.state_size, blueprint.normalize_observations)
        built = [_build_own(blueprint) for _ in range(blueprint.critics * blueprint.outputs)]
        self.heads = nn.ModuleList(one.network for one in built)
        self.scale = ValueScale(blueprint.normalize_rewards, blueprint.value_knee)  # it gives values, never atoms
        self.members = blueprint.outputs  # whose values a central critic gives
        self.values_each = built[0].width

    def output(self, observation: Tensor, action: Tensor) -> Tensor:
        observation = self.perception(observation)
        values = [head(observation, action).reshape(len(action), -1) for head in self.heads]
        return torch.stack(values, dim=1).unflatten(1, (-1, self.members)).mT.flatten(1)  # the members come last


def _accepted(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Those of the `keywords` that the function takes."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return keywords
    return {name: value for name, value in keywords.items() if name in parameters}


class _Built(NamedTuple):
    network: nn.Module
    width: int  # of its output


def _build_own(blueprint: Blueprint) -> _Built:
    """Build the user's class, and try it on a batch so that a mistake shows before training."""
    setting = f"model.{blueprint.kind}"
    own_class = import_object(str(blueprint.own_class), setting)
    where = f"{setting}: {blueprint.own_class}"
    if not (isinstance(own_class, type) and issubclass(own_class, nn.Module)):
        raise InputError(f"{where} is not a subclass of torch.nn.Module")
    offered: dict[str, Any] = {
        "hidden": blueprint.hidden,
        "activation": blueprint.activation,
        "normalize_observations": False,
    }
    rows = 3
    inputs = [torch.zeros(rows, blueprint.state_size)]
    if blueprint.kind == "critic":
        offered |= {"layer_norm": blueprint.layer_norm, "action_layer": blueprint.action_layer}
        inputs.append(torch.zeros(rows, blueprint.action_size))
    try:
        network = own_class(blueprint.state_size, blueprint.action_size, **_accepted(own_class, offered))
        with torch.no_grad():
            shape = tuple(network.eval()(*inputs).shape)
    except Exception as error:
        raise InputError(f"{where} fails when built and called: {summarize(error)}") from error
    if blueprint.kind == "actor":
        wanted = f"({rows}, {blueprint.action_size})"
        fits = shape == (rows, blueprint.action_size)
    else:
        wanted = f"({rows}, 1), or ({rows}, outputs)"
        fits = shape[:1] == (rows,) and len(shape) <= 2 and 0 not in shape
    if not fits:
        raise InputError(f"{where} gives shape {shape} for a batch of {rows}, but should give {wanted}")
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError(f"{where} has no parameters to train")
    return _Built(network.train(), math.prod(shape[1:]))
