"""The update rule: DDPG, TD3, TD3+BC, MADDPG and MATD3 are settings of it. docs/algorithm.md has the equations.

This is the file to edit. Training notices when the fused learner stops agreeing with it, and runs this.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddpg.config.schema import AgentConfig
from ddpg.learning.policy import SATURATION, SMALLEST_VALUE, Losses, Policy
from ddpg.learning.view import joint_action
from ddpg.replay import Batch
from ddpg.team import Window


class TorchLearner:
    name = "torch"

    def __init__(self, policies: Sequence[Policy], settings: AgentConfig) -> None:
        self.policies, self.settings = policies, settings
        self.device = policies[0].actor.weights.device
        self.owners = self.tensor(policies[0].role.team.action_owners)

    @torch.enable_grad()
    def update(self, arrays: Batch[np.ndarray], noise: np.ndarray, with_actor: bool) -> list[Losses]:
        batch = Batch(*map(self.tensor, arrays))
        next_action = self.next_action(batch, self.tensor(noise))
        losses = []
        for policy in self.policies:
            critic_loss, mean_q = self.critic_loss(policy, batch, next_action)
            policy.critic.descend(critic_loss)
            actor_report: tuple[float | None, float | None] = (None, None)
            if with_actor:
                actor_loss, saturated = self.actor_loss(policy, batch)
                policy.actor.descend(actor_loss)
                policy.actor.move_target(self.settings.tau)
                policy.critic.move_target(self.settings.tau)
                actor_report = (actor_loss.item(), saturated.item())
            losses.append(Losses(critic_loss.item(), mean_q.item(), *actor_report))
        return losses

    @torch.no_grad()
    def next_action(self, batch: Batch[Tensor], noise: Tensor) -> Tensor:
        """What the target actors do next, smoothed with clipped noise: (batch, joint action)."""
        action = joint_action([(p.view, p.actor.target) for p in self.policies], batch.next_observation)
        sigma, clip = self.settings.target_noise or 0.0, self.settings.target_noise_clip
        action = (action + (sigma * noise).clamp(-clip, clip)).clamp(-1, 1)
        return action * batch.next_present[:, self.owners]  # an agent that has left does nothing

    def critic_loss(self, policy: Policy, batch: Batch[Tensor], next_action: Tensor) -> tuple[Tensor, Tensor]:
        """Mean squared Bellman error against the most pessimistic target critic, and the mean value."""
        view, critic = policy.view, policy.critic
        with torch.no_grad():
            next_value = view.value(critic.target, batch.next_observation, next_action).amin(dim=-1)
            target = view.own(batch.reward) + view.own(batch.discount) * next_value
        value = view.value(critic.local, batch.observation, batch.action)  # (batch, member, critic)
        error = value - target[..., None]
        return view.mean(error.square(), batch.present), view.mean(value, batch.present)

    def actor_loss(self, policy: Policy, batch: Batch[Tensor]) -> tuple[Tensor, Tensor]:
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

    @torch.no_grad()
    def act(self, observation: np.ndarray) -> np.ndarray:
        actors = [(policy.view, policy.actor.local.eval()) for policy in self.policies]
        action = joint_action(actors, self.tensor(observation))
        for _, actor in actors:
            actor.train()
        return action.clamp(-1, 1).cpu().numpy()

    def observe(self, observation: np.ndarray, present: np.ndarray) -> None:
        joint, here = self.tensor(observation), self.tensor(present) > 0
        for policy in self.policies:
            seen = policy.view.observations(joint)[policy.view.own(here)]
            policy.actor.local.perception.observe(seen)
            policy.critic.local.perception.observe(policy.view.state(joint) if policy.role.central else seen)

    def tensor(self, array: Any) -> Any:
        if isinstance(array, Window):
            return Window(*map(self.tensor, array))
        return torch.as_tensor(array, device=self.device)
