"""TQC: critics that learn quantiles, of which the highest are dropped from the target (Kuznetsov et al., 2020)."""

import torch
from torch import Tensor, nn

import ddpg
from examples.ideas import networks
from examples.ideas.sac import SAC

QUANTILES = 25


class Critic(networks.Critic):
    def __init__(self, state_size: int, action_size: int, hidden: list[int]) -> None:
        super().__init__([state_size + action_size, *hidden, QUANTILES])


class TQC(SAC):
    dropped = 2  # quantiles, for each critic

    def value(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.critic(observation, action).mean(dim=1, keepdim=True)

    def next_value(self, observation: Tensor, action: Tensor) -> Tensor:
        kept = self.settings.critics * (QUANTILES - self.dropped)
        return self.critic_target(observation, action).sort(dim=1).values[:, :kept]

    def critic_loss(self, batch: ddpg.Batch) -> Tensor:
        """The quantile Huber loss of each quantile, against all that were kept: (row, critics * quantile)."""
        quantiles = self.critic(batch.observation, batch.action)
        error = self.target(batch)[:, None, :] - quantiles[:, :, None]
        levels = (torch.arange(QUANTILES, device=error.device) + 0.5) / QUANTILES
        levels = levels.repeat(self.settings.critics)[:, None]
        huber = nn.functional.huber_loss(error, torch.zeros_like(error), reduction="none")
        return (torch.where(error < 0, 1 - levels, levels) * huber).mean(dim=2)
