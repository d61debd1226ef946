"""Forward, backward and Adam for an MLP. network.py lays out the arrays and checks their sizes.

A call works on one head. `values` and `deltas` have a row for each unit and a column for each sample.
`layers` has a line for each layer: inputs, outputs, where its weights start, the row of its first
input and first output, how many of its inputs are actions, and its LayerNorm's first row or 0.
"""

import math

import numpy as np
from numpy import ndarray

from ddpg.common.jit import helper, kernel
from ddpg.learning.fused.products import Span, gradient_rows, layer_backward, layer_forward, weight_gradient
from ddpg.learning.fused.simd import (
    LANES,
    Vector,
    at,
    lane_sum,
    load,
    multiply_add,
    splat,
    square_root,
    store,
    where_positive,
)

TANH = -1.0  # in place of a leaky ReLU's slope
_LINEAR = np.float32(1)
_NEGLIGIBLE = np.float32(1e-30)


def _tanh_fraction(depth: int) -> tuple[tuple[float, ...], ...]:
    """Lambert's continued fraction for tanh(x) / x, as two polynomials in x ** 2, highest power first."""
    x_squared = np.polynomial.Polynomial([0, 1])
    top, bottom = np.polynomial.Polynomial([0]), np.polynomial.Polynomial([1])
    for term in range(depth, 0, -1):
        top, bottom = bottom, (2 * term - 1) * bottom + x_squared * top
    return tuple(tuple(map(float, part.coef[::-1] / bottom.coef[0])) for part in (top, bottom))


_TANH_TOP, _TANH_BOTTOM = _tanh_fraction(16)


@helper
def _clamp(x: Vector, limit: float) -> Vector:
    high, low = splat(limit), splat(-limit)
    return where_positive(x - high, high, where_positive(low - x, low, x))


@helper
def _tanh_rows(values: ndarray, source: int, target: int, rows: int, span: Span) -> None:
    stride = values.shape[1]
    for row in range(rows):
        for column in range(span[0], span[1], LANES):
            x = _clamp(load(at(values, (source + row) * stride + column)), 10.0)
            top = bottom = splat(0)
            for coefficient in _TANH_TOP:
                top = multiply_add(top, x * x, splat(coefficient))
            for coefficient in _TANH_BOTTOM:
                bottom = multiply_add(bottom, x * x, splat(coefficient))
            store(at(values, (target + row) * stride + column), _clamp(x * top / bottom, 1.0))


@helper
def _tanh_backward(values: ndarray, deltas: ndarray, first: int, rows: int, span: Span) -> None:
    for row in range(first, first + rows):
        for place in range(row * values.shape[1] + span[0], row * values.shape[1] + span[1], LANES):
            y = load(at(values, place))
            store(at(deltas, place), load(at(deltas, place)) * (splat(1) - y * y))


@helper
def _norm_forward(
    values: ndarray, norm: int, target: int, rows: int, span: Span, slope: np.float32, epsilon: float
) -> None:
    """Normalise rows `norm:` in place, keep 1 / deviation in the row after, and activate into `target:`."""
    stride = values.shape[1]
    for column in range(span[0], span[1], LANES):
        first, stop = norm * stride + column, (norm + rows) * stride + column
        mean = variance = splat(0)
        for place in range(first, stop, stride):
            mean = mean + load(at(values, place))
        mean = mean / splat(rows)
        for place in range(first, stop, stride):
            x = load(at(values, place)) - mean
            variance = variance + x * x
        scale = splat(1) / square_root(variance / splat(rows) + splat(epsilon))
        store(at(values, stop), scale)
        for place in range(first, stop, stride):
            x = (load(at(values, place)) - mean) * scale
            store(at(values, place), x)
            store(at(values, place + (target - norm) * stride), where_positive(x, x, x * splat(slope)))


@helper
def _norm_backward(values: ndarray, deltas: ndarray, norm: int, target: int, rows: int, span: Span) -> None:
    stride = values.shape[1]
    to_norm = (norm - target) * stride
    for column in range(span[0], span[1], LANES):
        first, stop = target * stride + column, (target + rows) * stride + column
        mean = along = splat(0)
        for place in range(first, stop, stride):
            delta = load(at(deltas, place))
            mean, along = mean + delta, along + delta * load(at(values, place + to_norm))
        mean, along, scale = mean / splat(rows), along / splat(rows), load(at(values, stop + to_norm))
        for place in range(first, stop, stride):
            delta = load(at(deltas, place)) - mean - along * load(at(values, place + to_norm))
            store(at(deltas, place), delta * scale)


@kernel
def forward(
    parameters: ndarray,
    layers: ndarray,
    values: ndarray,
    span: Span,
    activation: float,
    norm_epsilon: float,
    squash: bool,
) -> None:
    """Run a `span` of columns. With `squash`, the rows after the outputs get their tanh."""
    slope = _LINEAR if activation == TANH else np.float32(activation)
    for number in range(len(layers)):
        inputs, outputs, weight, source, target, _, norm = layers[number]
        hidden = number < len(layers) - 1
        inner_slope = slope if hidden and not norm else _LINEAR
        layer_forward(parameters, weight, inputs, outputs, values, source, norm or target, span, inner_slope)
        if norm:
            _norm_forward(values, norm, target, outputs, span, slope, norm_epsilon)
        if activation == TANH if hidden else squash:
            _tanh_rows(values, target, target if hidden else target + outputs, outputs, span)


@kernel
def backward(
    parameters: ndarray,
    layers: ndarray,
    values: ndarray,
    deltas: ndarray,
    span: Span,
    activation: float,
    to_action: bool,
) -> None:
    """From the outputs' deltas to every layer's or, with `to_action`, as far as the action's."""
    slope = _LINEAR if activation == TANH else np.float32(activation)
    for number in range(len(layers) - 1, -1, -1):
        inputs, outputs, weight, source, target, actions, norm = layers[number]
        if norm:
            _norm_backward(values, deltas, norm, target, outputs, span)
        units, arrived = inputs - actions, to_action and actions > 0
        if arrived or number > 0:
            first, stop, gate = (units, inputs, _LINEAR) if arrived else (0, units, slope)
            layer_backward(parameters, weight, inputs, outputs, values, deltas, source, target, first, stop, span, gate)
            if arrived:
                break
            if activation == TANH:
                _tanh_backward(values, deltas, source, units, span)


@kernel
def differentiate(
    gradient: ndarray,
    layers: ndarray,
    values: ndarray,
    deltas: ndarray,
    columns: int,
    part: int,
    parts: int,
) -> None:
    """From every layer's deltas to the gradient, for one `part` of its units."""
    stride = values.shape[1]
    for number in range(len(layers)):
        inputs, outputs, weight, source, target, _, _ = layers[number]
        own = gradient_rows(outputs, part, parts)
        weight_gradient(gradient, weight, inputs, own, values, deltas, source, target, columns)
        for row in range(own[0], own[1]):
            total = splat(0)
            for column in range(0, columns, LANES):
                total = total + load(at(deltas, (target + row) * stride + column))
            gradient[weight + inputs * outputs + row] = lane_sum(total)


@helper
def _flush(x: np.float32) -> np.float32:
    """Moments of dead units decay towards denormal floats, which many CPUs handle slowly."""
    return np.float32(0) if abs(x) < _NEGLIGIBLE else x


@kernel
def begin_step(gradient: ndarray, steps: ndarray, max_norm: float) -> None:
    """Count the step, and clip the gradient if there is a `max_norm`."""
    steps[0] += 1
    if max_norm:
        squares = 0.0
        for i in range(len(gradient)):
            squares += np.float64(gradient[i]) * gradient[i]
        shrink = np.float32(min(max_norm / (math.sqrt(squares) + 1e-6), 1.0))
        for i in range(len(gradient)):
            gradient[i] *= shrink


@kernel
def adam(
    weights: ndarray,
    target: ndarray,
    gradient: ndarray,
    first: ndarray,
    second: ndarray,
    steps: ndarray,
    settings: tuple[float, ...],
    tau: float,
) -> None:
    """Take Adam's step on a stretch of the parameters, and move the target by `tau`."""
    learning_rate, beta1, beta2, epsilon, weight_decay = settings
    rate = np.float32(learning_rate / (1 - beta1 ** float(steps[0])))
    unbias = np.float32(1 / math.sqrt(1 - beta2 ** float(steps[0])))
    share1, share2, floor = np.float32(1 - beta1), np.float32(1 - beta2), np.float32(epsilon)
    decay, pull = np.float32(weight_decay), np.float32(tau)
    for i in range(len(weights)):
        slope = gradient[i] + decay * weights[i]
        first[i] = mean = _flush(first[i] + share1 * (slope - first[i]))
        second[i] = square = _flush(second[i] + share2 * (slope * slope - second[i]))
        weights[i] = _flush(weights[i] - rate * mean / (np.sqrt(square) * unbias + floor))
    for i in range(len(weights) if tau else 0):
        target[i] = _flush(target[i] + pull * (weights[i] - target[i]))
