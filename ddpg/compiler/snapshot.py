"""A record of all the state that some objects can reach, to notice a change in it or to undo one.

Objects are put back in place and never copied, so every reference to one stays good: a kept parameter, a closure,
a hook, an optimiser.
"""

import copy
import logging
import pickle
import random
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from functools import cache, cached_property, partial
from itertools import chain
from operator import is_
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg.compiler.python_state import file_of, global_names, is_users

_VALUES = (int, float, complex, str, bytes, np.generic)  # an equal one is as good as the same one
_STATELESS = (*_VALUES, type(None), range, Enum, torch.dtype, torch.device, random.SystemRandom)
_ONLY_LOCKS = (logging.Logger, cached_property)  # they hold a lock, but nothing that an update needs
_NOT_ENTERED = (*_STATELESS, *_ONLY_LOCKS)
_ABSENT = object()
ATTRIBUTE_OF = "an attribute of "  # how a change to the attributes of an object is named

_Read = Callable[[], list[Any]]
_Write = Callable[[list[Any]], object]


class _Place(NamedTuple):
    """Something that can change. `read` gives its contents, and `write` takes what `read` gave."""

    name: str
    read: _Read
    write: _Write
    contents: list[Any]


class _Memory(NamedTuple):
    """The bytes of a tensor's storage."""

    name: str
    now: Tensor
    before: Tensor


class Snapshot:
    """The state that can be reached from `roots`, through attributes, items, hooks, closures and the user's globals.

    Args:
        roots: The objects to start from, by what a message calls them.
        ignored: Classes whose instances are not entered.
        labels: Attributes of torch modules that have no bearing on what they compute, and are left out.

    Attributes:
        tensors: The name and the tensor that were found first on each storage, by `storage_key`.
        irreversible: The name of something that `restore` cannot put back, such as an iterator or an open file.
    """

    def __init__(
        self, roots: Mapping[str, object], ignored: tuple[type, ...] = (), labels: Collection[str] = ()
    ) -> None:
        self._labels = labels
        self.tensors: dict[int, tuple[str, Tensor]] = {}
        self.irreversible: str | None = None
        self._memory: dict[int, _Memory] = {}
        self._places: list[_Place] = []
        self._leaves: list[Tensor] = []  # the tensors that have no history of operations
        self._containers: list[_Place] = []  # dicts and lists, which are many, and are first compared all at once
        self._views: list[Collection[Any]] = []  # of those containers' items
        self._pending = deque(roots.items())
        # Closures, globals and classes come last, so that a thing is named as an attribute if it is one.
        self._outer = deque[tuple[str, object]]()
        seen = {id(one): one for one in _global_generators()}
        while self._pending or self._outer:
            name, value = (self._pending or self._outer).popleft()
            if id(value) not in seen and not isinstance(value, (*_NOT_ENTERED, *ignored)):
                seen[id(value)] = value
                self._enter(name, value)
        self._note_views()

    def changes(self, live: Collection[int] = ()) -> Iterator[str]:
        """The names of what has changed, apart from the numbers in the `live` storages."""
        for place in self._changed_places():
            yield place.name
        for key in self._changed_storages(live):
            yield self._memory[key].name

    def written_storages(self) -> list[int]:
        """The keys of the storages whose numbers have changed."""
        return [*self._changed_storages(())]

    def restore(self) -> None:
        """Put everything back as it was."""
        for place in [*self._changed_places()]:
            place.write(place.contents)
        for tensor in self._leaves:
            if not tensor.is_leaf and not tensor._is_view():  # something with a gradient was written into it
                tensor.detach_()
        for memory in self._memory.values():
            if not memory.now.is_cpu or not torch.equal(memory.now, memory.before):  # a GPU is not waited for
                memory.now.copy_(memory.before)

    def _changed_places(self) -> Iterator[_Place]:
        """Containers are read one by one only if some item is no longer the very object that it was."""
        items = chain.from_iterable(self._views)
        if [*map(len, self._views)] != self._lengths or not all(map(is_, items, self._items)):
            changed = [place for place in self._containers if not _are_same(place.read(), place.contents)]
            if not changed:  # only equal numbers have taken each other's places
                self._note_views()
            yield from changed
        yield from (place for place in self._places if not _are_same(place.read(), place.contents))

    def _note_views(self) -> None:
        self._lengths = [*map(len, self._views)]
        self._items = [*chain.from_iterable(self._views)]

    def _changed_storages(self, live: Collection[int]) -> Iterator[int]:
        for key, memory in self._memory.items():
            if key not in live and not torch.equal(memory.now, memory.before):
                yield key

    def _note(self, name: str, read: _Read, write: _Write) -> None:
        self._places.append(_Place(name, read, write, read()))

    def _enter(self, name: str, value: Any) -> None:
        if isinstance(value, ModuleType):
            return  # a function that reads one names the attributes that matter
        if isinstance(value, type):
            self._enter_class(value)
            return
        if isinstance(value, Tensor):
            self._enter_tensor(name, value)
        elif isinstance(value, torch.nn.Module):  # its parts come first, so that they are named as the user knows them
            parts_by_name = value._modules | value._parameters | value._buffers
            self._pending.extend((f"{name}.{key}", part) for key, part in parts_by_name.items())
        elif isinstance(value, dict):
            self._enter_dict(name, value)
        elif isinstance(value, list | deque | set | bytearray | tuple | frozenset):
            self._enter_sequence(name, value)
        elif isinstance(value, np.ndarray):
            self._enter_array(name, value)
        elif isinstance(value, FunctionType):
            self._enter_function(name, value)
        elif (parts := _wrapped(value)) is not None:
            self._pending.extend((name, part) for part in parts)
        elif (state := _generator_state(value)) is not None:
            self._note(name, *state)
        elif not _keeps_state_in_attributes(value):
            self.irreversible = self.irreversible or name
            return
        self._enter_attributes(name, value)

    def _enter_attributes(self, name: str, value: object) -> None:
        kind: type = type(value)
        if kind.__dictoffset__ and (vars(value) or not isinstance(value, dict)):
            attributes = vars(value)
            labels = self._labels if isinstance(value, torch.nn.Module) else ()
            self._note_dict(ATTRIBUTE_OF + name, attributes, labels)
            self._pending.extend((f"{name}.{key}", item) for key, item in attributes.items() if key not in labels)
        for slot in _slots(kind):
            self._note(f"{name}.{slot.__name__}", partial(_read_slot, value, slot), partial(_write_slot, value, slot))
            self._pending.append((f"{name}.{slot.__name__}", _read_slot(value, slot)[0]))
        self._outer.append((name, kind))

    def _note_dict(self, name: str, mapping: dict[Any, Any], left_out: Collection[str] = ()) -> None:
        read = partial(_read_dict, mapping, left_out)
        self._containers.append(_Place(name, read, partial(_write_dict, mapping, left_out), read()))
        self._views.append(mapping.values())

    def _enter_dict(self, name: str, mapping: dict[Any, Any]) -> None:
        self._note_dict(name, mapping)
        if mapping:
            self._views.append(mapping.keys())
            self._pending.extend((name, item) for item in _read_dict(mapping))

    def _enter_sequence(self, name: str, items: Any) -> None:
        if not isinstance(items, tuple | frozenset):
            self._containers.append(_Place(name, partial(list, items), partial(_refill, items), [*items]))
            self._views.append(items)
        self._pending.extend((name, item) for item in items)

    def _enter_array(self, name: str, array: np.ndarray) -> None:
        before = array.copy()
        self._note(name, lambda: [array.tobytes()], lambda _: np.copyto(array, before))
        if array.dtype == object:
            self._pending.extend((name, item) for item in array.flat)

    def _enter_tensor(self, name: str, tensor: Tensor) -> None:
        if tensor.layout != torch.strided:
            self.irreversible = self.irreversible or name
            return
        self._note(name, partial(_read_tensor, tensor), partial(_write_tensor, tensor, tensor.data))
        self._pending.extend((name, part) for part in _read_tensor(tensor))
        if tensor.is_leaf:
            self._leaves.append(tensor)
        key = storage_key(tensor)
        if key not in self.tensors and tensor.numel():
            memory = whole_storage(tensor, torch.uint8)
            self.tensors[key] = (name, tensor)
            self._memory[key] = _Memory(name, memory, memory.clone())

    def _enter_function(self, name: str, function: FunctionType) -> None:
        code = function.__code__
        self._pending.extend((name, defaults) for defaults in (function.__defaults__, function.__kwdefaults__))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            place = f"the closure's variable {variable}"
            self._note(place, partial(_read_cell, cell), partial(_write_cell, cell))
            self._outer.append((place, _read_cell(cell)[0]))
        if not _is_local_source(code.co_filename):
            return
        for variable in _globals_in(code):
            self._enter_global(function.__globals__, variable)
            module = function.__globals__.get(variable)
            if isinstance(module, ModuleType) and _is_local_source(file_of(module)):
                for attribute in _attributes_in(code):
                    self._enter_global(vars(module), attribute)

    def _enter_global(self, space: dict[str, Any], name: str) -> None:
        self._note(name, partial(_read_global, space, name), partial(_write_global, space, name))
        self._outer.append((name, space.get(name)))

    def _enter_class(self, kind: type) -> None:
        self._outer.extend((base.__name__, base) for base in kind.__bases__)
        if not _is_local_source(file_of(kind)):
            return
        self._note(ATTRIBUTE_OF + kind.__name__, partial(_read_class, kind), partial(_write_class, kind))
        for name, member in vars(kind).items():
            is_method = isinstance(member, FunctionType) and name != "__init__"
            if is_method or not name.startswith(("__", "_abc_")):
                self._outer.append((f"{kind.__name__}.{name}", member))


@contextmanager
def keeping_generators(device: torch.device) -> Iterator[None]:
    """Leave the global generators of Python, numpy and torch as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    is_readable = device.type == "cuda" and not torch.cuda.is_current_stream_capturing()
    try:
        with torch.random.fork_rng(devices=[device] if is_readable else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def storage_key(tensor: Tensor) -> int:
    """A number that all the views of one storage share."""
    return tensor.untyped_storage()._cdata


def whole_storage(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A flat tensor on all of this one's storage. Autograd does not notice what is written through it."""
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(tensor.untyped_storage())


def _are_same(first: Any, second: Any) -> bool:
    """Whether two lists hold the same objects, or equal numbers."""
    return len(first) == len(second) and (all(map(is_, first, second)) or all(map(_is_same, first, second)))


def _is_same(first: object, second: object) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return _are_same(first, second)
    return isinstance(first, _VALUES) and bool(first == second)


@cache
def _is_local_source(filename: str) -> bool:
    """Whether it is the user's own, and not a package that they installed."""
    return is_users(filename) and "site-packages" not in filename and "dist-packages" not in filename


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@cache
def _globals_in(code: CodeType) -> list[str]:
    return sorted({name for one in _nested(code) for name in global_names(one)})


@cache
def _attributes_in(code: CodeType) -> list[str]:
    return sorted({name for one in _nested(code) for name in one.co_names if not name.startswith("__")})


@cache
def _slots(kind: type) -> list[MemberDescriptorType]:
    members = (member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values())
    return [member for member in members if isinstance(member, MemberDescriptorType)]


def _global_generators() -> list[object]:
    """Anybody may draw from these at any time, so they are left to `keeping_generators`."""
    return [random.seed.__self__, np.random.normal.__self__, torch.default_generator]  # type: ignore[attr-defined]


def _wrapped(value: object) -> list[object] | None:
    """What a method, a property or the like leads to. None for anything else."""
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, BuiltinMethodType):
        return [value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, weakref.ref):
        return [value()]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator]
    return None


def _generator_state(value: Any) -> tuple[_Read, _Write] | None:
    """How to read and write a random generator. None for anything else."""
    if isinstance(value, torch.Generator):
        return (
            lambda: [value.get_state().numpy().tobytes()],
            lambda saved: value.set_state(torch.frombuffer(bytearray(saved[0]), dtype=torch.uint8)),
        )
    if isinstance(value, random.Random | np.random.RandomState | np.random.BitGenerator):
        return (
            lambda: [pickle.dumps(value.__getstate__())],
            lambda saved: value.__setstate__(pickle.loads(saved[0])),  # type: ignore[union-attr]
        )
    return None


def _keeps_state_in_attributes(value: object) -> bool:
    """False for what has state that Python cannot see: an iterator of C's, a file, a lock, a socket."""
    kind: type = type(value)
    if isinstance(value, Iterator):
        return isinstance(getattr(kind, "__next__", None), FunctionType)
    if kind.__dictoffset__ or _slots(kind) or callable(value) or hasattr(kind, "__get__"):
        return True
    try:
        copy.copy(value)
    except Exception:
        return False
    return True


def _read_dict(mapping: Mapping[Any, Any], left_out: Collection[str] = ()) -> list[Any]:
    if left_out:
        mapping = {key: item for key, item in mapping.items() if key not in left_out}
    return [*mapping, *mapping.values()]


def _as_dict(contents: list[Any]) -> dict[Any, Any]:
    middle = len(contents) // 2
    return dict(zip(contents[:middle], contents[middle:], strict=True))


def _write_dict(mapping: dict[Any, Any], left_out: Collection[str], contents: list[Any]) -> None:
    kept = {key: mapping[key] for key in left_out if key in mapping}
    mapping.clear()
    for key, item in (_as_dict(contents) | kept).items():
        mapping[key] = item


def _refill(items: Any, contents: list[Any]) -> None:
    items.clear()
    if isinstance(items, set):
        items.update(contents)
    else:
        items.extend(contents)


def _read_class(kind: type) -> list[Any]:
    return _read_dict({name: member for name, member in vars(kind).items() if not name.startswith("__")})


def _write_class(kind: type, contents: list[Any]) -> None:
    before = _as_dict(contents)
    for name in _as_dict(_read_class(kind)).keys() - before.keys():
        delattr(kind, name)
    for name, member in before.items():
        if vars(kind).get(name, _ABSENT) is not member:
            setattr(kind, name, member)


def _read_global(space: dict[str, Any], name: str) -> list[Any]:
    return [space.get(name, _ABSENT)]


def _write_global(space: dict[str, Any], name: str, contents: list[Any]) -> None:
    space[name] = contents[0]
    if contents[0] is _ABSENT:
        del space[name]


def _read_cell(cell: CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return [_ABSENT]


def _write_cell(cell: CellType, contents: list[Any]) -> None:
    cell.cell_contents = contents[0]
    if contents[0] is _ABSENT:
        del cell.cell_contents


def _read_slot(owner: object, slot: MemberDescriptorType) -> list[Any]:
    try:
        return [slot.__get__(owner)]
    except AttributeError:
        return [_ABSENT]


def _write_slot(owner: object, slot: MemberDescriptorType, contents: list[Any]) -> None:
    slot.__set__(owner, contents[0])
    if contents[0] is _ABSENT:
        slot.__delete__(owner)


def _read_tensor(tensor: Tensor) -> list[Any]:
    """All about it but its numbers."""
    gradient = tensor.grad if tensor.is_leaf else None
    hooks = tuple((tensor._backward_hooks or {}).items())
    later_hooks = tuple((tensor._post_accumulate_grad_hooks or {}).items())
    return [tensor.is_leaf and tensor.requires_grad, gradient, hooks, later_hooks, tensor.data_ptr(), tensor.shape]


def _write_tensor(tensor: Tensor, data: Tensor, contents: list[Any]) -> None:
    requires_grad, gradient, hooks, later_hooks, *_ = contents
    tensor.data = data
    if tensor.is_leaf:
        tensor.requires_grad = requires_grad
        tensor.grad = gradient
    for now, before in ((tensor._backward_hooks, hooks), (tensor._post_accumulate_grad_hooks, later_hooks)):
        if now is not None:
            now.clear()
            now.update(before)
