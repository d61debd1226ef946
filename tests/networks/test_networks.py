import pytest
import torch

from ddpg import Actor, Critic
from ddpg.networks.encoder import RecurrentCore
from ddpg.sequences import unroll_rnn


def test_shapes_and_range():
    states = 100 * torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    actor = Actor(3, 2, hidden=[7, 8, 9])
    actor.mlp.layers[-1].bias.data = torch.tensor([-3.0, 3.0])
    actions = actor(states)
    assert actions.shape == (5, 2)
    assert 0.99 < actions.abs().max() <= 1
    assert Critic(3, 2)(states, actions).shape == (5, 1)
    assert Critic(3, 2, critics=2)(states, actions).shape == (5, 2)


def test_the_action_can_join_at_the_second_layer():
    layers = Critic(3, 2, hidden=[400, 300], action_layer=1).heads[0].layers
    assert [tuple(layer.weight.shape) for layer in layers] == [(400, 3), (300, 402), (1, 300)]


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_the_whole_sequence_kernel_equals_unrolling(kind):
    core, inputs, resets = RecurrentCore(kind, 3, 5), torch.randn(7, 2, 3), torch.zeros(7, 2)
    torch.testing.assert_close(core.sequence(inputs), unroll_rnn(core, inputs, resets))
    resets[3] = 1
    apart = torch.cat([core.sequence(inputs[:4]), core.sequence(inputs[4:])])
    torch.testing.assert_close(apart, unroll_rnn(core, inputs, resets))
