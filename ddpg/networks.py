"""The actor and the critic."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg.errors import InputError

LEAKY_SLOPE = 0.01
LAYER_NORM_EPSILON = 1e-5
VARIANCE_EPSILON = 1e-8
OBSERVATION_CLIP = 10.0
OUTPUT_INIT = 3e-3  # as in the DDPG paper: first actions and values lie near 0

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": lambda: nn.LeakyReLU(LEAKY_SLOPE),
    "tanh": nn.Tanh,
}


class Normalizer(nn.Module):
    """Scales each feature by the mean and variance of all observations so far."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(size, dtype=torch.float64))
        self.register_buffer("count", torch.zeros(1, dtype=torch.float64))

    def forward(self, observation: Tensor) -> Tensor:
        scale = (self.variance + VARIANCE_EPSILON).rsqrt()
        return ((observation - self.mean.float()) * scale.float()).clamp(-OBSERVATION_CLIP, OBSERVATION_CLIP)

    def update(self, observations: Tensor) -> None:
        """Take in (row, feature) more observations."""
        if len(observations):
            variance, mean = torch.var_mean(observations.double(), dim=0, correction=0)
            self.count += len(observations)
            share, shift = len(observations) / self.count, mean - self.mean
            self.variance += share * (variance - self.variance + (1 - share) * shift.square())
            self.mean += share * shift


class MLP(nn.Module):
    """Linear layers with activations between. `extra_size` more inputs join at layer `extra_layer`."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        layer_norm: bool = False,
        extra_size: int = 0,
        extra_layer: int = 0,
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
        self.activation = ACTIVATIONS[activation]()
        self.layer_norm, self.extra_layer = layer_norm, extra_layer

    def forward(self, x: Tensor, extra: Tensor | None = None) -> Tensor:
        for number, layer in enumerate(self.layers):
            if number == 1 and self.layer_norm:
                x = functional.layer_norm(x, x.shape[-1:], eps=LAYER_NORM_EPSILON)
            if number > 0:
                x = self.activation(x)
            if number == self.extra_layer and extra is not None:
                x = torch.cat([x, extra], dim=-1)
            x = layer(x)
        return x


def make_normalizer(size: int, wanted: bool) -> nn.Module:
    return Normalizer(size) if wanted else nn.Identity()


class Actor(nn.Module):
    """The policy: (..., state_size) observations to (..., action_size) actions in [-1, 1]."""

    def __init__(
        self,
        state_size: int,
        action_size: int,
        *,
        hidden: Sequence[int] = (64, 64),
        activation: str = "relu",
        normalize_observations: bool = True,
    ) -> None:
        super().__init__()
        self.normalizer = make_normalizer(state_size, normalize_observations)
        self.mlp = MLP([state_size, *hidden, action_size], activation)

    def preactivation(self, observation: Tensor) -> Tensor:
        """The action before tanh squashes it."""
        return self.mlp(self.normalizer(observation))

    def forward(self, observation: Tensor) -> Tensor:
        return self.preactivation(observation).tanh()


class Critic(nn.Module):
    """The value of a [-1, 1] action: (..., critics * outputs), so (batch, 1) by default.

    Each of the `critics` is an independent estimate. A central critic has an output for each agent.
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
    ) -> None:
        super().__init__()
        self.normalizer = make_normalizer(state_size, normalize_observations)
        sizes = [state_size, *hidden, outputs]
        self.heads = nn.ModuleList(
            MLP(sizes, activation, layer_norm, action_size, action_layer) for _ in range(critics)
        )

    def forward(self, observation: Tensor, action: Tensor) -> Tensor:
        observation = self.normalizer(observation)
        return torch.cat([head(observation, action) for head in self.heads], dim=-1)
