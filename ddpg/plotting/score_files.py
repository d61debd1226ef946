"""Reading the scores of runs and score files."""

import io
import logging
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.common import limits
from ddpg.common.files import PathLike, as_path, read_bytes, require_size
from ddpg.common.formats import require_format
from ddpg.common.pickles import pkl_load
from ddpg.common.words import count
from ddpg.errors import DamagedFileError, InputError, MissingFileError
from ddpg.plotting.score_tables import counts_up, monitor_scores, record_scores, text_scores
from ddpg.runs import folder as layout
from ddpg.runs.metrics import AGENT_PREFIX, metric_columns

log = logging.getLogger("ddpg")

_SCORE_NAMES = ("scores", "returns", "rewards", "episode_rewards", "results")
_LOG_FILES = ("evaluations.npz", "progress.csv", "progress.json", "progress.txt")
_MOST_AGENTS = 20  # in a file with fewer episodes than that
_LARGEST = 1e100
_RECENT_TIME = 1.2e9  # seconds since 1970, as TensorBoard's rows begin


@dataclass
class Scores:
    """One curve of scores, and the run or file that it came from."""

    path: Path
    values: np.ndarray  # (episode,), with NaN for a gap
    by_agent: dict[str, np.ndarray] = field(default_factory=dict)
    successes: np.ndarray | None = None  # (episode,) of 1 and 0
    unit: str = "episode"
    band: np.ndarray | None = None  # (2, episode): the lowest and highest of a study's seeds


def read_scores(path: PathLike | None) -> Scores:
    """The scores of a score file, of a run, or of another trainer's folder. None stands for the newest run."""
    if path is None:
        return _run_scores(layout.find_run(None))
    folder = as_path(path)
    if not folder.is_dir():
        return _noting_gaps(_file_scores(path))
    if monitors := sorted(folder.glob("*monitor.csv")):
        episodes = sorted((row for monitor in monitors for row in monitor_scores(monitor)), key=itemgetter(0))
        return _noting_gaps(Scores(folder, _episode_scores([score for _, score in episodes], path)))
    for name in _LOG_FILES:
        if (folder / name).is_file():
            return read_scores(folder / name)
    return _run_scores(layout.find_run(path))


def _noting_gaps(scores: Scores) -> Scores:
    gaps = np.flatnonzero(np.isnan(scores.values))
    if len(gaps) == len(scores.values):
        raise InputError(f"{scores.path}: none of its scores is a finite number")
    if len(gaps):
        log.warning(
            "%s: has no finite score for %s, the first being number %s. The curve has a gap there.",
            scores.path,
            count(len(gaps), scores.unit),
            gaps[0] + 1,
        )
    return scores


def _run_scores(run: Path) -> Scores:
    """A run's newest scores that can be read, or else its evaluations."""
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
    returns = metric_columns(run, "evaluation_return").get("evaluation_return", ())
    if len(returns):  # an offline run has no episodes
        return _noting_gaps(Scores(run, _episode_scores(returns, run), unit="evaluation"))
    raise failure


def _file_scores(path: PathLike) -> Scores:
    content, unit = _content(path)
    key = None
    if isinstance(content, dict):
        key = _score_key(content, path)
        content = content[key]
    limits.require_within(limits.SCORES, _size_of(content), "scores", path)
    if key == "results":  # Stable-Baselines3's evaluations, a row of returns for each
        return Scores(as_path(path), _episode_scores(content, path, says_width=False), unit="evaluation")
    if _is_sequence(content) and len(content) and all(isinstance(row, dict) for row in content):
        content, unit = record_scores(path, list(content))
    return _of_rows(content, path) or Scores(as_path(path), _episode_scores(content, path), unit=unit)


def _size_of(content: Any) -> int:
    """The numbers in a list of scores, or of rows of them."""
    if isinstance(content, np.ndarray) and content.dtype != object:
        return max([content.size, *content.shape])
    if not _is_sequence(content):
        return 0
    return sum(row.size if isinstance(row, np.ndarray) else len(row) if _is_sequence(row) else 1 for row in content)


def _score_key(content: dict[Hashable, object], path: PathLike) -> Hashable:
    """The key under which a dict holds its scores."""
    for name in _SCORE_NAMES:
        if name in content:
            return name
    if len(content) == 1:
        return next(iter(content))
    keys = ", ".join(map(str, content))
    raise InputError(f"{path}: holds a dict with none of the keys {', '.join(_SCORE_NAMES)}, but {keys:.200}")


def _content(path: PathLike) -> tuple[Any, str]:
    """What a file holds, and what each of its scores is the score of."""
    kind = require_format(path, "a file of scores", "npy", "npz", "text", "excel", "pickle", "torch")
    require_size(path, limits.FILE_BYTES)
    if kind in ("npy", "npz"):
        return _arrays(path), "episode"
    if kind in ("text", "excel") or (kind is None and as_path(path).suffix.lower() == ".csv"):
        return text_scores(path)
    if kind == "torch":
        return _torch_content(path), "episode"
    return pkl_load(path), "episode"


def _torch_content(path: PathLike) -> Any:
    """The list of scores in a torch file."""
    import torch  # it takes a while to import

    from ddpg.weights.torch_files import open_torch_file

    content = open_torch_file(path).content
    if isinstance(content, dict):
        content = next((content[name] for name in _SCORE_NAMES if name in content), None)
    if not isinstance(content, list | torch.Tensor):
        raise InputError(f"{path}: is a torch file without a list of scores. If it holds weights, give it as --actor")

    def plain(value: Any) -> Any:
        return value.detach().double().numpy() if isinstance(value, torch.Tensor) else value

    return list(map(plain, content)) if isinstance(content, list) else plain(content)


def _of_rows(content: Any, path: PathLike) -> Scores | None:
    """The scores in rows of (step, score) or in whole curves. None if the rows are episodes of several agents."""
    if not (_is_sequence(content) and len(content) and all(map(_is_sequence, content))):
        return None
    if len(set(map(len, content))) > 1 or not all(_is_score(value) for row in content for value in row):
        return None
    rows = np.array([list(map(_score, row)) for row in content])
    curves, width = rows.shape
    if (width == 2 and counts_up(rows[:, 0].tolist())) or (width == 3 and rows[:, 0].min() > _RECENT_TIME):
        log.warning("%s: read as rows of %s and score.", path, "time, step" if width == 3 else "step")
        return Scores(as_path(path), rows[:, -1], unit="row")
    if width <= max(_MOST_AGENTS, curves):
        return None
    if curves == 1:
        return Scores(as_path(path), rows[0])
    log.warning("%s: read as %s curves of %s episodes, which are drawn as their mean.", path, curves, width)
    return Scores(as_path(path), rows.mean(axis=0), band=np.stack([rows.min(axis=0), rows.max(axis=0)]))


def _arrays(path: PathLike) -> Any:
    """The array in a .npy file, or a dict of those in a .npz file."""
    try:
        data = read_bytes(path)
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        unpacked = sum(entry.file_size for entry in loaded.zip.infolist())
        limits.require_within(limits.most_unpacked(len(data)), unpacked, "bytes once it is unpacked", path)
        return {name: loaded[name] if name in _SCORE_NAMES or len(loaded) == 1 else None for name in loaded}
    except InputError:
        raise
    except Exception as error:
        raise DamagedFileError(f"{path}: is damaged, or holds objects and not numbers ({error!s:.100})") from None


def _episode_scores(data: Any, path: PathLike, says_width: bool = True) -> np.ndarray:
    """A score for each episode, checked. One with a score for each agent counts by their mean."""
    if not _is_sequence(data) or not len(data):
        found = "no scores" if _is_sequence(data) else f"a {type(data).__name__}"
        raise InputError(f"{path}: holds {found}, but should hold a list with a score for each episode")
    scores = np.empty(len(data))
    for episode, entry in enumerate(data):
        numbers = entry if _is_sequence(entry) else [entry]
        if isinstance(numbers, np.ndarray):
            numbers = numbers.ravel()
        if not len(numbers) or not all(map(_is_score, numbers)):
            raise InputError(f"{path}: the score of episode {episode + 1} is not a number")
        scores[episode] = sum(map(_score, numbers)) / len(numbers)
    width = max(map(len, filter(_is_sequence, data)), default=1)
    if width > 1 and says_width:
        log.warning("%s: read as %s episodes of %s agents, which count by their mean.", path, len(data), width)
    return scores


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | deque) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_score(value: object) -> bool:
    """Whether it is one number, or None, which is how JSON writes a NaN."""
    return isinstance(_item(value), int | float | None)


def _score(value: object) -> float:
    """NaN for one that is missing, or too large to draw."""
    number = _item(value)
    return float(number) if number is not None and abs(number) < _LARGEST else np.nan


def _item(value: object) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
