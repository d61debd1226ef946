"""What layers gain from the ReLUs around them. A ReLU, like its backward pass, is `where(gate <= 0, 0, value)`."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ddpg.compiler.addresses import INDEX_BITS
from ddpg.compiler.plan import GATE, RELU, ROWS, Op, Plan


def absorb_relus(ops: list[Op], plan: Plan) -> list[Op]:
    """A layer whose only use is a ReLU does that itself, while its sums are still in the registers.

    A layer that follows a ReLU is marked, so that it skips the units that are zero.
    """
    makers = {op.target: op for op in ops}
    turns = {op.target: turn for turn, op in enumerate(ops)}
    uses = Counter(block for op in ops for block in op.sources)
    tests = {op: test for op in ops if (test := _test_of(op, makers, plan))}
    gated = {op.target for op in tests}
    changed: dict[Op, Op | None] = {
        op: replace(op, meets_zeros=True) for op in ops if op.name == "layer" and _block(op.reads[0]) in gated
    }
    for op, test in tests.items():
        gate = test.reads[0]
        value = op.reads[2]
        layer = makers.get(_block(value))
        if not (layer and layer.name == "layer" and uses[test.target] == 1):
            continue
        if not (np.array_equal(value, layer.out.ravel()) and _is_dense(op.out) and _is_dense(gate)):
            continue
        whole = replace(changed.get(layer) or layer, out=op.out.reshape(layer.out.shape))
        is_ready = plan.block_of(gate[0]).kind == ROWS and turns[_block(gate)] < turns[layer.target]
        if np.array_equal(gate, value) and uses[layer.target] == 2:
            changed |= {layer: replace(whole, how=RELU), test: None, op: None}
        elif is_ready and uses[layer.target] == 1 and len(layer.reads) == 2:
            reads = [*layer.reads, gate.reshape(layer.out.shape)]
            changed |= {layer: replace(whole, reads=reads, how=GATE), test: None, op: None}
    replaced = (changed.get(op, op) for op in ops)
    return [op for op in replaced if op]


def _test_of(op: Op, makers: dict[int, Op], plan: Plan) -> Op | None:
    """If the operation is a ReLU or its backward pass: the comparison of its gate with zero."""
    if op.name != "where" or not op.per_sample:
        return None
    test = makers.get(_block(op.reads[0]))
    if not (test and test.name == "le" and np.array_equal(op.reads[0], test.out)):
        return None
    return test if _is_zero(op.reads[1], plan) and _is_zero(test.reads[1], plan) else None


def _block(table: np.ndarray) -> int:
    return int(table.flat[0]) >> INDEX_BITS


def _is_dense(table: np.ndarray) -> bool:
    return bool((np.diff(table) == 1).all())


def _is_zero(table: np.ndarray, plan: Plan) -> bool:
    values = plan.block_of(table[0]).values
    return bool(values is not None and values.tobytes() == bytes(4) and (table == table[0]).all())
