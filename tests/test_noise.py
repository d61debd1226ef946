import numpy as np
import pytest

from ddpg import OUNoise
from ddpg.noise import PinkNoise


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
