"""The equations of one member of a twin, in scaled units. The fit and the plant both run these."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg.compiler import Executable, compile_graph, trace
from ddpg.compiler.program import Program

_FARTHEST = 1e3  # of a state, so that an unstable model stays finite


class Tap(NamedTuple):
    """One number of a model's drive."""

    column: int  # among the inputs and the disturbances
    delay: int  # in steps


def delayed(table: np.ndarray, taps: Sequence[Tap], first: np.ndarray | int = 0) -> np.ndarray:
    """The drive for these rows: (row, tap). The `first` row of each one's segment also stands for the time before."""
    rows = np.arange(len(table))
    return np.column_stack([table[np.maximum(rows - tap.delay, first), tap.column] for tap in taps])


class Part(NamedTuple):
    """A linear map, and a small network beside it that bends it. A network of no width leaves it linear."""

    weight: Tensor  # (in, out)
    bias: Tensor  # (out,)
    hidden_weight: Tensor  # (in, width)
    hidden_bias: Tensor  # (width,)
    bend: Tensor  # (width, out)

    def __call__(self, x: Tensor) -> Tensor:
        linear = torch.addmm(self.bias, x, self.weight)
        if not len(self.bend):
            return linear
        return linear + torch.addmm(self.hidden_bias, x, self.hidden_weight).tanh() @ self.bend


class Model(NamedTuple):
    """A state-space model in innovation form.

    The *drive* is the inputs and the disturbances, each after its dead time. An *innovation* is what a measurement
    has beyond the model's own output: noise, and loads that nobody measured. With none, the model runs free.
    """

    motion: Part  # from the state and the drive to the change of the state
    sensors: Part  # from the state to the outputs
    correction: Tensor  # (output, state), as a Kalman filter's gain

    def advance(self, state: Tensor, drive: Tensor, innovation: Tensor) -> Tensor:
        """The state a step later: (row, state)."""
        change = self.motion(torch.cat([state, drive], dim=1)) + innovation @ self.correction
        return (state + change).clamp(-_FARTHEST, _FARTHEST)


class Sizes(NamedTuple):
    """Of a `Model`, whose weights lie in one flat tensor."""

    states: int
    drives: int
    outputs: int
    width: int

    @property
    def weights(self) -> int:
        return sum(map(math.prod, self._shapes))

    def model(self, weights: Tensor) -> Model:
        """With views of these weights."""
        pieces = weights.split(list(map(math.prod, self._shapes)))
        tensors = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        return Model(Part(*tensors[:5]), Part(*tensors[5:10]), tensors[10])

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        motion = self._of_a_part(self.states + self.drives, self.states)
        sensors = self._of_a_part(self.states, self.outputs)
        return [*motion, *sensors, (self.outputs, self.states)]

    def _of_a_part(self, inputs: int, results: int) -> list[tuple[int, ...]]:
        return [(inputs, results), (results,), (inputs, self.width), (self.width,), (self.width, results)]


class Path(NamedTuple):
    """What a model went through, with a row for each step."""

    states: np.ndarray
    outputs: np.ndarray  # its own, before it saw that row's measurement
    innovations: np.ndarray


class Stepper:
    """A model as machine code, a step at a time. `state` and `output` are arrays that each step overwrites."""

    def __init__(self, sizes: Sizes) -> None:
        tensors = _tensors(sizes)
        self._measure, self._step = (Executable(program, tensors) for program in _programs(sizes))
        self._weights, self.state, self._drive, self._innovation, self.output = (one.numpy()[0] for one in tensors)

    def start(self, weights: np.ndarray, state: np.ndarray) -> None:
        self._weights[:] = weights
        self.state[:] = state
        self._measure()

    def step(self, drive: np.ndarray, innovation: np.ndarray) -> None:
        self._drive[:] = drive
        self._innovation[:] = innovation
        self._step()

    def follow(self, drive: np.ndarray, measured: np.ndarray) -> Path:
        """Take a step for each row. It is corrected by the measurements, and runs free where they are NaN."""
        states = np.empty((len(drive), len(self.state)))
        outputs = np.empty(measured.shape)
        is_known = np.isfinite(measured)
        known = np.where(is_known, measured, 0)
        for row in range(len(drive)):
            states[row] = self.state
            outputs[row] = self.output
            self.step(drive[row], (known[row] - self.output) * is_known[row])
        return Path(states, outputs, (known - outputs) * is_known)


def _tensors(sizes: Sizes) -> list[Tensor]:
    """For the weights, the state, the drive, the innovation and the output."""
    return [torch.zeros(1, size) for size in (sizes.weights, sizes.states, sizes.drives, sizes.outputs, sizes.outputs)]


@cache
def _programs(sizes: Sizes) -> list[Program]:
    """One that measures, and one that takes a step."""
    tensors = weights, state, drive, innovation, output = _tensors(sizes)

    def measure() -> None:
        output.copy_(sizes.model(weights[0]).sensors(state))

    def step() -> None:
        state.copy_(sizes.model(weights[0]).advance(state, drive, innovation))
        measure()

    return [compile_graph(trace(routine, tensors, [], samples=1)) for routine in (measure, step)]
