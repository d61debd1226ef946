"""The names in a run folder; making, locking and finding one."""

import errno
import json
import logging
import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from ddpg import __version__, upgrades
from ddpg.common.files import PathLike, as_path, check_format, natural_order, write_atomically
from ddpg.config.yaml_files import plain, yaml_dump
from ddpg.errors import InputError, MissingFileError

log = logging.getLogger("ddpg")

EXPERIMENTS = Path("experiments")
CONFIG = "config.yaml"
MANIFEST = "run.json"
METRICS = "metrics.csv"
FIGURE = "scores.png"
POLICIES = "policies"
RESUME = "resume"
TENSORBOARD = "tensorboard"
MARKER_SUFFIX = ".is_checkpoint"
MARKER = f"latest{MARKER_SUFFIX}"
_RUN_FILES = re.compile(r"(best|last)_(actor|critic)\.pth|checkpoint_(actor|critic)_\d+\.pth|scores_\d+\.pkl")
_ENVIRONMENT_LIBRARIES = ("gymnasium", "mujoco", "box2d", "pettingzoo", "mpe2", "gymnasium-robotics")


def weights_name(kind: str, which: str | int) -> str:
    """`which` is best, last or an episode's number."""
    return f"checkpoint_{kind}_{which}.pth" if isinstance(which, int) else f"{which}_{kind}.pth"


def scores_name(episode: int) -> str:
    return f"scores_{episode}.pkl"


def numbered(folder: Path, pattern: str) -> list[int]:
    """The numbers of the files named like `scores_{}.pkl`, highest first."""
    expression = re.compile(re.escape(pattern).replace(r"\{\}", "(0|[1-9][0-9]*)"))
    names = (file.name for file in folder.iterdir()) if folder.is_dir() else ()
    return sorted((int(match[1]) for name in names if (match := expression.fullmatch(name))), reverse=True)


@cache
def library_versions() -> dict[str, str]:
    versions = {"ddpg": __version__, "python": platform.python_version()}
    for library in ("torch", "numpy", "numba", "llvmlite", *_ENVIRONMENT_LIBRARIES):
        if found := next(iter(metadata.distributions(name=library)), None):
            versions[library] = found.version
    return versions


def write_manifest(folder: Path, run_id: str, mapping: dict[str, str], code: dict[str, str]) -> None:
    manifest = {
        "format": upgrades.RUN_FOLDER,
        "id": run_id,
        "versions": library_versions(),
        "policies": mapping,
        "code": code,
    }
    write_atomically(folder / MANIFEST, json.dumps(manifest, indent=2).encode(), durable=True)


def read_manifest(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged: the weights and the resume state repeat what it says."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    check_format(folder / MANIFEST, version, upgrades.RUN_FOLDER)
    return manifest


def new_folder() -> Path:
    """`experiments/<time>`, with a number added if that is taken."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    EXPERIMENTS.mkdir(exist_ok=True)
    for attempt in count(1):
        with suppress(FileExistsError):
            (folder := EXPERIMENTS / (stamp if attempt == 1 else f"{stamp}_{attempt}")).mkdir()
            break
    return folder


def setup_experiment(cfg: Any) -> str:
    """Make the folder `experiments/<time>/`, and return its path.

    Args:
        cfg: A dict or a `Config`, which becomes the folder's config.yaml.
    """
    content = plain(cfg, "the config")
    folder = new_folder()
    yaml_dump(content, folder / CONFIG)
    return str(folder)


def has_results(folder: Path) -> bool:
    """Whether training has written weights or scores here."""
    return any(_RUN_FILES.fullmatch(file.name) for file in folder.iterdir()) or bool(policy_folders(folder))


def refuse_if_taken(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, but --out names the run's folder")
    if folder.exists() and (has_results(folder) or (folder / CONFIG).exists()):
        raise InputError(
            f"{folder}: already holds a run, or a {CONFIG} that one would replace; "
            "continue it with --resume, or choose another folder"
        )
    for name in (METRICS, FIGURE):
        if (folder / name).exists():
            raise InputError(f"{folder}: holds a {name} that the run would replace; choose another folder")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out. The operating system drops the lock if this one dies."""
    (folder / RESUME).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / RESUME / "lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another process is already training this run") from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (
            errno.ENOLCK,
            errno.ENOTSUP,
            errno.EOPNOTSUPP,
            errno.ENOSYS,
        ):
            raise
        log.warning("%s: this file system has no locks, so take care that no second process trains here.", folder)
    try:
        yield
    finally:
        lock.release()


def policy_folders(folder: Path) -> list[Path]:
    """The folders under `policies/`, with `policy_2` before `policy_10`."""
    children = (folder / POLICIES).iterdir() if (folder / POLICIES).is_dir() else ()
    folders = [child for child in children if child.is_dir() and not child.name.startswith(".")]
    return sorted(folders, key=natural_order)


def find_checkpoint_dir(search_dir: PathLike | None) -> Path | None:
    """The most recently checkpointed folder, or None.

    Args:
        search_dir: The folder to search, at any depth.
    """
    return None if search_dir is None else _newest(as_path(search_dir), _checkpoint_files)


def find_run(path: PathLike | None, resumable: bool = False) -> Path:
    """The run at `path`, or else the newest under it; by default, under `experiments/`."""
    root = EXPERIMENTS if path is None else as_path(path)
    if not root.is_dir() and path is not None:
        raise MissingFileError(f"{path}: no such folder")
    evidence = _resume_files if resumable else _checkpoint_files
    if root.is_dir() and path is not None and (has_results(root) or (resumable and (root / CONFIG).is_file())):
        found: Path | None = root
    else:
        found = _newest(root, evidence)
    if found is None:
        what = "run to resume" if resumable else "run with a checkpoint"
        raise MissingFileError(f"{root}: holds no {what}; train one first, or name its folder")
    read_manifest(found)
    return found


def get_policy_mapping_fn(checkpoint_dir: PathLike | None, num_agents: int) -> Callable[..., str]:
    """A function that deals agents over a run's policies in turn.

    It takes an agent's place in `possible_agents`, or a name such as `agent_2`, and returns its policy's name.

    Args:
        checkpoint_dir: A team's run. Without one that has `policies/`, agent `i` gets `policy_<i>`.
        num_agents: The size of the team that is to play.
    """
    folder = None if checkpoint_dir is None else as_path(checkpoint_dir)
    names = [policy.name for policy in policy_folders(folder)] if folder else []
    known = list(read_manifest(folder).get("policies", ())) if folder else []

    def policy_of(agent_id: Any, *args: Any, **kwargs: Any) -> str:
        if agent_id in known and len(known) == num_agents:
            number = known.index(agent_id)
        elif digits := re.search(r"[0-9]+$", str(agent_id)):
            number = int(digits[0])
        else:
            raise InputError(f"cannot tell the number of agent {agent_id!r}; pass its place in possible_agents")
        return names[number % len(names)] if names else f"policy_{number}"

    return policy_of


def _newest(root: Path, evidence: Callable[[Path, list[str]], list[Path]]) -> Path | None:
    dated = []
    for name, _, files in os.walk(root):
        try:
            times = [file.stat().st_mtime_ns for file in evidence(Path(name), files)]
        except OSError:  # a live run has just replaced the file
            continue
        if times:
            dated.append((max(times), natural_order(Path(name)), Path(name)))
    return max(dated)[2] if dated else None


def _checkpoint_files(folder: Path, files: list[str]) -> list[Path]:
    markers = [folder / name for name in files if name.endswith(MARKER_SUFFIX)]
    if markers or MANIFEST in files or CONFIG not in files:
        return markers
    # Other trainers' folders have no marker: there, a whole set of three files is a checkpoint.
    return [
        folder / scores_name(episode)
        for episode in numbered(folder, "scores_{}.pkl")
        if weights_name("actor", episode) in files and weights_name("critic", episode) in files
    ]


def _resume_files(folder: Path, files: list[str]) -> list[Path]:
    return list((folder / RESUME).glob("state_*"))
