"""A policy's part of a team's batch as plain rows, so that one `Update` serves one agent, a team and memory alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from ddpg import replay
from ddpg.compiler.python_state import Unwatched
from ddpg.errors import InputError
from ddpg.learning.means import Means
from ddpg.learning.view import Observation, View
from ddpg.networks.values import ValueScale


class Info(dict[str, Tensor]):
    """For each key of `env.log`, a (row, 1) tensor."""

    def __missing__(self, key: str) -> NoReturn:
        raise InputError(
            f"batch.info has no {key!r}; it has the keys in env.log, provided that all steps come from the sampler"
        )


class _Steps(NamedTuple):
    observation: Any  # (row, feature), but opaque with a team or memory
    action: Tensor  # (row, action), in [-1, 1]
    reward: Tensor  # (row, 1), summed over up to n steps; with agent.normalize_rewards, in typical rewards
    discount: Tensor  # (row, 1), gamma ** steps; 0 only after a true end
    next_observation: Any


class Batch(_Steps):
    """The steps that an `Update` learns from. It unpacks into its five fields, and has `info` beside them.

    Args:
        observation: (row, feature). With a team or memory it is opaque, and only the networks can read it.
        action: (row, action), in [-1, 1].
        reward: (row, 1), summed over up to `agent.n_step` steps.
        discount: (row, 1), the weight of the next value. It is 0 only after a true end.
        next_observation: The observation after those steps.
    """

    info: Info = Info()  # summed over up to n steps, as the reward is

    def _replace(self, **changes: Any) -> "Batch":
        info = changes.pop("info", self.info)
        batch = super()._replace(**changes)
        batch.info = info
        return batch


class Opaque(Unwatched):
    """Observations with a team or memory, which only the networks can read."""

    joint_action: Tensor  # what the whole team does there; only a central critic reads it

    def __init__(self, joint: Observation, own_action: Tensor | None = None, present: Tensor | None = None) -> None:
        self.joint = joint
        self.own_action = own_action  # the policy's own part of `joint_action`, if that was recorded
        self.present = present  # (row, 1): who still acts

    @staticmethod
    def _refuse(*_: object, **__: object) -> NoReturn:
        raise InputError(
            "with a team or model.memory, batch.observation and batch.next_observation are not tensors, "
            "and can only be handed unchanged to self.actor, self.critic and their targets"
        )

    __getattr__ = __getitem__ = __len__ = __neg__ = __torch_function__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __pow__ = __lt__ = __gt__ = _refuse


class Rows(Unwatched):
    """What an `Update` knows of the batch at hand, beyond the batch itself."""

    size: int = 0
    mask: Tensor | None = None  # (row, 1): the rows that count; None if all do
    noise: Tensor  # (row, action), standard normal
    target: Tensor | None  # once a loss has asked for it

    def __init__(
        self, view: View, means: Means, prioritized: bool, scale: ValueScale, info_keys: Sequence[str]
    ) -> None:
        self.view = view
        self.means = means
        self.prioritized = prioritized
        self.scale = scale
        self.info_keys = info_keys

    def take(self, joint: replay.Batch[Tensor], noise: Tensor) -> Batch:
        """Begin an update, and return this policy's rows of the team's batch."""
        view = self.view
        action = view.actions(joint.action).flatten(0, 1)
        self.noise = view.actions(noise).flatten(0, 1)
        self.size = len(action)
        self.target = None
        reward, *info = map(self._column, joint.reward.chunk(1 + len(self.info_keys), dim=1))
        if self.scale.has_unit:
            reward = reward / self.scale.unit
        self.mask = None if view.is_plain else self._column(joint.present) > 0
        observation, next_observation = self._observations(joint, action)
        batch = Batch(observation, action, reward, self._column(joint.discount), next_observation)
        batch.info = Info(zip(self.info_keys, info, strict=True))
        return batch

    def take_observation(self, joint: Tensor) -> Any:
        """Begin a step of acting, in which all rows count, and return its observations as a batch has them."""
        self.mask = None
        return joint if self.view.is_plain else Opaque(joint)

    def mean(self, values: Tensor) -> Tensor:
        if self.mask is None or values.shape[:1] != (self.size,):
            return values.mean()
        total = torch.where(self.mask, values.reshape(self.size, -1), 0).mean(dim=1).sum()
        return total / self.mask.sum().clamp(min=1)

    def log(self, name: str, values: Tensor | float) -> None:
        self.means.check_name(name)
        device = self.means.sums.device
        if isinstance(values, int | float | np.number):
            values = torch.full((), float(values), device=device)  # a CUDA graph can hold this, but no copy to the GPU
        self.means.add(name, self.mean(torch.as_tensor(values, device=device).detach().float()))

    def _observations(self, joint: replay.Batch[Tensor], action: Tensor) -> tuple[Any, Any]:
        if self.view.is_plain:
            return joint.observation, joint.next_observation
        observation = Opaque(joint.observation, own_action=action)
        observation.joint_action = joint.action
        return observation, Opaque(joint.next_observation, present=self._column(joint.next_present))

    def _column(self, by_agent: Tensor) -> Tensor:
        return self.view.own(by_agent).reshape(-1, 1)
