"""Compiles a function of a batch with its gradients, on memory that faults if a kernel strays past its end."""

import ctypes
import mmap
import os

import torch

from ddpg.compiler import Executable, compile_graph, trace

MARGIN, CANARY = 256, 0xA5


class Fenced:
    """Each tensor ends at a page that cannot be touched, and follows bytes that must stay as they are."""

    def __init__(self):
        self.margins = []

    def bytes(self, size):
        pages = -(-(size + MARGIN) // mmap.PAGESIZE) * mmap.PAGESIZE
        whole = torch.frombuffer(memory := mmap.mmap(-1, pages + mmap.PAGESIZE), dtype=torch.uint8)
        whole[: pages - size] = CANARY
        self.margins.append(whole[: pages - size])
        if os.name == "posix":
            assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.data_ptr() + pages), mmap.PAGESIZE, 0)
        return (
            torch.frombuffer(memory, dtype=torch.uint8, count=size, offset=pages - size) if size else whole[:0].clone()
        )

    def copy(self, tensor):
        if not tensor.numel():
            return tensor.clone()
        return self.bytes(tensor.nbytes).view(tensor.dtype).view(tensor.shape).copy_(tensor.detach())

    def check(self):
        assert all((margin == CANARY).all() for margin in self.margins)


class Case:
    """`function(*inputs)` gives a tensor. Its results are that, its gradients, and the `module`'s buffers."""

    def __init__(self, function, *inputs, module=None):
        self.function, self.inputs = function, [x.clone() for x in inputs]
        self.parameters, self.buffers = ([*module.parameters()], [*module.buffers()]) if module else ([], [])
        with torch.no_grad():
            before = [buffer.clone() for buffer in self.buffers]
            value = function(*self.inputs)
            for buffer, start in zip(self.buffers, before, strict=True):
                buffer.copy_(start)
        self.weights = torch.linspace(0.5, 1.5, value.numel()).view(value.shape)
        self.value = torch.zeros(value.shape, dtype=value.dtype)
        self.gradients = [torch.zeros(x.shape) for x in (*self.inputs, *self.parameters)]
        self.shared = [*self.parameters, *self.buffers, self.value, *self.gradients]

    def run(self):
        inputs = [x.detach().requires_grad_() for x in self.inputs]
        value = self.function(*inputs)
        self.value.copy_(value.detach())
        if value.requires_grad:
            found = torch.autograd.grad(
                (value * self.weights).sum(), [*inputs, *self.parameters], materialize_grads=True
            )
            for gradient, own in zip(found, self.gradients, strict=True):
                own.copy_(gradient)

    def traced(self):
        return trace(self.run, self.shared, self.inputs, len(self.inputs[0]))

    def results(self, target=None, threads=1):
        """What eager torch leaves in the tensors, and what compiled code does."""
        program, fence = compile_graph(self.traced(), target), Fenced()
        copies = [fence.copy(tensor) for tensor in (*self.shared, *self.inputs)]
        for written in copies[len(self.parameters) + len(self.buffers) : len(self.shared)]:
            written.zero_()
        torch.manual_seed(1)
        self.run()
        torch.manual_seed(1)
        Executable(program, copies, threads, fence.bytes)()
        fence.check()
        return [tensor.detach() for tensor in (*self.shared, *self.inputs)], copies

    def check(self, target=None, tolerance=2e-4):
        for expected, found in zip(*self.results(target), strict=True):
            size = expected.double().nan_to_num(0, 0, 0).abs().max() if expected.numel() else 0
            torch.testing.assert_close(
                found, expected, rtol=tolerance, atol=float(tolerance * size / 10 + 2e-6), equal_nan=True
            )
