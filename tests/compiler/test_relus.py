"""What products save around ReLUs: a pass over memory, and the units that are zero."""

import re

import pytest
import torch
from torch import nn

from ddpg.compiler import Executable, compile_graph, tiles, trace
from ddpg.compiler.emitter import Target
from ddpg.compiler.library import host, machine_for, module_of
from tests.compiler.harness import Case


class Roomy(Target):
    """This processor, with the tiles of one that has AVX-512."""

    sums = 24


class Cramped(Target):
    sums = 2


# A target's text is its key in the caches.
TILINGS = {
    "own": host(),
    "pairs": Roomy(host().triple, host().cpu, host().features + ","),
    "small": Cramped(host().triple, host().cpu, host().features + ",,"),
}
AVX2 = "+avx,+avx2,+fma"
AVX512 = f"{AVX2},+avx512f,+avx512vl,+avx512dq,+avx512bw"


def layers_of(case, target=None):
    kernels = (call.kernel for _, calls in compile_graph(case.traced(), target).stages for call in calls)
    return [kernel for kernel in kernels if isinstance(kernel, tiles.Layer)]


def network_with_dead_units(samples, widths, dead_share):
    """Some units are never on, and others only for a sample or two."""
    torch.manual_seed(0)
    first, second = nn.Linear(5, widths[0]), nn.Linear(*widths)
    for layer in (first, second):
        layer.bias.data -= 100 * (torch.rand(len(layer.bias)) < dead_share) + torch.rand(len(layer.bias))
    network = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Linear(widths[1], 17), nn.Tanh())
    return Case(network, 2 * torch.randn(samples, 5), module=network)


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize(("samples", "dead_share"), [(1, 0.5), (36, 0.5), (45, 0.9), (32, 1.0)])
def test_skipping_dead_units_changes_no_result(tiling, samples, dead_share):
    case = network_with_dead_units(samples, (37, 50), dead_share)
    case.check(TILINGS[tiling])
    assert sum(layer.skips_zeros for layer in layers_of(case, TILINGS[tiling])) == 3


def test_a_layer_may_be_wider_than_a_list_of_its_units():
    network_with_dead_units(20, (tiles.MOST_LISTED + 9, 16), 0.5).check()


def test_a_unit_that_has_died_gets_no_gradient_from_the_run_before():
    case = network_with_dead_units(20, (20, 20), 0.5)
    program = compile_graph(case.traced())
    for gradient in case.gradients:
        gradient.fill_(7)
    Executable(program, [*case.shared, *case.inputs])()
    assert not any((gradient == 7).any() for gradient in case.gradients)


def test_a_nan_is_not_skipped():
    case = network_with_dead_units(20, (20, 20), 0.5)
    case.inputs[0][3, 0] = torch.nan
    case.check()


@pytest.mark.parametrize("tiling", TILINGS)
def test_a_dead_unit_adds_nothing_even_through_an_infinite_weight(tiling):
    case = network_with_dead_units(20, (20, 20), 0.5)
    first, _, second, *_ = case.function
    dead = first.bias < -50
    _, usual = case.results(TILINGS[tiling])
    second.weight.data[:, dead] = torch.inf
    eager, compiled = case.results(TILINGS[tiling])
    value = len(case.parameters)
    assert eager[value].isnan().all()
    assert torch.equal(compiled[value], usual[value])


def test_a_layer_takes_in_the_relu_that_is_its_only_use():
    layer, x = nn.Linear(3, 5), torch.randn(20, 3)
    x[0, 0] = torch.nan
    for function, is_taken in ((lambda x: layer(x).relu(), True), (lambda x: (y := layer(x)).relu() + y, False)):
        (case := Case(function, x, module=layer)).check()
        assert (layers_of(case)[0].ending == "relu") == is_taken


def test_a_backward_layer_takes_in_the_relu_before_it():
    endings = [layer.ending for layer in layers_of(network_with_dead_units(20, (20, 20), 0))]
    assert endings == ["relu", "relu", "", "gate", "gate", ""]


def test_a_head_that_the_loss_leaves_out_is_not_computed():
    heads = [nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1)) for _ in range(2)]
    x, gradient = torch.randn(20, 3), torch.zeros(20, 3)

    def count_layers(used):
        def run():
            seen = x.detach().requires_grad_()
            loss = torch.cat([head(seen) for head in used], dim=1)[:, :1].mean()
            gradient.copy_(torch.autograd.grad(loss, seen)[0])

        graph = trace(run, [one for head in heads for one in head.parameters()], [x, gradient], 20)
        return str(compile_graph(graph)).count("Layer(")

    assert count_layers(heads) == count_layers(heads[:1]) == 2


@pytest.mark.parametrize(("cpu", "features"), [("znver3", AVX2), ("skylake-avx512", AVX512)])
def test_no_sum_of_a_product_leaves_the_registers(cpu, features):
    target = Target("x86_64-unknown-linux-gnu", cpu, features)
    machine = machine_for(target)
    program = compile_graph(network_with_dead_units(100, (64, 64), 0).traced(), target)
    kernels = {call.kernel for _, calls in program.stages for call in calls}
    loops = []
    for kernel in (one for one in kernels if isinstance(one, tiles.Layer | tiles.Outer)):
        assembly = machine.emit_assembly(module_of(kernel, "kernel", target, machine))
        innermost = re.findall(r"(?s)\n(\.LBB\w+):((?:(?!\n\.LBB).)*?)\tj\w+\s+\1\n", assembly)
        loops += [body for _, body in innermost if "vfmadd" in body]
    assert len(loops) > 10
    assert not any(re.search(r"vmov[au]ps.*\(%rsp\)", body) for body in loops)
