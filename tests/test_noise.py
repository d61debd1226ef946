import numpy as np
import pytest

from ddpg import Agent, OUNoise
from ddpg.config.schema import NoiseConfig
from ddpg.exploration import ActionNoise, scheduled_sigma
from ddpg.noise import PinkNoise
from tests.helpers import config_of


def draws(sample, count):
    return np.array([sample() for _ in range(count)]).reshape(count, -1)


def test_ou_noise_is_unbiased_and_its_streams_are_independent():
    values = draws(OUNoise((2, 2), theta=0.15, sigma=0.2).sample, 100_000)
    assert np.abs(values.mean(axis=0)).max() < 0.02
    assert values.std(axis=0) == pytest.approx(0.38, abs=0.01)
    assert np.abs(np.corrcoef(values.T) - np.eye(4)).max() < 0.03


def test_a_reset_touches_only_its_own_environment():
    noise = OUNoise((2, 3))
    before = noise.sample()
    noise.reset(1)
    assert noise.state.tolist() == [before[0].tolist(), [0, 0, 0]]


def test_pink_noise_has_unit_variance_and_power_that_falls_as_one_over_frequency():
    values = draws(PinkNoise((20, 10)).sample, 1024)
    power = np.square(np.abs(np.fft.rfft(values, axis=0))).mean(axis=1)[1:]
    assert values.std() == pytest.approx(1, abs=0.05)
    assert np.polyfit(np.log(np.arange(1, 513)), np.log(power), 1)[0] == pytest.approx(-1, abs=0.05)


@pytest.mark.parametrize(("kind", "correlated"), [("gaussian", False), ("ou", True), ("pink", True)])
def test_warm_up_actions_are_uniform_and_keep_the_correlation(kind, correlated):
    values = draws(ActionNoise(NoiseConfig(kind=kind), (10, 10), seed=0).random_action, 1000)
    assert np.histogram(values, 4, (-1, 1))[0] / values.size == pytest.approx(0.25, abs=0.03)
    assert (np.corrcoef(values[1:].ravel(), values[:-1].ravel())[0, 1] > 0.5) == correlated


def test_the_schedule_is_a_line_that_then_stays_level():
    settings = NoiseConfig(sigma=0.5, final_sigma=0.1, decay_steps=100)
    assert [scheduled_sigma(settings, steps) for steps in (0, 50, 100, 999)] == pytest.approx([0.5, 0.3, 0.1, 0.1])


def test_parameter_noise_adapts_to_sigma_and_leaves_the_actor_alone():
    agent = Agent(3, 2, cfg=config_of("noise={kind: parameter, sigma: 0.2}", "training.warmup_steps=0"))
    states = np.random.default_rng(0).normal(size=(2500, 3))
    clean, distances = agent.act(states[0], add_noise=False), []
    for state in states:
        agent.reset()
        distances.append(agent.act(state) - agent.act(state, add_noise=False))
    assert np.sqrt(np.square(distances[-800:]).mean()) == pytest.approx(0.2, rel=0.2)
    assert agent.act(states[0], add_noise=False).tolist() == clean.tolist()
