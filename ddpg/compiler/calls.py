"""Stage 4, second half: each group as calls of kernels. A kernel steps evenly, so tables are cut into runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ddpg.compiler import kernels, tiles
from ddpg.compiler.addresses import runs, strides_of
from ddpg.compiler.emitter import Kernel, Target
from ddpg.compiler.graph import POINTWISE
from ddpg.compiler.layout import Layout, Pointer
from ddpg.compiler.plan import GATE, LANES, ROWS, Op
from ddpg.compiler.scheduling import Group

_FEW_RUNS = 8
_FEW_UNITS = 16  # a layer with fewer would spend more on looking for zeros than they save
_ENOUGH_SUMS = 8  # side by side, so that no multiplication waits for the one before


class Call(NamedTuple):
    kernel: Kernel
    arguments: list[Pointer | int]
    extent: int  # of the kernel's outer loop, any part of which can be run alone; on rows it counts the slabs
    work: int  # about how many vector instructions all of that takes


class Calls:
    """Turns groups into calls. It has a method for each name of an `Op`."""

    def __init__(self, layout: Layout, target: Target) -> None:
        self.layout = layout
        self.target = target
        self.at = layout.pointer
        self.samples = layout.plan.samples
        self.slabs = -(-layout.plan.samples // LANES)

    def of(self, group: Group) -> Iterator[Call]:
        op = group.ops[0]
        return self.pointwise(group.ops) if op.name in POINTWISE else getattr(self, op.name)(op)

    def kind(self, place: int) -> str:
        return self.layout.plan.block_of(place).kind

    def _steps(self, ops: list[Op]) -> tuple[tuple[kernels.Step, ...], list[np.ndarray]]:
        """The steps of a fused loop, and the tables that it loads and stores."""
        tables: list[np.ndarray] = []
        values: dict[bytes, int] = {}  # by table: a step's number, or minus one less than the number of a table to load
        steps = []
        for op in ops:
            for table in op.reads:
                if table.tobytes() not in values:
                    tables.append(table)
                    values[table.tobytes()] = -len(tables)
            is_stored = op.target in self.layout.starts
            inputs = tuple(values[table.tobytes()] for table in op.reads)
            if is_stored:
                tables.append(op.out)
            is_wide = self.kind(op.out[0]) not in (ROWS, "float32")
            steps.append(kernels.Step(op.name, inputs, is_wide, len(tables) - 1 if is_stored else None))
            values[op.out.tobytes()] = len(steps) - 1
        return tuple(steps), tables

    def pointwise(self, ops: list[Op]) -> Iterator[Call]:
        steps, tables = self._steps(ops)
        cuts = [*runs(tables)]
        if len(cuts) > _FEW_RUNS:  # a transposed copy steps evenly in the order of its source
            order = np.argsort(tables[0], kind="stable")
            reordered = [table[order] for table in tables]
            others = [*runs(reordered)]
            if len(others) < len(cuts):
                cuts = others
                tables = reordered
        for start, count, strides in cuts:
            operands = tuple((self.kind(table[start]), stride) for table, stride in zip(tables, strides, strict=True))
            if ops[0].per_sample:
                pointers = [self.at(table[start]) for table in tables]
                work = self.slabs * count * len(steps)
                yield Call(kernels.OnRows(steps, operands), [count, *pointers], self.slabs, work)
                continue
            whole = count // LANES * LANES if set(strides) <= {0, 1} else 0
            for lanes, first, stop in ((LANES, start, start + whole), (1, start + whole, start + count)):
                extent = (stop - first) // lanes
                if extent:
                    pointers = [self.at(table[first]) for table in tables]
                    yield Call(kernels.OnCells(steps, operands, lanes), [*pointers], extent, extent * len(steps))

    def fold(self, op: Op) -> Iterator[Call]:
        table = op.reads[0]
        outs, terms = table.shape
        strides = strides_of(table)
        pointers = [self.at(table[0, 0]), self.at(op.out[0])]
        assert strides
        if op.per_sample:
            yield Call(
                kernels.FoldRows(op.how, terms, *strides), [outs, *pointers], self.slabs, self.slabs * table.size
            )
        else:
            yield Call(
                kernels.FoldCells(op.how, terms, strides[0], self.kind(op.out[0])), [*pointers], outs, table.size // 4
            )

    def total(self, op: Op) -> Iterator[Call]:
        for start, count, (stride, _) in runs([op.reads[0], op.out]):
            arguments: list[Pointer | int] = [stride, self.at(op.reads[0][start]), self.at(op.out[start])]
            yield Call(kernels.Total(op.how, self.samples), arguments, count, count * (self.slabs + 10))

    def load(self, op: Op) -> Iterator[Call]:
        cells, rows = (op.reads[0], op.out) if op.name == "load" else (op.out, op.reads[0])
        for start, count, strides in runs([cells, rows]):
            arguments: list[Pointer | int] = [
                self.samples,
                count,
                op.step,
                *strides,
                self.at(cells[start]),
                self.at(rows[start]),
            ]
            yield Call(
                kernels.Transfer(op.name == "load", self.kind(cells[start])),
                arguments,
                self.slabs,
                self.samples * count,
            )

    save = load

    def layer(self, op: Op) -> Iterator[Call]:
        x, weights, *more = op.reads
        inputs, units = weights.shape
        strides = strides_of(weights)
        assert strides
        pairs = tiles.has_pairs(self.target)
        ends_in_a_half = not pairs and 0 < self.samples % LANES <= tiles.HALF
        kernel = tiles.Layer(
            inputs=inputs,
            units=units,
            input_stride=strides[0],
            unit_stride=strides[1],
            has_bias=bool(more) and op.how != GATE,
            skips_zeros=op.meets_zeros and units >= _FEW_UNITS and inputs <= tiles.MOST_LISTED,
            ending=op.how,
            in_pairs=pairs and self.slabs > 1,
            half_slab=self.slabs - 1 if ends_in_a_half else None,
        )
        for member in range(len(x)):
            last = [table[member, 0] if op.how == GATE else table[0] for table in more]
            places = [x[member, 0], op.out[member, 0], weights[0, 0], *last]
            yield Call(kernel, [*map(self.at, places)], self.slabs, self.slabs * inputs * units)

    def transpose(self, op: Op) -> Iterator[Call]:
        inputs = op.reads[0].shape[1]
        for rows, out in zip(op.reads[0], op.out, strict=True):
            for first, size, count in ((0, LANES, inputs // LANES), (inputs // LANES * LANES, inputs % LANES, 1)):
                if size and count:
                    arguments = [count, self.at(rows[first]), self.at(out[first])]
                    yield Call(tiles.Transpose(size), arguments, self.slabs, self.slabs * count * 6 * LANES)

    def outer(self, op: Op) -> Iterator[Call]:
        units, inputs = op.out.shape
        panel = LANES * (2 if tiles.has_pairs(self.target) else 1)
        for first in range(0, units, tiles.MOST_LISTED):
            some = slice(first, first + tiles.MOST_LISTED)
            if inputs >= panel:
                yield self._panels(op, some, 0, panel, inputs // panel)
            if inputs % panel:
                yield self._panels(op, some, inputs // panel * panel, inputs % panel, 1)

    def _panels(self, op: Op, some: slice, column: int, width: int, panels: int) -> Call:
        """Of a gradient's rows for `some` units: `panels` of this `width`, from a `column` on."""
        left, right = op.reads
        out = op.out[some]
        units, inputs = out.shape
        most = tiles.most_units(self.target)
        lanes = LANES
        if width <= tiles.HALF:  # half a row takes half the registers
            lanes = tiles.HALF
            most = max(most, min(2 * most, _ENOUGH_SUMS))
        count = -(-units // most)
        members = [self.at(place) for pair in zip(left[:, some.start], right[:, column], strict=True) for place in pair]
        arguments = [self.samples, units, inputs, panels, len(left), self.at(out[0, column]), *members]
        work = len(left) * self.samples * panels * -(-width // LANES) * units
        return Call(tiles.Outer(-(-units // count), width, lanes), arguments, count, work)
