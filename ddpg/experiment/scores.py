"""Reading the scores of runs and score files."""

import csv
import io
import logging
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.cells import decimal_mark, is_comment, to_number
from ddpg.config.yaml_files import decode
from ddpg.errors import DamagedFileError, InputError, MissingFileError
from ddpg.experiment import folder as layout
from ddpg.experiment.metrics import AGENT_PREFIX
from ddpg.experiment.pickles import pkl_load
from ddpg.files import PathLike, as_path, read_bytes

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
    if as_path(path).suffix.lower() == ".csv" or decode(data[:20]).startswith("#{"):
        return [score for _, score in _table_scores(path)]
    if data.startswith((b"PK", b"[", b"{")):
        raise InputError(f"{path}: is not a score pickle, an .npy file or a monitor file, which are what plot reads")
    content = pkl_load(path)
    names = [name for name in _SCORE_NAMES if name in content] if isinstance(content, dict) else []
    return content[names[0]] if names else content


def _table_scores(path: PathLike) -> list[tuple[float, float]]:
    """Each episode's time and score, from a Stable-Baselines3 monitor file or a metrics.csv."""
    lines, start = list(enumerate(decode(read_bytes(path)).splitlines(), start=1)), 0.0
    if lines and (found := re.search(r"t_start\W+([0-9]+(\.[0-9]+)?)", lines[0][1])):
        start = float(found[1])
    episodes: list[tuple[float, float]] = []
    header: list[str] = []
    for number, line in lines:
        if not header:
            separator = max(",;\t|", key=line.count)
        cells = [
            cell.strip().lower()
            for cell in next(csv.reader([line[:10_000].replace("\0", "")], delimiter=separator), [])
        ]
        if not header and ({"r", "l"} <= set(cells) or {"score", "step"} <= set(cells)):
            header = cells
        elif header and any(cells) and cells != header and not is_comment(cells[0]):
            row = dict(zip(header, cells, strict=False))
            try:
                if len(cells) < len([name for name in header if name]) or any(cells[len(header) :]):
                    raise ValueError
                if row.get("score") != "":  # an evaluation's row has none
                    texts = (row.get("r") or row["score"], row.get("t") or "0")
                    score, time = (to_number(text, decimal_mark(text) or ".") for text in texts)
                    episodes.append((start + time, score))
            except (ValueError, KeyError):
                raise DamagedFileError(
                    f"{path}:{number}: {line[:60]!r} is cut off, or has no number for the score"
                ) from None
    if not header:
        raise InputError(f"{path}: is neither a monitor file, with the columns r and l, nor a metrics.csv")
    return episodes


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


def metric_columns(run: Path, having: str) -> dict[str, np.ndarray]:
    """The columns that are used in the rows `having` that one; none if metrics.csv cannot be read."""
    try:
        table = csv.DictReader(io.StringIO((run / layout.METRICS).read_text("utf-8-sig")))
        rows = [row for row in table if row[having]]
        used = [name for name in table.fieldnames or () if any(row[name] for row in rows)]
        return {name: np.array([float(row[name] or 0) for row in rows]) for name in used}
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        return {}
