"""From a critic's last layer to values, whatever the rewards' units and however widely values differ."""

import math
from typing import Any

import torch
from torch import Tensor, nn

_BLUR = 0.75  # the deviation of a target's histogram, in atoms
_GAIN_KNEE = 0.1  # of the `gain_limit`
_LARGEST = 1e15  # its square is still a float32


class ValueScale(nn.Module):
    """Turns a critic's last layer into values, which inside the update are in `unit`s of reward.

    The last layer gives them squashed, if there is a `knee`.
    With `atoms`, it gives the logits of a histogram up to ±`limit`, whose mean is the squashed value.
    With a `gain_limit`, values above 0 end there instead, and are squashed far less, so they get finer atoms.
    """

    unit: Tensor
    support: Tensor

    def __init__(
        self,
        has_unit: bool = False,
        knee: float | None = None,
        atoms: int = 0,
        limit: float = 1.0,
        outputs: int = 1,
        gain_limit: float | None = None,
    ) -> None:
        super().__init__()
        self.has_unit = has_unit
        self.knee = knee
        self.gain_knee = gain_limit and _GAIN_KNEE * gain_limit
        self.atoms = atoms
        self.outputs = outputs
        if has_unit:
            self.register_buffer("unit", torch.ones(1))
        if atoms and knee:
            self.lowest = -knee * math.asinh(limit / knee)
            self.highest = self.gain_knee * math.asinh(1 / _GAIN_KNEE) if self.gain_knee else -self.lowest
            self.register_buffer("support", torch.linspace(self.lowest, self.highest, atoms), persistent=False)

    def squash(self, value: Tensor) -> Tensor:
        """Nearly the value itself below the knee, and growing as its logarithm above."""
        if not self.knee:
            return value
        knee = self._knee_for(value, self.knee)
        return (value / knee).clamp(-_LARGEST, _LARGEST).asinh() * knee

    def histogram(self, value: Tensor) -> Tensor:
        """(row, 1) to (row, 1, atom): a narrow bell around the squashed value."""
        centre = self.squash(value).clamp(self.lowest, self.highest)
        atoms_per_value = (self.atoms - 1) / (self.highest - self.lowest)
        distance = (self.support - centre[..., None]) * atoms_per_value
        return (distance.square() / (-2 * _BLUR**2)).softmax(dim=-1)

    def forward(self, output: Tensor, outputs: int = 1) -> Tensor:
        """(row, critics * [atoms] * outputs) to (row, critics * outputs), in units."""
        if self.atoms:
            chances = output.unflatten(-1, (-1, self.atoms, outputs)).softmax(dim=-2)
            output = (chances * self.support[:, None]).sum(dim=-2).flatten(-2)
        if not self.knee:
            return output
        knee = self._knee_for(output, self.knee)
        return (output / knee).clamp(-math.asinh(_LARGEST), math.asinh(_LARGEST)).sinh() * knee

    def _knee_for(self, value: Tensor, knee: float) -> Tensor | float:
        return torch.where(value > 0, self.gain_knee, knee) if self.gain_knee else knee


class BaseCritic(nn.Module):
    """The base of our critic and of a user's. Called, it gives values in the reward's own units."""

    scale: ValueScale
    values_each = 1  # how many values each estimate gives for a step, such as quantiles

    def output(self, observation: Any, action: Tensor) -> Tensor:
        """The output of the last layers, before `scale` turns it into values."""
        raise NotImplementedError

    def forward(self, observation: Any, action: Tensor) -> Tensor:
        value = self.scale(self.output(observation, action), self.scale.outputs)
        return value * self.scale.unit if self.scale.has_unit else value
