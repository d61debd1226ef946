import numpy as np
import pytest
import torch

from ddpg import Actor, Critic
from ddpg.networks import Normalizer


def test_shapes_and_range():
    states = 100 * torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    actions = Actor(3, 2, hidden=[7, 8, 9])(states)
    assert actions.shape == (5, 2)
    assert actions.abs().max() <= 1
    assert Critic(3, 2)(states, actions).shape == (5, 1)
    assert Critic(3, 2, critics=2)(states, actions).shape == (5, 2)


def test_the_action_can_join_at_the_second_layer():
    layers = Critic(3, 2, hidden=[400, 300], action_layer=1).heads[0].layers
    assert [tuple(layer.weight.shape) for layer in layers] == [(400, 3), (300, 402), (1, 300)]


def test_running_statistics_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal(1000, [1, 0.01], (100, 2))
    normalizer = Normalizer(2)
    for part in np.split(data, [1, 1, 30]):
        normalizer.update(torch.tensor(part))
    assert normalizer.mean.numpy() == pytest.approx(data.mean(axis=0))
    assert normalizer.variance.numpy() == pytest.approx(data.var(axis=0))
