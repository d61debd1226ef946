"""Matrix products on arrays of addresses: a layer on each sample, a weight's gradient, or else term by term."""

import contextlib

import numpy as np

from ddpg.compiler import addresses as at
from ddpg.compiler.addresses import SAMPLE_BITS, MixesSamples
from ddpg.compiler.graph import CannotCompile
from ddpg.compiler.operations import Operations
from ddpg.compiler.plan import LANES, ROWS

_FEW_TERMS = 20_000
_MOST_TERMS = 4_000_000


def product(ops: Operations, a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """`a @ b + bias`, of matrices or of stacks of them."""
    if bias is not None and bias.shape == b.shape[1:] and not ops.is_all(a, ops.no_gradient):
        with contextlib.suppress(MixesSamples):
            return _layer(ops, a, b, bias)
    result = _unbiased(ops, a, b)
    return result if bias is None else ops.pointwise("add", result, bias)


def _unbiased(ops: Operations, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shape = (*a.shape[:-1], b.shape[-1])
    if ops.is_all(a, ops.no_gradient) or ops.is_all(b, ops.no_gradient):
        return np.broadcast_to(ops.no_gradient, shape)
    is_alike = a.ndim == 2 and (a == a[:1]).all()
    if a.shape[-1] == 1:
        return np.broadcast_to(ops.pointwise("mul", a[:1] if is_alike else a, b), shape)
    ways = [lambda: _layer(ops, a, b), lambda: _layer(ops, b.T, a.T).T, lambda: _outer(ops, a.T, b)]
    if a.ndim == 3:
        ways = [lambda: np.stack([_unbiased(ops, *pair) for pair in zip(a, b, strict=True)])]
    for way in ways:
        with contextlib.suppress(MixesSamples):
            return way()
    count = np.prod(shape) * a.shape[-1]
    if a.ndim == 2 and not is_alike and len(a) % ops.samples == 0 and count > _FEW_TERMS:
        with contextlib.suppress(MixesSamples):  # noise, say, which has a line for each sample but lies in cells
            stretch = a.size // ops.samples
            return _layer(ops, at.spread(ops.rows(a, stretch), stretch, ops.samples).reshape(a.shape), b)
    if is_alike:
        count //= len(a)
        a = a[:1]
    if count > _MOST_TERMS:
        raise CannotCompile("is a large product that is neither a layer nor a layer's gradient")
    terms = ops.pointwise("mul", a[..., None, :], b.swapaxes(-1, -2)[..., None, :, :])
    return np.broadcast_to(ops.fold("add", terms.reshape(-1, a.shape[-1])).reshape(terms.shape[:-1]), shape)


def _members(ops: Operations, table: np.ndarray) -> np.ndarray:
    """(member, input) rows, each member's side by side."""
    is_dense = (np.diff(table) == 1).all() and all(ops.plan.block_of(row).kind == ROWS for row in table[:, 0])
    return table if is_dense else ops.copy(table, ROWS)


def _layer(ops: Operations, x: np.ndarray, weights: np.ndarray, *bias: np.ndarray) -> np.ndarray:
    """`x @ weights + bias`, where each line of `x` belongs to one sample."""
    inputs, units = weights.shape
    stretch = at.stretch_of([x], ops.samples)
    if stretch is None or stretch % inputs or any((part & at.SAMPLE_MASK).any() for part in (weights, *bias)):
        raise MixesSamples
    rows, where = at.distinct(ops.table(x, stretch).reshape(-1, inputs))
    cells = [ops.regular(part >> SAMPLE_BITS, "float32", dense=part is not weights) for part in (weights, *bias)]
    out = ops.add_op("layer", [_members(ops, rows), *cells], [len(rows), units], ROWS)[where]
    return at.spread(out, stretch // inputs * units, ops.samples).reshape(len(x), units)


def _outer(ops: Operations, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left.T @ right`, where each line of both belongs to one sample."""
    stretches = [(at.stretch_of([x], ops.samples), x.shape[1]) for x in (left, right)]
    lines = [stretch / width for stretch, width in stretches if stretch]
    if not lines or lines[0] % 1 or min(left.shape[1], right.shape[1]) == 1:  # one unit is quicker term by term
        raise MixesSamples
    units, inputs = (
        _members(ops, ops.table(x, int(lines[0]) * x.shape[1]).reshape(-1, x.shape[1])) for x in (left, right)
    )
    transposed = ops.add_op("transpose", [inputs], [len(inputs), -(-inputs.shape[1] // LANES) * LANES], ROWS)
    return ops.add_op("outer", [units, transposed], [units.shape[1], inputs.shape[1]], "float32") << SAMPLE_BITS
