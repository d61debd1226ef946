import torch
from torch import nn


class Actor(nn.Sequential):
    def __init__(self, state_size, action_size):
        super().__init__(
            nn.Linear(state_size, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, action_size), nn.Tanh()
        )


class Critic(nn.Module):
    def __init__(self, state_size, action_size, hidden=(4,)):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(state_size + action_size, hidden[0]), nn.ELU(), nn.Linear(hidden[0], 1))

    def forward(self, state, action):
        return self.net(torch.cat([state, action], dim=1))


class WrongShape(nn.Linear):
    def __init__(self, state_size, action_size):
        super().__init__(state_size, action_size + 1)
