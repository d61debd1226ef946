"""An actor or critic as the kernels see it: the torch module's own memory, and rows to work in."""

import numpy as np
import torch

from ddpg.learning.fused import edges, passes
from ddpg.learning.fused.simd import LANES
from ddpg.learning.trainable import BETAS, EPSILON, Trainable
from ddpg.networks import LAYER_NORM_EPSILON, LEAKY_SLOPE
from ddpg.perception import OBSERVATION_CLIP, VARIANCE_EPSILON

_SLOPES = {"relu": 0.0, "leaky_relu": LEAKY_SLOPE, "tanh": passes.TANH}
_LIMITS = (VARIANCE_EPSILON, OBSERVATION_CLIP)
_NO_STATISTICS = np.zeros(0)


class LayoutError(Exception):
    """The torch module is not the plain MLP that its blueprint describes."""


class FusedNetwork:
    """Runs a `Trainable`'s network or its target on up to `capacity` columns, one sample in each."""

    def __init__(self, trainable: Trainable, capacity: int) -> None:
        blueprint = trainable.blueprint
        self.trainable, self.capacity = trainable, capacity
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
            raise LayoutError(f"the {blueprint.kind} in networks.py has other parameters than a plain MLP")
        self.flat = [part.numpy() for part in (trainable.weights, trainable.target_weights, trainable.gradient)]
        self.weights, self.target_weights, self.gradient = (part.reshape(self.heads, -1) for part in self.flat)
        self.moments = trainable.moments.numpy()
        rates = (
            trainable.learning_rate,
            *BETAS,
            EPSILON,
            trainable.weight_decay,
            trainable.max_grad_norm or 0,
        )
        self.adam_settings = tuple(map(float, rates))

        # An odd number of cache lines to a row spreads a column over all cache sets. torch aligns them.
        stride = 16 * (-(-capacity // 16) | 1)
        self.values, self.deltas = torch.zeros(2, self.heads, row + 2 * outputs, stride).numpy()
        self.outputs = self.values[:, row : row + outputs]
        self.output_deltas = self.deltas[:, row : row + outputs]
        self.preactivations, self.preactivation_deltas = self.outputs[0], self.output_deltas[0]
        action_row = row + outputs if self.is_actor else self.action_row
        self.actions = self.values[0, action_row : action_row + self.action_size]
        self.action_deltas = self.deltas[0, action_row : action_row + self.action_size]
        self.columns = 0

    def feed(self, observation: np.ndarray, picks: np.ndarray, heads: int) -> None:
        """Load the (member, feature) `picks` of each joint observation."""
        self.columns = -(-self._checked_columns(observation, picks, self.state_size) // LANES) * LANES
        edges.feed(observation, picks, self.statistics, _LIMITS, self.values, heads, 0)

    def feed_action(self, action: np.ndarray, picks: np.ndarray, heads: int) -> None:
        self._checked_columns(action, picks, self.action_size)
        edges.feed(action, picks, _NO_STATISTICS, _LIMITS, self.values, heads, self.action_row)

    def forward(self, heads: int, target: bool = False) -> None:
        weights = self.target_weights if target else self.weights
        passes.forward(
            weights,
            self.layers,
            self.values,
            heads,
            self.columns,
            self.slope,
            LAYER_NORM_EPSILON,
            self.is_actor,
        )

    def backward(self, heads: int, to_action: bool = False) -> None:
        work = (self.layers, self.values, self.deltas)
        passes.backward(self.weights, self.gradient, *work, heads, self.columns, self.slope, to_action)

    def descend(self, tau: float) -> None:
        """Take an Adam step along the gradient, and move the target by `tau`."""
        self.trainable.steps += 1
        weights, target, gradient = self.flat
        passes.adam(weights, target, gradient, self.moments, self.trainable.steps, self.adam_settings, tau)

    def _checked_columns(self, joint: np.ndarray, picks: np.ndarray, features: int) -> int:
        columns = len(joint) * len(picks)
        if columns > self.capacity or picks.shape[1] != features:
            raise ValueError(
                f"{columns} samples of {picks.shape[1]} features do not fit a network "
                f"laid out for {self.capacity} of {features}"
            )
        return columns
