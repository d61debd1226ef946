"""RLlib's JSON lines: each line is a batch of steps by column, and may hold part of an episode or several."""

import base64
import io
import json
import logging
import zipfile
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any, NamedTuple

import numpy as np

from ddpg.common import limits
from ddpg.common.files import natural_order
from ddpg.common.imports import import_module
from ddpg.common.pickles import RefusedError, plain_loads
from ddpg.data.episodes import Episode
from ddpg.data.files import FileReader, naming
from ddpg.data.steps import Steps, checked, cut, join, split_episodes
from ddpg.errors import InputError

log = logging.getLogger("ddpg")

SUFFIXES = (".json", ".jsonl")
_COLUMNS = {
    "obs": "observations",
    "new_obs": "next_observations",
    "actions": "actions",
    "rewards": "rewards",
    "dones": "terminated",
    "terminateds": "terminated",
    "truncateds": "truncated",
    "eps_id": "episode",
    "agent_index": "agent",
    "t": "time",
}
_STEPS_AT_ONCE = 1000

ByAgent = dict[int, list[Steps]]  # an unfinished episode's chunks of steps


class _Pickled(NamedTuple):
    """An array, and the bytes before and after its numbers in its pickle."""

    head: bytes
    tail: bytes
    array: np.ndarray

    def is_like(self, data: bytes) -> bool:
        size = len(self.head) + self.array.nbytes + len(self.tail)
        return len(data) == size and data.startswith(self.head) and data.endswith(self.tail)


class RLlibReader(FileReader):
    """Reads RLlib's JSON files, and zip files of them."""

    def __iter__(self) -> Iterator[Episode]:
        """Yield episodes as they end. One may go on in a later line or file."""
        self._lz4: ModuleType | None = None
        self._is_team = False
        self._last_pickle: _Pickled | None = None
        unfinished: dict[Hashable, ByAgent] = defaultdict(lambda: defaultdict(list))
        origins: dict[Hashable, str] = {}
        for where, lines in self._streams():
            unnamed: list[Steps] = []
            for batches in self._parse(lines, where):
                if "episode" not in batches[0]:
                    unnamed += batches
                    if len(unnamed) >= _STEPS_AT_ONCE and batches[-1].get("terminated", [False])[-1]:
                        yield from split_episodes([join(unnamed, where)], where, self.time_limit)
                        unnamed = []
                    continue
                for name in _sort_by_episode(batches, unfinished):
                    origins.setdefault(name, where)
                    self._is_team |= len(unfinished[name]) > 1 or 0 not in unfinished[name]
                    if all(_has_ended(chunks[-1]) for chunks in unfinished[name].values()):
                        yield from self._episodes(unfinished.pop(name), origins.pop(name))
            if unnamed:
                yield from split_episodes([join(unnamed, where)], where, self.time_limit)
        for name, by_agent in unfinished.items():
            yield from self._episodes(by_agent, origins[name])
        if self._is_team:
            log.warning(
                "%s: taking agent_index for an agent's place in possible_agents. RLlib numbers agents as it first "
                "sees them, so this is wrong if yours appear in another order.",
                self.files[0],
            )

    def _streams(self) -> Iterator[tuple[str, IO[bytes]]]:
        """The lines of each file or zip member, after the words that name them in messages."""
        for file in self.files:
            with naming(str(file)):
                if file.suffix.lower() != ".zip":
                    with file.open("rb") as lines:
                        yield f"{file}, line", lines
                    continue
                with zipfile.ZipFile(file) as archive:
                    self.check_zip(file, archive)
                    for name in sorted(archive.namelist(), key=natural_order):
                        if name.lower().endswith(SUFFIXES) and not Path(name).name.startswith("."):
                            with archive.open(name) as member:
                                yield f"{file}, {name}, line", io.BufferedReader(member)  # type: ignore[type-var]

    def _parse(self, lines: IO[bytes], where: str) -> Iterator[list[Steps]]:
        """The steps in each line, for each of its policies."""
        limit = limits.JSON_LINE_BYTES
        with naming(where.removesuffix(", line")):
            for number, line in enumerate(iter(partial(lines.readline, limit + 1), b""), start=1):
                if len(line) > limit:
                    raise InputError(f"{where} {number}: is longer than the limit of {limit:,} bytes")
                if not line.strip():
                    continue
                with naming(f"{where} {number}"):
                    record = json.loads(line)
                    batches = record["policy_batches"].values() if "policy_batches" in record else [record]
                    parsed = list(filter(None, (self._columns(batch, where, number) for batch in batches)))
                if len(parsed) > 1:
                    self._is_team = True
                    if not all("agent" in steps and "episode" in steps for steps in parsed):
                        raise InputError(f"{where} {number}: has several policies, but no agent_index and eps_id")
                if parsed:
                    yield parsed

    def _columns(self, batch: dict[str, Any], where: str, number: int) -> Steps | None:
        """One policy's batch as checked steps, or None if it is empty."""
        if missing := [key for key in ("obs", "actions", "rewards") if key not in batch]:
            raise InputError(f"{where} {number}: has no {' or '.join(missing)}, so it is not an RLlib batch")
        self.ends_are_ambiguous |= "truncateds" not in batch
        steps = {
            name: self._unpack(batch[key], f"{where} {number}: {key}") for key, name in _COLUMNS.items() if key in batch
        }
        count = len(steps["rewards"])
        return checked(steps | {"row": np.full(count, number)}, where) if count else None

    def _unpack(self, value: Any, where: str) -> Any:
        """A column's values. A compressed one is base64 of an LZ4 frame of a pickled array."""
        if not isinstance(value, str):
            return value
        self._lz4 = self._lz4 or import_module("lz4.frame", where)
        packed = base64.b64decode(value)
        decompressor = self._lz4.LZ4FrameDecompressor()
        parts: list[bytes] = []
        step = 4 * len(packed) + 1024  # a buffer of this size is allocated for each call
        while not decompressor.eof:
            parts.append(decompressor.decompress(b"" if parts else packed, max_length=step))
            self.check_expansion(where, len(packed), step * (len(parts) - 1))
            if not parts[-1] and not decompressor.eof:
                raise EOFError("a compressed column ends early")
        try:
            return self._unpickle(b"".join(parts))
        except RefusedError as error:
            raise InputError(f"{where}: refused, because it holds {error}, which could run code") from None

    def _unpickle(self, data: bytes) -> Any:
        """Load a pickled array. The safe unpickler is slow, so one that is framed like the last is read directly."""
        last = self._last_pickle
        if last and last.is_like(data):
            return np.frombuffer(data, last.array.dtype, last.array.size, len(last.head)).reshape(last.array.shape)
        value = plain_loads(data)
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.flags.c_contiguous and value.size:
            numbers = value.tobytes()
            head, found, tail = data.partition(numbers)
            if head and found and data.rfind(numbers) == len(head):
                self._last_pickle = _Pickled(head, tail, value)
        return value

    def _episodes(self, by_agent: ByAgent, where: str) -> Iterator[Episode]:
        """The episodes that one `eps_id` stands for."""
        steps = {agent: join(chunks, where) for agent, chunks in sorted(by_agent.items())}
        pieces = {f"agent_{agent}": list(split_episodes([own], where, None)) for agent, own in steps.items()}
        if not self._is_team:
            yield from pieces["agent_0"]
            return
        if any(len(own) != 1 for own in pieces.values()):
            raise InputError(f"{where} {min(own['row'][0] for own in steps.values())}: a team's episode has a gap")
        fields = ("observations", "actions", "rewards", "terminated", "truncated")
        times = {f"agent_{agent}": int(own["time"][0]) if "time" in own else 0 for agent, own in steps.items()}
        yield Episode(
            **{name: {agent: getattr(own[0], name) for agent, own in pieces.items()} for name in fields},
            agents=list(pieces),
            starts={agent: time - min(times.values()) for agent, time in times.items()},
            origin=next(iter(pieces.values()))[0].origin,
        )


def _sort_by_episode(batches: list[Steps], unfinished: dict[Hashable, ByAgent]) -> list[Hashable]:
    """File a line's steps under their episode and agent; returns the episodes that it touched."""
    touched = {}
    for steps in batches:
        agents = steps.get("agent", np.zeros(len(steps["row"]), int))
        for name, agent in dict.fromkeys(zip(steps["episode"].tolist(), agents.tolist(), strict=True)):
            unfinished[name][int(agent)].append(cut(steps, (steps["episode"] == name) & (agents == agent)))
            touched[name] = True
    return list(touched)


def _has_ended(steps: Steps) -> bool:
    return any(steps[flag][-1] for flag in ("terminated", "truncated") if flag in steps)
