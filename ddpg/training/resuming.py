"""What may differ between the two halves of a resumed run."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ddpg.config import Config, ConfigSource, load_config
from ddpg.config.reading import as_overrides
from ddpg.config.schema import settings, sources_of
from ddpg.config.yaml_files import load_cfg
from ddpg.errors import InputError
from ddpg.experiment.folder import CONFIG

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
    "tensorboard",
    "env.vectorization",
)


def resumed_config(
    folder: Path, saved: Mapping[str, Any] | None, source: ConfigSource, overrides: Sequence[str]
) -> Config:
    """The run's config with the changes asked for: by `source`, by `overrides`, or by editing its file."""
    before = load_config(folder / CONFIG if saved is None else saved)
    if isinstance(source, Mapping):
        overrides, source = [*as_overrides(source), *overrides], None
    if source is None:
        source = folder / CONFIG
        try:
            if not load_cfg(source):
                raise InputError(f"{source}: is empty")
            load_config(source)
        except InputError as error:
            log.warning("%s\nUsing the settings in the resume state instead.", error)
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
            + f"\nA resume may change only {', '.join(CHANGEABLE)}."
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
