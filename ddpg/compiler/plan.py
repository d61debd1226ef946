"""What lowering gives: blocks of memory, and operations on tables of places in them. See addresses.py."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ddpg.compiler.addresses import INDEX_BITS, INDEX_MASK, blocks_of
from ddpg.compiler.graph import Node

LANES = 16  # samples to a slab. A slab keeps each of its rows as one vector, which is one cache line.
ROWS = "rows"
# How a layer may end.
RELU = "relu"
GATE = "gate"


@dataclass
class Block:
    """A stretch of rows or of cells."""

    size: int
    kind: str  # ROWS, which are float32, or the numpy type of its cells
    argument: int | None = None  # which of the caller's tensors it is, or after those, of the random ones
    values: np.ndarray | None = None  # of a constant


@dataclass(eq=False)
class Op:
    """One operation on tables.

    | name | reads | out |
    |---|---|---|
    | one of graph.POINTWISE | a flat table for each operand | as long |
    | fold | (out, term) | the `how` of each line's terms: add, maximum or minimum |
    | total | rows | cells: the `how` over the samples |
    | load, save | the first sample's cells, which move by `step`; rows | rows; such cells |
    | layer | (member, input) rows, (input, unit) cells, perhaps (unit) cells of biases | (member, unit) rows |
    | transpose | (member, input) rows | for each 16 inputs, a row for each sample of a slab |
    | outer | (member, unit) rows, and what transpose gave | (unit, input) cells: products, summed over all |

    A layer whose `how` is RELU ends with that. With GATE, it reads (member, unit) rows in place of biases, and its
    result is zero where they are not positive, as in a ReLU's backward pass.
    """

    name: str
    reads: list[np.ndarray]
    out: np.ndarray
    per_sample: bool
    how: str = ""
    step: int = 0
    meets_zeros: bool = False  # of a layer: whether its inputs come from a ReLU, or from one's backward pass

    @cached_property
    def sources(self) -> set[int]:
        return set().union(*map(blocks_of, self.reads))

    @cached_property
    def target(self) -> int:
        return int(self.out.flat[0]) >> INDEX_BITS

    def __str__(self) -> str:
        return f"{_show(self.out)} = {self.name} {self.how} {' '.join(map(_show, self.reads))}".replace("  ", " ")


@dataclass
class Plan:
    """Blocks, and the operations on them in order."""

    samples: int
    blocks: list[Block] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    draws: list[tuple[Node, torch.dtype]] = field(default_factory=list)  # the nodes that draw random numbers

    def new_block(self, block: Block) -> np.ndarray:
        self.blocks.append(block)
        return ((len(self.blocks) - 1) << INDEX_BITS) + np.arange(block.size)

    def block_of(self, place: Any) -> Block:
        return self.blocks[int(place) >> INDEX_BITS]

    def __str__(self) -> str:
        return "\n".join(map(str, self.ops))


def _show(table: np.ndarray) -> str:
    first = int(table.flat[0])
    return f"b{first >> INDEX_BITS}+{first & INDEX_MASK}{list(table.shape)}"
