"""Reading a source whole before training: what it holds, how its actions are scaled, and how its episodes end."""

import logging
import math
import mmap
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ddpg.common.machine import require_memory
from ddpg.common.team import SOLO, Status
from ddpg.data.episodes import Episode, tracks
from ddpg.data.files import FileReader, time_limit_of
from ddpg.data.interfaces import InputReader, IOContext
from ddpg.data.packing import Packer
from ddpg.envs.space_json import space_around
from ddpg.envs.spaces import ActionScale, AgentSpaces, check_action_space
from ddpg.errors import InputError, summarize
from ddpg.replay.store import Rows

log = logging.getLogger("ddpg")

_TOLERANCE = 1e-3
_SETTING = "data.actions_in_input_normalized"


class Recording:
    """A source's episodes as the replay stores them. Without `spaces`, they are worked out from the data."""

    def __init__(
        self, reader: InputReader, ioctx: IOContext, spaces: Mapping[str, AgentSpaces] | None, solo: bool
    ) -> None:
        self.name = str(ioctx.config.data.input)
        self.options = ioctx.input_config
        self.episodes: list[Rows] = []
        packer = self._read(reader, ioctx, Packer(spaces, solo) if spaces else None)
        self.team = packer.team
        self.spaces = dict(packer.spaces)
        self._lowest, self._highest = self._action_range()
        self._announce(packer)
        if getattr(reader, "ends_are_ambiguous", False):
            self._settle_ends(time_limit_of(ioctx))
        normalized: bool | str | None = ioctx.config.data.actions_in_input_normalized
        if normalized == "auto":
            normalized = getattr(reader, "actions_normalized", None)
        if normalized is None:
            normalized = self._infer_scale()
        self._bound_action_spaces(bool(normalized))
        self._rescale(bool(normalized))
        self._floats = int((~packer.is_pixels).sum())
        sizes = {rows.floats.shape[1] - self._floats for rows in self.episodes}
        self.state_size = sizes.pop() if len(sizes) == 1 else 0
        self.checksum = 0
        for array in (array for rows in self.episodes for array in rows):
            self.checksum = zlib.crc32(np.ascontiguousarray(array).ravel().view(np.uint8).data, self.checksum)

    def drop_states(self) -> None:
        """Remove a team's states from the rows, for a run that does not use them."""
        self.episodes[:] = [rows._replace(floats=rows.floats[:, : self._floats]) for rows in self.episodes]

    def _episodes_of(self, episodes: Iterator[Episode]) -> Iterator[Episode]:
        """A reader's episodes. If it fails, the error says in which."""
        try:
            yield from episodes
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.name}: failed in episode {len(self.episodes) + 1}: {summarize(error)}") from error

    def _read(self, reader: InputReader, ioctx: IOContext, packer: Packer | None) -> Packer:
        """Fill `episodes`, and return the packer that was used."""
        size = 0
        checked_size = 0
        steps = 0
        pool = _ArrayPool()
        for episode in self._episodes_of(iter(reader)):
            origin = getattr(episode, "origin", "") or f"{self.name}, episode {len(self.episodes) + 1}"
            packer = packer or Packer(self._spaces_of(reader, episode, origin), not episode.agents)
            rows = Rows(*map(pool.keep, packer.pack(episode, origin)))
            self.episodes.append(rows)
            size += sum(array.nbytes for array in rows)
            steps += len(rows.status) - 1
            if size > 2 * checked_size:
                checked_size = size
                require_memory(2 * size, f"{self.name}, as far as it has been read,")
            if not isinstance(reader, FileReader) and steps >= ioctx.config.replay.size:  # it may never end
                log.warning("%s: stopped reading at replay.size, %s steps.", self.name, f"{steps:,}")
                break
        if packer is None or not self.episodes:
            raise InputError(f"{self.name}: holds no complete step")
        return packer

    def _spaces_of(self, reader: InputReader, first: Episode, origin: str) -> dict[str, AgentSpaces]:
        """The spaces that the reader states, or else unbounded ones of the first episode's shapes."""
        if not isinstance(first, Episode):
            raise InputError(f"{origin}: is a {type(first).__name__}, not a ddpg.data.Episode")
        observations = _by_agent(getattr(reader, "observation_space", None), first)
        actions = _by_agent(getattr(reader, "action_space", None), first)
        found = {track.agent: track for track in tracks(first)}
        names = ((), ()) if first.agents else getattr(reader, "names", ((), ()))
        spaces = {}
        for agent in dict.fromkeys([*actions, *found]):
            action = actions.get(agent) or space_around(found[agent].actions.reshape(len(found[agent].actions), -1))
            if "action_low" in self.options or "action_high" in self.options:
                action = self._stated_box(action)
            if not isinstance(action, Box) or action.is_bounded():
                check_action_space(action, f"the action space of {self.name}")
            observation = observations[agent] if agent in observations else space_around(found[agent].observations)
            spaces[agent] = AgentSpaces(observation, action, names=names)
        return spaces

    def _stated_box(self, like: Box) -> Box:
        """The action space between the options `action_low` and `action_high`."""
        try:
            low = np.broadcast_to(np.float32(self.options["action_low"]), like.shape)
            high = np.broadcast_to(np.float32(self.options["action_high"]), like.shape)
            return Box(low.copy(), high.copy())
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"data.input_config needs action_low below action_high, of size 1 or {like.low.size}"
            ) from None

    def _action_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest recorded value of each action."""
        low = np.inf
        high = -np.inf
        owners = self.team.action_owners
        for rows in self.episodes:
            acted = rows.status[:, owners] > 0
            low = np.minimum(low, rows.action.min(axis=0, where=acted, initial=np.inf))
            high = np.maximum(high, rows.action.max(axis=0, where=acted, initial=-np.inf))
        return np.asarray(low), np.asarray(high)

    def _announce(self, packer: Packer) -> None:
        """Tell the user what was read."""
        returns = [rows.reward.sum(dtype=np.float64) / len(self.spaces) for rows in self.episodes]
        steps = sum(len(rows.status) - 1 for rows in self.episodes)
        log.info(
            f"Read {self.name}: {len(returns):,} episode(s), {steps:,} steps, mean return {np.mean(returns):,.1f} "
            f"(from {min(returns):,.1f} to {max(returns):,.1f}), "
            f"actions from {self._lowest.min():,.4g} to {self._highest.max():,.4g}."
        )
        if packer.outside:
            log.warning(
                f"{packer.outside:,} observation(s) lie outside the space's bounds ({packer.first_outside}). "
                "Were they filtered before they were recorded, or made on another environment?"
            )

    def _settle_ends(self, limit: int | None) -> None:
        """Tell time limits from true ends by the episodes' lengths, where one flag stands for both."""
        ended = [rows for rows in self.episodes if (rows.status == Status.TERMINATED).any()]
        lengths = [len(rows.status) - 1 for rows in self.episodes]
        if not ended:
            return
        stated = self.options.get("done_means")
        if stated:
            shortest = 0 if stated == "truncated" else np.inf
            why = "as data.input_config.done_means says"
        elif limit:  # some recorders leave out an episode's first or last step
            shortest = limit - 1
            why = f"by the limit of {limit:,} steps"
        elif lengths.count(max(lengths)) > 1 and max(lengths) > 1:
            shortest = max(lengths)
            why = f"since many episodes stop at {max(lengths):,} steps and none lasts longer"
        else:
            shortest = np.inf
            why = "since no time limit is known"
        cut = {id(rows) for rows in ended if len(rows.status) - 1 >= shortest}
        self.episodes[:] = [_timed_out(rows) if id(rows) in cut else rows for rows in self.episodes]
        advice = "" if stated else " Set data.input_config.done_means or max_episode_steps if that is wrong."
        log.info(f"Of its {len(ended):,} end flag(s), {len(cut):,} are taken as time limits, {why}.{advice}")

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of the joint action."""
        low = np.concatenate([own.action.low.ravel() for own in self.spaces.values()])
        high = np.concatenate([own.action.high.ravel() for own in self.spaces.values()])
        return low.astype(np.float64), high.astype(np.float64)

    def _fits(self, low: np.ndarray | float, high: np.ndarray | float) -> bool:
        """Whether all recorded actions lie within these bounds."""
        slack = _TOLERANCE * (np.asarray(high) - low)
        return bool(((self._lowest >= low - slack) & (self._highest <= high + slack)).all())

    def _infer_scale(self) -> bool:
        """Whether the actions are on the [-1, 1] scale. It raises if their range does not tell."""
        low, high = self._bounds()
        if not np.isfinite([low, high]).all():
            return False
        in_units = self._fits(low, high)
        in_one = self._fits(-1, 1)
        if in_one and (low == -1).all() and (high == 1).all():
            return True
        if in_units and not in_one:
            return False
        # Bounds that were typed for this very data speak for its units, so an overshoot is no proof of another scale.
        if in_one and not in_units and "action_low" not in self.options:
            return True
        fits = {False: "does not fit", True: "fits"}
        facts = f"{self.name}: its actions run from {self._lowest.min():,.4g} to {self._highest.max():,.4g}"
        raise InputError(
            f"{facts}, which {fits[in_one]} [-1, 1] and {fits[in_units]} the bounds "
            f"{low.tolist()} to {high.tolist()}. Set {_SETTING} to true if they are on the [-1, 1] scale, "
            f"or to false if they are in the environment's units{'' if in_one else '; they will be clipped'}"
        )

    def _bound_action_spaces(self, normalized: bool) -> None:
        """Give each unbounded action space the bounds [-1, 1], or else the range of its actions."""
        for number, (agent, own) in enumerate(self.spaces.items()):
            if own.action.is_bounded():
                continue
            shape = own.action.shape
            if normalized:
                box = Box(-1, 1, shape)
            else:
                low = self._lowest[self.team.action_slice(number)].astype(np.float32)
                high = self._highest[self.team.action_slice(number)].astype(np.float32)
                box = Box(low.reshape(shape), high.reshape(shape))
            self.spaces[agent] = own._replace(action=box)
            log.warning(
                "Taking %s as the action space; state it with data.input_config.action_low and action_high.", box
            )

    def _rescale(self, normalized: bool) -> None:
        """Bring the actions to the [-1, 1] scale in place, and clip them."""
        scale = ActionScale(Box(*self._bounds(), dtype=np.float64))
        owners = self.team.action_owners
        clipped = 0
        for rows in self.episodes:
            action = (rows.action if normalized else scale.from_env(rows.action)) * (rows.status[:, owners] > 0)
            clipped += int((np.abs(action) > 1 + 2 * _TOLERANCE).any(axis=1).sum())
            np.clip(action, -1, 1, out=rows.action)
        log.info("Its actions are taken as %s.", "on the [-1, 1] scale" if normalized else "in the environment's units")
        if clipped:
            log.warning(f"{clipped:,} of its actions lie outside the bounds, and are clipped.")


def _by_agent(space: Any, first: Episode) -> Mapping[str, Any]:
    """The space that a reader states, if it does, for each agent."""
    if space is None:
        return {}
    return space if first.agents else {SOLO: space}


def _timed_out(rows: Rows) -> Rows:
    """The episode with a time limit for its end. If what followed its last step was never recorded, that step goes."""
    is_copy = all(np.array_equal(column[-1], column[-2]) for column in (rows.floats, rows.pixels))
    if is_copy and len(rows.status) > 2 and rows.status.shape[1] == 1:
        rows = Rows(*(column[:-1] for column in rows))
        rows.status[-2:, 0] = (Status.TRUNCATED, Status.ABSENT)
        rows.action[-1] = 0
        rows.reward[-1] = 0
    rows.status[-2][rows.status[-2] == Status.TERMINATED] = Status.TRUNCATED
    return rows


class _ArrayPool:
    """Keeps many small arrays in a few mapped blocks, each of which returns to the system when its arrays are gone.

    The heap would hold on to their memory, and a large data set would be resident twice once it is in the replay.
    """

    BYTES = 4_000_000

    def __init__(self) -> None:
        self._free = np.zeros(0, np.uint8)

    def keep(self, array: np.ndarray) -> np.ndarray:
        if array.nbytes > len(self._free):
            self._free = np.frombuffer(mmap.mmap(-1, max(self.BYTES, array.nbytes)), np.uint8)
        kept = self._free[: array.nbytes].view(array.dtype).reshape(array.shape)
        kept[...] = array
        self._free = self._free[8 * math.ceil(array.nbytes / 8) :]
        return kept
