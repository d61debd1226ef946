"""Where the data that a config names lies."""

import os
from pathlib import Path

from ddpg.config.schema import SAMPLER, Config, is_import_path
from ddpg.files import as_path


def minari_root() -> Path:
    return as_path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets")


def anchor_paths(config: Config) -> None:
    """Make the paths of data absolute, so that the run resumes from any working directory."""

    def anchored(text: str) -> str:
        is_path = text != SAMPLER and not is_import_path(text) and not (minari_root() / text).exists()
        return str(as_path(text).absolute()) if is_path else text

    data = config.data
    if isinstance(data.input, str):
        data.input = anchored(data.input)
    else:
        for entry in data.input:
            entry.source = anchored(entry.source)
    if data.output and not is_import_path(data.output):
        data.output = str(as_path(data.output).absolute())
