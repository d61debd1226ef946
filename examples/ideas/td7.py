"""TD7: TD3 on learned embeddings of states and actions, with clipped targets (Fujimoto et al., 2023)."""

import copy
import math

import torch
from torch import Tensor, nn

import ddpg
from examples.ideas.networks import mlp


def normed(x: Tensor) -> Tensor:
    """The paper's AvgL1Norm."""
    return x / x.abs().mean(dim=1, keepdim=True).clamp(min=1e-8)


class Encoder(nn.Module):
    def __init__(self, state_size: int, action_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.state_net = mlp([state_size, *hidden, hidden[0]], nn.ELU)
        self.pair_net = mlp([hidden[0] + action_size, *hidden, hidden[0]], nn.ELU)

    def of_state(self, state: Tensor) -> Tensor:
        return normed(self.state_net(state))

    def of_pair(self, embedding: Tensor, action: Tensor) -> Tensor:
        return self.pair_net(torch.cat([embedding, action], dim=1))


class Actor(nn.Module):
    def __init__(self, state_size: int, action_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.encoder = Encoder(state_size, action_size, hidden)
        self.first = nn.Linear(state_size, hidden[0])
        self.rest = mlp([2 * hidden[0], *hidden, action_size])

    def forward(self, state: Tensor) -> Tensor:
        features = [normed(self.first(state)), self.encoder.of_state(state)]
        return self.rest(torch.cat(features, dim=1)).tanh()


class Critic(nn.Module):
    def __init__(self, state_size: int, action_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.encoder = Encoder(state_size, action_size, hidden)
        self.first = nn.Linear(state_size + action_size, hidden[0])
        self.rest = mlp([3 * hidden[0], *hidden, 1], nn.ELU)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        pair = torch.cat([state, action], dim=1)
        embedding = self.encoder.of_state(state)
        features = [normed(self.first(pair)), embedding, self.encoder.of_pair(embedding, action)]
        return self.rest(torch.cat(features, dim=1))


class TD7(ddpg.Update):
    period = 250  # updates, between hard copies
    lowest = torch.tensor(math.inf)  # of all targets so far
    highest = torch.tensor(-math.inf)
    bounds = torch.zeros(2)  # those two, as they were at the last copy

    def __init__(self) -> None:
        self.encoder = self.learn(copy.deepcopy(self.actor.encoder), self.encoder_loss)
        for network in (self.actor, *self.critic.heads):
            network.encoder = self.target_of(self.encoder, tau=1, every=self.period)
        self.actor_target = self.target_of(self.actor, tau=1, every=self.period)
        self.critic_target = self.target_of(self.critic, tau=1, every=self.period)

    def encoder_loss(self, batch: ddpg.Batch) -> Tensor:
        embedding = self.encoder.of_state(self.actor.normalized(batch.observation))
        next_embedding = self.encoder.of_state(self.actor.normalized(batch.next_observation))
        return (self.encoder.of_pair(embedding, batch.action) - next_embedding.detach()).square()

    def target(self, batch: ddpg.Batch) -> Tensor:
        action = self.smooth(self.actor_target(batch.next_observation))
        value = self.critic_target(batch.next_observation, action).amin(dim=1, keepdim=True)
        target = batch.reward + batch.discount * value.clamp(self.bounds[0], self.bounds[1])
        self.lowest.copy_(self.lowest.minimum(target.min()))
        self.highest.copy_(self.highest.maximum(target.max()))
        is_copied = self.updates % self.period == 0
        self.bounds.copy_(torch.where(is_copied, torch.stack([self.lowest, self.highest]), self.bounds))
        return target

    def actor_loss(self, batch: ddpg.Batch) -> Tensor:
        return -self.critic(batch.observation, self.actor(batch.observation))  # of both critics
