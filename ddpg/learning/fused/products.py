"""The three matrix products of a linear layer.

Activations are stored a feature to a row, with the batch along the row. The vectors then run along
the batch, and weights are read one number at a time, just where torch keeps them: nothing is padded,
transposed or copied. Each product is cut into tiles of up to twelve vectors of sums, which stay in
registers. The tiles' instructions are emitted by Python loops, which unrolls them.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, ndarray

from ddpg.common.jit import helper
from ddpg.learning.fused.simd import (
    LANES,
    VECTOR,
    at,
    emit_call,
    emit_load,
    emit_shuffle,
    emit_splat,
    emit_store,
    emit_where_positive,
    pointer,
)

Span = tuple[int, int]  # start and stop; no sum depends on where they fall
_INT = types.int64
_BLOCK_FLOATS = 5120  # of activations, which stay in the first-level cache while the deltas pass by


def _stepper(builder: Any) -> Callable[..., Any]:
    """`step(address, (count, stride), ...)` moves an address; counts may be Python or LLVM integers."""

    def step(address: Any, *moves: tuple[Any, Any]) -> Any:
        for move in moves:
            count, stride = (cgutils.intp_t(x) if isinstance(x, int) else x for x in move)
            address = builder.gep(address, [builder.mul(count, stride)])
        return address

    return step


def _branches(builder: Any, sizes: Any, shapes: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Yields each shape while the builder is inside a branch that is taken if the `sizes` equal it."""
    for shape in shapes:
        matches = [builder.icmp_signed("==", size, size.type(value)) for size, value in zip(sizes, shape, strict=True)]
        with builder.if_then(builder.and_(*matches)):
            yield shape


def _accumulate(builder: Any, start: dict[Any, Any], count: Any, factors: Callable[[Any], Any]) -> Any:
    """Emit a loop that adds `left[i] * right[j]` to the sum at `(i, j)`; returns the sums."""
    sums = {place: cgutils.alloca_once_value(builder, value) for place, value in start.items()}
    with cgutils.for_range(builder, count) as loop:
        left, right = factors(loop.index)
        for (i, j), total in sums.items():
            builder.store(emit_call(builder, "fmuladd", left[i], right[j], builder.load(total)), total)
    return {place: builder.load(total) for place, total in sums.items()}


def _emit_layer_tile(builder: Any, rows: int, vectors: int, backward: bool, arguments: Any) -> None:
    weight, row_step, inner_step, inner, source, target, stride, extra, slope = arguments
    step = _stepper(builder)
    places = list(product(range(rows), range(vectors)))

    def factors(k: Any) -> Any:
        weights = [builder.load(step(weight, (i, row_step), (k, inner_step))) for i in range(rows)]
        inputs = [emit_load(builder, step(source, (k, stride), (j, LANES))) for j in range(vectors)]
        return [emit_splat(builder, value) for value in weights], inputs

    start = {
        (i, j): VECTOR(None) if backward else emit_splat(builder, builder.load(step(extra, (i, 1)))) for i, j in places
    }
    for (i, j), total in _accumulate(builder, start, inner, factors).items():
        gate = emit_load(builder, step(extra, (i, stride), (j, LANES))) if backward else total
        result = emit_where_positive(builder, gate, total, builder.fmul(total, emit_splat(builder, slope)))
        emit_store(builder, step(target, (i, stride), (j, LANES)), result)


def _layer_tile(backward: bool) -> Any:
    """A tile of `weight @ source`, through a leaky ReLU or its derivative.

    Going forward, `extra` points at the biases; going backward, at the activations that gate the result.
    """

    @intrinsic
    def tile(_: Any, rows: Any, vectors: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            for shape in _branches(builder, values[:2], [(6, 2), *product((4, 1), (3, 2, 1))]):
                _emit_layer_tile(builder, shape[0], shape[1], backward, cgutils.unpack_tuple(builder, values[2]))

        layout = types.Tuple([pointer, _INT, _INT, _INT, pointer, pointer, _INT, pointer, types.float32])
        return types.none(_INT, _INT, layout), emit

    return tile


_forward_tile, _backward_tile = _layer_tile(backward=False), _layer_tile(backward=True)


def _emit_gradient_tile(builder: Any, rows: int, width: int, arguments: Any) -> None:
    delta, source, stride, vectors, target, target_step = arguments
    step = _stepper(builder)

    def factors(k: Any) -> Any:
        deltas = [emit_load(builder, step(delta, (i, stride), (k, LANES))) for i in range(rows)]
        return [emit_load(builder, step(source, (j, stride), (k, LANES))) for j in range(width)], deltas

    def add_pairs(a: Any, b: Any) -> Any:
        evens = [0, 2, 8, 10, 4, 6, 12, 14]
        odds = [lane + 1 for lane in evens]
        return builder.fadd(emit_shuffle(builder, a, b, evens), emit_shuffle(builder, a, b, odds))

    sums = _accumulate(builder, dict.fromkeys(product(range(width), range(rows)), VECTOR(None)), vectors, factors)
    for i in range(rows):
        a, b, c, d = (sums[j % width, i] for j in range(4))
        halves = add_pairs(add_pairs(a, b), add_pairs(c, d))
        totals = builder.fadd(*(emit_shuffle(builder, halves, halves, [*range(half, half + width)]) for half in (0, 4)))
        builder.store(totals, builder.bitcast(step(target, (i, target_step)), totals.type.as_pointer()), align=4)


@intrinsic
def _gradient_tile(_: Any, rows: Any, width: Any, arguments: Any) -> Any:
    """Sums over the batch of `delta * source`, for three outputs or one, and four inputs or one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for shape in _branches(builder, values[:2], product((3, 1), (4, 1))):
            _emit_gradient_tile(builder, shape[0], shape[1], cgutils.unpack_tuple(builder, values[2]))

    return types.none(_INT, _INT, types.Tuple([pointer, pointer, _INT, _INT, pointer, _INT])), emit


@helper
def _tile_vectors(columns_left: int) -> int:
    """Two are a cache line, so a tile's inputs stay in the first-level cache while the weights pass by."""
    vectors = columns_left // LANES
    return vectors if vectors <= 3 else 2


@helper
def _tile_rows(rows_left: int, vectors: int) -> int:
    if vectors == 2 and rows_left >= 6 and rows_left != 8:  # four and four beat six, one and one
        return 6
    return 4 if rows_left >= 4 else 1


@helper
def layer_forward(
    parameters: ndarray,
    weight: int,
    inputs: int,
    outputs: int,
    values: ndarray,
    source: int,
    target: int,
    span: Span,
    slope: float32,
) -> None:
    """`values[target:] = leaky_relu(W @ values[source:] + bias)`; W starts at `parameters[weight]`."""
    stride, bias = values.shape[1], weight + inputs * outputs
    column, columns = span
    while column < columns:
        vectors, row = _tile_vectors(columns - column), 0
        while row < outputs:
            rows = _tile_rows(outputs - row, vectors)
            weights, biases = at(parameters, weight + row * inputs), at(parameters, bias + row)
            x, y = at(values, source * stride + column), at(values, (target + row) * stride + column)
            _forward_tile(rows, vectors, (weights, inputs, 1, inputs, x, y, stride, biases, slope))
            row += rows
        column += vectors * LANES


@helper
def layer_backward(
    parameters: ndarray,
    weight: int,
    inputs: int,
    outputs: int,
    values: ndarray,
    deltas: ndarray,
    source: int,
    target: int,
    first: int,
    stop: int,
    span: Span,
    slope: float32,
) -> None:
    """The deltas of inputs `first` to `stop`: `W.T @ deltas[target:]`, times the leaky ReLU's slope."""
    stride = values.shape[1]
    column, columns = span
    while column < columns:
        vectors, row = _tile_vectors(columns - column), first
        while row < stop:
            rows = _tile_rows(stop - row, vectors)
            weights, place = at(parameters, weight + row), (source + row) * stride + column
            dy, dx, gates = at(deltas, target * stride + column), at(deltas, place), at(values, place)
            _backward_tile(rows, vectors, (weights, 1, inputs, outputs, dy, dx, stride, gates, slope))
            row += rows
        column += vectors * LANES


@helper
def gradient_rows(outputs: int, part: int, parts: int) -> Span:
    """One `part` of a layer's outputs, cut between whole tiles."""
    tiles = -(-outputs // 3)
    return 3 * (tiles * part // parts), min(3 * (tiles * (part + 1) // parts), outputs)


@helper
def weight_gradient(
    gradient: ndarray,
    weight: int,
    inputs: int,
    outputs: Span,
    values: ndarray,
    deltas: ndarray,
    source: int,
    target: int,
    columns: int,
) -> None:
    """These `outputs`' rows of `gradient[weight:] = deltas[target:] @ values[source:].T`."""
    stride = values.shape[1]
    block = max(_BLOCK_FLOATS // columns // 4, 1) * 4
    for start in range(0, inputs, block):
        row, stop = outputs[0], min(start + block, inputs)
        while row < outputs[1]:
            rows, first = 3 if outputs[1] - row >= 3 else 1, start
            while first < stop:
                width = 4 if stop - first >= 4 else 1
                dy, x = at(deltas, (target + row) * stride), at(values, (source + first) * stride)
                result = at(gradient, weight + row * inputs + first)
                _gradient_tile(rows, width, (dy, x, stride, columns // LANES, result, inputs))
                first += width
            row += rows
