"""An actor or critic as the kernels see it: the torch module's own memory, and rows to work in."""

import math
from itertools import pairwise, product

import numpy as np
import torch

from ddpg.learning.fused import edges, passes
from ddpg.learning.fused.products import Span
from ddpg.learning.fused.program import Program
from ddpg.learning.fused.simd import LANES
from ddpg.learning.trainable import BETAS, EPSILON, Trainable
from ddpg.networks.encoder import OBSERVATION_CLIP, VARIANCE_EPSILON
from ddpg.networks.mlp import LAYER_NORM_EPSILON

_SLOPES = {"relu": 0.0, "leaky_relu": torch.nn.LeakyReLU().negative_slope, "tanh": passes.TANH}
_LIMITS = (VARIANCE_EPSILON, OBSERVATION_CLIP)
_LINE = 16  # floats in a cache line, which two threads should not both write to
_PIECE = 48  # columns: whole tiles and whole cache lines
_LEAST_WORK = 1_500_000  # multiplications that are worth a call of their own
_NO_STATISTICS = np.zeros(0)


class LayoutError(Exception):
    """The torch module is not the plain MLP that its blueprint describes."""


class FusedNetwork:
    """Records the passes of a `Trainable`'s network or its target, on up to `capacity` columns, one sample in each.

    Each pass is cut into calls for this many `threads`.
    """

    def __init__(self, trainable: Trainable, capacity: int, threads: int = 1) -> None:
        blueprint = trainable.blueprint
        self.trainable, self.capacity, self.threads = trainable, capacity, threads
        self.is_actor = blueprint.kind == "actor"
        self.heads, self.slope = blueprint.critics, _SLOPES[blueprint.activation]
        self.state_size, self.action_size = blueprint.state_size, blueprint.action_size
        outputs = blueprint.action_size if self.is_actor else blueprint.outputs

        lines, row, weight, units, self.action_row = [], 0, 0, blueprint.state_size, 0
        for number, width in enumerate([*blueprint.hidden, outputs]):
            actions = 0 if self.is_actor or number != blueprint.action_layer else blueprint.action_size
            if actions:
                self.action_row = row + units
            inputs = units + actions
            normed = blueprint.layer_norm and number == 0 and bool(blueprint.hidden)
            target = row + inputs + (width + 1 if normed else 0)
            lines.append([inputs, width, weight, row, target, actions, row + inputs if normed else 0])
            row, weight, units = target, weight + (inputs + 1) * width, width
        self.layers = np.array(lines, np.int64)

        self.statistics = trainable.statistics.numpy()
        expected = (weight * self.heads, 2 * self.state_size + 1 if blueprint.normalize_observations else 0)
        if (len(trainable.weights), len(self.statistics)) != expected:
            raise LayoutError(f"the {blueprint.kind} in networks/mlp.py has other parameters than a plain MLP")
        self.flat = [part.numpy() for part in (trainable.weights, trainable.target_weights, trainable.gradient)]
        self.weights, self.target_weights, self.gradient = (part.reshape(self.heads, -1) for part in self.flat)

        # An odd number of cache lines to a row spreads a column over all cache sets. torch aligns them.
        stride = _LINE * (-(-capacity // _LINE) | 1)
        self.values, self.deltas = torch.zeros(2, self.heads, row + 2 * outputs, stride).numpy()
        self.outputs = self.values[:, row : row + outputs]
        self.output_deltas = self.deltas[:, row : row + outputs]
        self.preactivations, self.preactivation_deltas = self.outputs[0], self.output_deltas[0]
        action_row = row + outputs if self.is_actor else self.action_row
        self.actions = self.values[0, action_row : action_row + self.action_size]
        self.action_deltas = self.deltas[0, action_row : action_row + self.action_size]
        self.columns = 0

    def feed(self, program: Program, observation: np.ndarray, picks: np.ndarray, heads: int) -> None:
        """Load the (member, feature) `picks` of each joint observation."""
        self.columns = -(-self._checked_columns(observation, picks, self.state_size) // LANES) * LANES
        inputs = (observation, picks, self.statistics, _LIMITS)
        program.add_together(edges.feed, [(*inputs, self.values[head], 0) for head in range(heads)])

    def feed_action(self, program: Program, action: np.ndarray, picks: np.ndarray, heads: int) -> None:
        self._checked_columns(action, picks, self.action_size)
        inputs = (action, picks, _NO_STATISTICS, _LIMITS)
        program.add_together(edges.feed, [(*inputs, self.values[head], self.action_row) for head in range(heads)])

    def forward(self, program: Program, heads: int, target: bool = False) -> None:
        weights = self.target_weights if target else self.weights
        settings = (self.slope, LAYER_NORM_EPSILON, self.is_actor)
        parts = [(weights[head], self.layers, self.values[head], span, *settings) for head, span in self._spans(heads)]
        program.add_together(passes.forward, parts)

    def backward(self, program: Program, heads: int, to_action: bool = False) -> None:
        """From the outputs' deltas to the gradient or, with `to_action`, to the action's deltas."""
        work = [(self.layers, self.values[head], self.deltas[head]) for head in range(heads)]
        spans, settings = self._spans(heads), (self.slope, to_action)
        calls = [(self.weights[head], *work[head], span, *settings) for head, span in spans]
        program.add_together(passes.backward, calls)
        if not to_action:
            parts = len(spans) // heads
            shares = product(range(heads), range(parts))
            units = [(self.gradient[head], *work[head], self.columns, part, parts) for head, part in shares]
            program.add_together(passes.differentiate, units)

    def adam_step(self, program: Program, tau: float) -> None:
        """Take an Adam step along the gradient, and move the target by `tau`."""
        own = self.trainable
        steps, vectors = own.steps.numpy(), (*self.flat, *own.moments.numpy())
        settings = tuple(map(float, (own.learning_rate, *BETAS, EPSILON, own.weight_decay)))
        program.add(passes.begin_step, own.gradient.numpy(), steps, float(own.max_grad_norm or 0))
        stretches = [slice(*span) for span in _cut(len(own.weights), self.threads)]
        calls = [(*(vector[stretch] for vector in vectors), steps, settings, float(tau)) for stretch in stretches]
        program.add_together(passes.adam, calls)

    def _spans(self, heads: int) -> list[tuple[int, Span]]:
        """Each call's head and columns. A large share comes in pieces, so that a faster thread can take some over."""
        spans = _cut(self.columns, self.threads // math.gcd(self.threads, heads))
        if self.threads > 1 and self.weights.shape[1] * _PIECE >= _LEAST_WORK:
            spans = [
                (first, min(first + _PIECE, stop)) for start, stop in spans for first in range(start, stop, _PIECE)
            ]
        return list(product(range(heads), spans))

    def _checked_columns(self, joint: np.ndarray, picks: np.ndarray, features: int) -> int:
        columns = len(joint) * len(picks)
        if columns > self.capacity or picks.shape[1] != features:
            raise ValueError(
                f"{columns} samples of {picks.shape[1]} features do not fit a network "
                f"laid out for {self.capacity} of {features}"
            )
        return columns


def _cut(length: int, parts: int) -> list[Span]:
    """Up to `parts` spans of about equal length, which meet between cache lines."""
    ends = {length, *(min(round(length * part / parts / _LINE) * _LINE, length) for part in range(parts))}
    return list(pairwise(sorted(ends)))
