"""A user's Python values as arrays and JSON for the resume state, and back into the objects that held them."""

import json
import random
from collections import deque
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ddpg.compiler.python_state import file_of, fingerprint, is_users
from ddpg.learning.row_networks import NetworkOfRows
from ddpg.learning.rows import Opaque
from ddpg.learning.update import Update

LABELS = ("description", "_state_dict_hooks")  # what a network is given for its weights files
ABSENT: Any = object()
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque, "set": set}
_MUTABLE = (Tensor, np.ndarray, list, dict, deque)
_ON_EVERY_LAYER = {*vars(nn.Module()), *LABELS} - {"training"}

Stored = dict[str, Any]  # one value in the resume state; its key says of which kind, and it is empty if unsaved


class BesideWeights:
    """What a module's `state_dict` leaves out: modes, plain attributes, unstored buffers, and what is frozen."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def read(self) -> dict[str, object]:
        """By dotted path."""
        return {path: getattr(owner, name) for path, owner, name in self._places()}

    def write(self, values: dict[str, object]) -> None:
        for path, value in values.items():
            *parents, name = path.split(".")
            owner = reduce(getattr, parents, self.module)
            if getattr(owner, name, ABSENT) is not value:
                setattr(owner, name, value)

    def _places(self) -> Iterator[tuple[str, object, str]]:
        for path, layer in self.module.named_modules():
            for name in [*vars(layer), *sorted(layer._non_persistent_buffers_set)]:
                if name not in _ON_EVERY_LAYER:
                    yield f"{path}.{name}".removeprefix("."), layer, name
        for path, parameter in self.module.named_parameters():
            yield f"{path}.requires_grad", parameter, "requires_grad"


class Saver:
    """Turns values into arrays and JSON. `at_first` has what lay at each path when the update was built."""

    def __init__(self, at_first: dict[str, object]) -> None:
        self.at_first = at_first
        self.objects: dict[str, object] = {}  # by path
        self.unsaved: dict[str, object] = {}  # the fingerprints of what has no stored form, by path
        self._parents: list[int] = []
        self._in_modules = set[int]()  # the ids of their tensors, which are always restored in place

    def save_all(self, values: dict[str, object]) -> dict[str, Stored]:
        state = {name: self._save(value, f"self.{name}") for name, value in values.items()}
        return {name: stored for name, stored in state.items() if stored}

    def _save(self, value: object, path: str) -> Stored:
        if isinstance(value, Update) or id(value) in self._parents:  # it is saved where it was met first
            return {}
        self.objects[path] = value
        if isinstance(value, BesideWeights):
            self._in_modules.update(map(id, value.module.state_dict(keep_vars=True).values()))
        self._parents.append(id(value))
        stored = self._stored(value, path)
        self._parents.pop()
        first = self.at_first.get(path)
        is_late = "state" in stored and self.at_first and type(first) is not type(value)  # a resume would not build it
        if not stored or is_late:
            self.unsaved[path] = [fingerprint(value)]
        elif isinstance(value, _MUTABLE) and value is not first and id(value) not in self._in_modules:
            stored["is_new"] = True  # so it must not be written into the first one, which something else may hold
        return stored

    def _stored(self, value: Any, path: str) -> Stored:
        if isinstance(value, Opaque):
            return {}
        if isinstance(value, Tensor):
            return self._stored_tensor(value, path)
        if isinstance(value, np.generic | np.ndarray):
            return {} if value.dtype == object else {"numpy": np.array(value)}
        if is_json(value):
            return {"json": json.dumps(value)}
        if isinstance(value, dict) and all(is_json(key) for key in value):
            items = [self._save(item, f"{path}[{key!r}]") for key, item in value.items()]
            return {"dict": items, "keys": json.dumps([*value])}
        for name, kind in _SEQUENCES.items():
            if type(value) is kind:
                return {name: [self._save(item, f"{path}[{number}]") for number, item in enumerate(value)]}
        state = _state_of(value)
        return {} if state is None else {"state": self._save_state(state, path)}

    def _save_state(self, state: dict[str, object], path: str) -> dict[str, Stored]:
        return {name: self._save(part, f"{path}.{name}") for name, part in state.items()}

    def _stored_tensor(self, tensor: Tensor, path: str) -> Stored:
        try:
            stored: Stored = {"tensor": tensor.detach().cpu().numpy().copy()}
        except TypeError:  # numpy has no such type or layout
            return {}
        if tensor.is_leaf and tensor.grad is not None:  # an optimiser of the user's may be summing it up
            stored["grad"] = self._stored_tensor(tensor.grad, path)
        return stored


def is_json(value: object) -> bool:
    """Whether JSON gives it back as it is."""
    if isinstance(value, int | float):
        return True
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def _state_of(value: Any) -> dict[str, Any] | None:
    """The parts of an object that is restored in place. None if there is no telling what they are."""
    if isinstance(value, NetworkOfRows):
        return {"module": value.module}
    if isinstance(value, nn.Module):
        return {"beside_weights": BesideWeights(value), **value.state_dict(keep_vars=True)}
    if isinstance(value, BesideWeights):
        return value.read()
    if isinstance(value, Optimizer):
        parameters = [one for group in value.param_groups for one in group["params"]]
        return {"state_dict": value.state_dict(), "parameters": parameters}
    if hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict"):
        return {"state_dict": value.state_dict()}
    if isinstance(value, torch.Generator):
        return {"generator": value.get_state()}
    if isinstance(value, np.random.Generator):
        return {"generator": value.bit_generator.state}
    if isinstance(value, np.random.RandomState):
        return {"generator": value.get_state(legacy=False)}
    if type(value) is random.Random:
        return {"generator": value.getstate()}
    if is_users(file_of(type(value))) and hasattr(value, "__dict__") and not isinstance(value, type | tuple):
        return dict(vars(value))
    return None


def _load_state(value: Any, state: dict[str, Any]) -> None:
    """The inverse of `_state_of`. Modules need nothing more, as their parts have been restored in place."""
    if isinstance(value, NetworkOfRows | nn.Module):
        return
    if isinstance(value, BesideWeights):
        value.write(state)
    elif "state_dict" in state:
        value.load_state_dict(state["state_dict"])
    elif isinstance(value, torch.Generator):
        value.set_state(state["generator"].cpu())
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state["generator"]
    elif isinstance(value, np.random.RandomState):
        value.set_state(state["generator"])
    elif isinstance(value, random.Random):
        value.setstate(state["generator"])
    else:
        vars(value).update(state)


def restored(stored: Stored, current: Any, device: torch.device) -> Any:
    """The stored value. Where it can, it is written into `current`, so that every reference to that stays good."""
    if "tensor" in stored:
        return _restored_tensor(stored, current, device)
    if "numpy" in stored:
        return _in_place(stored["numpy"][()].copy(), current, stored)
    if "json" in stored:
        if is_json(current) and json.dumps(current) == stored["json"]:  # it keeps its type, such as an enum's
            return current
        return _in_place(json.loads(stored["json"]), current, stored)
    if "dict" in stored:
        items = zip(json.loads(stored["keys"]), stored["dict"], strict=True)
        return _in_place(_restored_items(dict(items), current, device), current, stored)
    for name, kind in _SEQUENCES.items():
        if name in stored:
            now = dict(enumerate(current)) if isinstance(current, kind) else {}
            return _in_place(
                kind(_restored_items(dict(enumerate(stored[name])), now, device).values()), current, stored
            )
    state = _state_of(current) if "state" in stored else None
    if state is not None:
        _load_state(current, _restored_items(stored["state"], state, device))
    return current


def _restored_items(stored: dict[Any, Stored], current: object, device: torch.device) -> dict[Any, Any]:
    now = current if isinstance(current, dict) else {}
    items = {key: restored(item, now.get(key, ABSENT), device) for key, item in stored.items()}
    return {key: item for key, item in items.items() if item is not ABSENT}


def _restored_tensor(stored: Stored, current: object, device: torch.device) -> Tensor:
    tensor = torch.tensor(stored["tensor"], device=device)
    if isinstance(current, Tensor) and current.shape == tensor.shape and not stored.get("is_new"):
        if not torch.equal(current, tensor.to(current)):  # a constant may be expanded, and then cannot be written to
            current.detach().copy_(tensor)
        tensor = current
    if stored.get("grad"):
        tensor.grad = torch.tensor(stored["grad"]["tensor"], device=tensor.device)
    return tensor


def _in_place(value: Any, current: Any, stored: Stored) -> Any:
    """`current` with the contents of `value`, if it is a container of the same kind; or else `value`."""
    if not isinstance(current, type(value)) or (stored.get("is_new") and type(current) is type(value)):
        return value
    if isinstance(current, np.ndarray) and (current.shape, current.dtype) == (value.shape, value.dtype):
        if current.flags.writeable:
            current[...] = value
    elif isinstance(current, list | deque):
        current.clear()
        current.extend(value)
    elif isinstance(current, dict):
        current.clear()
        for key, item in value.items():
            current[key] = item
    else:
        return value
    return current
