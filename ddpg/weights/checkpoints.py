"""The files that users take away: weights and scores after episodes, at the best evaluation and at the end."""

import io
import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from ddpg.common.files import PARTIAL_SUFFIX, write_atomically
from ddpg.common.pickles import pkl_dump
from ddpg.errors import InputError
from ddpg.learning.actor_critic import ActorCritic
from ddpg.networks.blueprint import KINDS
from ddpg.runs import folder as layout
from ddpg.weights.files import Weights, description_in, marked_as_pid, serialize, snapshot
from ddpg.weights.torch_files import open_torch_file

Files = list[bytes]  # each policy's actor and critic in turn

FEW_EPISODES = 1000
FLEETING_SECONDS = 20.0  # for which a set would last


def write_set(folder: Path, episode: int, actor: Any, critic: Any, scores: list[float]) -> None:
    """An episode's three files, from the networks' `snapshot`s."""
    folder.mkdir(parents=True, exist_ok=True)
    for kind, state in zip(KINDS, (actor, critic), strict=True):
        write_atomically(folder / layout.weights_name(kind, episode), serialize(state))
    pkl_dump(scores, folder / layout.scores_name(episode))


def write_marker(folder: Path, episodes: Sequence[int] = ()) -> None:
    """Declare the checkpoint complete. `episodes` are the sets that clean-up may remove later."""
    write_atomically(folder / layout.MARKER, json.dumps({"episodes": list(episodes)}).encode())


class Checkpoints:
    """Writes a run's weights files. `describe` is called before each look at the networks."""

    def __init__(self, folder: Path, policies: Sequence[ActorCritic], keep: int, describe: Callable[[], None]) -> None:
        self._describe = describe
        self.folder = folder
        self.policies = policies
        self.keep = keep
        self.solo = policies[0].role.team.solo
        self.homes = [folder if self.solo else folder / layout.POLICIES / p.role.name for p in policies]
        self.episodes: list[int] = []  # the sets that this run wrote and still has
        self.incumbent: Files | None = None  # stays the best, whatever else is saved as that
        self._waiting: dict[int, list[Any]] = {}  # of those, the ones that are not written yet
        self._stale: list[int] = []
        self._times = deque[float](maxlen=keep + 1)

    def path(self, kind: str, which: str) -> Path:
        """The first policy's file; loading finds the others beside it."""
        return self.homes[0] / layout.weights_name(kind, which)

    def save_episode(self, scores: list[float], policy_scores: Sequence[list[float]]) -> None:
        """The set for episode `len(scores)`. Each holds all the scores, so one that would soon be deleted waits."""
        self._waiting[len(scores)] = self._snapshots()
        self.episodes.append(len(scores))
        self._times.append(time.monotonic())
        for episode in self.episodes[: -self.keep]:
            if self._waiting.pop(episode, None) is None:
                self._stale.append(episode)
        del self.episodes[: -self.keep]
        is_fleeting = len(self._times) > self.keep and self._times[-1] - self._times[0] < FLEETING_SECONDS
        if len(scores) <= FEW_EPISODES or not is_fleeting:
            self.flush(scores, policy_scores, is_all=True)

    def flush(self, scores: list[float], policy_scores: Sequence[list[float]], is_all: bool) -> None:
        """Write the sets that wait, or only the newest."""
        for episode in list(self._waiting)[0 if is_all else -1 :]:
            states = iter(self._waiting[episode])
            for home, own_scores in zip(self.homes, policy_scores, strict=True):
                write_set(home, episode, next(states), next(states), own_scores[:episode])
            if not self.solo:
                pkl_dump(scores[:episode], self.folder / layout.scores_name(episode))
            del self._waiting[episode]
            self._delete_stale()
            write_marker(self.folder, [*self._stale, *self.episodes])

    def current_files(self) -> Files:
        return [serialize(state) for state in self._snapshots()]

    def save_best(self, files: Files) -> None:
        self._write("best", self.incumbent or files)

    def make_incumbent(self, as_pid: bool) -> None:
        """Save a single agent's current weights as the best, until they are replaced."""
        actor, critic = self.current_files()
        self.incumbent = [marked_as_pid(actor) if as_pid else actor, critic]
        self.save_best(self.incumbent)

    def take_up_the_incumbent(self) -> None:
        """Keep the best weights that the folder has, until they are replaced."""
        self.incumbent = [self.path(kind, "best").read_bytes() for kind in KINDS]

    def replace_the_incumbent(self, files: Files) -> None:
        self.incumbent = None
        self.save_best(files)

    def save_last(self, is_best: bool) -> None:
        files = self.current_files()
        if is_best:
            self.save_best(files)
        self._write("last", files)

    def hand_over_the_pid(self) -> None:
        """Make the PID that the best actor's file describes its Controller."""
        path = self.path("actor", "best")
        write_atomically(path, marked_as_pid(path.read_bytes()))

    def best_actor(self) -> Weights:
        """A single agent's, as it is in the folder."""
        return self.actor_of([self.path("actor", "best").read_bytes()])

    def actor_of(self, files: Files) -> Weights:
        """The first policy's actor in these files."""
        path = self.path("actor", "best")
        state = _actors_in(files)[0]
        description = description_in(path, state)
        assert description
        return Weights(path, description, dict(state))

    def is_saved_as_best(self, files: Files) -> bool:
        """Whether the best actors in the folder have the weights of these."""
        try:
            stored = [open_torch_file(home / layout.weights_name("actor", "best")).content for home in self.homes]
            return all(
                torch.equal(tensor, theirs[name])
                for ours, theirs in zip(_actors_in(files), stored, strict=True)
                for name, tensor in ours.items()
            )
        except (InputError, KeyError, TypeError):
            return False

    @contextmanager
    def playing(self, files: Files) -> Iterator[list[list[tuple[float, float]]]]:
        """Meanwhile, the actors have the weights of these files. Gives the ranges that those were trained on."""
        states = _actors_in(files)
        description = description_in(self.path("actor", "best"), states[0])
        assert description
        actors = [policy.actor.local for policy in self.policies]
        own = [snapshot(actor) for actor in actors]
        try:
            for actor, state in zip(actors, states, strict=True):
                actor.load_state_dict(state)
            yield [agent.seen for agent in description.agents.values()]
        finally:
            for actor, state in zip(actors, own, strict=True):
                actor.load_state_dict(state)

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": list(self.episodes)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes = list(state["episodes"])

    def roll_back(self, best: Files | None, has_trained: bool) -> None:
        """Make the folder match the loaded state, by removing or replacing what was written after it."""
        for episode in self._listed_in_marker() - set(self.episodes):
            self._delete(episode)
        self.episodes = [n for n in self.episodes if (self.folder / layout.scores_name(n)).exists()]
        for folder in {self.folder, self.folder / layout.RESUME, *self.homes}:
            for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
                partial.unlink()
        if best:
            self.save_best(best)
        if has_trained:  # otherwise any weights that are there are worth more, until training replaces them
            self.save_last(is_best=not best)

    def _listed_in_marker(self) -> set[int]:
        try:
            return set(map(int, json.loads((self.folder / layout.MARKER).read_bytes())["episodes"]))
        except (OSError, ValueError, KeyError, TypeError):
            return set()

    def _snapshots(self) -> list[dict[str, torch.Tensor]]:
        self._describe()
        return [snapshot(part.local) for policy in self.policies for part in policy.parts.values()]

    def _write(self, which: str, files: Files) -> None:
        paths = [home / layout.weights_name(kind, which) for home in self.homes for kind in KINDS]
        for path, data in zip(paths, files, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        write_marker(self.folder, [*self._stale, *self.episodes])

    def _delete_stale(self) -> None:
        """Windows refuses while another program has a file open. Its set then waits for the next time."""
        for episode in list(self._stale):
            with suppress(PermissionError):
                self._delete(episode)
                self._stale.remove(episode)

    def _delete(self, episode: int) -> None:
        """The run's scores go last: `roll_back` takes a set without them to be gone."""
        for home in self.homes:
            for name in (*(layout.weights_name(kind, episode) for kind in KINDS), layout.scores_name(episode)):
                (home / name).unlink(missing_ok=True)
        (self.folder / layout.scores_name(episode)).unlink(missing_ok=True)


def _actors_in(files: Files) -> list[dict[str, torch.Tensor]]:
    return [torch.load(io.BytesIO(data), weights_only=True) for data in files[:: len(KINDS)]]
