"""Each stage on functions small enough to work out by hand."""

import itertools
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from ddpg.compiler import Executable, addresses, compile_graph, trace
from ddpg.compiler.checking import first_difference
from ddpg.compiler.graph import Constant
from ddpg.compiler.layout import Layout, Pointer
from ddpg.compiler.library import host, machine_for, module_of
from ddpg.compiler.lowering import lower
from ddpg.compiler.plan import ROWS
from ddpg.compiler.scheduling import PARALLEL, PER_SAMPLE, prune, schedule
from tests.compiler.harness import Case


def graph_of(function, samples=20):
    """Of `function(x, weights)`, all three of whose tensors have four columns."""
    weights, x, y = torch.randn(4, 4), torch.randn(samples, 4), torch.zeros(samples, 4)
    return trace(lambda: y.copy_(function(x, weights)), [weights], [x, y], samples)


def layer(x, weights):
    return (x @ weights).tanh().exp()


def deep(x, weights, depth=8):
    return deep(layer(x, weights), weights, depth - 1) if depth else x


def names(items):
    return [item.name for item in items]


def test_a_graph_lists_primitives_with_the_lines_that_made_them():
    graph = graph_of(layer)
    assert names(graph.nodes) == ["mm", "tanh", "exp", "copy"]
    assert graph.nodes[0].origin == ("mm", f"{__file__}:{layer.__code__.co_firstlineno + 1}")
    head, product, *_ = str(graph).splitlines()
    assert head.startswith("20 samples, 1 shared and 2 batched")
    assert product == "s3[20, 4](4, 1)+0 = mm(s1[20, 4](4, 1)+0, s0[4, 4](4, 1)+0)"


def test_views_leave_no_node_and_rules_leave_primitives():
    graph = graph_of(lambda x, _: F.relu(x.view(-1, 2, 2).mT).mT.view(-1, 4))
    assert names(graph.nodes) == ["le", "where", "copy"]
    assert graph.nodes[0].origin[0] == "relu"


def test_what_depends_on_no_tensor_of_the_callers_becomes_a_constant():
    product, _ = graph_of(lambda x, _: x * torch.arange(4.0).square().flip(0)).nodes
    assert isinstance(product.arguments[1], Constant)
    assert product.arguments[1].value.tolist() == [9, 4, 1, 0]


def test_a_program_is_reused_for_other_data_but_not_for_other_constants():
    one, same, other = (compile_graph(graph_of(lambda x, _, n=n: x * torch.arange(n, n + 4.0))) for n in (1, 1, 2))
    assert one is same
    assert one is not other


def test_a_plan_loads_works_on_rows_and_saves():
    plan = lower(graph_of(layer))
    assert [op.name for op in prune(plan)] == ["load", "layer", "tanh", "exp", "save"]
    assert re.search(r"^b\d+\+0\[1, 4\] = layer b\d+\+0\[1, 4\] b\d+\+0\[4, 4\]$", str(plan), re.MULTILINE)


def test_moving_data_and_multiplying_by_one_cost_nothing():
    plan = lower(graph_of(lambda x, _: torch.cat([x[:, 2:], x[:, :2]], 1).flip(1).clone() * 1 + 0))
    assert [op.name for op in prune(plan)] == ["load", "save"]


def test_nothing_is_computed_twice():
    plan = lower(graph_of(lambda x, weights: layer(x, weights) - layer(x, weights)))
    assert [op.name for op in prune(plan)] == ["load", "layer", "tanh", "exp", "sub", "save"]


@given(st.lists(st.lists(st.integers(0, 4), min_size=2, max_size=2), min_size=1, max_size=12))
def test_runs_step_evenly_and_cover_their_tables(steps):
    tables = np.cumsum(np.where(np.array(steps) == 4, 1 << addresses.INDEX_BITS, steps), axis=0).T
    pieces = [
        tables[:, start, None] + np.outer(strides, range(count)) for start, count, strides in addresses.runs(tables)
    ]
    assert np.array_equal(np.concatenate(pieces, axis=1), tables)
    assert all(len(addresses.blocks_of(line)) == 1 for piece in pieces for line in piece)


def test_a_schedule_fuses_pointwise_work_and_drops_what_nothing_needs():
    stage, *_ = schedule(lower(graph_of(lambda x, weights: (x.sin(), layer(x, weights))[1])))
    assert ["tanh", "exp"] in [names(group.ops) for group in stage.groups]
    assert re.match(r"per sample:\n  b.* = load .*\n  b.* = layer .*\n  b.* = tanh .*\n    b.* = exp ", str(stage))
    assert "sin" not in str(stage)


def test_a_sum_over_the_samples_is_a_stage_between_two_others():
    stages = schedule(lower(graph_of(lambda x, _: x - x.sum(0))))
    assert [stage.kind for stage in stages[:3]] == [PER_SAMPLE, PARALLEL, PER_SAMPLE]
    assert names(stages[1].groups[0].ops) == ["total"]


def test_rows_are_reused_but_never_while_they_are_needed():
    def laid_out(depth):
        plan = lower(graph_of(lambda x, weights: deep(x, weights, depth) + x))
        return plan, (stages := schedule(plan)), Layout(plan, stages)

    plan, stages, layout = laid_out(8)
    assert layout.slab_rows == laid_out(3)[2].slab_rows
    holds = {}
    for op in (op for stage in stages for group in stage.groups for op in group.ops):
        for place in itertools.chain(*(table.flat for table in op.reads)):
            if plan.block_of(place).kind == ROWS and place >> addresses.INDEX_BITS in layout.starts:
                assert holds[layout.pointer(place)] == place
        if op.target in layout.starts:
            holds |= {layout.pointer(place): place for place in op.out.flat}


def test_a_program_prints_its_calls_and_holds_no_address():
    program = compile_graph(graph_of(layer))
    assert re.match(r"per sample:\n.*Transfer.*\n.*Layer.*\n.*tanh.*exp", str(program))
    (_, calls), *_ = program.stages
    assert Pointer(0, 0) in calls[1].arguments  # the weights, where the caller keeps them


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_the_tasks_of_a_stage_cover_each_call_once(threads):
    module = torch.nn.Sequential(torch.nn.Linear(40, 50), torch.nn.Tanh())
    program = compile_graph(Case(module, torch.randn(70, 40), module=module).traced())
    for kind, calls in program.stages:
        pieces = [piece for task in program.cuts(kind, calls, threads) for piece in task]
        for call in calls:
            done = [turn for own, first, stop in pieces if own is call for turn in range(first, stop)]
            assert sorted(done) == list(range(call.extent))


def test_a_kernel_prints_as_llvm_code_and_as_assembly():
    (_, calls), *_ = compile_graph(graph_of(layer)).stages
    module = module_of(calls[1].kernel, "product", host(), machine := machine_for(host()))
    assert "define void @product(" in str(module)
    assert "@llvm.fmuladd.v16f32" in str(module)
    assert "product:" in machine.emit_assembly(module)


def test_an_executable_works_where_its_tensors_lie_each_time_it_runs():
    program = compile_graph(graph_of(lambda x, weights: x @ weights, samples=2))
    weights, x, y = torch.eye(4) * 2, torch.arange(8.0).view(2, 4), torch.zeros(2, 4)
    (run := Executable(program, [weights, x, y]))()
    assert y.tolist() == [[0, 2, 4, 6], [8, 10, 12, 14]]
    weights[1, 0] = 10
    run()
    assert y.tolist() == [[10, 2, 4, 6], [58, 10, 12, 14]]


@pytest.mark.parametrize("wrong", [torch.zeros(19, 4), torch.zeros(20, 4).double()])
def test_an_executable_refuses_tensors_of_another_size_or_type(wrong):
    with pytest.raises(ValueError, match="cannot run on"):
        Executable(compile_graph(graph_of(layer)), [torch.zeros(4, 4), torch.zeros(20, 4), wrong])


def test_reads_and_writes_of_the_callers_tensors_keep_their_order():
    def step(a, b, count, x):
        before = a.clone()
        a.copy_(a.flip(0) + b * count)
        x.mul_(a[:3])
        b.copy_(before)
        a[1:] = a[:-1].clone()
        a[:3] += x.sum(0)
        count.add_(1)

    tensors = [torch.arange(40.0), torch.ones(40), torch.tensor(2), torch.arange(6.0).view(2, 3)]
    ours, scratch = ([tensor.clone() for tensor in tensors] for _ in range(2))
    run = Executable(compile_graph(trace(lambda: step(*scratch), scratch[:3], scratch[3:], 2)), ours)
    for _ in range(2):
        step(*tensors)
        run()
        assert [tensor.tolist() for tensor in ours] == [tensor.tolist() for tensor in tensors]


def test_a_count_stays_exact_beyond_float32():
    count, half, x = torch.tensor([2**40 + 2, -7]), torch.zeros(2, dtype=torch.int64), torch.zeros(1, 1)
    program = compile_graph(trace(lambda: half.copy_(count.add_(1) // 2 + count % 3), [count, half], [x], 1))
    Executable(program, [count, half, x])()
    assert (count.tolist(), half.tolist()) == ([2**40 + 4, -5], [2**39 + 2 + 2, -3 + 1])


@pytest.mark.parametrize(("step", "differing"), [(1e-3, None), (1.1e-3, 1), (torch.nan, 1), (torch.inf, 1)])
def test_the_check_holds_a_run_to_the_size_of_what_it_changes(step, differing):
    noise, weights = torch.zeros(3), torch.ones(3)

    def run(step):
        return lambda: (noise.normal_(), weights.add_(step))

    assert first_difference(run(1e-3), run(step), [noise, weights]) == differing


@pytest.mark.parametrize("found", [torch.nan, -torch.inf])
def test_the_check_tells_an_infinity_from_its_opposite_and_from_nan(found):
    x = torch.zeros(2)
    assert first_difference(lambda: x.fill_(torch.inf), lambda: x.fill_(found), [x]) == 0
    assert first_difference(lambda: x.fill_(found), lambda: x.fill_(found), [x]) is None
