"""Stage 1: run a torch function once, backward passes included, and note what it does as a `Graph`.

Views need no notes, since a graph speaks of storages. Whatever depends on none of the caller's tensors is simply
computed, and becomes a constant. An operation that is not primitive is replaced by its rule in rules.py.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from ddpg.compiler import graph as primitives
from ddpg.compiler import indexing
from ddpg.compiler.graph import CannotCompile, Constant, Graph, Node, Storage, View
from ddpg.compiler.python_state import calling_line
from ddpg.compiler.rules import RULES
from ddpg.compiler.snapshot import storage_key

_PRIMITIVES = {*primitives.POINTWISE, *primitives.REDUCTIONS, *primitives.PRODUCTS, *primitives.MOVES}
_ALIASES = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}
_FILLS = {f"{kind}_like" for kind in ("empty", "zeros", "ones", "full")}
_FILLS |= {f"new_{kind}" for kind in ("empty", "empty_strided", "zeros", "ones", "full")}
_DRAWS = {"normal_", "uniform_", "bernoulli_", "exponential_", "random_"}
_DTYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.bool)
_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__int__", "__float__", "__repr__", "__format__"}
_READS |= {"__dlpack__"}
_FROM_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor"}  # these read their items without any operation


def trace(function: Callable[[], Any], shared: Sequence[Tensor], batched: Sequence[Tensor], samples: int) -> Graph:
    """Call `function` once, and return what it does to these tensors, no two of which share a storage.

    Args:
        function: Takes no arguments. Its result is not used.
        shared: The tensors that are the same for all samples, such as weights.
        batched: The tensors that hold sample after sample.
        samples: How many those hold.
    """
    tracer = Tracer(Graph(samples, len(shared), len(batched)))
    for tensor in (*shared, *batched):
        tracer.number_of(tensor)
    try:
        with _plain_operations(), _ReadGuard(tracer), tracer:
            function()
    except Exception:
        if not tracer.refusal:
            raise
    if tracer.refusal:  # the function may have caught it
        raise tracer.refusal
    return tracer.graph


def is_tracing() -> bool:
    """Whether the caller is being traced."""
    return isinstance(_get_current_dispatch_mode(), Tracer)


@contextmanager
def _plain_operations() -> Iterator[None]:
    """Have torch build an LSTM and attention from parts that can be seen, and check no distribution's arguments."""
    before = torch.backends.mkldnn.enabled, Distribution._validate_args
    torch.backends.mkldnn.enabled = Distribution._validate_args = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mkldnn.enabled, Distribution._validate_args = before


class Tracer(TorchDispatchMode):
    """Runs each of torch's operations, and adds those that depend on the caller's tensors to a graph."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.refusal: CannotCompile | None = None
        self._numbers: dict[int, int] = {}  # of the storages whose contents vary from run to run
        self._known: dict[int, Tensor] = {}  # those and the trace's own constants, kept so that no address is reused
        self._origin: tuple[str, str] | None = None
        self._lines: dict[int, str] = {}  # by the number of the autograd node that a line made

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import dynamo, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._origin:
            return self._handle(op, args, kwargs or {})
        self._origin = (op.overloadpacket.__name__, self._line())
        try:
            return self._handle(op, args, kwargs or {})
        finally:
            self._origin = None

    def varies(self, value: Any) -> bool:
        """Whether a tensor, or any in a list, depends on the caller's tensors."""
        if isinstance(value, list | tuple):
            return any(map(self.varies, value))
        return isinstance(value, Tensor) and storage_key(value) in self._numbers

    def number_of(self, tensor: Tensor) -> int:
        key = storage_key(tensor)
        if key not in self._numbers:
            if tensor.dtype not in _DTYPES:
                raise self.refuse(f"gives {tensor.dtype}, which is not compiled")
            self._numbers[key] = len(self.graph.storages)
            self._known[key] = tensor
            self.graph.storages.append(Storage(tensor.untyped_storage().nbytes() // tensor.itemsize, tensor.dtype))
        return self._numbers[key]

    def refuse(self, cause: str) -> CannotCompile:
        name, line = self._origin or ("a tensor", calling_line())
        self.refusal = self.refusal or CannotCompile(f"{name} {cause}", line)
        return self.refusal

    def no_gradient(self, like: Tensor, shape: Sequence[int]) -> Tensor:
        """The zeros around a slice's gradient. In a forward pass they are ordinary ones, which inf turns into NaN."""
        zeros = like.new_zeros(shape)
        return self._note("no_gradient", (), zeros) if torch._C._current_autograd_node() else zeros

    def _line(self) -> str:
        """The line that called the operation; in a backward pass, that of the forward operation."""
        node = torch._C._current_autograd_node()
        if node:
            return self._lines.get(node._sequence_nr(), "")
        line = calling_line()
        self._lines.setdefault(torch.autograd._get_sequence_nr() - 1, line)
        return line

    def _handle(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, is_composite, is_view, is_random = _facts(op)
        if is_composite and name not in RULES:
            with self:
                return op.decompose(*args, **kwargs)
        if is_view:
            return self._own(args[0]) if name == "lift_fresh" else self._alias(op, name, args, kwargs)
        if is_random and name not in RULES:
            return self._draw(op, name, args, kwargs)
        is_constant = name in _FILLS or not (name in indexing.VIEW_GRADIENTS or self.varies([*args, *kwargs.values()]))
        if is_constant and not is_random:
            if op._schema.is_mutable:
                self._check_writable(kwargs.get("out", args[0]))
            return self._own(op(*args, **kwargs))
        if name == "copy_":
            return self._copy(*args[:2])
        with self:
            result = self._by_rule(op, name, args, kwargs)
        if result is not NotImplemented:
            return result
        if name == "_to_copy":
            return self._note("convert", args[:1], op(*args, **kwargs))
        if name not in _PRIMITIVES or op._schema.is_mutable:
            raise self.refuse("is not among the operations that are compiled")
        indices = [value for place, value in enumerate(args) if place not in primitives.MOVES.get(name, [place])]
        if self.varies(indices):
            raise self.refuse("has an index that depends on the data")
        return self._note(name, args, op(*args, **kwargs))

    def _by_rule(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """The operation's result from simpler operations, or NotImplemented."""
        result = NotImplemented
        if name in indexing.RULES:
            result = indexing.RULES[name](self, *args, **kwargs)
        if result is NotImplemented and name in RULES and "out" not in kwargs:
            result = RULES[name](*args, **kwargs)
        if result is not NotImplemented or not op._schema.is_mutable:
            return result
        functional = getattr(torch.ops.aten, name.removesuffix("_"), None)
        target = kwargs.pop("out", None)
        if target is None and name.endswith("_"):
            target = args[0]
        if functional is None or target is None:
            return NotImplemented
        return target.copy_(functional(*args, **kwargs))

    def _alias(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if self.varies(args):
            if name == "set_" or (name == "resize_" and math.prod(args[1]) > args[0].numel()):
                raise self.refuse("gives a tensor other memory")
            if isinstance(args[-1], torch.dtype) and args[-1] != args[0].dtype:
                raise self.refuse("reads a tensor's bits as another type")
        return op(*args, **kwargs)

    def _note(self, name: str, args: Any, result: Tensor) -> Tensor:
        arguments = tuple(map(self._describe, args))
        self.graph.nodes.append(Node(name, arguments, self._view(result), self._origin or ("", "")))
        return result

    def _describe(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._describe(item) for item in value]
        if isinstance(value, Tensor):
            return self._view(value) if self.varies(value) else Constant(value.detach().clone())
        return value

    def _view(self, tensor: Tensor) -> View:
        return View(self.number_of(tensor), tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def _own(self, result: Any) -> Any:
        for tensor in result if isinstance(result, list | tuple) else [result]:
            if isinstance(tensor, Tensor):
                self._known[storage_key(tensor)] = tensor
        return result

    def _check_writable(self, target: Any) -> None:
        if any(storage_key(one) not in self._known for one in (target if isinstance(target, list) else [target])):
            raise self.refuse("changes a tensor that is not kept on self")

    def _copy(self, target: Tensor, source: Tensor) -> Tensor:
        self._check_writable(target)
        if not self.varies(target):
            whole = target.as_strided([target.untyped_storage().nbytes() // target.itemsize], [1], 0)
            self._note("copy", [whole], whole)
        if source.dtype != target.dtype:
            with self:
                source = source.to(target.dtype)
        self._note("copy", [source], target)
        return target.copy_(source)

    def _draw(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """Note random numbers. torch's generator draws them before each run, so they are those of an eager one."""
        if name == "randperm" and not kwargs.get("generator") and "out" not in kwargs:
            return self._note("draw", (name,), op(*args, **kwargs))
        if name not in _DRAWS or kwargs.get("generator") or any(isinstance(value, Tensor) for value in args[1:]):
            raise self.refuse("draws random numbers in a way that is not compiled")
        drawn = op(torch.empty_like(args[0]), *args[1:])
        return self._copy(args[0], self._note("draw", (name, *args[1:]), drawn))


class _ReadGuard(TorchFunctionMode):
    """Notices a tensor's numbers passing into Python, where a branch or a sum could not be seen."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in _READS and self.tracer.varies(args[0]):
            raise self.tracer.refuse(f"is read into Python by {name.strip('_')}(), as a branch on data does")
        kwargs = kwargs or {}
        if name in _FROM_LISTS and self.tracer.varies(
            [x for x in (*args, *kwargs.values()) if isinstance(x, list | tuple)]
        ):
            raise self.tracer.refuse(f"is read into Python by {name}() of a list; use torch.stack")
        if name == "__set__" and function.__self__.__name__ == "data":
            raise self.tracer.refuse("is given other memory through .data; use copy_()")
        if name == "one_hot" and self.tracer.varies(args[:1]) and (classes := _classes(*args, **kwargs)) > 0:
            return (args[0][..., None] == torch.arange(classes)).long()  # torch's own reads the largest index
        return function(*args, **kwargs)


def _classes(index: Tensor, num_classes: int = -1) -> int:
    return num_classes


@cache
def _facts(op: Any) -> tuple[str, bool, bool, bool]:
    name = op.overloadpacket.__name__
    is_composite = op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    is_view = op.is_view or name in _ALIASES or torch.Tag.inplace_view in op.tags
    return name, is_composite, is_view, torch.Tag.nondeterministic_seeded in op.tags
