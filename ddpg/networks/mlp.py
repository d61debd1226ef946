"""The actor and the critic. Their attributes' names are the keys of weights files, `perception` among them."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg.common.activations import ACTIVATIONS
from ddpg.common.team import Window
from ddpg.errors import InputError
from ddpg.networks.encoder import ObservationEncoder
from ddpg.networks.values import BaseCritic, ValueScale

LAYER_NORM_EPSILON = 1e-5
OUTPUT_INIT = 3e-3  # as in the DDPG paper: first actions and values lie near 0


class MLP(nn.Module):
    """Linear layers with activations between. `extra_size` more inputs join at layer `extra_layer`.

    `layer_norm` is a plain LayerNorm after the first layer. `norms[i]` puts a learned one "before" or "after" the
    activation that leads into layer `i`, as some published networks have.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        layer_norm: bool = False,
        extra_size: int = 0,
        extra_layer: int = 0,
        norms: Sequence[str] = (),
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise InputError(f"activation is {activation!r}, but should be one of {', '.join(ACTIVATIONS)}")
        if min(sizes) < 1 or not 0 <= extra_layer < len(sizes) - 1:
            raise InputError(f"cannot build layers of sizes {list(sizes)} with an input at {extra_layer}")
        layers = [
            nn.Linear(sizes[number] + (extra_size if number == extra_layer else 0), sizes[number + 1])
            for number in range(len(sizes) - 1)
        ]
        for parameter in layers[-1].parameters():
            nn.init.uniform_(parameter, -OUTPUT_INIT, OUTPUT_INIT)
        self.layers = nn.ModuleList(layers)
        self.norm_places = {str(number): place for number, place in enumerate(norms) if place != "none"}
        self.norms = nn.ModuleDict({key: nn.LayerNorm(sizes[int(key)]) for key in self.norm_places})
        self.activation = getattr(nn, ACTIVATIONS[activation])()
        self.layer_norm = layer_norm
        self.extra_layer = extra_layer

    def forward(self, x: Tensor, extra: Tensor | None = None) -> Tensor:
        for number, layer in enumerate(self.layers):
            if number == 1 and self.layer_norm:
                x = functional.layer_norm(x, x.shape[-1:], eps=LAYER_NORM_EPSILON)
            place = self.norm_places.get(str(number))
            if place == "before":
                x = self.norms[str(number)](x)
            if number > 0:
                x = self.activation(x)
            if place == "after":
                x = self.norms[str(number)](x)
            if number == self.extra_layer and extra is not None:
                x = torch.cat([x, extra], dim=-1)
            x = layer(x)
        return x


class Actor(nn.Module):
    """The policy: (..., state_size) observations to (..., action_size) actions in [-1, 1].

    Args:
        state_size: The number of features in an observation.
        action_size: The number of actions.
        hidden: The widths of the hidden layers.
        activation: The name of the function between layers, as in `model.activation`.
        normalize_observations: Whether features are scaled by their mean and variance in training.
        norms: For each layer, whether a learned LayerNorm comes "before" or "after" its activation, or "none".
        encoder: What turns observations into features, for images or memory. It overrides `normalize_observations`.
        clip: A bound on the action before tanh, as in Stable-Baselines3's SAC with state-dependent noise.
    """

    def __init__(
        self,
        state_size: int,
        action_size: int,
        *,
        hidden: Sequence[int] = (64, 64),
        activation: str = "relu",
        normalize_observations: bool = True,
        norms: Sequence[str] = (),
        encoder: ObservationEncoder | None = None,
        clip: float | None = None,
    ) -> None:
        super().__init__()
        self.clip = clip
        self.perception = encoder or ObservationEncoder(state_size, normalize_observations)
        self.perception.encoders.requires_grad_(False)  # the critic trains them
        self.mlp = MLP([self.perception.size, *hidden, action_size], activation, norms=norms)

    def preactivation(self, observation: Tensor | Window[Tensor]) -> Tensor:
        """The action before tanh squashes it.

        Args:
            observation: (..., state_size).
        """
        return self._head(self.perception(observation))

    def forward(self, observation: Tensor | Window[Tensor]) -> Tensor:
        return self.preactivation(observation).tanh()

    def step(self, observation: Tensor, previous_action: Tensor, state: Any) -> tuple[Tensor, Any]:
        """With memory: the action for one step, and the memory's next state.

        Args:
            observation: (batch, state_size).
            previous_action: (batch, action_size), in [-1, 1].
            state: The memory's state after the step before.
        """
        features, state = self.perception.step(observation, previous_action, state)
        return self._head(features).tanh(), state

    def _head(self, features: Tensor) -> Tensor:
        preactivation = self.mlp(features)
        if self.clip:
            return preactivation.clamp(-self.clip, self.clip)
        return preactivation


class Critic(BaseCritic):
    """The value of a [-1, 1] action: (..., critics * outputs), so (batch, 1) by default.

    Args:
        state_size: The number of features in an observation.
        action_size: The number of actions.
        hidden: The widths of the hidden layers.
        activation: The name of the function between layers, as in `model.activation`.
        normalize_observations: Whether features are scaled by their mean and variance in training.
        layer_norm: Whether a LayerNorm without parameters follows the first layer.
        action_layer: The layer at which the action joins, counted from 0.
        critics: How many independent estimates it holds; TD3 has two.
        outputs: How many values each estimate gives. A central critic has one for each agent.
        norms: For each layer, whether a learned LayerNorm comes "before" or "after" its activation, or "none".
        encoder: What turns observations into features, for images or memory. It overrides `normalize_observations`.
        scale: What turns the last layer's output into values. By default that output is the value.
    """

    def __init__(
        self,
        state_size: int,
        action_size: int,
        *,
        hidden: Sequence[int] = (64, 64),
        activation: str = "relu",
        normalize_observations: bool = True,
        layer_norm: bool = True,
        action_layer: int = 0,
        critics: int = 1,
        outputs: int = 1,
        norms: Sequence[str] = (),
        encoder: ObservationEncoder | None = None,
        scale: ValueScale | None = None,
    ) -> None:
        super().__init__()
        self.perception = encoder or ObservationEncoder(state_size, normalize_observations)
        self.scale = scale or ValueScale()
        sizes = [self.perception.size, *hidden, outputs * (self.scale.atoms or 1)]
        self.heads = nn.ModuleList(
            MLP(sizes, activation, layer_norm, action_size, action_layer, norms) for _ in range(critics)
        )

    def output(self, observation: Tensor | Window[Tensor], action: Tensor) -> Tensor:
        features = self.perception(observation)
        return torch.cat([head(features, action) for head in self.heads], dim=-1)


def get_model_parameters(model_list: Iterable[nn.Module]) -> list[nn.Parameter]:
    """The parameters of several modules, as one list.

    Args:
        model_list: Torch modules.
    """
    return [parameter for model in model_list for parameter in model.parameters()]
