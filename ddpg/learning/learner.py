"""What any way of running the update offers, and what an update measures."""

from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from ddpg.replay import Batch

SATURATION = 0.99  # an action beyond this counts as stuck at its bound
SMALLEST_VALUE = 1e-6  # keeps TD3+BC from dividing by zero
Number = TypeVar("Number")


class Losses(NamedTuple, Generic[Number]):
    """What one update of one policy measured. The last two are None if the actor was not updated."""

    critic_loss: Number
    mean_q: Number
    actor_loss: Number | None = None
    saturated_share: Number | None = None


def as_floats(reports: list[Losses[Any]]) -> list[Losses[float]]:
    """Tensors are read all at once, since each read waits for the device."""
    if not reports or isinstance(reports[0].critic_loss, float):
        return reports
    values = iter(torch.stack([value for report in reports for value in report if value is not None]).tolist())
    return [Losses._make(None if value is None else next(values) for value in report) for report in reports]


class Learner(Protocol):
    name: str

    def start(self, batch: Batch[Any], noise: np.ndarray, /, with_actor: bool) -> None:
        """Begin an update, which may go on in the background. `noise` is standard normal, in the actions' shape."""

    def finish(self, with_actor: bool) -> list[Losses[Any]]:
        """Wait for it, before any other call. Returns what it measured for each policy."""

    def errors(self) -> np.ndarray:
        """With prioritised replay: each sample's largest Bellman error in the last update."""

    def act(self, observation: np.ndarray) -> np.ndarray:
        """(env, joint observation) to (env, joint action), without noise."""

    def observe(self, observation: np.ndarray, present: np.ndarray) -> None:
        """Add to the observation statistics; `present` is (env, agent), and nonzero for those who are."""
