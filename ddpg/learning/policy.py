"""An actor and a critic in a role, and what any learner does with them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from ddpg.blueprints import KINDS, Blueprint
from ddpg.config import Config
from ddpg.learning.trainable import Trainable
from ddpg.learning.view import View
from ddpg.memory import require_memory
from ddpg.replay import Batch
from ddpg.team import Role

SATURATION = 0.99  # an action beyond this counts as stuck at its bound
SMALLEST_VALUE = 1e-6  # keeps TD3+BC from dividing by zero
Number = TypeVar("Number")


class Policy:
    def __init__(self, role: Role, config: Config, device: torch.device) -> None:
        agent = config.agent
        actor, critic = (Blueprint.of(kind, config, role) for kind in KINDS)
        for blueprint in (actor, critic):
            _require_room(blueprint, agent.batch_size * len(role.members))
        self.role, self.view = role, View(role, device)
        self.actor = Trainable(actor, device, agent.actor_lr, 0.0, agent.max_grad_norm)
        self.critic = Trainable(critic, device, agent.critic_lr, agent.weight_decay, agent.max_grad_norm)
        if not (actor.own_class or critic.own_class):  # the actor sees images through the critic's eyes
            self.actor.local.perception.encoders = self.critic.local.perception.encoders
            self.actor.target.perception.encoders = self.critic.target.perception.encoders

    @property
    def parts(self) -> dict[str, Trainable]:
        return {"actor": self.actor, "critic": self.critic}


class Losses(NamedTuple, Generic[Number]):
    """What one update of one policy measured. The last two are None if the actor was not updated."""

    critic_loss: Number
    mean_q: Number
    actor_loss: Number | None = None
    saturated_share: Number | None = None


def as_floats(reports: list[Losses[Tensor]]) -> list[Losses[float]]:
    """Read all at once, since each read waits for the device."""
    tensors = [value for report in reports for value in report if value is not None]
    values = iter(torch.stack(tensors).tolist() if tensors else [])
    return [Losses._make(None if value is None else next(values) for value in report) for report in reports]


class Learner(Protocol):
    name: str

    def update(self, batch: Batch[Any], noise: np.ndarray, /, with_actor: bool) -> None:
        """Learn from a batch. `noise` is standard normal, in the shape of its actions.

        The work may go on in the background, on other threads or a GPU. Take the losses before using the networks.
        """

    def take_losses(self) -> list[Losses[float]]:
        """Wait for the updates so far. Returns what they measured since the last call, policy by policy."""

    def errors(self) -> np.ndarray:
        """With prioritised replay: each sample's largest Bellman error in the last update."""

    def act(self, observation: np.ndarray) -> np.ndarray:
        """(env, joint observation) to (env, joint action), without noise."""

    def observe(self, observation: np.ndarray, present: np.ndarray) -> None:
        """Add to the observation statistics; `present` is (env, agent), and nonzero for those who are."""


def build_policies(roles: Sequence[Role], config: Config, device: torch.device, seed: int) -> list[Policy]:
    """Fresh policies, initialised from `seed` alone; torch's own generator is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return [Policy(role, config, device) for role in roles]


def _require_room(blueprint: Blueprint, batch_rows: int) -> None:
    widths = [blueprint.state_size + blueprint.action_size, *blueprint.hidden, blueprint.action_size]
    weights = sum(a * b for a, b in pairwise(widths))
    # Weights, target, gradient and two moments; activations and their deltas.
    floats = blueprint.critics * (5 * weights + 2 * batch_rows * sum(widths))
    require_memory(4 * floats, f"model.{blueprint.kind}_hidden of {blueprint.hidden} at this agent.batch_size")
