"""Saving what a user's `Update` and networks keep, for a resume, and warning of what cannot be saved."""

import logging
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ddpg.compiler.snapshot import ATTRIBUTE_OF, Snapshot
from ddpg.learning.rows import Opaque, Rows
from ddpg.learning.stored_values import ABSENT, LABELS, BesideWeights, Saver, Stored, restored
from ddpg.learning.update import Update
from ddpg.learning.view import View

log = logging.getLogger("ddpg")

MEMBERS = {*Update.__annotations__, *vars(Update)}
_NETWORKS = ("actor", "actor_target", "critic", "critic_target")


def snapshot_of(roots: Mapping[str, object]) -> Snapshot:
    """A snapshot that leaves out what only serves the batch at hand, or never changes."""
    return Snapshot(roots, ignored=(Rows, Opaque, View), labels=LABELS)


class Attributes:
    """What an update keeps on `self`, as a part of the resume state."""

    def __init__(self, update: Update, device: torch.device, has_own_code: bool) -> None:
        self.update = update
        self.device = device
        self._has_own_code = has_own_code
        self._at_first = Saver({})
        self._at_first.save_all(self._values())
        self._snapshot = snapshot_of({"self": update}) if has_own_code else None
        self._warned = set[str]()

    def tensors(self) -> dict[str, Tensor]:
        """The tensors that lie directly on `self`, or in a module there."""
        found: dict[str, object] = {}
        for name, value in vars(self.update).items():
            if isinstance(value, nn.Module):
                found |= value.state_dict(prefix=f"{name}.")
            elif name not in MEMBERS:
                found[name] = value
        return {name: value for name, value in found.items() if isinstance(value, Tensor)}

    def state_dict(self) -> dict[str, Stored]:
        saver = Saver(self._at_first.objects)
        state = saver.save_all(self._values())
        lost = [path for path, mark in saver.unsaved.items() if mark != self._at_first.unsaved.get(path)]
        if self._snapshot:  # closures, classes, globals, and hooks that were registered after __init__
            lost += [name for name in self._snapshot.changes() if name.endswith("_hooks") or not _is_on_self(name)]
        for name in lost:
            if name not in self._warned:
                self._warned.add(name)
                log.warning(
                    "%s changes but cannot be saved, so a resume will not be exact; use a tensor on self.", name
                )
        return state

    def load_state_dict(self, state: dict[str, Stored]) -> None:
        now = self._values()
        for name, stored in state.items():
            current = now.get(name, ABSENT)
            value = restored(stored, current, self.device)
            if value is not current:
                setattr(self.update, name, value)

    def _values(self) -> dict[str, object]:
        """By name. The weights of the policy's networks are left out, as they are saved with their optimisers."""
        values: dict[str, object] = {}
        for name, value in vars(self.update).items():
            if name in _NETWORKS and self._has_own_code:
                values[name] = BesideWeights(value.module)
            elif name in MEMBERS:
                continue
            elif isinstance(value, nn.Module):
                values[name] = BesideWeights(value)
                values |= value.state_dict(prefix=f"{name}.", keep_vars=True)
            else:
                values[name] = value
        return values


def _is_on_self(name: str) -> bool:
    return name.removeprefix(ATTRIBUTE_OF).partition(".")[0] == "self"
