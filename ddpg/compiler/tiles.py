"""The matrix products, cut into tiles whose sums stay in the registers.

Vectors run along the samples, and weights are read one at a time just where torch keeps them, so there is no padded or
transposed copy of a weight to keep in step. Each sum adds its terms in one order, whatever the tile's shape.

Behind a ReLU, many units are zero for all the samples at hand. The products list the others first, and skip these.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from llvmlite import ir

from ddpg.compiler.emitter import F32, I32, I64, ROW, Emitter, Target, Value
from ddpg.compiler.plan import GATE, LANES

HALF = LANES // 2
MOST_LISTED = 1024  # a list lies on the stack, which on Windows may not grow by more than a page at once
_I16 = ir.IntType(16)


def has_pairs(target: Target) -> bool:
    """Whether its registers hold tiles that are two rows wide, in which each number that is loaded serves both."""
    return target.sums >= 16


def most_units(target: Target) -> int:
    """In a tile of whole rows."""
    return target.sums // 2 if has_pairs(target) else target.sums


def _tiles_of(units: int, most: int) -> Iterator[tuple[int, int, int]]:
    """The first unit, the size and the count of as few tiles as will do, of two sizes that differ by one."""
    count = -(-units // most)
    size, larger = divmod(units, count)
    if larger:
        yield 0, size + 1, larger
    yield larger * (size + 1), size, count - larger


def _zeros(lanes: int) -> Value:
    return ir.VectorType(F32, lanes)(None)


def _lanes(e: Emitter, row: Value, count: int) -> Value:
    """The first lanes of the row at this address."""
    return e.load(e.bitcast(row, ir.VectorType(F32, count).as_pointer()))


def _accumulate(e: Emitter, sums: Sequence[Sequence[Value]], numbers: Sequence[Value], rows: Sequence[Value]) -> None:
    """Add each number times each row to its sum. All three are given by their addresses."""
    lanes = sums[0][0].type.pointee.count
    vectors = [_lanes(e, row, lanes) for row in rows]
    for line, pointer in zip(sums, numbers, strict=True):
        factor = e.splat(pointer, lanes)
        for total, vector in zip(line, vectors, strict=True):
            e.store(e.intrinsic("fmuladd", factor, vector, e.load(total)), total)


def _bits(e: Emitter, row: Value, lanes: int = LANES) -> Value:
    return e.bitcast(_lanes(e, row, lanes), ir.VectorType(I32, lanes))


def _has_any(e: Emitter, bits: Value) -> Value:
    return e.icmp_unsigned("!=", e.external(f"llvm.vector.reduce.or.v{bits.type.count}i32", I32, bits), I32(0))


class _List:
    """Up to `MOST_LISTED` numbers of units. It grows without a branch, which the processor could not foresee."""

    def __init__(self, e: Emitter, room: Value) -> None:
        self._e = e
        self._room = room
        self._length = e.variable(I64(0))

    def append_if(self, holds: Value, number: Value) -> None:
        e = self._e
        e.store(e.trunc(number, _I16), e.moved(self._room, self.length()))
        e.store(e.add(self.length(), e.zext(holds, I64)), self._length)

    def length(self) -> Value:
        return self._e.load(self._length)

    def at(self, place: Value) -> Value:
        e = self._e
        return e.zext(e.load_atomic(e.moved(self._room, place), "monotonic", 2), I64)  # which LLVM never merges


class _Tile(NamedTuple):
    """The samples that a layer works on at once, and the most units that fit beside them."""

    slabs: list[Value]
    lanes: int
    units: int


@dataclass(frozen=True)
class Layer:
    """A linear layer on each sample, a tile of units at a time."""

    inputs: int
    units: int
    input_stride: int
    unit_stride: int
    has_bias: bool
    skips_zeros: bool
    ending: str  # RELU, GATE or nothing
    in_pairs: bool  # of slabs
    half_slab: int | None  # the number of the last slab, if half a row holds its samples

    def emit(self, e: Emitter) -> None:
        first = e.word(0)
        stop = e.word(1)
        most = most_units(e.target)
        room = e.array(_I16, self.inputs) if self.skips_zeros else None
        if self.half_slab is not None:
            with e.if_then(e.icmp_signed(">", stop, I64(self.half_slab))):
                self._tiles(e, _Tile([I64(self.half_slab)], HALF, 2 * most), room)
            stop = e.least(stop, self.half_slab)
        if self.in_pairs:
            with e.loop(first, e.sub(stop, I64(1)), 2) as slab:
                self._tiles(e, _Tile([slab, e.add(slab, I64(1))], LANES, most), room)
            first = e.sub(stop, e.and_(e.sub(stop, first), I64(1)))
        with e.loop(first, stop) as slab:
            self._tiles(e, _Tile([slab], LANES, most), room)

    def _tiles(self, e: Emitter, tile: _Tile, room: Value | None) -> None:
        (x,) = e.arguments(1)
        sources = [e.rows(x, slab) for slab in tile.slabs]
        live = _List(e, room) if room else None
        if live:
            with e.loop(0, self.inputs) as k:
                bits = [_bits(e, e.moved(source, k), tile.lanes) for source in sources]
                live.append_if(_has_any(e, reduce(e.or_, bits)), k)
        for start, size, count in _tiles_of(self.units, tile.units):
            with e.loop(start, start + size * count, size) as first:
                sums = [[e.variable(one) for _ in sources] for one in self._biases(e, first, size, tile.lanes)]
                self._add_products(e, sums, sources, first, live)
                self._store(e, sums, tile, first)

    def _biases(self, e: Emitter, first: Value, size: int, lanes: int) -> list[Value]:
        if not self.has_bias:
            return [_zeros(lanes)] * size
        *_, biases = e.arguments(4)
        return [e.splat(e.moved(e.moved(e.pointer(biases), first), unit), lanes) for unit in range(size)]

    def _add_products(
        self, e: Emitter, sums: list[list[Value]], sources: list[Value], first: Value, live: _List | None
    ) -> None:
        """`sums` has a vector for each unit from the `first` on, and for each slab."""
        _, _, weights = e.arguments(3)
        corner = e.moved(e.pointer(weights), first, self.unit_stride)
        with e.loop(0, live.length() if live else self.inputs) as turn:
            # The list is read twice. With one index for both, LLVM loads all the weights first, and spills sums.
            row = live.at(turn) if live else turn
            column = live.at(turn) if live else turn
            line = e.moved(corner, column, self.input_stride)
            numbers = [e.moved(line, unit, self.unit_stride) for unit in range(len(sums))]
            _accumulate(e, sums, numbers, [e.moved(source, row) for source in sources])

    def _store(self, e: Emitter, sums: list[list[Value]], tile: _Tile, first: Value) -> None:
        _, y = e.arguments(2)
        zeros = _zeros(tile.lanes)
        for place, slab in enumerate(tile.slabs):
            target = e.moved(e.rows(y, slab), first)
            gate = e.moved(e.rows(e.arguments(4)[-1], slab), first) if self.ending == GATE else None
            for unit, line in enumerate(sums):
                value = e.load(line[place])
                if self.ending:
                    tested = _lanes(e, e.moved(gate, unit), tile.lanes) if gate else value
                    value = e.select(e.fcmp_unordered(">", tested, zeros), value, zeros)
                e.store(e.shuffle(value, zeros, range(LANES)), e.moved(target, unit))


@dataclass(frozen=True)
class Transpose:
    """Turns squares of 16 rows over, so that `Outer` never has to add across a vector's lanes."""

    rows: int  # the others count as zeros

    def emit(self, e: Emitter) -> None:
        squares, source, target = e.arguments(3)
        with e.own_part() as slab, e.loop(0, e.mul(squares, I64(LANES)), LANES) as first:
            start, out = (e.moved(e.rows(word, slab), first) for word in (source, target))
            square = [e.load(e.moved(start, row)) if row < self.rows else ROW(None) for row in range(LANES)]
            for width in (1, 2, 4, HALF):  # swap the corners of squares of twice this width
                low = [lane + (LANES - width) * bool(lane & width) for lane in range(LANES)]
                picks = (low, [lane + width for lane in low])
                square = [
                    e.shuffle(square[n & ~width], square[n | width], picks[bool(n & width)]) for n in range(LANES)
                ]
            for lane, vector in enumerate(square):
                e.store(vector, e.moved(out, lane))


@dataclass(frozen=True)
class Outer:
    """A weight's gradient: each unit's delta times each input, summed over members and samples."""

    units: int  # in a tile
    inputs: int  # in a tile, and so in a panel of the gradient
    lanes: int  # of a vector of inputs

    def emit(self, e: Emitter) -> None:
        live = self._live_units(e)
        last = e.sub(live.length(), I64(1))  # it fills up the last tile
        with self._each_panel(e) as panel, e.loop(0, live.length(), self.units) as first:
            units = [live.at(e.least(e.add(first, I64(place)), last)) for place in range(self.units)]
            for unit, line in zip(units, self._sums(e, units, panel), strict=True):
                self._store(e, unit, panel, [e.load(total) for total in line])

    def _live_units(self, e: Emitter) -> _List:
        """Those of this thread's tiles that have any delta. The gradient of the others is made zero."""
        _, all_units = e.arguments(2)
        live = _List(e, e.array(_I16, MOST_LISTED))
        start = e.mul(e.word(0), I64(self.units))
        stop = e.least(e.mul(e.word(1), I64(self.units)), all_units)
        with e.loop(start, stop) as unit:
            bits = e.variable(ir.VectorType(I32, LANES)(None))
            with self._each_slab(e) as (_, deltas, _):
                e.store(e.or_(e.load(bits), _bits(e, e.moved(deltas, unit))), bits)
            is_live = _has_any(e, e.load(bits))
            live.append_if(is_live, unit)
            with e.if_then(e.not_(is_live)), self._each_panel(e) as panel:
                self._store(e, unit, panel, [_zeros(self.lanes) for _ in self._columns()])
        return live

    def _sums(self, e: Emitter, units: list[Value], panel: Value) -> list[list[Value]]:
        """For each unit, a vector for each of the panel's columns."""
        sums = [[e.variable(_zeros(self.lanes)) for _ in self._columns()] for _ in units]
        with self._each_slab(e) as (samples, deltas, inputs):
            lines = [e.bitcast(e.moved(deltas, unit), F32.as_pointer()) for unit in units]
            with e.loop(0, samples) as lane:
                rows = [e.moved(e.moved(e.moved(inputs, panel), lane), column) for column in self._columns()]
                _accumulate(e, sums, [e.moved(line, lane) for line in lines], rows)
        return sums

    def _each_panel(self, e: Emitter) -> AbstractContextManager[Value]:
        """A loop that gives each panel's first input."""
        _, _, _, panels = e.arguments(4)
        return e.loop(0, e.mul(panels, I64(self.inputs)), self.inputs)

    @contextmanager
    def _each_slab(self, e: Emitter) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over each member's slabs. It gives a slab's number of samples, its deltas and its inputs."""
        samples, _, _, _, members, _ = e.arguments(6)
        slabs = e.udiv(e.add(samples, I64(LANES - 1)), I64(LANES))
        with e.loop(0, e.mul(members, I64(2)), 2) as member, e.loop(0, slabs) as slab:
            deltas, inputs = (e.rows(e.word(e.add(member, I64(place))), slab) for place in (9, 10))
            yield e.least(e.sub(samples, e.mul(slab, I64(LANES))), LANES), deltas, inputs

    def _store(self, e: Emitter, unit: Value, panel: Value, vectors: list[Value]) -> None:
        _, _, all_inputs, _, _, out = e.arguments(6)
        start = e.moved(e.moved(e.pointer(out), unit, all_inputs), panel)
        for column, vector in zip(self._columns(), vectors, strict=True):
            e.write(e.moved(start, column), e.shuffle(vector, vector, range(min(self.lanes, self.inputs - column))))

    def _columns(self) -> range:
        return range(0, self.inputs, LANES)
