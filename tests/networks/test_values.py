import math

import numpy as np
import pytest
import torch

from ddpg.agent.scales import typical_reward
from ddpg.networks.values import ValueScale


def test_squashing_is_linear_below_the_knee_logarithmic_above_and_undone_by_the_head():
    scale, values = ValueScale(knee=10), torch.tensor([[0.0], [0.01], [-1e6]])
    assert scale.squash(values).flatten().tolist() == pytest.approx([0, 0.01, -10 * math.log(2e5)], rel=1e-5)
    assert scale(scale.squash(values)).flatten().tolist() == pytest.approx([0, 0.01, -1e6], rel=1e-4)


def test_a_histogram_keeps_its_value_between_the_atoms():
    scale, values = ValueScale(knee=10, atoms=51, limit=5000), torch.tensor([[0.3], [-47.0], [900.0]])
    assert scale(scale.histogram(values)[:, 0].log()).flatten().tolist() == pytest.approx([0.3, -47, 900], rel=2e-3)


def test_gains_end_at_their_own_limit_and_have_finer_atoms():
    plain, scale = ValueScale(knee=10, atoms=64, limit=5000), ValueScale(knee=10, atoms=64, limit=5000, gain_limit=500)
    values = torch.tensor([[-900.0], [-47.0], [0.3], [47.0], [200.0]])
    assert scale(scale.histogram(values)[:, 0].log()).flatten().tolist() == pytest.approx(values.flatten(), rel=2e-3)
    ends = torch.eye(64)[[0, -1]].log()
    assert scale(ends).flatten().tolist() == pytest.approx([-5000, 500], rel=1e-4)
    atoms_apart = [one.histogram(values[-2:]).argmax(-1).diff(dim=0).item() for one in (plain, scale)]
    assert atoms_apart == [6, 18]


@pytest.mark.parametrize(
    ("rewards", "typical"),
    [
        ([-1] * 10 + [-20] * 10 + [-1e9], 1),
        ([-1] * 10 + [-500] * 10, 10),
        ([0] * 99 + [1], 0.1),
        ([0] * 99 + [-5], 0.5),
        ([0, 0], 0),
    ],
)
def test_the_typical_reward(rewards, typical):
    assert typical_reward(np.array(rewards), np.array(rewards)) == pytest.approx(typical)
