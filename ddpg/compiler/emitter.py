"""Stage 5: what the kernels are written with, a few words over llvmlite's builder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
from llvmlite import ir

from ddpg.compiler.plan import LANES

Value = Any
F32 = ir.FloatType()
F64 = ir.DoubleType()
I32 = ir.IntType(32)
I64 = ir.IntType(64)
TYPES = {"float32": F32, "float64": F64, "int64": I64, "int32": I32, "bool": ir.IntType(8)}
ROW = ir.VectorType(F32, LANES)


class Target(NamedTuple):
    """A processor as LLVM names it. LLVM cuts a row's 16 floats into whatever vectors it has."""

    triple: str
    cpu: str
    features: str = ""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def sums(self) -> int:
        """How many rows of sums fit into the registers, beside a product's operands."""
        features = self.features.split(",")
        if "+avx512f" in features:
            return 24
        if "+avx" in features:
            return 6
        return 2 if self.is_x86 else 5


class Kernel(Protocol):
    """A hashable description of a function, whose `repr` is all that its code depends on.

    The function gets a pointer to words: the first and the stop of its outer loop, the bytes from one slab to the next,
    and then its own arguments. It checks no bounds.
    """

    def emit(self, e: "Emitter") -> None: ...


class Emitter(ir.IRBuilder):
    """Builds the one function of a kernel."""

    def __init__(self, module: ir.Module, name: str, target: Target) -> None:
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64.as_pointer()]), name)
        function.attributes.add("nounwind")
        self._entry = ir.IRBuilder(function.append_basic_block())
        super().__init__(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.block))
        self.target = target
        self.words = function.args[0]

    def word(self, index: Value) -> Value:
        """A word of the call. One with a fixed index is read once, at the start."""
        if isinstance(index, int):
            return self._entry.load(self._entry.gep(self.words, [I64(index)]))
        return self.load(self.moved(self.words, index))

    def arguments(self, count: int) -> list[Value]:
        """The kernel's own arguments, which follow the three that all kernels get."""
        return [self.word(3 + index) for index in range(count)]

    def pointer(self, word: Value, kind: ir.Type = F32) -> Value:
        return self.inttoptr(word, kind.as_pointer())

    def rows(self, word: Value, slab: Value) -> Value:
        """A pointer to rows, in this slab."""
        return self.pointer(self.add(word, self.mul(slab, self.word(2))), ROW)

    def moved(self, pointer: Value, count: Value, stride: Value = 1) -> Value:
        if isinstance(count, int) and isinstance(stride, int):
            return self.gep(pointer, [I64(count * stride)], inbounds=True)
        return self.gep(pointer, [self.mul(_whole(count), _whole(stride))], inbounds=True)

    def read(self, pointer: Value, lanes: int) -> Value:
        kind = pointer.type.pointee
        return self.load(self.bitcast(pointer, ir.VectorType(kind, lanes).as_pointer()), align=1)

    def write(self, pointer: Value, vector: Value) -> None:
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=1)

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        return self.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(list(lanes)))

    def splat(self, pointer: Value, lanes: int = LANES) -> Value:
        one = self.load(pointer)
        first = self.insert_element(ir.VectorType(one.type, lanes)(ir.Undefined), one, I32(0))
        return self.shuffle(first, first, [0] * lanes)

    def number(self, like: Value, value: float) -> Value:
        kind = like.type.element
        return like.type([kind(float(np.float32(value)) if kind == F32 else value)] * like.type.count)

    def cast(self, vector: Value, kind: ir.Type) -> Value:
        source = vector.type.element
        result = ir.VectorType(kind, vector.type.count)
        if source == kind:
            return vector
        if isinstance(source, ir.IntType) or isinstance(kind, ir.IntType):
            return self.sitofp(vector, result) if kind in (F32, F64) else self.fptosi(vector, result)
        return self.fpext(vector, result) if kind == F64 else self.fptrunc(vector, result)

    def intrinsic(self, name: str, *vectors: Value) -> Value:
        kind = vectors[0].type
        return self.external(f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)

    def external(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, signature, name), arguments)

    def variable(self, value: Value) -> Value:
        slot = self._entry.alloca(value.type)
        self.store(value, slot)
        return slot

    def array(self, kind: ir.Type, length: int) -> Value:
        return self._entry.alloca(kind, length)

    def least(self, a: Value, b: Value) -> Value:
        return self.select(self.icmp_signed("<", _whole(a), _whole(b)), _whole(a), _whole(b))

    @contextmanager
    def loop(self, start: Value, stop: Value, step: Value = 1) -> Iterator[Value]:
        counter = self.variable(_whole(start))
        with self.loop_while(lambda: self.icmp_signed("<", self.load(counter), _whole(stop))):
            index = self.load(counter)
            yield index
            self.store(self.add(index, _whole(step)), counter)

    @contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        body = self.append_basic_block()
        after = self.append_basic_block()
        self.cbranch(condition(), body, after)
        self.position_at_end(body)
        yield
        self.cbranch(condition(), body, after)
        self.position_at_end(after)

    def own_part(self) -> AbstractContextManager[Value]:
        """A kernel's outer loop."""
        return self.loop(self.word(0), self.word(1))


def _whole(value: Value) -> Value:
    return I64(value) if isinstance(value, int) else value
