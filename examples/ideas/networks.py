"""The plain networks that the methods are built from."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

Norm = Callable[[int], nn.Module]  # makes a layer for this many features


def mlp(sizes: list[int], activation: type[nn.Module] = nn.ReLU, norm: Norm = nn.Identity) -> nn.Sequential:
    """Linear layers from the first size to the last, with a `norm` before each and an `activation` between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [norm(inputs), nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])


class Critic(nn.Module):
    """An `mlp` on a state and an action, side by side."""

    def __init__(self, sizes: list[int], norm: Norm = nn.Identity) -> None:
        super().__init__()
        self.net = mlp(sizes, norm=norm)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return self.net(torch.cat([state, action], dim=1))
