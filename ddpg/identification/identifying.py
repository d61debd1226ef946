"""`identify`: from logs to a twin's file, its figure, and how well it predicts."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from ddpg.common.files import PathLike, as_path, is_twin, require_writable, write_output
from ddpg.common.words import count
from ddpg.envs.kinds.twin_file import MOST_SIGNALS, Scale, Twin
from ddpg.envs.task import without_unit
from ddpg.envs.tracking import SETPOINT_SUFFIX
from ddpg.errors import InputError
from ddpg.identification import judging, telling
from ddpg.identification.assembling import assembled, columns_of
from ddpg.identification.cleaning import cleaned
from ddpg.identification.drawing import figure_of
from ddpg.identification.excitation import require_excitation
from ddpg.identification.fitting import Watcher, fits
from ddpg.identification.judging import OutputFit
from ddpg.identification.logs import Columns, Log, read_log, require_same_units
from ddpg.identification.rows import Rows

if TYPE_CHECKING:
    import pandas

    Source: TypeAlias = PathLike | pandas.DataFrame

Names = str | int | Sequence[str | int]

_LEAST_ROWS = 50  # without a break


@dataclass(frozen=True)
class IdentifyResult:
    """What `identify` made.

    Args:
        file: The twin, which `--env` takes.
        figure: A picture of the free run and of the step responses.
        rows: Of the log, after resampling.
        step_seconds: None if the log has no time, and no step was given.
        findings: Sentences on what was done to the log, and on what was found.
        outputs: How well each is predicted.
    """

    file: Path
    figure: Path
    rows: int
    step_seconds: float | None
    findings: list[str]
    outputs: list[OutputFit]


@threadpool_limits.wrap(1)  # its products are small, and more threads would only wait for each other
def identify(
    logs: "Source | Sequence[Source]",
    inputs: Names,
    outputs: Names,
    out: PathLike,
    *,
    disturbances: Names = (),
    time: str | int | None = None,
    step_seconds: float | None = None,
    check: "Source | Sequence[Source] | None" = None,
    check_inputs: Names | None = None,
    check_outputs: Names | None = None,
    on_progress: Watcher | None = None,
) -> IdentifyResult:
    """Fit a twin to a plant's logs, and write it with a figure of the same name beside it.

    Args:
        logs: Text files, spreadsheets, DataFrames, or the folders of runs and of what `record` wrote.
        inputs: The columns that a controller sets, by name or by number from 0.
        outputs: The columns that were measured.
        out: The file to write, whose name ends in `.twin`.
        disturbances: Columns that were measured and act on the plant, but that no controller sets.
        time: The column of times. By default it is found.
        step_seconds: The step of a log without times. One with times is resampled to it.
        check: Other logs, on which the twin is checked. By default the log's last fifth is kept for that.
        check_inputs: The check's inputs, if their names differ. Without `check`, they are looked for in `logs`.
        check_outputs: The same for the check's outputs.
        on_progress: Is called with the fraction done, and a few words.
    """
    file = as_path(out)
    _require_a_place(file)
    columns = Columns(_listed(inputs), _listed(outputs), _listed(disturbances), time)
    log = cleaned(read_log(_listed(logs), columns, step_seconds))
    _require_usable_columns(log)
    _require_enough(log, _LEAST_ROWS, "the log")
    other = _other_log(logs, check, columns, check_inputs, check_outputs, log)

    stored_columns = columns_of(log)
    scale = Scale.of(stored_columns)
    segments = list(map(scale.scaled, log.segments))
    fitted, checks = (
        (segments, judging.checks_of(map(scale.scaled, other.segments))) if other else judging.split(segments)
    )
    judging.require_measurements(checks, log.outputs)

    watch = on_progress or (lambda *_: None)
    candidates = fits(_excited_rows(log, segments, fitted), len(log.inputs), watch)
    checked = judging.first_sound(candidates, checks)
    watch(1, "checking the twin")
    verdict = judging.judge(assembled(checked.fit, log, stored_columns, segments), checked)

    findings = [
        *log.findings,
        *(f"In the check: {one}" for one in (other.findings if other else ()) if one not in log.findings),
        *telling.findings(verdict, checked.fit.is_closed_loop, checked.is_a_fallback, has_own_check=other is not None),
    ]
    figure = write_output(_figure_beside(file), figure_of(verdict))
    write_output(file, verdict.twin.model_dump_json().encode())
    return IdentifyResult(file, figure, log.rows, log.step_seconds, findings, verdict.scores)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | range) else [given]


def _figure_beside(file: Path) -> Path:
    return file.with_name(f"{file.name}.png")


def _require_a_place(file: Path) -> None:
    if not is_twin(os.fspath(file)):
        raise InputError(f"{file}: a twin's name should end in .twin")
    require_writable(file)
    require_writable(_figure_beside(file))


def _other_log(
    logs: Any, check: Any, columns: Columns, inputs: Names | None, outputs: Names | None, log: Log
) -> Log | None:
    """The one to check on, at the log's step."""
    if check is None and inputs is None and outputs is None:
        return None
    own = columns._replace(
        inputs=columns.inputs if inputs is None else _listed(inputs),
        outputs=columns.outputs if outputs is None else _listed(outputs),
    )
    if (len(own.inputs), len(own.outputs)) != (len(columns.inputs), len(columns.outputs)):
        wanted = f"{count(len(columns.inputs), 'input')} and {count(len(columns.outputs), 'output')}"
        raise InputError(f"the check should have {wanted}, as the log has")
    other = cleaned(read_log(_listed(logs if check is None else check), own, log.step_seconds))
    require_same_units(log.names, other.names, "the check")
    _require_enough(other, judging.LEAST_CHECKED, "the check")
    if any(np.array_equal(one, fitted, equal_nan=True) for one in other.segments for fitted in log.segments):
        raise InputError("the check has the same rows as the log; leave it out to check on the log's last fifth")
    return other


def _require_usable_columns(log: Log) -> None:
    if max(len(log.inputs), len(log.disturbances), len(log.outputs)) > MOST_SIGNALS:
        raise InputError(f"a twin can have at most {MOST_SIGNALS} inputs, and as many disturbances and outputs")
    names = [without_unit(name) for name in log.disturbances + log.outputs]
    taken = [Twin.MEMBER, *(f"{name}{SETPOINT_SUFFIX}" for name in names)]
    for name in names:
        if name in taken or names.count(name) > 1:
            raise InputError(f"a twin cannot have a column named {name}, as it uses that name already; rename it")


def _require_enough(log: Log, rows: int, label: str) -> None:
    if (longest := max(map(len, log.segments))) < rows:
        raise InputError(
            f"{label} has at most {count(longest, 'row')} without a break, but needs {rows}; log for longer"
        )
    for name, known in zip(log.names, np.isfinite(np.concatenate(log.segments)).sum(axis=0), strict=True):
        if known < rows / 2:
            raise InputError(f"{label} has only {count(known, 'measurement')} of {name}")


def _excited_rows(log: Log, segments: list[np.ndarray], fitted: list[np.ndarray]) -> Rows:
    rows = Rows.of(fitted, len(log.outputs))
    try:
        require_excitation(rows, log.names, len(log.inputs))
    except InputError as error:
        with contextlib.suppress(InputError):
            require_excitation(Rows.of(segments, len(log.outputs)), log.names, len(log.inputs))
            error = InputError(f"before the log's last fifth, which is kept for the check, {error}")
        raise error from None
    return rows
