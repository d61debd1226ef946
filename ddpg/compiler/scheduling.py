"""Stage 3: drop what nothing needs, fuse pointwise operations, and sort all into stages that threads can share.

A stage is of one of three kinds, and each waits for the one before:
- SERIAL: small operations on cells, in order, on one thread.
- PER_SAMPLE: operations on rows, in order. Each slab of samples goes through them on its own.
- PARALLEL: large operations on cells, and sums over the samples. None depends on another, and each can be cut anywhere.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from ddpg.compiler.addresses import INDEX_BITS, INDEX_MASK
from ddpg.compiler.graph import POINTWISE
from ddpg.compiler.plan import Op, Plan
from ddpg.compiler.relus import absorb_relus

SERIAL = "serial"
PER_SAMPLE = "per sample"
PARALLEL = "parallel"
KINDS = (SERIAL, PER_SAMPLE, PARALLEL)
_LARGE = 1024  # cells
_MOST_FUSED = 48
_REACH = 4  # how many of the latest groups an operation may join


@dataclass(eq=False)
class Group:
    """One operation, or pointwise ones that share a loop and pass their values in registers."""

    ops: list[Op]
    position: int
    after: set["Group"] = field(default_factory=set)

    @property
    def kind(self) -> str:
        op = self.ops[0]
        if op.per_sample:
            return PER_SAMPLE
        if op.name in ("outer", "total") or op.out.size >= _LARGE:
            return PARALLEL
        return SERIAL


@dataclass
class Stage:
    kind: str
    groups: list[Group]

    def __str__(self) -> str:
        return "\n".join([f"{self.kind}:", *("  " + "\n    ".join(map(str, group.ops)) for group in self.groups)])


def schedule(plan: Plan) -> list[Stage]:
    """The plan's operations in stages, each group in the first one of its kind that it can run in."""
    levels: dict[Group, int] = {}
    by_level = defaultdict(list)
    for group in fuse(absorb_relus(prune(plan), plan)):
        level = 0
        for earlier in group.after:
            is_in_order = earlier.kind == group.kind == SERIAL or (
                earlier.kind == group.kind == PER_SAMPLE and not _saves(earlier, group)
            )
            level = max(level, levels[earlier] + (not is_in_order))
        levels[group] = level + (KINDS.index(group.kind) - level) % len(KINDS)
        by_level[levels[group]].append(group)
    return [Stage(groups[0].kind, groups) for _, groups in sorted(by_level.items())]


def _saves(*groups: Group) -> bool:
    """Whether any of them saves rows into cells, which any slab may then read."""
    return any(group.ops[0].name == "save" for group in groups)


def prune(plan: Plan) -> list[Op]:
    """The operations that the caller's tensors depend on, cut down to the rows that they depend on."""
    needed = {number: np.zeros(block.size, bool) for number, block in enumerate(plan.blocks) if block.argument is None}
    kept = []
    for op in reversed(plan.ops):
        if op.target in needed:
            wanted = needed[op.target][op.out & INDEX_MASK]
            if not wanted.any():
                continue
            if op.per_sample and not wanted.all():
                op = _narrowed(op, wanted)
        for block in op.sources & needed.keys():
            for table in op.reads:
                needed[block][table[table >> INDEX_BITS == block] & INDEX_MASK] = True
        kept.append(op)
    return kept[::-1]


def _narrowed(op: Op, wanted: np.ndarray) -> Op:
    if op.name in POINTWISE or op.name == "load":
        return replace(op, reads=[table[wanted] for table in op.reads], out=op.out[wanted])
    if op.name == "layer":
        members = wanted.any(axis=1)
        units = np.flatnonzero(wanted.any(axis=0))
        span = slice(units[0], units[-1] + 1)
        return replace(
            op, reads=[op.reads[0][members], *(table[..., span] for table in op.reads[1:])], out=op.out[members, span]
        )
    return op


def fuse(ops: list[Op]) -> list[Group]:
    """The operations in groups, each of which knows those that it must come after."""
    groups: list[Group] = []
    writers: dict[int, set[Group]] = defaultdict(set)
    readers: dict[int, set[Group]] = defaultdict(set)
    for op in ops:
        after = set().union(*(writers[block] for block in op.sources), writers[op.target], readers[op.target])
        # It may run with the last group that it waits for, or with any later one. A result that is made long before
        # its use, as a backward pass's mask could be, would only have to be stored.
        latest = max(after & {*groups[-_REACH:]}, key=lambda group: group.position, default=None)
        home = next((group for group in (latest, *groups[-1:]) if group and _can_join(op, group)), None)
        if home is None:
            home = Group([], len(groups))
            groups.append(home)
        home.ops.append(op)
        home.after |= after - {home}
        writers[op.target].add(home)
        for block in op.sources:
            readers[block].add(home)
    return groups


def _can_join(op: Op, group: Group) -> bool:
    first = group.ops[0]
    if not (op.name in POINTWISE and first.name in POINTWISE and len(group.ops) < _MOST_FUSED):
        return False
    if (op.per_sample, op.out.size) != (first.per_sample, first.out.size):
        return False
    return all(_is_aligned(op, other) and _is_aligned(other, op) for other in group.ops)


def _is_aligned(writer: Op, other: Op) -> bool:
    """Whether each turn of a shared loop touches only what that turn of the `writer` writes, if anything."""
    if writer.target not in other.sources and writer.target != other.target:
        return True
    tables = [*other.reads, other.out]
    low = writer.out.min()
    high = writer.out.max()
    return all(np.array_equal(table, writer.out) or not ((low <= table) & (table <= high)).any() for table in tables)
