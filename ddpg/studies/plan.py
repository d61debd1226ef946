"""What a study is to run, given what its folder holds already."""

import json
import re
import shutil
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ddpg import upgrades
from ddpg.common.imports import import_object
from ddpg.config import FrozenConfig, load_config
from ddpg.config.schema import PID
from ddpg.config.yaml_files import plain
from ddpg.envs.kinds.building import kind_of
from ddpg.envs.plant import open_plant
from ddpg.envs.spaces import images_of
from ddpg.errors import InputError
from ddpg.learning.hardware import wants_gpu
from ddpg.runs.folder import EXPERIMENTS, MANIFEST, read_manifest
from ddpg.runs.own_code import edited_since
from ddpg.runs.references import named_modules
from ddpg.runs.study_index import Index, Variant, run_folder
from ddpg.studies.jobs import Job
from ddpg.studies.variants import Entry

# They do not change what a run computes, so a study may go on with other values.
_FREE_KEYS = ("seed", "device", "threads", "tensorboard")


def default_folder(entries: Sequence[Entry], space: object) -> Path:
    """Named after what is studied, so that the same command finds it again, under any names."""
    identity = plain([[[entry.config.stated(), entry.parcel.fingerprint] for entry in entries], space])
    return EXPERIMENTS / f"study_{zlib.crc32(json.dumps(identity, sort_keys=True).encode()):08x}"


def as_stored(config: FrozenConfig) -> dict[str, Any]:
    return {key: value for key, value in config.stored().items() if key != "seed"}


def continuing(stored: dict[str, Any], config: FrozenConfig) -> tuple[FrozenConfig, list[str]]:
    """The config with which to go on from one that a study stored, and the settings in which the two differ."""
    before = load_config({key: value for key, value in stored.items() if key != "seed"}).values()
    config = config.with_defaults({key: before[key] for key in upgrades.defaults_of(stored["format"], config.env.id)})
    now = config.values()
    return config, [
        f"{key} {before[key]} to {now[key]}" for key in now if before[key] != now[key] and key not in _FREE_KEYS
    ]


def enter(study: Path, index: Index, entries: Sequence[Entry]) -> None:
    """Give each entry its place in the index, and refuse one whose place holds other results."""
    index.variants = _renamed(index.variants, entries)
    for entry in entries:
        slug = re.sub(r"[^A-Za-z0-9]+", "-", entry.name).strip("-")[:50]
        folder = f"{len(index.variants)}_{slug}"
        fresh = Variant(folder=folder, config=as_stored(entry.config), fingerprint=entry.parcel.fingerprint)
        stored = index.variants.setdefault(entry.name, fresh)
        if changes := continuing(stored.config, entry.config)[1]:
            raise InputError(f"{study}: holds a study with other settings ({'; '.join(changes)}); choose another --out")
        if stored.fingerprint != entry.parcel.fingerprint:
            raise InputError(
                f"{study}: holds results of {entry.name} before an edit of the classes or functions that it was "
                "given from Python; choose another out"
            )


def _renamed(stored: dict[str, Variant], entries: Sequence[Entry]) -> dict[str, Variant]:
    """The stored variants, under the names that they are now asked for by, so that a new name trains nothing."""
    asked = {entry.name: _identity(as_stored(entry.config), entry.parcel.fingerprint) for entry in entries}
    held = {name: _identity(variant.config, variant.fingerprint) for name, variant in stored.items()}
    unclaimed = {identity: name for name, identity in held.items() if asked.get(name) != identity}
    new_names = {
        unclaimed.pop(identity): name
        for name, identity in asked.items()
        if held.get(name) != identity and identity in unclaimed
    }
    renamed = {new_names.get(name, name): variant for name, variant in stored.items()}
    return renamed if len(renamed) == len(stored) else stored  # no variant may lose its place to another


def _identity(config: dict[str, Any], fingerprint: str) -> str:
    return json.dumps(plain([config, fingerprint]))


def unseen_episodes(entries: Sequence[Entry], task: str) -> int:
    """How many judge each run on a task. They are the same for all variants, or their luck would decide the ranking."""
    return max(entry.config.evaluation.episodes for entry in entries if entry.task == task)


def add_jobs(study: Path, index: Index, entry: Entry, seeds: int, episodes: int) -> list[Job]:
    """The jobs of an entry that is in the index. New ones are added to it, each with a worker index of its own."""
    taken = sum(len(variant.worker_indices) for variant in index.variants.values())
    variant = index.variants[entry.name]
    config, _ = continuing(variant.config, entry.config)
    jobs = []
    for seed in range(config.seed, config.seed + seeds):
        if seed not in variant.worker_indices:
            taken += 1
            variant.worker_indices[seed] = taken
        folder = run_folder(study, variant, seed)
        jobs.append(Job(config.changed({"seed": seed}), folder, variant.worker_indices[seed], episodes, entry.parcel))
    return jobs


def edited_code(study: Path) -> list[str]:
    """The user's files that have changed since any of its runs."""
    runs = (file.parent for pattern in (f"runs/*/*/{MANIFEST}", f"trials/*/{MANIFEST}") for file in study.glob(pattern))
    recorded = {json.dumps(read_manifest(run).get("code", {})) for run in runs}
    return sorted({name for code in recorded for name in edited_since(json.loads(code))})


def check_names(configs: Iterable[FrozenConfig], is_local: bool) -> None:
    """Refuse a class or a plant that cannot be found. A cluster's workers may have modules that this machine lacks."""
    for config in configs:
        if is_local or not named_modules(config):
            for key in ("agent.update", "model.actor", "model.critic", "training.teacher"):
                if (name := config.values()[key]) and name != PID:
                    import_object(name, key)
            if config.env.id:
                kind_of(config.env)


def may_use_gpu(config: FrozenConfig) -> bool:
    """Whether its runs would take a GPU, asked without starting CUDA in this process."""
    if config.device != "auto" or not shutil.which("nvidia-smi"):
        return config.device.startswith("cuda")
    return wants_gpu(config, has_images=False) or wants_gpu(config, _has_images(config))


def _has_images(config: FrozenConfig) -> bool:
    if not config.env.id:
        return False
    try:
        with open_plant(config.env, control=config.control) as plant:
            return any(images_of(spaces.observation) for spaces in plant.spaces.values())
    except InputError:  # its runs will say so
        return False
