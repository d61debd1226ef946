"""Reading the scores of runs and score files."""

import io
import logging
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.common.files import PathLike, as_path, read_bytes, read_text
from ddpg.common.pickles import pkl_load
from ddpg.common.tables import Table
from ddpg.errors import DamagedFileError, InputError, MissingFileError
from ddpg.runs import folder as layout
from ddpg.runs.metrics import AGENT_PREFIX, metric_columns

log = logging.getLogger("ddpg")

_SCORE_NAMES = ("scores", "returns", "rewards", "episode_rewards")


@dataclass
class Scores:
    path: Path
    values: np.ndarray  # (episode,)
    by_agent: dict[str, np.ndarray] = field(default_factory=dict)
    successes: np.ndarray | None = None  # (episode,) of 1 and 0
    unit: str = "episode"
    band: np.ndarray | None = None  # (2, episode): the lowest and highest of a study's seeds


def read_scores(path: PathLike | None) -> Scores:
    """A score file or a run; None is the newest run."""
    if path is not None and not as_path(path).is_dir():
        return Scores(as_path(path), _episode_scores(_file_content(path), path))
    if path is not None and (monitors := sorted(as_path(path).glob("*monitor.csv"))):
        episodes = sorted(row for monitor in monitors for row in _table_scores(monitor))
        return Scores(as_path(path), _episode_scores([score for _, score in episodes], path))
    run = layout.find_run(path)
    failure: InputError = MissingFileError(f"{run}: holds no scores, as no episode or evaluation has ended")
    for episode in layout.numbered(run, "scores_{}.pkl"):
        try:
            values = read_scores(run / layout.scores_name(episode)).values
        except DamagedFileError as error:
            log.warning("%s. Trying the checkpoint before.", error)
            failure = error
        else:
            columns = {name: column[: len(values)] for name, column in metric_columns(run, "score").items()}
            agents = {
                name.removeprefix(AGENT_PREFIX): columns[name] for name in columns if name.startswith(AGENT_PREFIX)
            }
            return Scores(run, values, agents, columns.get("success"))
    if len(returns := metric_columns(run, "evaluation_return").get("evaluation_return", ())):
        return Scores(run, np.array(returns), unit="evaluation")  # an offline run has no episodes
    raise failure


def _file_content(path: PathLike) -> Any:
    """A pickle, an .npy file or a table, told apart by their content."""
    data = read_bytes(path)
    if data.startswith(b"\x93NUMPY"):
        try:
            return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        except Exception as error:
            raise DamagedFileError(f"{path}: is damaged, or holds objects and not numbers ({error!s:.100})") from None
    if as_path(path).suffix.lower() == ".csv" or read_text(path, 20).startswith("#{"):
        return [score for _, score in _table_scores(path)]
    if data.startswith((b"PK", b"[", b"{")):
        raise InputError(f"{path}: is not a score pickle, an .npy file or a monitor file, which are what plot reads")
    content = pkl_load(path)
    names = [name for name in _SCORE_NAMES if name in content] if isinstance(content, dict) else []
    return content[names[0]] if names else content


def _table_scores(path: PathLike) -> list[tuple[float, float]]:
    """Each episode's time and score, from a Stable-Baselines3 monitor file or a metrics.csv."""
    table = Table(path, ["r", "l", "score", "step"])
    if not any(table.has(score) and table.has(other) for score, other in (("r", "l"), ("score", "step"))):
        raise InputError(f"{path}: is neither a monitor file, with the columns r and l, nor a metrics.csv")
    places = [table.place_of(name) for name in ("r" if table.has("r") else "score", "t") if table.has(name)]
    # In a metrics.csv, an evaluation's row has no score.
    rows = list(table.rows(range(len(table.header))))
    rows = [row for row in rows if row[1] != table.header and (row[1][places[0]] or table.has("r"))]
    decimal = table.find_decimal_mark(rows, places, "save it with commas between cells and points in numbers")
    numbers = [
        [table.number(row, cells, place, decimal) for place in places if place == places[0] or cells[place]]
        for row, cells in rows
    ]
    start = re.search(r"t_start\W+([0-9]+(\.[0-9]+)?)", table.lines[0])
    return [(sum(time) + (float(start[1]) if start else 0), score) for score, *time in numbers]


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
    if (width := max(len(entry) if _is_sequence(entry) else 1 for entry in data)) > 1:
        log.warning("%s: read as %s episodes of %s agents, which count by their mean.", path, len(data), width)
    return scores


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | deque) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_score(value: Any) -> bool:
    value = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    return isinstance(value, int | float) and abs(value) < 1e100
