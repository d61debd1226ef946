"""Reading Minari's data sets, and ours, which are the same for one agent. Their `env_spec` is never built."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image
from pydantic import BaseModel

from ddpg.common import limits
from ddpg.common.descriptions import parse_description
from ddpg.common.files import check_format, require_size
from ddpg.common.imports import import_module
from ddpg.config.schema import Positive
from ddpg.data.episodes import Episode
from ddpg.data.files import FileReader, check_hdf5, naming
from ddpg.envs.space_json import space_from_json
from ddpg.envs.wrapper_notes import Note
from ddpg.errors import InputError

FORMAT = 1
METADATA = "metadata.json"
MAIN_FILE = "main_data.hdf5"
FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")
PLANT = "ddpg_plant"  # the key of a `PlantNote` in the metadata


class PlantNote(BaseModel):
    """What makes a data set a plant's log: the names of its observations and actions, their units, and its step."""

    names: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    wrappers: list[Note] = []
    step_seconds: Positive | None = None  # of the bare plant
    stated_step_seconds: Positive | None = None  # `control.step_seconds`


class DatasetReader(FileReader):
    """Reads Minari data sets. Its `files` are their metadata files."""

    actions_normalized = False
    note = PlantNote()  # of the data set that is being read

    def read_file(self, file: Path) -> Iterator[Episode]:
        require_size(file, limits.FILE_BYTES)
        metadata = json.loads(file.read_bytes())
        check_format(file, metadata.get("ddpg_format", FORMAT), FORMAT)
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise InputError(f"{file}: does not state its spaces, and its env_spec is not run to find them")
        observation_space = space_from_json(parse_description(metadata["observation_space"], file))
        action_space = space_from_json(parse_description(metadata["action_space"], file))
        self.note = PlantNote(**metadata.get(PLANT, {}))
        self.names = self.note.names
        agents = metadata.get("ddpg_agents", [])
        self.observation_space = dict(observation_space) if agents else observation_space
        self.action_space = dict(action_space) if agents else action_space
        if metadata.get("data_format", "hdf5") != "hdf5":
            yield from _read_with_minari(file)
            return
        main = file.with_name(MAIN_FILE)
        with naming(str(main)), import_module("h5py", str(file)).File(main, "r", locking=False) as tree:
            names = sorted((name for name in tree if name.startswith("episode_")), key=lambda name: int(name[8:]))
            if len(names) < metadata.get("total_episodes", 0):
                raise InputError(f"{main}: has {len(names)} episodes, but should have {metadata['total_episodes']}")
            for name in names:
                check_hdf5(self, main, tree[name])
                yield _episode(tree[name], observation_space, agents, f"{main}, {name}")


def _episode(group: Any, observation_space: spaces.Space[Any], agents: list[str], origin: str) -> Episode:
    episode = Episode(
        observations=_load(group["observations"], observation_space),
        actions=_load(group["actions"]),
        rewards=_load(group["rewards"]),
        terminated=_last(_load(group["terminations"])),
        truncated=_last(_load(group["truncations"])),
        origin=origin,
    )
    if agents:
        episode.agents = [agent for agent in agents if agent in episode.rewards]
        episode.starts = json.loads(group.attrs.get("starts", "{}"))
        if "states" in group:
            episode.states = group["states"][()]
    return episode


def _load(node: Any, space: Any = None) -> Any:
    """An HDF5 node as an array, or as a dict or tuple of arrays."""
    if isinstance(space, spaces.Tuple):
        return tuple(_load(node[f"_index_{index}"], part) for index, part in enumerate(space))
    if hasattr(node, "keys"):
        return {key: _load(node[key], space[key] if space else None) for key in node}
    values = node[()]
    if isinstance(space, spaces.Box) and len(space.shape) > 1 and values.ndim <= 2:  # Minari's JPEG frames
        frames = [np.array(Image.open(io.BytesIO(frame.tobytes()), formats=["JPEG"])) for frame in values]
        return np.reshape(frames, (-1, *space.shape))
    return values


def _last(flags: Any) -> Any:
    """The last of an episode's flags; for a team, by agent."""
    if isinstance(flags, dict):
        return {agent: _last(own) for agent, own in flags.items()}
    return bool(np.any(flags[-1:]))


def _read_with_minari(file: Path) -> Iterator[Episode]:
    """The episodes of a data set in the arrow or parquet format."""
    import_module("pyarrow", str(file))
    for data in import_module("minari", str(file)).MinariDataset(file.parent):
        ends = _last(data.terminations), _last(data.truncations)
        yield Episode(data.observations, data.actions, data.rewards, *ends, origin=f"{file.parent}, episode {data.id}")
