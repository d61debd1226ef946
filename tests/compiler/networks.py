"""Random networks and losses, as hypothesis strategies. A `Recipe` prints as the code that builds it again."""

from typing import NamedTuple

import torch
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from tests.compiler.harness import Case


class Block(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def _stacked(inputs, units):
    weights = nn.ParameterList([torch.randn(3, inputs, units) / inputs**0.5, torch.randn(3, 1, units)])
    return Block(lambda x, own: torch.baddbmm(own[1], x.expand(3, -1, -1), own[0]).tanh().mean(0), weights)


def _recurrent(kind, inputs, units):
    return Block(
        lambda x, embed, cell: cell(embed(x).view(len(x), 3, 2))[0][:, -1],
        nn.Linear(inputs, 6),
        kind(2, units, batch_first=True),
    )


ACTIVATIONS = "ReLU Tanh GELU SiLU ELU LeakyReLU Sigmoid Softplus Mish"
# From the width of the input, and a number of units. A normalisation of under three numbers is mostly rounding.
BLOCKS = {
    "linear": nn.Linear,
    "unbiased": lambda inputs, units: nn.Linear(inputs, units, bias=False),
    "layer norm": lambda inputs, units: nn.LayerNorm(inputs, eps=1e-5 if inputs > 2 else 0.1),
    "rms norm": lambda inputs, units: nn.RMSNorm(inputs, eps=1e-5 if inputs > 2 else 0.1),
    "residual": lambda inputs, units: Block(
        lambda x, up, down: x + down(up(x).relu()), nn.Linear(inputs, units), nn.Linear(units, inputs)
    ),
    "gated": lambda inputs, units: Block(
        lambda x, gate, value: F.silu(gate(x)) * value(x), nn.Linear(inputs, units), nn.Linear(inputs, units)
    ),
    "glu": lambda inputs, units: nn.Sequential(nn.Linear(inputs, 2 * units), nn.GLU()),
    "used twice": lambda inputs, units: Block(lambda x, layer: layer(layer(x).tanh()), nn.Linear(inputs, inputs)),
    "softmax": lambda inputs, units: nn.Softmax(1),
    "ensemble": lambda inputs, units: Block(
        lambda x, *members: torch.stack([member(x) for member in members], 1).min(1).values,
        *(nn.Linear(inputs, units) for _ in range(2)),
    ),
    "stacked ensemble": _stacked,
    "dropout": lambda inputs, units: nn.Dropout(0.25),
    "noise": lambda inputs, units: Block(lambda x: x + 0.1 * torch.randn_like(x)),
    "centred": lambda inputs, units: Block(lambda x: x - x.mean(0) / 2),
    "join": lambda inputs, units: Block(lambda x, layer: torch.cat([layer(x), x], 1), nn.Linear(inputs, units)),
    "swap": lambda inputs, units: Block(lambda x: torch.cat([x[:, units % inputs :], x[:, : units % inputs] * 2], 1)),
    "slice": lambda inputs, units: Block(lambda x: x[:, units % inputs // 2 :: 1 + units % 2]),
    "gru": lambda inputs, units: _recurrent(nn.GRU, inputs, units),
    "lstm": lambda inputs, units: _recurrent(nn.LSTM, inputs, units),
} | {name: lambda inputs, units, name=name: getattr(nn, name)() for name in ACTIVATIONS.split()}

# Of the network's output, and a target of that shape.
LOSSES = {
    "none": lambda y, target: y,
    "mse": F.mse_loss,
    "l1": lambda y, target: (y - target).abs().sum(1),
    "huber": lambda y, target: F.huber_loss(y, target, reduction="none", delta=0.7),
    "cross entropy": lambda y, target: F.cross_entropy(y, target.softmax(1)),
    "expectile": lambda y, target: (torch.where(y < target, 0.7, 0.3) * (y - target).square()).mean(),
    "quantile": lambda y, target: ((error := target[:, None, :3] - y[:, :, None]) * (0.3 - (error < 0).float())).mean(
        (1, 2)
    ),
    "gaussian": lambda y, target: ((y - target).square() * (-y.tanh()).exp() + y.tanh()).mean(0),
    "conservative": lambda y, target: y.logsumexp(1).mean() - (y * target).mean(),
}


class Recipe(NamedTuple):
    samples: int
    inputs: int
    blocks: list[tuple[str, int]]
    loss: str
    seed: int

    def case(self):
        torch.manual_seed(self.seed)
        network, x = nn.Sequential(), torch.randn(self.samples, self.inputs)
        for name, units in self.blocks:
            network.append(BLOCKS[name](network(x).shape[1], units))
        with torch.no_grad():
            for parameter in network.parameters():  # or a normalisation's ones and zeros would hide a fault
                parameter += 0.05 * torch.randn_like(parameter)
        target = torch.randn(network(x).shape)
        return Case(lambda x, target: LOSSES[self.loss](network(x), target), x, target, module=network)


def recipes(blocks=BLOCKS):
    """Sizes lie around the vectors' widths and the tiles' as well as anywhere."""
    sizes = st.sampled_from([3, 1, 2, 15, 16, 17, 31, 32, 33, 48, 49, 65]) | st.integers(1, 70)
    layers = st.lists(st.tuples(st.sampled_from(list(blocks)), sizes), min_size=2, max_size=5)
    return st.builds(Recipe, sizes, sizes, layers, st.sampled_from(list(LOSSES)), st.integers(0, 999))
