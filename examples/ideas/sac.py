"""SAC: a policy that samples, and is paid for its entropy at a learned temperature (Haarnoja et al., 2018)."""

import math

import torch
from torch import Tensor, nn

import ddpg
from examples.ideas.networks import Norm, mlp


class Actor(nn.Module):
    def __init__(self, state_size: int, action_size: int, hidden: list[int], norm: Norm = nn.Identity) -> None:
        super().__init__()
        self.net = mlp([state_size, *hidden, 2 * action_size], norm=norm)

    def forward(self, state: Tensor) -> Tensor:
        mean, _ = self.net(state).chunk(2, dim=1)
        return mean.tanh()

    def sample(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """An action, and the logarithm of its density: (row, action) and (row, 1)."""
        mean, log_std = self.net(state).chunk(2, dim=1)
        gaussian = torch.distributions.Normal(mean, log_std.clamp(-20, 2).exp())
        drawn = gaussian.rsample()
        log_slope = 2 * (math.log(2) - drawn - nn.functional.softplus(-2 * drawn))  # of tanh
        return drawn.tanh(), (gaussian.log_prob(drawn) - log_slope).sum(dim=1, keepdim=True)


class SAC(ddpg.Update):
    target_entropy = -1.0  # for each action

    def __init__(self) -> None:
        log_temperature = nn.Parameter(torch.zeros(()))
        self.log_temperature = self.learn(log_temperature, self.temperature_loss, every=self.settings.actor_delay)

    def explore(self, observation: Tensor) -> Tensor:
        return self.actor.sample(observation)[0]

    def target(self, batch: ddpg.Batch) -> Tensor:
        action, log_prob = self.actor.sample(batch.next_observation)
        value = self.next_value(batch.next_observation, action)
        return batch.reward + batch.discount * (value - self.log_temperature.exp() * log_prob)

    def actor_loss(self, batch: ddpg.Batch) -> Tensor:
        action, log_prob = self.actor.sample(batch.observation)
        return self.log_temperature.exp() * log_prob - self.value(batch.observation, action)

    def temperature_loss(self, batch: ddpg.Batch) -> Tensor:
        action, log_prob = self.actor.sample(batch.observation)
        self.log("temperature", self.log_temperature.exp())
        return self.log_temperature * (-log_prob.detach() - self.target_entropy * action.shape[1])

    def value(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.critic(observation, action).amin(dim=1, keepdim=True)

    def next_value(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.critic_target(observation, action).amin(dim=1, keepdim=True)
