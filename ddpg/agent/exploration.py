"""How the agent strays from its policy while it collects experience."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ddpg.common.jit import kernel
from ddpg.config.schema import NoiseConfig
from ddpg.learning.actor_critic import ActorCritic
from ddpg.learning.players import Player
from ddpg.noise import GaussianNoise, OUNoise, PinkNoise

PROCESSES: dict[str, Callable[..., Any]] = {
    "gaussian": lambda settings, shape, seed: GaussianNoise(shape, seed=seed),
    "ou": lambda settings, shape, seed: OUNoise(shape, seed=seed, theta=settings.theta, sigma=1.0),
    "pink": lambda settings, shape, seed: PinkNoise(shape, seed=seed),
}
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples cover [0, 1) evenly
_erf = np.vectorize(math.erf, otypes=[np.float32])


class ActionNoise:
    """Adds a noise process, scaled by sigma, to the policy's action. With a `range`, each episode has a volume too."""

    def __init__(self, settings: NoiseConfig, shape: tuple[int, int], seed: int) -> None:
        self.process = PROCESSES[settings.kind](settings, shape, seed)
        self.range = settings.range
        self.volumes = np.ones((shape[0], 1))
        self.episodes = 0
        _add_noise(np.zeros(shape, np.float32), np.zeros(shape), self.volumes, 0.0)  # compiles it

    def random_action(self) -> np.ndarray:
        """Uniform over [-1, 1], and as correlated in time as the process is."""
        return _erf(self.process.sample() / (self.process.deviation * math.sqrt(2)))

    def action(self, player: Player, observation: np.ndarray, sigma: float) -> np.ndarray:
        action = player.act(observation)
        _add_noise(action, self.process.sample(), self.volumes, sigma)
        return action

    def reset(self, env: int) -> None:
        self.process.reset(env)
        self.episodes += 1
        self.volumes[env] = self.range ** -(self.episodes * _GOLDEN % 1)

    def state_dict(self) -> dict[str, Any]:
        return self.process.state_dict() | {"volumes": self.volumes.copy(), "episodes": self.episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.process.load_state_dict(state)
        self.volumes[:] = state["volumes"]
        self.episodes = state["episodes"]


@kernel
def _add_noise(action: np.ndarray, noise: np.ndarray, volumes: np.ndarray, sigma: float) -> None:
    """In place, and within [-1, 1]. A NaN stays one, for the sampler to report."""
    for env in range(len(action)):
        for column in range(action.shape[1]):
            noisy = action[env, column] + sigma * (noise[env, column] * volumes[env, 0])
            action[env, column] = np.sign(noisy) if abs(noisy) > 1 else noisy


class ParameterNoise:
    """Shifts the actors' weights in a direction that is drawn anew for each episode.

    The shift grows or shrinks until it changes actions by sigma (root mean square).
    """

    ADAPT_EVERY = 10
    ADAPT_FACTOR = 1.02

    def __init__(self, policies: Sequence[ActorCritic], shape: tuple[int, int], seed: int) -> None:
        self.weights = [policy.actor.weights for policy in policies]
        self.shape = shape
        self.generator = np.random.default_rng(seed)
        self.directions = self.generator.standard_normal((shape[0], sum(map(len, self.weights))), np.float32)
        self.scale = 0.01
        self.squares: list[float] = []

    def random_action(self) -> np.ndarray:
        return self.generator.uniform(-1, 1, self.shape).astype(np.float32)

    def action(self, player: Player, observation: np.ndarray, sigma: float) -> np.ndarray:
        clean = player.act(observation)
        if not sigma:
            return clean
        action = np.concatenate([self._shifted(player, observation, env) for env in range(len(observation))])
        self.squares.append(float(np.square(action - clean).mean()))
        if len(self.squares) == self.ADAPT_EVERY:
            too_far = math.sqrt(sum(self.squares) / len(self.squares)) > sigma
            # The cap holds where no shift could change actions by as much as sigma.
            self.scale = min(self.scale * self.ADAPT_FACTOR ** (-1 if too_far else 1), 10.0)
            self.squares = []
        return action

    def _shifted(self, player: Player, observation: np.ndarray, env: int) -> np.ndarray:
        originals = [weights.clone() for weights in self.weights]
        directions = torch.from_numpy(self.directions[env]).split([len(weights) for weights in originals])
        try:
            for weights, direction in zip(self.weights, directions, strict=True):
                weights.add_(direction.to(weights.device), alpha=self.scale)
            return player.act(observation[env : env + 1])
        finally:
            for weights, original in zip(self.weights, originals, strict=True):
                weights.copy_(original)

    def reset(self, env: int) -> None:
        self.generator.standard_normal(dtype=np.float32, out=self.directions[env])

    def state_dict(self) -> dict[str, Any]:
        return {
            "generator": self.generator.bit_generator.state,
            "directions": self.directions.copy(),
            "scale": self.scale,
            "squares": list(self.squares),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]
        self.directions[:] = state["directions"]
        self.scale = state["scale"]
        self.squares = list(state["squares"])


def make_exploration(
    settings: NoiseConfig, policies: Sequence[ActorCritic], envs: int, seed: int
) -> ActionNoise | ParameterNoise:
    shape = (envs, policies[0].role.team.action_size)
    if settings.kind == "parameter":
        return ParameterNoise(policies, shape, seed)
    return ActionNoise(settings, shape, seed)
