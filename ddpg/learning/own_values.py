"""What a user's update keeps on `self`, as a part of the resume state."""

import json
import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ddpg.compiler.python_state import fingerprint
from ddpg.learning.update import Update

log = logging.getLogger("ddpg")

GIVEN = {*Update.__annotations__, *vars(Update)}


class OwnValues:
    def __init__(self, update: Update, device: torch.device) -> None:
        self.update, self.device = update, device
        self._at_first = {name: fingerprint(value) for name, value in self._all().items()}
        self._warned = set[str]()

    def values(self) -> dict[str, Any]:
        """Those that can be stored."""
        return {name: value for name, value in self._all().items() if _can_store(value)}

    def state_dict(self) -> dict[str, Any]:
        for name, value in self._all().items():
            if not (_can_store(value) or name in self._warned or fingerprint(value) == self._at_first.get(name)):
                self._warned.add(name)
                log.warning("self.%s changes but cannot be saved, so a resume will not be exact; use a tensor.", name)
        return {name: _stored(value) for name, value in self.values().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        now = self.values()
        for name, stored in state.items():
            value = self._restored(stored)
            if isinstance(value, Tensor) and isinstance(now.get(name), Tensor) and now[name].shape == value.shape:
                now[name].detach().copy_(value)
            else:
                setattr(self.update, name, value)

    def _all(self) -> dict[str, Any]:
        """A module counts by its tensors."""
        found: dict[str, Any] = {}
        for name, value in vars(self.update).items():
            if name not in GIVEN:
                found |= value.state_dict(prefix=f"{name}.") if isinstance(value, nn.Module) else {name: value}
        return found

    def _restored(self, stored: dict[str, Any]) -> Any:
        if "tensor" in stored:
            return torch.tensor(stored["tensor"], device=self.device)
        return stored["numpy"][()].copy() if "numpy" in stored else json.loads(stored["json"])


def _can_store(value: Any) -> bool:
    if isinstance(value, int | float | np.generic | np.ndarray | Tensor):
        return True
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def _stored(value: Any) -> dict[str, Any]:
    if isinstance(value, Tensor):
        return {"tensor": value.detach().cpu().numpy().copy()}
    return {"numpy": np.array(value)} if isinstance(value, np.generic | np.ndarray) else {"json": json.dumps(value)}
