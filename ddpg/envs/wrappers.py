"""Our own wrappers, for `env.wrappers`. A weights file may name these without being trusted."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from PIL import Image

__all__ = ["KeepObservations", "Pixels"]


class KeepObservations(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Hides all of a vector observation but the entries at `indices`."""

    def __init__(self, env: gymnasium.Env[Any, Any], indices: Sequence[int]) -> None:
        super().__init__(env)
        space, self.indices = env.observation_space, list(indices)
        if not isinstance(space, Box):
            raise TypeError(f"the observation space is {space}, not a Box")
        self.observation_space = Box(
            self.observation(space.low), self.observation(space.high), dtype=space.low.dtype.type
        )

    def observation(self, observation: Any) -> np.ndarray:
        return np.ravel(observation)[self.indices]


class Pixels(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Replaces the observation with the rendered picture, `size` pixels square."""

    def __init__(self, env: gymnasium.Env[Any, Any], size: int = 64, grayscale: bool = False) -> None:
        super().__init__(env)
        if env.render_mode != "rgb_array":
            raise ValueError("it needs render_mode: rgb_array in env.kwargs")
        self.size, self.mode = size, "L" if grayscale else "RGB"
        self.observation_space = Box(0, 255, (size, size, 1 if grayscale else 3), np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        picture = Image.fromarray(np.asarray(self.env.render())).convert(self.mode)
        return np.array(picture.resize((self.size, self.size), Image.Resampling.BOX)).reshape(self.size, self.size, -1)
