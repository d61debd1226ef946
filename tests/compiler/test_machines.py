"""Other processors, several threads, and the kernel cache: none of them may change a result."""

import dataclasses
import inspect
import os
import platform
from functools import cache
from types import SimpleNamespace

import platformdirs
import pytest
import torch
from torch import nn

from ddpg.compiler import Executable, compile_graph, library, program, runtime, trace
from ddpg.compiler.emitter import Target
from ddpg.compiler.library import Library, host, machine_for, module_of
from ddpg.compiler.threads import ThreadPool
from tests.compiler.harness import Case, Fenced

NARROWER = {
    "avx2": Target(host().triple, "haswell", "+avx,+avx2,+fma"),
    "sse": Target(host().triple, "x86-64", "+sse2"),
}
ARM = {
    "linux": Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    "macos": Target("arm64-apple-darwin", "apple-m1", "+neon"),
}
on_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 flushes denormals")


def realistic(samples=37):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Linear(5, 37), nn.LayerNorm(37), nn.GELU(), nn.Linear(37, 50), nn.Dropout(0.1), nn.Tanh()
    )

    def loss(x):
        decay = network[0].weight.double().square().sum().log().float()
        return network(x).log_softmax(1).amin(1).floor().mean() + network(x).square().mean(0) + decay

    return Case(loss, torch.randn(samples, 5), module=network)


@pytest.mark.parametrize("name", NARROWER)
def test_narrower_vectors_give_the_right_results(name):
    if not set(NARROWER[name].features.split(",")) <= set(host().features.split(",")):
        pytest.skip(f"this processor has no {name}")
    realistic().check(NARROWER[name])


@pytest.mark.parametrize("name", ARM)
def test_every_kernel_can_be_emitted_for_arm(name):
    target, machine = ARM[name], machine_for(ARM[name])
    kernels = {call.kernel for _, calls in compile_graph(realistic().traced(), target).stages for call in calls}
    kinds = {type(kernel).__name__ for kernel in kernels}
    assert kinds >= {"OnRows", "OnCells", "FoldRows", "FoldCells", "Total", "Transfer", "Layer", "Transpose", "Outer"}
    entries = [kind() for _, kind in inspect.getmembers(runtime, dataclasses.is_dataclass)]
    assert runtime.Follow() in entries
    is_elf = name == "linux" or os.name == "nt"  # on Windows, llvmlite makes ELF for every target
    for kernel in (*kernels, *entries):
        module = module_of(kernel, "kernel", target, machine)
        module.verify()
        assert "x86" not in str(module)
        assert machine.emit_object(module)[:4] == (b"\x7fELF" if is_elf else b"\xcf\xfa\xed\xfe")


def run_in_pool(compiled, tensors, threads, runs=1):
    """On fenced copies, with the helpers at work whether that is faster or not."""
    fence = Fenced()
    copies = [fence.copy(tensor) for tensor in tensors]
    pool = ThreadPool([Executable(compiled, copies, threads, fence.bytes)], threads)
    pool.governor = SimpleNamespace(together=True, count_run=lambda: None)
    torch.manual_seed(1)
    for _ in range(runs):
        pool.start(0)
        pool.join()
    pool._pool.shutdown()
    fence.check()
    return copies


@cache
def training():
    """Steps of gradient descent, so that a wrong bit in any run reaches the last."""
    case = realistic(150)

    def step():
        case.run()
        for parameter, gradient in zip(case.parameters, case.gradients[1:], strict=True):
            parameter.detach().sub_(gradient, alpha=0.01)

    tensors = [tensor.detach().clone() for tensor in (*case.shared, *case.inputs)]
    return compile_graph(trace(step, case.shared, case.inputs, 150)), tensors


@pytest.mark.parametrize("threads", [2, 3, 5])
def test_threads_give_the_same_bits(threads):
    compiled, tensors = training()
    assert any(len(compiled.cuts(kind, calls, threads)) >= threads for kind, calls in compiled.stages)
    alone, together = (run_in_pool(compiled, tensors, count, runs=20) for count in (1, threads))
    assert all(tensor.isfinite().all() for tensor in alone)
    assert not torch.equal(alone[0], tensors[0])
    assert all(map(torch.equal, alone, together))


@on_x86
@pytest.mark.parametrize("is_flushing", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
def test_denormals_are_flushed_in_a_run_and_the_callers_mode_is_restored(threads, is_flushing):
    x, y = torch.full((512, 300), 1e-30), torch.ones(512, 300)
    compiled = compile_graph(trace(lambda: y.copy_(x * 1e-10), [], [x, y], 512))
    assert y.all()
    torch.set_flush_denormal(is_flushing)
    try:
        _, found = run_in_pool(compiled, [x, y], threads, runs=5)
        still_flushes = not (x[0, 0] * 1e-10).view(torch.int32)
    finally:
        torch.set_flush_denormal(False)
    assert not found.view(torch.int32).any()
    assert still_flushes == is_flushing


@pytest.fixture
def fresh_start(tmp_path, monkeypatch):
    """Runs a function as a new process would. Returns its result, and how many kernels LLVM compiled."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache" / name)
    monkeypatch.setattr(program, "library_for", Library)
    compiled = []
    monkeypatch.setattr(library, "module_of", lambda *arguments: compiled.append(1) or module_of(*arguments))

    def start():
        compiled.clear()
        x = torch.arange(3.0)[:, None]
        Executable(compile_graph(trace(lambda: x.mul_(2), [], [x], 3)), [y := torch.arange(3.0)[:, None]])()
        return y.flatten().tolist(), len(compiled)

    return start


def test_a_second_start_compiles_nothing(fresh_start):
    assert fresh_start()[1] > 0
    assert fresh_start() == ([0, 2, 4], 0)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-40],
        lambda data: bytes(len(data)),
        lambda data: data[:99] + b"?" + data[100:],
    ],
    ids=["empty", "cut short", "zeros", "one byte"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(fresh_start, tmp_path, damage):
    first = fresh_start()
    for file in tmp_path.glob("cache/*/*/*"):
        file.write_bytes(damage(file.read_bytes()))
    assert fresh_start() == first
    assert fresh_start() == ([0, 2, 4], 0)


def test_the_cache_keeps_only_the_newest_kernels(fresh_start, tmp_path, monkeypatch):
    monkeypatch.setattr(library, "MOST_CACHED", 2)
    for age, name in enumerate(["kernels-a/new", "kernels-a/recent", "kernels-a/old", "kernels-b/oldest"]):
        file = tmp_path / "cache" / "ddpg" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file, (1000 - age, 1000 - age))
    assert fresh_start()[0] == [0, 2, 4]
    assert sorted(file.name for file in tmp_path.glob("cache/ddpg/kernels-[ab]/*")) == ["new", "recent"]
    assert not (tmp_path / "cache" / "ddpg" / "kernels-b").exists()


def test_a_cache_that_cannot_be_written_changes_nothing(fresh_start, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place stops even root")
    result, count = fresh_start()
    assert result == [0, 2, 4]
    assert fresh_start() == (result, count)
