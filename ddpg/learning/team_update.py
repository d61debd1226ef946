"""One update of every policy, as a torch function of a batch: all that lies around an `Update`'s methods."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import combinations
from types import MethodType
from typing import Any

import torch
from torch import Tensor

from ddpg import replay
from ddpg.common.imports import import_object
from ddpg.compiler.snapshot import keeping_generators
from ddpg.compiler.tracing import is_tracing
from ddpg.config import FrozenConfig
from ddpg.errors import InputError
from ddpg.learning.actor_critic import ActorCritic
from ddpg.learning.attributes import MEMBERS, Attributes, snapshot_of
from ddpg.learning.checks import CheckedTarget, check_actions, check_loss
from ddpg.learning.extras import Extras, Loss
from ddpg.learning.keywords import initialize
from ddpg.learning.means import Means
from ddpg.learning.row_networks import ActorOfRows, Call, CriticOfRows
from ddpg.learning.rows import Batch, Rows
from ddpg.learning.trainable import Trainable, evaluating, runs_own_code
from ddpg.learning.update import Update
from ddpg.learning.view import assemble

SATURATION = 0.99  # an action beyond this counts as stuck at its bound


class TeamUpdate:
    """An `Update` for each policy, with the steps of Adam, the soft updates and the metrics."""

    def __init__(self, policies: Sequence[ActorCritic], config: FrozenConfig) -> None:
        self.policies = policies
        self.settings = config.agent
        self.prioritized = config.replay.prioritized
        self.device = policies[0].actor.weights.device
        self.team = policies[0].role.team
        self.parts = [part for policy in policies for part in policy.parts.values()]
        self.has_own_code = bool(config.agent.update or config.model.actor or config.model.critic)
        self.count = torch.zeros((), dtype=torch.int64, device=self.device)
        self.lr_shares = torch.ones(2, device=self.device)  # the critics' and the actors'
        self.means = Means(self.device)
        self.updates = [self._build(policy, config.info_keys) for policy in policies]
        self.attributes = [Attributes(update, self.device, self.has_own_code) for update in self.updates]
        self.extras = [update._extras for update in self.updates]
        self.learned = [learned for extras in self.extras for learned in extras.learned]
        self.explores = self.updates[0].explore != MethodType(Update.explore, self.updates[0])
        self._periods = sorted({self.settings.actor_delay, *(learned.every for learned in self.learned)} - {1})

    def __call__(self, joint: replay.Batch[Tensor], noise: Tensor, number: int) -> Tensor | None:
        """Make the update with this number, counted from 1. With priorities, returns each sample's largest error."""
        self.count += 1
        batches = [update._rows.take(joint, noise) for update in self.updates]
        if self.policies[0].role.central:
            self._add_teammates(batches)
        errors = []
        with torch.enable_grad():
            for policy, update, batch in zip(self.policies, self.updates, batches, strict=True):
                with update.critic.noting_calls() as calls:
                    loss = self._loss(update, "critic_loss", update.critic_loss, batch)
                value = self._note_value(policy, update, batch, calls)
                if self.prioritized:
                    errors.append(self._largest_errors(update, batch, value))
                policy.critic.adam.step(loss, self.lr_shares[0])
                if number % self.settings.actor_delay == 0:
                    self._step_actor(policy, update, batch)
                    policy.actor.soft_update(self.settings.tau)
                    policy.critic.soft_update(self.settings.tau)
                for learned in update._extras.learned:
                    if number % learned.every == 0:
                        learned.adam.step(self._loss(update, learned.name, learned.loss, batch), self.lr_shares[0])
                update._extras.follow(self.count)
        return torch.stack(errors).amax(dim=0) if errors else None

    def variant_of(self, number: int) -> int:
        """The number of the first update that takes the same steps as the one with this number."""
        variant = 1
        for period in self._periods:
            if number % period == 0:
                variant = math.lcm(variant, period)
        return variant

    def variants(self) -> list[int]:
        """All that `variant_of` can give."""
        choices = (some for size in range(len(self._periods) + 1) for some in combinations(self._periods, size))
        return sorted({math.lcm(*some) for some in choices})

    @torch.no_grad()
    def explore(self, observation: Tensor) -> Tensor:
        """(env, joint observation) to the (env, joint action) that the updates' own `explore` gives."""
        choices = []
        with ExitStack() as stack:
            for module in (*(part.local for part in self.parts), *(learned.module for learned in self.learned)):
                stack.enter_context(evaluating(module))
            for update in self.updates:
                view = update._rows.view
                action = update.explore(update._rows.take_observation(observation))
                check_actions(action, update, len(observation) * view.count)
                choices.append((view, view.by_member(action)))
        return assemble(choices)

    def follow_loaded(self, networks: Sequence[Trainable]) -> None:
        """Call it when these networks have been given other weights."""
        for extras in self.extras:
            extras.follow_loaded(networks)

    def state_dict(self) -> dict[str, Any]:
        return {
            "means": self.means.state_dict(),
            "own": [one.state_dict() for one in self.attributes],
            "extras": [one.state_dict() for one in self.extras],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.means.load_state_dict(state["means"])
        for extras, saved in zip(self.extras, state["extras"], strict=True):
            extras.load_state_dict(saved)
        for attributes, saved in zip(self.attributes, state["own"], strict=False):
            attributes.load_state_dict(saved)

    @torch.no_grad()
    def _add_teammates(self, batches: list[Batch]) -> None:
        """Note what all the target actors do next. An agent that has left does nothing."""
        choices = []
        for update, batch in zip(self.updates, batches, strict=True):
            action = update.smooth(update.actor_target(batch.next_observation)) * batch.next_observation.present
            choices.append((update._rows.view, update._rows.view.by_member(action)))
        joint_action = assemble(choices)
        for batch in batches:
            batch.next_observation.joint_action = joint_action

    def _step_actor(self, policy: ActorCritic, update: Update, batch: Batch) -> None:
        with update.actor.noting_calls() as calls:
            loss = self._loss(update, "actor_loss", update.actor_loss, batch)
        policy.actor.adam.step(loss, self.lr_shares[1])
        if calls:
            self.means.add("saturated_share", update.mean((calls[0].action.abs() > SATURATION).float()))

    def _loss(self, update: Update, name: str, loss_of: Loss, batch: Batch) -> Tensor:
        """The mean of a loss, which is also logged under this name."""
        loss = loss_of(batch)
        check_loss(loss, update, name, batch)
        if self.has_own_code:  # it may have assigned to a parameter's `data`
            for part in self.parts:
                part.reattach()
            for learned in self.learned:
                learned.flat.reattach()
        mean = update._rows.mean(loss)
        self.means.add(name, mean)
        return mean

    @torch.no_grad()
    def _note_value(self, policy: ActorCritic, update: Update, batch: Batch, calls: list[Call]) -> Tensor:
        """Log the critics' values of the batch, and return them. They are the loss's own, if it asked for them."""
        values = (call.value for call in calls if call.observation is batch.observation and call.action is batch.action)
        value = next(values, None)
        if value is None:
            critic = policy.critic.local
            undoing = _undoing_effects(critic, self.device) if runs_own_code(critic) else nullcontext()
            with undoing, evaluating(critic):
                value = update.critic(batch.observation, batch.action)
        mean = update._rows.mean(value)
        scale = update._rows.scale
        self.means.add("mean_q", mean * (scale.unit[0] if scale.has_unit else 1))
        return value

    @torch.no_grad()
    def _largest_errors(self, update: Update, batch: Batch, value: Tensor) -> Tensor:
        """Each sample's largest Bellman error, over its members and the critics."""
        rows = update._rows
        target = rows.target
        if target is None:
            with _undoing_effects(update, self.device):
                target = update.target(batch)
        if target.shape[1] not in (1, value.shape[1]):  # they are distributions, of which the means count
            target = target.mean(dim=1, keepdim=True)
            value = value.mean(dim=1, keepdim=True)
        error = (update.squash(value) - update.squash(target)).abs()
        if rows.mask is not None:
            error = torch.where(rows.mask, error, 0)
        return error.view(-1, rows.view.count * error.shape[1]).amax(dim=1)

    def _build(self, policy: ActorCritic, info_keys: Sequence[str]) -> Update:
        name = self.settings.update
        kind = import_object(name, "agent.update") if name else Update
        if not (isinstance(kind, type) and issubclass(kind, Update)):
            raise InputError(f"agent.update: {name} is not a subclass of ddpg.Update")
        kwargs = copy.deepcopy(self.settings.update_kwargs)
        taken = sorted(MEMBERS & kwargs.keys())
        if taken:
            raise InputError(f"agent.update_kwargs: {taken[0]} is a member of ddpg.Update; choose another name")
        update = kind.__new__(kind)
        update.actor = ActorOfRows(policy.actor.local, policy.view)
        update.actor_target = ActorOfRows(policy.actor.target, policy.view)
        update.critic = CriticOfRows(policy.critic.local, policy.view)
        update.critic_target = CriticOfRows(policy.critic.target, policy.view)
        update.settings = self.settings
        update.updates = self.count
        update._rows = Rows(policy.view, self.means, self.prioritized, policy.critic.local.scale, info_keys)
        update._extras = Extras(policy, self.settings)
        update.target = CheckedTarget(update)  # type: ignore[method-assign]
        initialize(update, kwargs, self.device)
        update._extras.build(f"agent.update: {kind.__name__}.__init__")
        for learned in update._extras.learned:
            self.means.check_name(learned.name)
        return update


@contextmanager
def _undoing_effects(subject: object, device: torch.device) -> Iterator[None]:
    """Around a pass of the user's code that is made only to measure something."""
    if is_tracing():  # if the pass has an effect, the trial finds that compiled code differs from eager torch
        yield
        return
    snapshot = snapshot_of({"self": subject})
    try:
        with keeping_generators(device):
            yield
    finally:
        snapshot.restore()
