"""Scores in text files and spreadsheets: other trainers' logs, JSON, or a number to a line."""

import contextlib
import json
import logging
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ddpg.common import limits
from ddpg.common.files import PathLike, read_text
from ddpg.common.headers import NUMBER
from ddpg.common.spreadsheets import is_spreadsheet
from ddpg.common.tables import Table, table_text
from ddpg.errors import DamagedFileError, InputError

log = logging.getLogger("ddpg")


class Log(NamedTuple):
    """A kind of training log, which is recognised by its columns."""

    score: str
    other: str = ""  # a further column that it must have
    unit: str = "episode"  # what a row is


MONITOR = Log("r", "l")  # Stable-Baselines3's monitor file
LOGS = (
    MONITOR,
    Log("score", "step"),  # our metrics.csv
    Log("rollout/ep_rew_mean", unit="row"),  # Stable-Baselines3's progress.csv
    Log("eval/mean_reward", unit="evaluation"),
    Log("AverageEpRet", unit="epoch"),  # Spinning Up's progress.txt
    Log("Value", "Wall time", unit="row"),  # a curve that TensorBoard gave as CSV
    *map(Log, ("score", "return", "episode return", "episode reward", "total reward")),
    Log("reward", "episode"),
)
_NAMES = {name for kind in LOGS for name in (kind.score, kind.other) if name}
_START_BYTES = 1024


def text_scores(path: PathLike) -> tuple[Any, str]:
    """What a text file or a spreadsheet holds, and what each of its scores is the score of."""
    if read_text(path, _START_BYTES).lstrip().startswith(("[", "{")):  # JSON may be one line of any length
        return _json(path, read_text(path).strip()), "episode"
    text = table_text(path, limits.SCORES)
    table = Table(path, _NAMES, text=text)
    for kind in LOGS:
        if table.has(kind.score) and (not kind.other or table.has(kind.other)):
            if kind.score == "reward":
                _require_a_row_each(path, table.text("episode").tolist())
            if scores := _scores(table, kind):
                return scores, kind.unit
    if _is_one_column(table):
        separator = "\t" if is_spreadsheet(path) else ";"  # which leaves a doubt about 1.250
        return _scores(Table(path, separators=separator, text=text), Log("0")), "episode"
    if pairs := _pairs(path, text):
        return pairs, "row"
    raise InputError(
        f"{path}: is neither a monitor file, with the columns r and l, nor a log with scores under any of "
        f"{', '.join(kind.score for kind in LOGS[1:6])} or return, nor a number to a line"
    )


def record_scores(path: PathLike, records: list[dict[Any, Any]]) -> tuple[list[Any], str]:
    """The scores in a list with a dict for each row, and what each is the score of."""
    for kind in LOGS:
        for key in (kind.score, kind.score.replace(" ", "_")):
            if scores := [record[key] for record in records if record.get(key) is not None]:
                if kind.score == "reward":
                    _require_a_row_each(path, [record.get("episode") for record in records])
                return scores, kind.unit
    raise InputError(f"{path}: has no score or return among its keys {', '.join(map(str, records[0])):.200}")


def monitor_scores(path: PathLike) -> list[tuple[float, float]]:
    """The time and the score of each episode in a monitor file. None may have ended yet."""
    table = Table(path, ["r", "l", "t"])
    if not len(table.rows):
        return []
    scores = _scores(table, MONITOR)
    seconds = np.zeros(len(scores))
    if table.has("t"):
        seconds = table.numbers(["r", "t"], allow_empty=True)["t"].fillna(0).to_numpy()
    if start := re.search(r"t_start\W+([0-9]+(\.[0-9]+)?)", table.head[0]):
        seconds = seconds + float(start[1])
    return list(zip(seconds.tolist(), scores, strict=True))


def counts_up(values: Sequence[float]) -> bool:
    """Whether these are rising whole numbers, as steps are and scores hardly ever."""
    return len(values) > 2 and values[0] >= 0 and all(a < b and not b % 1 for a, b in pairwise(values))


def _json(path: PathLike, text: str) -> Any:
    """The content of a JSON file, or a list of the lines of a JSON Lines file."""
    limits.require_within(limits.SCORES, text.count(",") + 1, "values", path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        with contextlib.suppress(ValueError, RecursionError):
            return [json.loads(line) for line in text.splitlines() if line.strip()]
        raise DamagedFileError(f"{path}: begins as JSON, but is cut off or damaged ({error})") from None


def _scores(table: Table, kind: Log) -> list[float]:
    """A log's scores. Only a monitor file must have one in every row."""
    # A monitor's times can settle the decimal mark, where its scores leave a doubt.
    times = ["t"] if kind == MONITOR and table.has("t") else []
    scores = table.numbers([kind.score, *times], allow_empty=True)[kind.score]
    is_empty = table.text(kind.score) == ""
    if kind == MONITOR and is_empty.any():
        raise InputError(f"{table.file}, row {is_empty.idxmax()}: {kind.score} is empty")
    return scores[~is_empty].tolist()


def _is_one_column(table: Table) -> bool:
    """Whether the file has a number to a line, perhaps under a word. `1,5` may be one number or two."""
    lines = [line.strip() for line in table.head if line.strip()[:1] not in ("", "#")]
    if lines and re.fullmatch(r"[^\W\d][\w /]*", lines[0]) and not NUMBER.fullmatch(lines[0]):
        del lines[0]
    if not lines or any(" " in line or not NUMBER.fullmatch(line) for line in lines):
        return False
    with_comma = [line for line in lines if "," in line]
    if any("." in line or line.count(",") > 1 for line in with_comma):
        return False
    firsts = [line.partition(",")[0] for line in with_comma]
    if not all(map(str.isdecimal, firsts)) or not counts_up(steps := list(map(int, firsts))):
        return True
    if len(set(np.diff(steps))) == 1:
        return False
    log.warning("%s: %s is read as a decimal. If it is a step and a score, add a header.", table.file, with_comma[0])
    return True


def _pairs(path: PathLike, text: str) -> list[list[float]]:
    """The (step, score) rows of a file with two columns and no names, of which the first counts up."""
    try:
        table = Table(path, text=text)
    except InputError:
        return []
    if table.names != ["0", "1"] or any(re.match(r"(?!%).*[^\W\d]", line) for line in table.head[: table.header_row]):
        return []
    pairs = table.numbers(table.names)
    return pairs.to_numpy().tolist() if counts_up(pairs["0"].tolist()) else []


def _require_a_row_each(path: PathLike, episodes: Sequence[object]) -> None:
    if len(set(map(str, episodes))) < len(episodes):
        raise InputError(f"{path}: its rewards seem to be of steps, not of episodes; sum them into a column `return`")
