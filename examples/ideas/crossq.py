"""CrossQ: SAC without targets. Present and next steps go through batch renormalisation as one (Bhatt et al., 2024)."""

import torch
from torch import Tensor

import ddpg
from examples.ideas import networks, sac
from examples.ideas.renorm import BatchRenorm


class Actor(sac.Actor):
    def __init__(self, state_size: int, action_size: int, hidden: list[int]) -> None:
        super().__init__(state_size, action_size, hidden, BatchRenorm)


class Critic(networks.Critic):
    def __init__(self, state_size: int, action_size: int, hidden: list[int]) -> None:
        super().__init__([state_size + action_size, *hidden, 1], BatchRenorm)


class CrossQ(sac.SAC):
    def __init__(self) -> None:
        super().__init__()
        self.critic.eval()  # only its own loss moves its statistics

    def critic_loss(self, batch: ddpg.Batch) -> Tensor:
        self.actor.eval()
        next_action, log_prob = self.actor.sample(batch.next_observation)
        self.actor.train()

        observations = torch.cat([batch.observation, batch.next_observation])
        actions = torch.cat([batch.action, next_action.detach()])
        self.critic.train()
        value, next_value = self.critic(observations, actions).chunk(2)
        self.critic.eval()

        soft_value = next_value.amin(dim=1, keepdim=True) - self.log_temperature.exp() * log_prob
        target = batch.reward + batch.discount * soft_value
        return (value - target.detach()).square()
