"""The environment's edge: its own values outside, flat float32 vectors and [-1, 1] actions inside."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Space

from ddpg.common.team import Image, Team
from ddpg.errors import InputError

_WIDEST_BOUND = 1e30  # environments write the largest float32 where they mean no bound
_SMALLEST_IMAGE = 8
KeyPath = tuple[Any, ...]


class AgentSpaces(NamedTuple):
    observation: Space[Any]
    action: Box
    offset: tuple[float, ...] = ()  # taken from each flat observation before it becomes float32, unless empty
    nested: Space[Any] | None = None  # a Dict or Tuple of actions, which `action` holds side by side
    names: tuple[Sequence[str], Sequence[str]] = ((), ())  # as the plant states them
    bounds: Box | None = None  # the plant's own, where `action` is the range that weights were trained on

    @classmethod
    def of(cls, observation: Space[Any], action: Space[Any], what: str, offset: Sequence[float] = ()) -> "AgentSpaces":
        box = flat_action_space(action, what)
        return cls(observation, box, tuple(offset), None if box is action else action)

    @property
    def flat_offset(self) -> np.ndarray:
        """With zeros where there is none."""
        return np.array(self.offset or np.zeros(flat_size(self.observation)))

    @property
    def observation_names(self) -> list[str]:
        return flat_names(self.observation, "observation", self.names[0])

    @property
    def action_names(self) -> list[str]:
        return flat_names(self.action if self.nested is None else self.nested, "action", self.names[1])


def stated_names(env: Any, word: str) -> tuple[str, ...]:
    """The `observation_names` or `action_names` of the plant, or of the outermost wrapper that has its own."""
    names = env.get_wrapper_attr(f"{word}_names") if env.has_wrapper_attr(f"{word}_names") else ()
    return tuple(map(str, names)) if isinstance(names, list | tuple | np.ndarray) else ()


def flat_names(space: Space[Any], word: str, stated: Sequence[str]) -> list[str]:
    """Those `stated`, if there is one for each entry. A Dict may have sorted its keys, so there the keys count."""
    names = []
    for path, _, part in parts_of(space):
        stem = ".".join(map(str, (word, *path)))
        size = spaces.flatdim(part)
        names += [stem] if path and size == 1 else [f"{stem}_{index}" for index in range(size)]
    is_sorted = (
        isinstance(space, spaces.Dict) and len(space) > 1 and list(space.keys()) == sorted(space.keys(), key=str)
    )
    return list(stated) if len(stated) == len(names) and not is_sorted else names


class ActionScale:
    """Maps [-1, 1] to a box, dimension by dimension. What it sends is within that box, or within other `bounds`."""

    def __init__(self, space: Box, bounds: Box | None = None) -> None:
        self.space = space
        self.low = space.low.ravel()
        self.high = space.high.ravel()
        self.middle = (self.high.astype(np.float64) + self.low) / 2
        self.reach = (self.high.astype(np.float64) - self.low) / 2
        bounds = bounds or space
        self.ends = np.stack([bounds.low.ravel(), bounds.high.ravel()])
        self._dimensions = np.stack([self.middle, self.reach, *self.ends], axis=1).tolist()
        self._dtype = self.low.dtype
        self._shape = None if len(space.shape) == 1 else space.shape

    def to_env(self, action: np.ndarray) -> np.ndarray:
        # On a handful of numbers, plain floats are several times quicker than numpy's calls.
        sent = []
        for value, (middle, reach, low, high) in zip(action.tolist(), self._dimensions, strict=True):
            value = middle + reach * value
            sent.append(low if value < low else high if value > high else value)
        array = np.array(sent, self._dtype)
        return array if self._shape is None else array.reshape(self._shape)

    def from_env(self, action: np.ndarray) -> np.ndarray:
        """(..., flat action) in the box's units."""
        return ((action - self.middle) / np.where(self.reach > 0, self.reach, 1)).astype(np.float32)


def flat_size(space: Space[Any], what: str = "the observation space") -> int:
    try:
        size = int(spaces.flatdim(space))
    except (ValueError, NotImplementedError):
        size = 0
    if not size:
        raise InputError(f"{what} is {space}, which does not flatten to a vector of fixed size")
    return size


def flatten(space: Space[Any], observation: Any) -> np.ndarray:
    """Dict keys go in the space's order, and Discrete values one-hot. The result may be a view."""
    if type(space) is Box:
        return np.asarray(observation).ravel()
    return np.asarray(spaces.flatten(space, observation))


def flat_action_space(space: Space[Any], what: str) -> Box:
    if not isinstance(space, spaces.Dict | spaces.Tuple) or not len(space):
        return check_action_space(space, what)
    boxes = [check_action_space(part, f"{'.'.join(map(str, path))} in {what}") for path, _, part in parts_of(space)]
    low, high = (np.concatenate([getattr(box, side).ravel() for box in boxes]) for side in ("low", "high"))
    return Box(low, high, dtype=low.dtype.type)


def check_action_space(space: Space[Any], what: str) -> Box:
    if not isinstance(space, Box) or space.low.dtype.kind != "f" or not space.low.size:
        raise InputError(
            f"{what} is {space}, but DDPG needs continuous actions: a Box of floats. Some environments "
            "have a switch for that in env.kwargs, such as continuous: true or continuous_actions: true"
        )
    if not (np.abs([space.low, space.high], dtype=np.float64) < _WIDEST_BOUND).all():
        raise InputError(
            f"{what} is {space}, which is unbounded; give finite bounds, as with env.action_low and env.action_high"
        )
    return space


def parts_of(space: Space[Any], path: KeyPath = (), start: int = 0) -> Iterator[tuple[KeyPath, int, Space[Any]]]:
    """The keys that lead to each innermost space, the column where it starts when flattened, and the space."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, start, space
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from parts_of(part, (*path, key), start)
        start += spaces.flatdim(part)


def images_of(space: Space[Any]) -> tuple[Image, ...]:
    """An image is a uint8 Box of (H, W), (H, W, C) or (C, H, W), at least 8 pixels each way."""
    images = []
    for _, start, part in parts_of(space):
        if isinstance(part, Box) and part.dtype == np.uint8 and len(part.shape) in (2, 3):
            a, b, c = (*part.shape, 1)[:3]
            channels_first = a < c
            if min(b, c if channels_first else a) >= _SMALLEST_IMAGE:
                images.append(Image(start, (a, b, c), channels_first))
    return tuple(images)


def team_of(by_agent: Mapping[str, AgentSpaces], solo: bool, state_size: int = 0, frames: int = 1) -> Team:
    images = [images_of(own.observation) for own in by_agent.values()]
    if any(images) and not solo:
        raise InputError("image observations are supported for a single agent, not for a team")
    observations = tuple(frames * flat_size(own.observation) for own in by_agent.values())
    actions = tuple(own.action.low.size for own in by_agent.values())
    return Team(tuple(by_agent), observations, actions, frames * state_size, solo, frames, images[0])


def get_state_action_sizes(env: Any) -> tuple[int, int]:
    """The flattened sizes of one environment's observation and action.

    Args:
        env: A single agent's Gymnasium environment, or a vector of them. Its spaces may be nested.
    """
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(env, "single_action_space"):
        observation = env.single_observation_space
        action = env.single_action_space
    else:
        observation = env.observation_space
        action = env.action_space
    if callable(observation):
        raise InputError("a team has sizes for each agent; see env.observation_space(agent)")
    return flat_size(observation), flat_size(action, "the action space")
