"""Updates as a researcher might write them."""

import random

import torch

import ddpg

SCALE = 1.0


class Huber(ddpg.Update):
    delta = 1.0

    def critic_loss(self, batch):
        error = self.critic(batch.observation, batch.action) - self.target(batch)
        self.log("error_size", error.abs())
        return torch.where(error.abs() < self.delta, error.square() / 2, self.delta * (error.abs() - self.delta / 2))


class Restless(ddpg.Update):
    """Draws noise, keeps a running mean, and follows the count of updates."""

    sigma = 0.1
    reward = torch.zeros(())

    def target(self, batch):
        self.reward.lerp_(self.mean(batch.reward), 0.01)
        self.log("running_reward", self.reward)
        return super().target(batch) - self.reward + self.sigma * torch.randn_like(batch.reward) / self.updates


class Counting(ddpg.Update):
    count = 0

    def critic_loss(self, batch):
        self.count += 1  # here
        self.log("count", self.count)
        return super().critic_loss(batch) / self.count


class Listing(ddpg.Update):
    def __init__(me):
        me.seen = {"losses": []}

    def critic_loss(me, batch):
        me.seen["losses"].append(1)  # here
        return super().critic_loss(batch) / len(me.seen["losses"])


class Branching(ddpg.Update):
    def critic_loss(self, batch):
        loss = super().critic_loss(batch)
        return loss / 2 if loss.mean() > 1 else loss  # here


class Gambling(ddpg.Update):
    def actor_loss(self, batch):
        weight = random.random()  # here
        return weight * super().actor_loss(batch)


class Exotic(ddpg.Update):
    def critic_loss(self, batch):
        return torch.lgamma(2 + super().critic_loss(batch))  # here


class Global(ddpg.Update):
    scale = 1.0

    def critic_loss(self, batch):
        self.log("scale", scale := SCALE * getattr(self, "sc" + "ale"))
        return scale * super().critic_loss(batch)


class ScaledActor(torch.nn.Linear):
    def __init__(self, state_size, action_size):
        super().__init__(state_size, action_size)

    def forward(self, state):
        return SCALE * super().forward(state).tanh()
