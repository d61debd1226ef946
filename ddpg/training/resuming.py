"""What may differ between the two halves of a resumed run."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ddpg.config import Config, ConfigSource, load_config
from ddpg.config.reading import as_overrides
from ddpg.config.schema import settings, sources_of
from ddpg.config.yaml_files import decode, load_cfg
from ddpg.errors import InputError
from ddpg.experiment.folder import CONFIG, FIGURE, METRICS, RESUME, has_results
from ddpg.files import read_bytes

log = logging.getLogger("ddpg")

CHANGEABLE = (
    "training.steps",
    "training.episodes",
    "training.minutes",
    "training.target_return",
    "evaluation.every_steps",
    "evaluation.episodes",
    "checkpoint.every_episodes",
    "checkpoint.keep",
    "device",
    "backend",
    "threads",
    "cuda_graph",
    "tensorboard",
    "env.vectorization",
)


def require_resumable(folder: Path) -> None:
    """Without a state, only a folder with nothing to lose starts again: one with just a run's complete config."""
    if any((folder / RESUME).glob("state_*")):
        return
    if has_results(folder):
        raise InputError(f"{folder}: holds no resume state; start a new run from its weights with --actor {folder}")
    is_complete = load_cfg(folder / CONFIG) == load_config(folder / CONFIG).model_dump()
    if not is_complete or any((folder / name).exists() for name in (METRICS, FIGURE)):
        raise InputError(f"{folder}: is not a run's folder; to train on its config, use --config {folder / CONFIG}")


def resumed_config(
    folder: Path, saved: Mapping[str, Any] | None, source: ConfigSource, overrides: Sequence[str]
) -> Config:
    """The run's config with the changes asked for: by `source`, by `overrides`, or by editing its file."""
    before = load_config(folder / CONFIG if saved is None else saved)
    if isinstance(source, Mapping):
        overrides, source = [*as_overrides(source), *overrides], None
    if source is None:
        source = folder / CONFIG
        if not source.exists() or not (text := decode(read_bytes(source))).strip() or "\0" in text:
            log.warning("%s is missing or damaged; using the settings in the resume state.", source)
            source = before
    config = load_config(source, overrides)
    old, new = settings(before), settings(config)
    if before.env.id is None:  # a factory stands in for it
        config.env.id = new["env.id"] = None
    if [share for _, share in sources_of(before)] == [share for _, share in sources_of(config)]:
        new["data.input"] = old["data.input"]  # data may move; the caller checks that it is the same
    if before.data.output and config.data.output:
        new["data.output"] = old["data.output"]
    refused = [key for key in old if old[key] != new[key] and key not in CHANGEABLE]
    if refused:
        lines = [f"{key} cannot change in mid-run (from {old[key]} to {new[key]})" for key in refused]
        raise InputError(
            "\n".join(lines)
            + f"\nA resume may change only {', '.join(CHANGEABLE)}, and where recorded data is."
            + f"\nFor anything else, start a new run from this one's weights with --actor {folder}"
        )
    return config


def note_differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Say so if the arithmetic may differ from that of the run's first half."""
    changes = [
        f"{name} {before[name]} to {now[name]}" for name in before if now.get(name, before[name]) != before[name]
    ]
    if changes:
        log.warning("Changed: %s. The run will not be bit-identical to an unbroken one.", ", ".join(changes))
