"""The base classes of readers and writers, and the context that they are built from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ddpg.common.files import PathLike
from ddpg.config import Config, ConfigSource, load_config
from ddpg.data.episodes import Episode


class IOContext:
    """The settings and the run that a reader or writer is built from.

    Args:
        log_dir: The run's folder; by default the working directory.
        config: Anything that `load_config` takes. Readers and writers use its `data` section.
        worker_index: 0 in a run of its own. It tells the runs of a study apart.
        worker: What a run offers to its readers and writers, such as its spaces and sampler; None outside a run.
    """

    def __init__(
        self, log_dir: PathLike | None = None, config: ConfigSource = None, worker_index: int = 0, worker: Any = None
    ) -> None:
        self.log_dir = str(Path.cwd()) if log_dir is None else log_dir
        if config is None:
            config = {"data": {"actions_in_input_normalized": worker is None}}
        self.config = config if isinstance(config, Config) else load_config(config).thawed()
        self.worker_index = worker_index
        self.worker = worker

    @property
    def input_config(self) -> dict[str, Any]:
        """The setting `data.input_config`."""
        return self.config.data.input_config

    @property
    def output_config(self) -> dict[str, Any]:
        """The setting `data.output_config`."""
        return self.config.data.output_config

    def default_sampler_input(self) -> "InputReader | None":
        """The worker's live sampler, whose episodes are played by the policy as it learns."""
        return self.worker.sampler_input(self) if hasattr(self.worker, "sampler_input") else None


class InputReader:
    """The base of a reader: a subclass yields episodes from `__iter__`.

    It may set the attributes below, also while it reads.

    Args:
        ioctx: Its `input_config` holds the reader's own options.
    """

    observation_space: Any = None  # for a team, a dict by agent; likewise the next
    action_space: Any = None
    names: tuple[Sequence[str], Sequence[str]] = ((), ())  # of one agent's flat observations, and of its actions
    actions_normalized: bool | None = None  # whether actions are on the [-1, 1] scale, if it knows
    ends_are_ambiguous = False  # whether `terminated` may also stand for a time limit

    def __init__(self, ioctx: IOContext) -> None:
        self.ioctx = ioctx

    def __iter__(self) -> Iterator[Episode]:
        raise NotImplementedError


class OutputWriter:
    """The base of a writer: a subclass stores each episode in `write`.

    Args:
        ioctx: Its `output_config` holds the writer's own options.
    """

    def __init__(self, ioctx: IOContext) -> None:
        self.ioctx = ioctx

    def write(self, episode: Episode) -> None:
        """Store one finished episode.

        Args:
            episode: Its observations and actions are in the environment's units.
        """
        raise NotImplementedError

    def close(self) -> None:
        """Finish writing. It is called once, when the run ends for any reason that it can notice."""
