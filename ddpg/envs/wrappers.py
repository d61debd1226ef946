"""Our own wrappers, for `env.wrappers`. A weights file may name these without being trusted."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import RecordConstructorArgs
from PIL import Image

from ddpg.envs.spaces import flat_names, stated_names
from ddpg.envs.tracking import MOVEMENT, NEAR_A_LIMIT, NEW_SETPOINTS

__all__ = ["DelayAction", "KeepObservations", "Pixels", "RepeatAction", "SensorNoise"]


class KeepObservations(gymnasium.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Hides all but some entries of a vector observation.

    Args:
        env: The environment to wrap.
        indices: The entries to keep, counted from 0.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], indices: Sequence[int]) -> None:
        RecordConstructorArgs.__init__(self, indices=indices)
        super().__init__(env)
        space = env.observation_space
        self.indices = list(indices)
        if not isinstance(space, Box):
            raise TypeError(f"the observation space is {space}, not a Box")
        self.observation_space = Box(
            self.observation(space.low), self.observation(space.high), dtype=space.low.dtype.type
        )
        if stated_names(env, "observation"):
            self.observation_names = [_names(env, "observation")[index] for index in self.indices]

    def observation(self, observation: Any) -> np.ndarray:
        return np.ravel(observation)[self.indices]


class Pixels(gymnasium.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Replaces the observation with the rendered picture.

    Args:
        env: The environment to wrap, whose `render_mode` must be "rgb_array".
        size: The picture's width and height, in pixels.
        grayscale: Whether it has one channel in place of three.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], size: int = 64, grayscale: bool = False) -> None:
        RecordConstructorArgs.__init__(self, size=size, grayscale=grayscale)
        super().__init__(env)
        if env.render_mode != "rgb_array":
            raise ValueError("it needs render_mode: rgb_array in env.kwargs")
        self.size = size
        self.mode = "L" if grayscale else "RGB"
        self.observation_space = Box(0, 255, (size, size, 1 if grayscale else 3), np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        picture = Image.fromarray(np.asarray(self.env.render())).convert(self.mode)
        return np.array(picture.resize((self.size, self.size), Image.Resampling.BOX)).reshape(self.size, self.size, -1)


class RepeatAction(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Holds each action for several steps, or until the episode ends, and sums their rewards.

    Args:
        env: The environment to wrap.
        steps: How many steps an action is held for.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], steps: int) -> None:
        RecordConstructorArgs.__init__(self, steps=steps)
        super().__init__(env)
        self.steps = _count(steps, least=1)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        marks: dict[str, Any] = {}
        for _ in range(self.steps):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            marks |= {key: info[key] for key in (NEW_SETPOINTS, NEAR_A_LIMIT, MOVEMENT) if info.get(key)}
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info | marks if marks else info


class DelayAction(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Adds dead time to the actions.

    Args:
        env: The environment to wrap.
        steps: How late each action takes effect. Until the first does, the plant gets 0 or the nearest bound.
        observed: Whether the actions under way are appended to the observation, oldest first.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], steps: int, observed: bool = True) -> None:
        RecordConstructorArgs.__init__(self, steps=steps, observed=observed)
        super().__init__(env)
        self.steps = _count(steps, least=0)
        action = env.action_space
        if not isinstance(action, Box):
            raise TypeError(f"the action space is {action}, not a Box")
        self.idle = np.clip(np.zeros_like(action.low), action.low, action.high)
        self._both = gymnasium.spaces.Tuple([env.observation_space, *[action] * self.steps])
        self.observed = observed
        if observed:
            self.observation_space = gymnasium.spaces.flatten_space(self._both)
            sent = [f"{name}, sent {age} ago" for age in range(self.steps, 0, -1) for name in _names(env, "action")]
            self.observation_names = [*_names(env, "observation"), *sent]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._under_way = [self.idle.copy() for _ in range(self.steps)]
        observation, info = self.env.reset(seed=seed, options=options)
        return self._seen(observation), info

    def step(self, action: Any) -> Any:
        due, *self._under_way = *self._under_way, np.array(action)
        observation, *rest = self.env.step(due)
        return self._seen(observation), *rest

    def _seen(self, observation: Any) -> Any:
        return gymnasium.spaces.flatten(self._both, (observation, *self._under_way)) if self.observed else observation


class SensorNoise(gymnasium.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Adds Gaussian noise to the observation.

    Args:
        env: The environment to wrap.
        sigma: The standard deviation, in the observation's units: one number, or one for each entry.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], sigma: float | Sequence[float]) -> None:
        RecordConstructorArgs.__init__(self, sigma=sigma)
        super().__init__(env)
        space = env.observation_space
        self.sigma = _without_setpoints(np.asarray(sigma, float), env)
        if not isinstance(space, Box):
            raise TypeError(f"the observation space is {space}, not a Box")
        if self.sigma.shape not in ((), space.shape) or not (self.sigma >= 0).all():
            raise ValueError(f"sigma is {sigma}, but should be one number from 0, or {space.low.size} of them")
        self.observation_space = Box(-np.inf, np.inf, space.shape, np.result_type(space.low, np.float32).type)
        self._generator = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:  # a stream of its own, so that the plant's episodes are the same without it
            self._generator = np.random.default_rng([seed, 2])
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> np.ndarray:
        noise = self.sigma * self._generator.standard_normal(self.observation_space.shape)
        return (observation + noise).astype(self.observation_space.dtype)


def _without_setpoints(sigma: np.ndarray, env: gymnasium.Env[Any, Any]) -> np.ndarray:
    """With 0 for the set-points that a task draws, for which `sigma` need have no entries."""
    exact = env.get_wrapper_attr("exact_names") if env.has_wrapper_attr("exact_names") else []
    is_measured = ~np.isin(_names(env, "observation"), exact)
    if is_measured.all() or sigma.size not in (1, is_measured.sum(), len(is_measured)):
        return sigma
    each = np.zeros(len(is_measured))
    each[is_measured] = sigma[is_measured] if sigma.size == len(each) else sigma
    return each


def _names(env: gymnasium.Env[Any, Any], word: str) -> list[str]:
    return flat_names(getattr(env, f"{word}_space"), word, stated_names(env, word))


def _count(steps: Any, least: int) -> int:
    if isinstance(steps, bool) or not isinstance(steps, Integral) or steps < least:
        raise ValueError(f"steps is {steps!r}, but should be a whole number from {least}")
    return int(steps)
