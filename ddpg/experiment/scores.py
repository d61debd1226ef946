"""Reading the scores of runs and score files."""

import csv
import io
import logging
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.errors import DamagedFileError, InputError, MissingFileError
from ddpg.experiment import folder as layout
from ddpg.experiment.metrics import AGENT_PREFIX
from ddpg.experiment.pickles import pkl_load
from ddpg.files import PathLike, as_path

log = logging.getLogger("ddpg")


@dataclass
class Scores:
    path: Path
    values: np.ndarray  # (episode,)
    by_agent: dict[str, np.ndarray] = field(default_factory=dict)
    successes: np.ndarray | None = None  # (episode,) of 1 and 0
    unit: str = "episode"


def read_scores(path: PathLike | None) -> Scores:
    """A score file or a run; None is the newest run."""
    if path is not None and not as_path(path).is_dir():
        return Scores(as_path(path), _episode_scores(pkl_load(path), path))
    run = layout.find_run(path)
    failure: InputError = MissingFileError(f"{run}: holds no scores yet, as no episode has ended")
    for episode in layout.numbered(run, "scores_{}.pkl"):
        try:
            values = read_scores(run / layout.scores_name(episode)).values
        except DamagedFileError as error:
            log.warning("%s. Trying the checkpoint before.", error)
            failure = error
        else:
            columns = {name: column[: len(values)] for name, column in _metric_columns(run, "score").items()}
            agents = {
                name.removeprefix(AGENT_PREFIX): columns[name] for name in columns if name.startswith(AGENT_PREFIX)
            }
            return Scores(run, values, agents, columns.get("success"))
    if len(returns := _metric_columns(run, "evaluation_return").get("evaluation_return", ())):
        return Scores(run, np.array(returns), unit="evaluation")  # an offline run has no episodes
    raise failure


def _episode_scores(data: Any, path: PathLike) -> np.ndarray:
    """An episode with a score for each agent counts by their mean."""
    if not _is_sequence(data) or not len(data):
        found = "no scores" if _is_sequence(data) else f"a {type(data).__name__}"
        raise InputError(f"{path}: holds {found}, but should hold a list with a score for each episode")
    scores = np.empty(len(data))
    for episode, entry in enumerate(data):
        numbers = (np.ravel(entry) if isinstance(entry, np.ndarray) else entry) if _is_sequence(entry) else [entry]
        if not len(numbers) or not all(map(_is_score, numbers)):
            raise InputError(f"{path}: the score of episode {episode + 1} is not a finite number")
        scores[episode] = sum(map(float, numbers)) / len(numbers)
    return scores


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | deque) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_score(value: Any) -> bool:
    value = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    return isinstance(value, int | float) and abs(value) < 1e100


def _metric_columns(run: Path, having: str) -> dict[str, np.ndarray]:
    """The columns that are used in the rows `having` that one; none if metrics.csv cannot be read."""
    try:
        table = csv.DictReader(io.StringIO((run / layout.METRICS).read_text("utf-8-sig")))
        rows = [row for row in table if row[having]]
        used = [name for name in table.fieldnames or () if any(row[name] for row in rows)]
        return {name: np.array([float(row[name] or 0) for row in rows]) for name in used}
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        return {}
