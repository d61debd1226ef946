"""The report: one HTML file that needs nothing else, with its figures and tables as files beside it."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np

from ddpg.common import pages
from ddpg.common.files import write_atomically
from ddpg.common.tables import csv_bytes
from ddpg.config import FrozenConfig
from ddpg.plotting.study import CurvePanel, Mark, ReturnPanel, draw_curves, draw_returns
from ddpg.studies.aggregate import Aggregate
from ddpg.studies.comparison import TARGET_SHARE, Comparison
from ddpg.studies.contest import Contest
from ddpg.studies.jobs import POLICIES
from ddpg.studies.records import RunRecord
from ddpg.studies.results import StudyResult
from ddpg.studies.statistics import ENOUGH_SEEDS, interquartile_mean
from ddpg.studies.table import Row, html_table, latex_table
from ddpg.studies.variants import show

_RUN_FIELDS = ("unseen_return", "failures", "best_return", "steps", "episodes", "train_seconds", "steps_per_second")
_SHOWN_OF_A_RUN = (
    *("task", "variant", "seed", "status"),
    *("unseen_return", "last_unseen_return", "failures", "steps", "train_seconds", "error"),
)


def write_report(study: StudyResult) -> None:
    folder = study.directory
    summary = [_summary_row(task, variant) for task in study.tasks for variant in task.runs]
    runs = [_run_row(record, folder) for record in study.records]
    _write_csv(folder / "summary.csv", summary)
    _write_csv(folder / "runs.csv", runs)
    _write_csv(folder / "table.csv", study.table)
    write_atomically(folder / "table.tex", latex_table(study.contests))
    title = f"Study {folder.resolve().name}"
    body = [f"<h1>{escape(title)}</h1>", *_warnings(study)]
    if study.rankings:
        body += _returns(study)
    if any(record.curve for record in study.records):
        body += _curves(study)
        body += _times_to_target(study.tasks, summary)
    body += _differences(study.records)
    header = [name.replace("_", " ") for name in _SHOWN_OF_A_RUN]
    body += ["<h2>Runs</h2>", pages.table(header, ([run[name] for name in _SHOWN_OF_A_RUN] for run in runs))]
    write_atomically(study.report, pages.page(title, body))


def _summary_row(task: Comparison, variant: str) -> Row:
    iqm, low, high = task.estimate(variant, "best") or (None, None, None)
    in_training = task.values("best_return").get(variant)
    times = task.times_to_target(variant)
    steps, seconds = (float(time) if np.isfinite(time) else None for time in np.median(times, axis=0))
    failures, episodes = task.failures(variant, "best")
    return {
        "variant": variant,
        "seeds": len(task.runs[variant]),
        "failed": task.failed_runs(variant),
        "iqm": iqm,
        "iqm_low": low,
        "iqm_high": high,
        "iqm_of_best_return": None if iqm is None or in_training is None else float(interquartile_mean(in_training)),
        "target": task.target,
        "reached_target": int(np.isfinite(times[:, 0]).sum()),
        "steps_to_target": steps,
        "seconds_to_target": seconds,
        "failed_episodes": failures,
        "episodes": episodes,
        "task": task.title,
    }


def _run_row(record: RunRecord, study: Path) -> Row:
    return {
        "variant": record.entry.variant,
        "seed": record.seed,
        "status": record.status,
        **{field: record.value(field) for field in _RUN_FIELDS},
        "folder": record.folder.relative_to(study).as_posix(),
        "error": record.error,
        "task": record.entry.task,
        **{field: record.value(field) for field in ("last_unseen_return", "last_failures")},
    }


def _warnings(study: StudyResult) -> Iterator[str]:
    if any(task.has_too_few_seeds for task in study.tasks):
        yield f'<p class="warning">Too few seeds to tell: with under {ENOUGH_SEEDS}, intervals are too narrow.</p>'
    if failed := sum(record.result is None for record in study.records):
        yield (
            f'<p class="warning">{failed} of {len(study.records)} runs failed. Each counts as the worst return on '
            "its task and as never reaching the target; the curves leave them out.</p>"
        )
    if any(outcome.is_severe for record in study.records for outcome in record.outcomes("best")):
        yield (
            '<p class="warning">Some episodes end in failures that their returns do not count, so the returns and '
            "curves flatter the variants that fail. The ranking puts the share of such failures first.</p>"
        )


def _returns(study: StudyResult) -> Iterator[str]:
    yield "<h2>Returns</h2><p>Each run's best and last policy, on the same unseen episodes: the interquartile mean"
    yield "(IQM) of the seeds, and its 95% bootstrap interval. The tables are in the order of the ranking.</p>"
    played = [contest for contest in study.contests if contest.ranked()]
    files = draw_returns(list(map(_return_panel, played)), _variants(study))
    yield _image(study.directory / "returns", files, "Returns by variant")
    for contest in played:
        yield f"<h3>{escape(contest.title)}</h3>"
        if isinstance(contest, Aggregate):
            yield "<p>The IQM of all runs on these tasks, with each task's returns put on a scale from 0 to 1.</p>"
            yield pages.table(["task", "0 is", "1 is"], ([task, *scale] for task, scale in contest.scales.items()))
        yield html_table(contest)
        if pairs := contest.pairs():
            yield "<p>The chance that a run of the first ranks above one of the second on the same task:</p>"
            cells = ([a, b, f"{p.value:.0%}", f"{p.low:.0%} to {p.high:.0%}", verdict] for a, b, p, verdict in pairs)
            yield pages.table(["first", "second", "chance", "95% interval", "verdict"], cells)


def _return_panel(contest: Contest) -> ReturnPanel:
    marks = [
        Mark(variant, policy == "last", contest.scores[policy][variant].ravel(), estimate)
        for variant in contest.runs
        for policy in POLICIES
        if (estimate := contest.estimate(variant, policy))
    ]
    return ReturnPanel(contest.title, "normalised return" if isinstance(contest, Aggregate) else "return", marks)


def _curves(study: StudyResult) -> Iterator[str]:
    yield "<h2>Learning curves</h2><p>The IQM of the seeds' evaluations; the band is their middle half."
    yield "A run without evaluations gives the scores of its training episodes.</p>"
    for axis in ("steps", "seconds"):
        panels = []
        for task in study.tasks:
            bands = {variant: band for variant in task.runs if (band := task.band(variant, axis)) is not None}
            if bands:
                panels.append(CurvePanel(task.title, bands, task.target if task.is_target_given else None))
        files = draw_curves(panels, _variants(study), axis)
        yield _image(study.directory / f"curves_{axis}", files, f"Return against {axis}")


def _variants(study: StudyResult) -> list[str]:
    return list(dict.fromkeys(record.entry.variant for record in study.records))


def _image(stem: Path, files: Mapping[str, bytes], description: str) -> str:
    """Write a figure in each of its formats, and give the HTML that shows it."""
    for suffix, content in files.items():
        write_atomically(stem.with_suffix(f".{suffix}"), content)
    return pages.image(files["svg"], "svg+xml", description)


def _times_to_target(tasks: Sequence[Comparison], summary: Sequence[Row]) -> Iterator[str]:
    yield "<h2>Time to target</h2>"
    if not all(task.is_target_given for task in tasks):
        yield f"<p>The target is {TARGET_SHARE:.0%} of the way up a task's curves; --target sets another.</p>"
    yield pages.table(
        ["task", "variant", "target", "reached by", "median steps", "median seconds"],
        (
            [
                row["task"],
                row["variant"],
                row["target"],
                f"{row['reached_target']} of {row['seeds']}",
                row["steps_to_target"] or "not reached",
                row["seconds_to_target"] or "not reached",
            ]
            for row in summary
        ),
    )


def _differences(records: Sequence[RunRecord]) -> Iterator[str]:
    """The settings in which the variants differ, each on its first task."""
    configs: dict[str, FrozenConfig] = {}
    for record in records:
        configs.setdefault(record.entry.variant, record.entry.config)
    each = [config.values() for config in configs.values()]
    keys = [key for key in each[0] if any(values[key] != each[0][key] for values in each)]
    if keys:
        yield "<h2>Config differences</h2>"
        yield pages.table(["setting", *configs], ([key, *(show(values[key]) for values in each)] for key in keys))


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    write_atomically(path, csv_bytes([list(rows[0]), *(list(row.values()) for row in rows)]))
