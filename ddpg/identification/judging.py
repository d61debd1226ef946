"""Which rows a twin is checked on, and what follows from the check."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from ddpg.envs.kinds.twin_file import Twin
from ddpg.errors import InputError
from ddpg.identification.checking import Check, Ensemble, Runs, deviation, predicted_rows, rms
from ddpg.identification.fitting import Fit
from ddpg.identification.responses import time_scale
from ddpg.identification.rows import MOST_SAMPLES

LEAST_CHECKED = 10  # rows without a break
_CHECKED_SHARE = 0.2  # of a log, at its end
_CLEARLY_WORSE = 1.2  # a factor on the linear model's error
_NEGLIGIBLE = 0.01  # of an output's deviation in the log
_QUIET = 0.25  # of that too: a check in which it varies less says little


@dataclass(frozen=True)
class OutputFit:
    """Of one free run over rows that were not fitted.

    Args:
        name: The output's, with its unit.
        rmse: The root mean squared error of the members' mean, in that unit.
        fit: In percent: 100 is exact, and 0 is as good as the mean of those rows. None if they do not vary.
        linear_rmse: That of the best linear model.
    """

    name: str
    rmse: float
    fit: float | None
    linear_rmse: float


@dataclass(frozen=True)
class Verdict:
    """A twin, and what its check showed. The rows and the runs are scaled."""

    twin: Twin
    time_scale: int  # in steps
    rows: np.ndarray  # (row, signal): those that were predicted
    runs: np.ndarray  # (member, row, output)
    linear_run: np.ndarray  # (row, output)
    quiet: list[str]  # the outputs on which the check says little

    @property
    def measured(self) -> np.ndarray:
        return self.rows[:, len(self.twin.driving) :]

    @property
    def scores(self) -> list[OutputFit]:
        errors = rms(self.runs.mean(axis=0) - self.measured)
        linear_errors = rms(self.linear_run - self.measured)
        return [
            OutputFit(
                name=column.name,
                rmse=float(error * column.spread),
                fit=float(100 * (1 - error / variation)) if variation > 1e-9 else None,
                linear_rmse=float(linear_error * column.spread),
            )
            for column, error, linear_error, variation in zip(
                self.twin.outputs, errors, linear_errors, deviation(self.measured), strict=True
            )
        ]


def checks_of(segments: Iterable[np.ndarray]) -> list[Check]:
    return [Check.of(segment) for segment in segments if len(segment) >= LEAST_CHECKED]


def split(segments: list[np.ndarray]) -> tuple[list[np.ndarray], list[Check]]:
    """The rows to fit, and the log's end. Segments that are too short for a check are fitted, wherever they are."""
    usable = sum(len(segment) for segment in segments if len(segment) >= LEAST_CHECKED)
    wanted = min(round(_CHECKED_SHARE * usable), MOST_SAMPLES)
    fitted = []
    checks = []
    for segment in reversed(segments):
        first = len(segment)
        if min(wanted, len(segment)) >= LEAST_CHECKED:
            first = max(0, len(segment) - wanted)
            wanted -= len(segment)
            checks.append(Check.of(segment, first))
        if first:
            fitted.append(segment[:first])
    return fitted[::-1], checks[::-1]


def require_measurements(checks: Sequence[Check], outputs: Sequence[str]) -> None:
    is_measured = np.isfinite(predicted_rows(checks)[:, -len(outputs) :]).any(axis=0)
    if not is_measured.all():
        raise InputError(
            f"{outputs[int(np.argmin(is_measured))]} has no measurement in the rows that the twin would be checked on. "
            "Cut the log where its measurements end, or give another log as --check."
        )


class Checked(NamedTuple):
    """A fit, with its runs over the check and those of the linear model."""

    fit: Fit
    runs: Runs
    linear_runs: Runs
    is_a_fallback: bool  # whether a likelier one was passed over


def first_sound(candidates: Iterator[Fit], checks: list[Check]) -> Checked:
    """The first that is not clearly worse than the linear model in any output. The last is that model itself."""
    first = next(candidates)
    linear_runs = Ensemble(first.linear, first.taps).free_runs(checks)
    allowed = _CLEARLY_WORSE * linear_runs.errors + _NEGLIGIBLE
    for fit in chain([first], candidates):
        runs = linear_runs if fit.members is fit.linear else Ensemble(fit.members, fit.taps).free_runs(checks)
        if not (runs.errors > allowed).any():
            break
    return Checked(fit, runs, linear_runs, fit is not first)


def judge(twin: Twin, checked: Checked) -> Verdict:
    """Mark the outputs that the twin does not predict. For a quiet one, the whole log counts too."""
    runs = checked.runs
    ensemble = Ensemble(checked.fit.members, checked.fit.taps)
    inputs = len(twin.inputs)
    steps = time_scale(twin)
    rows = predicted_rows(runs.checks)
    is_quiet = (deviation(runs.measured) < _QUIET) | (not np.ptp(rows[:, :inputs], axis=0).any())
    is_predicted = ensemble.is_of_use(runs, inputs, steps)
    if (is_quiet & ~is_predicted).any():
        whole_log = [_from_the_first_move(stretch.table, inputs) for stretch in twin.stretches]
        is_predicted |= is_quiet & ensemble.is_of_use(ensemble.free_runs(whole_log), inputs, steps)
    names = np.array([column.name for column in twin.outputs], object)
    return Verdict(
        twin=twin.model_copy(update={"unpredicted": names[~is_predicted].tolist()}),
        time_scale=steps,
        rows=rows,
        runs=runs.outputs,
        linear_run=checked.linear_runs.outputs.mean(axis=0),
        quiet=names[is_quiet].tolist(),
    )


def _from_the_first_move(table: np.ndarray, inputs: int) -> Check:
    """A step test may have no other."""
    has_moved = (table[:, :inputs] != table[0, :inputs]).any(axis=1)
    return Check(table, int(has_moved.argmax())) if has_moved.any() else Check.of(table)
