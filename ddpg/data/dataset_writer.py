"""Writing episodes as a Minari data set that is whole after every one.

A crash can corrupt an HDF5 file that is being written. So each episode goes into a spare copy, which then takes
the main file's place by a rename. The old main file becomes the spare, and catches up with the next episode.
"""

import contextlib
import copy
import json
import logging
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg.common.files import as_path, replace, write_atomically
from ddpg.common.imports import import_module
from ddpg.config.paths import minari_root
from ddpg.data.csv_logs import SUFFIXES
from ddpg.data.datasets import FIELDS, FORMAT, MAIN_FILE, METADATA, PLANT
from ddpg.data.episodes import Episode, tracks
from ddpg.data.interfaces import IOContext, OutputWriter
from ddpg.data.ownership import claim
from ddpg.envs.space_json import space_around, space_to_json
from ddpg.errors import InputError

log = logging.getLogger("ddpg")

_MINARI_VERSION = "0.5.0"  # the oldest release with this layout, which all later ones accept


def dataset_folder(ioctx: IOContext) -> Path:
    """The folder that holds the data set's files. Each run of a study has its own."""
    root = as_path(ioctx.config.data.output or ioctx.log_dir)
    if ioctx.worker_index:
        root /= f"worker-{ioctx.worker_index}-v0"
    return root / "data"


def refuse_if_recorded(ioctx: IOContext, setting: str = "--out") -> None:
    """Raise if the output folder already holds a data set. `setting` is how the user named that folder."""
    import_module("h5py", "recording")
    folder = dataset_folder(ioctx)
    if (folder / MAIN_FILE).exists():
        raise InputError(f"{folder.parent}: already holds a data set; name a new folder in {setting}")
    claim(folder, None, (), None)
    if folder.parent.suffix.lower() in SUFFIXES:
        log.warning(
            "%s: will be a folder with a Minari data set. For a table, use record --out FILE.csv.", folder.parent
        )


class DatasetWriter(OutputWriter):
    """Writes episodes as a Minari data set, after any that it already holds.

    Args:
        ioctx: Its `data.output`, or else its `log_dir`, is the data set's folder. Its `output_config` is added to
            the metadata.
    """

    def __init__(self, ioctx: IOContext) -> None:
        super().__init__(ioctx)
        self._h5py = import_module("h5py", "recording")
        self.folder = dataset_folder(ioctx)
        self._main = self.folder / MAIN_FILE
        self._spare = self.folder / ".spare.hdf5"
        self._missing_in_spare: list[tuple[int, Episode]] | None = None  # None if there is no spare
        self._metadata: dict[str, Any] | None = None
        self.episodes = 0
        self._steps = 0
        self.folder.mkdir(parents=True, exist_ok=True)
        if self._main.exists():
            with self._h5py.File(self._main, "r", locking=False) as tree:
                self.episodes = len(tree)
                self._steps = sum(int(tree[name].attrs["total_steps"]) for name in tree)
        with contextlib.suppress(FileNotFoundError):
            self._metadata = json.loads((self.folder / METADATA).read_bytes())
            self._write_metadata()

    def write(self, episode: Episode) -> None:
        """Append an episode. The data set on disk is whole before and after.

        Args:
            episode: A finished one, in the environment's units.
        """
        missing = self._missing_in_spare
        self._missing_in_spare = None  # a failure leaves no trusted spare
        if missing is None:
            self._spare.unlink(missing_ok=True)
            if self._main.exists():
                shutil.copyfile(self._main, self._spare)
        with self._h5py.File(self._spare, "a", track_order=True, locking=False) as tree:
            for number, one in [*(missing or ()), (self.episodes, episode)]:
                steps = _store(tree.create_group(f"episode_{number}"), number, one)
        old = self.folder / ".old.hdf5"
        old.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # without hard links, the spare is copied anew each time
            old.hardlink_to(self._main)
        replace(self._spare, self._main)
        if old.exists():
            replace(old, self._spare)
            self._missing_in_spare = [(self.episodes, copy.deepcopy(episode))]
        self.episodes += 1
        self._steps += steps
        self._metadata = self._metadata or self._describe(episode)
        self._write_metadata()

    def close(self) -> None:
        """Remove the spare copy."""
        self._missing_in_spare = None
        self._spare.unlink(missing_ok=True)

    def _write_metadata(self) -> None:
        counts = {"total_episodes": self.episodes, "total_steps": self._steps}
        size = {"dataset_size": round(self._main.stat().st_size / 1e6, 1)}
        write_atomically(self.folder / METADATA, json.dumps((self._metadata or {}) | counts | size).encode())

    def _describe(self, first: Episode) -> dict[str, Any]:
        """The metadata of a new data set. Spaces that no worker states are taken from the first episode."""
        worker = self.ioctx.worker
        known = getattr(worker, "spaces", None) or {
            track.agent: (space_around(track.observations), space_around(track.actions)) for track in tracks(first)
        }
        metadata = {
            "dataset_id": _dataset_id(self.folder.resolve().parent),
            **self.ioctx.output_config,
            "data_format": "hdf5",
            "jpeg_encoding": False,
            "minari_version": _MINARI_VERSION,
            "ddpg_format": FORMAT,
        }
        for index, key in enumerate(("observation_space", "action_space")):
            each = [(agent, own[index]) for agent, own in known.items()]
            metadata[key] = json.dumps(space_to_json(spaces.Dict(each) if first.agents else each[0][1]))
        if first.agents:
            metadata["ddpg_agents"] = list(known)
        elif spec := getattr(worker, "env_spec", None):
            metadata["env_spec"] = spec
        if note := getattr(worker, "plant_note", None):
            metadata[PLANT] = note.model_dump()
        return metadata


def _dataset_id(home: Path) -> str:
    """The id by which Minari would load the data set in this folder."""
    root = minari_root().resolve()
    name = home.relative_to(root).as_posix() if root in home.parents else home.name
    name = re.sub(r"[^-\w/]", "-", name)
    return name if re.search(r"-v\d+$", name) else f"{name}-v0"


def _store(group: Any, number: int, episode: Episode) -> int:
    """Write an episode into its HDF5 group, and return its length."""
    steps = 0
    for track in tracks(episode):
        is_last = np.arange(len(track.rewards)) == len(track.rewards) - 1
        truncated = track.truncated or not track.terminated
        columns = (track.observations, track.actions, track.rewards.astype(np.float64))
        for name, values in zip(FIELDS, (*columns, is_last & track.terminated, is_last & truncated), strict=True):
            _put(group, f"{name}/{track.agent}" if episode.agents else name, values)
        steps = max(steps, track.start + len(track.rewards))
    if episode.states is not None:
        group["states"] = episode.states
    group.create_group("infos")
    group.attrs["id"] = number
    group.attrs["total_steps"] = steps
    if episode.starts:
        group.attrs["starts"] = json.dumps(episode.starts)
    return steps


def _put(group: Any, name: str, values: Any) -> None:
    """Write an array, or a dict or tuple of arrays, as Minari lays them out."""
    if isinstance(values, tuple):
        values = {f"_index_{index}": part for index, part in enumerate(values)}
    if isinstance(values, dict):
        for key, part in values.items():
            _put(group, f"{name}/{key}", part)
    else:
        group[name] = np.asarray(values)
