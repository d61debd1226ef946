"""The update: DDPG, TD3, TD3+BC, MADDPG and MATD3 are settings of it. docs/algorithm.md has the equations."""

from typing import Any, TypeVar

import torch
from torch import Tensor

from ddpg.config.frozen import AgentSettings
from ddpg.learning.extras import Extras, Loss
from ddpg.learning.row_networks import ActorOfRows, CriticOfRows
from ddpg.learning.rows import Batch, Rows

Module = TypeVar("Module")  # a torch module or parameter, or one of the update's networks


class Update:
    """The losses of one policy. Subclass it, override a method, and name the class in `agent.update`.

    A row is one agent's step. The learner takes a loss's mean over the rows that count, and does Adam's steps and the
    soft updates of the targets. `__init__` takes no arguments: each entry of `agent.update_kwargs` is an attribute.
    The `batch` that `target` and the two losses get is a `ddpg.Batch` of steps from the replay.
    """

    actor: ActorOfRows  # observations to (row, action) in [-1, 1]
    actor_target: ActorOfRows
    critic: CriticOfRows  # observations and actions to (row, critics)
    critic_target: CriticOfRows
    settings: AgentSettings  # the config's `agent` section
    updates: Tensor  # counts them, this one included
    _rows: Rows
    _extras: Extras

    def target(self, batch: Batch) -> Tensor:
        """The reward, and what the most pessimistic target critic expects after it: (row, 1). Runs under no_grad."""
        next_action = self.smooth(self.actor_target(batch.next_observation))
        next_value = self.critic_target(batch.next_observation, next_action).amin(dim=1, keepdim=True)
        return batch.reward + batch.discount * next_value  # discount is 0 only after a true end

    def critic_loss(self, batch: Batch) -> Tensor:
        """The squared Bellman error: (row, critics)."""
        if self._rows.scale.atoms:
            return self._histogram_cross_entropy(batch)
        error = self.squash(self.critic(batch.observation, batch.action)) - self.squash(self.target(batch))
        if self._rows.prioritized:  # LAP: an error above 1 is drawn more often, so its loss grows only linearly
            return torch.where(error.abs() > 1, 2 * error.abs() - 1, error.square())
        return error.square()

    def actor_loss(self, batch: Batch) -> Tensor:
        """Minus the first critic's value of the actor's action, and the terms that settings add: (row, 1)."""
        preactivation = self.actor.preactivation(batch.observation)
        action = preactivation.tanh()
        loss = -self.squash(self.critic(batch.observation, action)[:, :1])
        loss = self._add_cloning_term(loss, action, batch)
        loss = self._add_imitation_term(loss, action, batch)
        loss = self._add_smoothness_term(loss, action, batch)
        return self._add_preactivation_term(loss, action, preactivation)

    def explore(self, observation: Any) -> Tensor:
        """Training's actions after the warm-up: (row, action). Unless it is overridden, `noise` is added to them.

        Args:
            observation: (row, feature), with a row for each acting agent.
        """
        return self.actor(observation)

    def smooth(self, action: Tensor) -> Tensor:
        """Add TD3's clipped noise, which is drawn once an update, to a target action.

        Args:
            action: (row, action), in [-1, 1].
        """
        if self.settings.target_noise:
            clip = self.settings.target_noise_clip
            action = action + (self.settings.target_noise * self._rows.noise).clamp(-clip, clip)
        return action.clamp(-1, 1)

    def squash(self, value: Tensor) -> Tensor:
        """knee * asinh(value / knee), by which large errors count relatively.

        Args:
            value: A critic's value or target. Without `model.value_knee`, it is returned as it is.
        """
        return self._rows.scale.squash(value)

    def mean(self, values: Tensor) -> Tensor:
        """The mean over the rows, without absent agents and padding.

        Args:
            values: (row, ...).
        """
        return self._rows.mean(values)

    def log(self, name: str, values: Tensor | float) -> None:
        """Add a value to a column of metrics.csv and TensorBoard.

        Args:
            name: The column's name.
            values: A number, or a (row, ...) tensor, whose mean counts.
        """
        self._rows.log(name, values)

    # For `__init__`: what else is trained.

    def learn(self, module: Module, loss: Loss, *, lr: float | None = None, every: int = 1) -> Module:
        """Train a module with an optimiser of its own, after the critic and the actor, and return it.

        Args:
            module: A torch module or parameter. If it is a part of the actor or the critic, their losses leave it be.
            loss: A function from the batch to a loss for each row.
            lr: Its learning rate; by default the critic's.
            every: It takes a step once in this many updates.
        """
        self._extras.learn(module, loss, lr, every)
        return module

    def target_of(self, module: Module, *, tau: float | None = None, every: int = 1) -> Module:
        """A copy of a module that follows it at the end of an update, and has no gradient.

        Args:
            module: A torch module or parameter, `self.actor` or `self.critic`.
            tau: The share of the way that it moves; by default `agent.tau`. 1 makes hard copies.
            every: It moves once in this many updates.
        """
        return self._extras.target_of(module, tau, every)

    def reset(self, module: object, *, every: int | None = None) -> None:
        """Give a module and its targets fresh weights, and clear its optimiser's moments.

        Args:
            module: A learned module, `self.actor`, `self.critic`, or a part of one.
            every: In `__init__`: do so after each this many updates, and not now.
        """
        self._extras.reset(module, every)

    # What settings add to the papers' losses.

    def _histogram_cross_entropy(self, batch: Batch) -> Tensor:
        """With `model.atoms`: the cross-entropy between the target's histogram of value and each critic's."""
        logits = self.critic.logits(batch.observation, batch.action)
        return -(self._rows.scale.histogram(self.target(batch)) * logits.log_softmax(dim=2)).sum(dim=2)

    def _add_cloning_term(self, loss: Tensor, action: Tensor, batch: Batch) -> Tensor:
        """TD3+BC: values are scaled to about 1, and weighed against the distance from the recorded action."""
        if not self.settings.bc_weight:
            return loss
        loss = loss / self.mean(loss.abs()).detach().clamp(min=1e-6)
        return loss + self.settings.bc_weight * (action - batch.action).square().mean(dim=1, keepdim=True)

    def _add_imitation_term(self, loss: Tensor, action: Tensor, batch: Batch) -> Tensor:
        """A pull towards the actions that were played, which fades over `imitation_updates`."""
        if not self.settings.imitation_updates:
            return loss
        weight = (1 - self.updates / self.settings.imitation_updates).clamp(min=0).square()
        spread = self.mean((loss - self.mean(loss)).abs()).detach()
        return loss + 3 * weight * spread * (action - batch.action).square().mean(dim=1, keepdim=True)

    def _add_smoothness_term(self, loss: Tensor, action: Tensor, batch: Batch) -> Tensor:
        """The change to the next action, weighed by how much rewards differ, so that their units do not matter."""
        if not self.settings.smoothness:
            return loss
        reward = self.squash(batch.reward)
        change = (self.actor(batch.next_observation) - action).abs().mean(dim=1, keepdim=True)
        return loss + self.settings.smoothness * self.mean((reward - self.mean(reward)).abs()) * change

    def _add_preactivation_term(self, loss: Tensor, action: Tensor, preactivation: Tensor) -> Tensor:
        """A penalty that keeps tanh from saturating. A relative one is as faint as the loss's slope by the action."""
        weight: Tensor | float = self.settings.preactivation_penalty
        if not weight:
            return loss
        if self.settings.relative_penalty and action.requires_grad:
            (slopes,) = torch.autograd.grad(self.mean(loss), action, retain_graph=True)
            weight = weight * slopes.abs().sum()
        return loss + weight * preactivation.square().mean(dim=1, keepdim=True)
