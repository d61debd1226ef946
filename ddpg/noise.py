"""Noise processes for exploration. Every element of `size` is an independent stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg.errors import InputError

Size = int | Sequence[int]
Rows = int | slice
ALL = slice(None)


class GaussianNoise:
    """Independent standard normal draws, as in the TD3 paper.

    Args:
        size: The shape of a sample.
        seed: The seed of the draws.
    """

    deviation = 1.0

    def __init__(self, size: Size, *, seed: int = 0) -> None:
        self.size = size
        self.generator = np.random.default_rng(seed)

    def sample(self) -> np.ndarray:
        return self.generator.standard_normal(self.size)

    def reset(self, rows: Rows = ALL) -> None:
        """Do nothing, as the draws are independent."""

    def state_dict(self) -> dict[str, Any]:
        return {"generator": self.generator.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]


class OUNoise:
    """The Ornstein-Uhlenbeck process of the DDPG paper: `x += theta * (mu - x) + sigma * normal`.

    Args:
        size: The shape of a sample.
        seed: The seed of the draws.
        mu: The mean, at which it starts.
        theta: The share of the way back to the mean that it goes at each step.
        sigma: The standard deviation of each step's draw.
    """

    def __init__(self, size: Size, *, seed: int = 0, mu: float = 0.0, theta: float = 0.15, sigma: float = 0.2) -> None:
        if not (0 < theta <= 1 and sigma >= 0):
            raise InputError(f"OUNoise needs 0 < theta <= 1 and sigma >= 0, not {theta} and {sigma}")
        self.mu = mu
        self.theta = theta
        self.sigma = sigma
        self.white = GaussianNoise(size, seed=seed)
        self.state = np.full(size, mu, dtype=np.float64)

    @property
    def deviation(self) -> float:
        """The standard deviation that it settles at."""
        return self.sigma / (self.theta * (2 - self.theta)) ** 0.5

    def sample(self) -> np.ndarray:
        """Take one step, and return the new state."""
        self.state += self.theta * (self.mu - self.state) + self.sigma * self.white.sample()
        return self.state.copy()

    def reset(self, rows: Rows = ALL) -> None:
        """Start again from the mean.

        Args:
            rows: An index into the first axis of a sample. By default, all rows.
        """
        self.state[rows] = self.mu

    def state_dict(self) -> dict[str, Any]:
        return {"white": self.white.state_dict(), "state": self.state.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.white.load_state_dict(state["white"])
        self.state[:] = state["state"]


class PinkNoise:
    """Noise of unit variance whose power falls as 1 / frequency, drawn `STRETCH` steps at a time.

    Args:
        size: The shape of a sample, as (row, column).
        seed: The seed of the draws.
    """

    deviation = 1.0
    STRETCH = 1024

    def __init__(self, size: tuple[int, int], *, seed: int = 0) -> None:
        self.generator = np.random.default_rng(seed)
        self.stretches = np.zeros((*size, self.STRETCH))
        self.positions = np.full(size[0], self.STRETCH)
        gain = np.fft.rfftfreq(self.STRETCH).clip(min=1 / self.STRETCH) ** -0.5
        self.gain = gain / np.linalg.norm(np.fft.irfft(gain))  # keeps the variance of white noise

    def sample(self) -> np.ndarray:
        for row in np.flatnonzero(self.positions == self.STRETCH):
            white = self.generator.standard_normal(self.stretches[row].shape)
            self.stretches[row] = np.fft.irfft(np.fft.rfft(white) * self.gain)
            self.positions[row] = 0
        self.positions += 1
        return self.stretches[np.arange(len(self.positions)), :, self.positions - 1]

    def reset(self, rows: Rows = ALL) -> None:
        self.positions[rows] = self.STRETCH

    def state_dict(self) -> dict[str, Any]:
        return {
            "generator": self.generator.bit_generator.state,
            "stretches": self.stretches.copy(),
            "positions": self.positions.copy(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]
        self.stretches[:] = state["stretches"]
        self.positions[:] = state["positions"]
