"""The update rule: DDPG, TD3, TD3+BC, MADDPG and MATD3 are settings of it. docs/algorithm.md has the equations.

This is the file to edit. Training notices when the fused learner stops agreeing with it, and runs this.

A `view` picks a policy's part of a team's vectors. For one agent, `view.value(critic, s, a)` is Q(s, a),
`view.own(x)` is x, and `view.mean(x, present)` is the mean over the batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddpg.common.team import Window
from ddpg.config import FrozenConfig
from ddpg.learning.actor_critic import ActorCritic
from ddpg.learning.learner import SATURATION, SMALLEST_VALUE, Losses
from ddpg.learning.view import joint_action
from ddpg.replay import Batch


class TorchLearner:
    name = "torch"

    def __init__(self, policies: Sequence[ActorCritic], config: FrozenConfig) -> None:
        self.policies, self.settings, self.prioritized = policies, config.agent, config.replay.prioritized
        self.device = policies[0].actor.weights.device
        self.owners = self.tensor(policies[0].role.team.action_owners)
        self.losses: list[Losses[Tensor]] = []
        self.sample_errors: dict[ActorCritic, Tensor] = {}

    @torch.enable_grad()
    def start(self, arrays: Batch[Any], noise: Any, with_actor: bool) -> None:
        """`with_actor` is true on every `actor_delay`-th update: TD3's delay."""
        batch, self.losses = Batch(*map(self.tensor, arrays)), []
        next_action = self.next_action(batch, self.tensor(noise))
        for policy in self.policies:
            critic_loss, mean_q, self.sample_errors[policy] = self.critic_loss(policy, batch, next_action)
            policy.critic.adam_step(critic_loss)
            measured = [critic_loss, mean_q]
            if with_actor:
                actor_loss, saturated = self.actor_loss(policy, batch)
                policy.actor.adam_step(actor_loss)
                policy.actor.soft_update(self.settings.tau)
                policy.critic.soft_update(self.settings.tau)
                measured += [actor_loss, saturated]
            self.losses.append(Losses(*map(Tensor.detach, measured)))  # as tensors: reading one would stall a GPU

    @torch.no_grad()
    def next_action(self, batch: Batch[Tensor], noise: Tensor) -> Tensor:
        """What the target actors do next, smoothed with clipped noise: (batch, joint action)."""
        action = joint_action([(p.view, p.actor.target) for p in self.policies], batch.next_observation)
        sigma, clip = self.settings.target_noise, self.settings.target_noise_clip
        action = (action + (sigma * noise).clamp(-clip, clip)).clamp(-1, 1)
        return action * batch.next_present[:, self.owners]  # an agent that has left does nothing

    def critic_loss(self, policy: ActorCritic, batch: Batch[Tensor], next_action: Tensor) -> tuple[Tensor, ...]:
        """The Bellman loss against the most pessimistic target critic; the mean value; each sample's error."""
        view, critic = policy.view, policy.critic
        with torch.no_grad():
            next_value = view.value(critic.target, batch.next_observation, next_action).amin(dim=-1)
            target = view.own(batch.reward) + view.own(batch.discount) * next_value  # discount: gamma ** n * (1 - done)
        value = view.value(critic.local, batch.observation, batch.action)  # (batch, member, critic)
        error = value - target[..., None]
        loss = error.square()
        if self.prioritized:  # LAP: an error above 1 is drawn more often, so its loss grows only linearly
            loss = torch.where(error.abs() > 1, 2 * error.abs() - 1, loss)
        return view.mean(loss, batch.present), view.mean(value, batch.present), view.largest(error, batch.present)

    def actor_loss(self, policy: ActorCritic, batch: Batch[Tensor]) -> tuple[Tensor, Tensor]:
        """Minus the first critic's value of the actor's choice, and the saturated share of its actions."""
        view = policy.view
        preactivation = view.act(policy.actor.local.preactivation, batch.observation)
        choice = preactivation.tanh()  # (batch, member, action)
        value = view.value_of_choice(policy.critic.local, batch.observation, batch.action, choice)[..., :1]
        loss = -view.mean(value, batch.present)
        if self.settings.bc_weight:  # TD3+BC: values are scaled to about 1, and weighed against the recorded action
            loss = loss / view.mean(value.abs(), batch.present).detach().clamp(min=SMALLEST_VALUE)
            loss += self.settings.bc_weight * view.mean((choice - view.actions(batch.action)).square(), batch.present)
        loss += self.settings.preactivation_penalty * view.mean(preactivation.square(), batch.present)
        saturated = view.mean((choice.abs() > SATURATION).float(), batch.present)
        return loss, saturated

    def finish(self, with_actor: bool) -> list[Losses[Tensor]]:
        return self.losses

    def errors(self) -> np.ndarray:
        return torch.stack(list(self.sample_errors.values())).amax(dim=0).cpu().numpy()

    @torch.no_grad()
    def act(self, observation: np.ndarray) -> np.ndarray:
        actors = [(policy.view, policy.actor.local.eval()) for policy in self.policies]
        action = joint_action(actors, self.tensor(observation))
        for _, actor in actors:
            actor.train()
        return action.clamp(-1, 1).cpu().numpy()

    def observe(self, observation: np.ndarray, present: np.ndarray) -> None:
        joint = self.tensor(observation)
        for policy in self.policies:
            here = self.tensor(np.flatnonzero(present[:, list(policy.role.members)]))
            seen = policy.view.observations(joint).flatten(0, 1)[here]
            policy.actor.local.perception.observe(seen)
            policy.critic.local.perception.observe(policy.view.state(joint) if policy.role.central else seen)

    def tensor(self, array: Any) -> Any:
        if isinstance(array, Window):
            return Window(*map(self.tensor, array))
        return torch.as_tensor(array).to(self.device, non_blocking=True)
