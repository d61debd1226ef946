"""Running an `Update`'s `__init__`, with the entries of `agent.update_kwargs` as its attributes."""

import contextlib
import logging
import threading
from typing import Any

import torch
from torch import Tensor

from ddpg.learning.stored_values import ABSENT, is_json
from ddpg.learning.update import Update

log = logging.getLogger("ddpg")

_initializing = threading.RLock()  # `initialize` changes a class for a moment


def initialize(update: Update, kwargs: dict[str, Any], device: torch.device) -> None:
    """Give the update its `update_kwargs`, and run its `__init__`."""
    kind = type(update)
    members = {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}
    for name, value in members.items():
        if isinstance(value, Tensor):  # on the class, it would be shared by all policies and runs
            vars(update)[name] = value.detach().to(device, copy=True)
    vars(update).update(kwargs)
    with _initializing, contextlib.ExitStack() as stack:
        for name in kwargs:
            stack.callback(_Keyword(update, name).remove)
        kind.__init__(update)
    for name, given in kwargs.items():
        value = vars(update).get(name)
        if is_json(value) and value != given:
            log.info("agent.update_kwargs: %s.__init__ turns %s from %r into %r.", kind.__name__, name, given, value)


class _Keyword:
    """Stands on the class while `__init__` runs, for one entry of `update_kwargs`.

    What `__init__` assigns before it has read the attribute is a default, over which the entry wins. What it assigns
    afterwards, as in `self.delta *= 10`, stands.
    """

    def __init__(self, update: Update, name: str) -> None:
        self.update = update
        self.name = name
        self.was_read = False
        self.default = getattr(type(update), name, ABSENT)
        self.hidden = vars(type(update)).get(name, ABSENT)
        setattr(type(update), name, self)

    def remove(self) -> None:
        if self.hidden is ABSENT:
            delattr(type(self.update), self.name)
        else:
            setattr(type(self.update), self.name, self.hidden)

    def __get__(self, instance: object, kind: type) -> object:
        self.was_read |= instance is self.update
        value = getattr(instance, "__dict__", {}).get(self.name, self.default)
        if value is ABSENT:
            raise AttributeError(self.name)
        return value

    def __set__(self, instance: object, value: object) -> None:
        if self.was_read or instance is not self.update:
            vars(instance)[self.name] = value

    def __delete__(self, instance: object) -> None:
        del vars(instance)[self.name]
