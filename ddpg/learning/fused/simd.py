"""A vector of eight floats for numba, which LLVM maps to AVX, SSE or NEON registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
VECTOR = ir.VectorType(ir.FloatType(), LANES)
Vector = Any  # exists only inside compiled code


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("ddpg_vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


vector = VectorType()
pointer = types.CPointer(types.float32)


def emit_load(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, VECTOR.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, VECTOR.as_pointer()), align=4)


def emit_shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def emit_splat(builder: Any, scalar: Any) -> Any:
    seed = builder.insert_element(VECTOR(None), scalar, ir.IntType(32)(0))
    return emit_shuffle(builder, seed, seed, [0] * LANES)


def emit_call(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(VECTOR, [VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, vectors)


def emit_where_positive(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, VECTOR(None)), then, otherwise)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: vector if a == b == vector else None)
    lower_builtin(symbol, VectorType, VectorType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def at(_: Any, array: Any, offset: Any) -> Any:
    """The address `offset` floats into a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    return pointer(array, types.int64), emit


@intrinsic
def load(_: Any, address: Any) -> Any:
    return vector(pointer), lambda context, builder, signature, values: emit_load(builder, *values)


@intrinsic
def store(_: Any, address: Any, value: Any) -> Any:
    return types.none(pointer, vector), lambda context, builder, signature, values: emit_store(builder, *values)


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """A number in every lane."""
    return vector(types.float32), lambda context, builder, signature, values: emit_splat(builder, *values)


@intrinsic
def square_root(_: Any, value: Any) -> Any:
    return vector(vector), lambda context, builder, signature, values: emit_call(builder, "sqrt", *values)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_call(builder, "fmuladd", *values)

    return vector(vector, vector, vector), emit


@intrinsic
def where_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_where_positive(builder, *values)

    return vector(vector, vector, vector), emit


@intrinsic
def lane_sum(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        for half in (4, 2, 1):
            total = builder.fadd(total, emit_shuffle(builder, total, total, [i ^ half for i in range(LANES)]))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(vector), emit
