"""The table of results: each variant's best and last policy, on each task and over all. As rows, HTML and LaTeX."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ddpg.common import latex, pages
from ddpg.studies.aggregate import Aggregate
from ddpg.studies.contest import Contest
from ddpg.studies.jobs import POLICIES
from ddpg.studies.statistics import ENOUGH_SEEDS, Estimate

Row = dict[str, Any]

_FAILED_RUNS = "failed runs"
_FAILED_EPISODES = "failures (best, last)"
_NORMALIZED_DECIMALS = 3


def rows_of(contest: Contest) -> list[Row]:
    """A row for each variant, with the best first."""
    rows = []
    for variant in contest.ranked() or contest.runs:
        row: Row = {
            "task": contest.title,
            "variant": variant,
            "runs": len(contest.runs[variant]),
            "failed_runs": contest.failed_runs(variant),
        }
        for policy in POLICIES:
            value, low, high = contest.estimate(variant, policy) or (None, None, None)
            failures, episodes = contest.failures(variant, policy)
            row |= {f"{policy}_iqm": value, f"{policy}_low": low, f"{policy}_high": high}
            row |= {f"{policy}_failures": failures, f"{policy}_episodes": episodes}
        rows.append(row)
    return rows


def html_table(contest: Contest) -> str:
    lines = _lines(contest, str, lambda value, low, high: f"{value} ({low} to {high})")
    columns = _columns([contest])
    return pages.table(columns, ([line[column] for column in columns] for line in lines))


def latex_table(contests: Sequence[Contest]) -> bytes:
    """One `tabular`, with a part for each contest."""
    columns = _columns(contests)
    text = [
        "% Interquartile means over the seeds, with 95% bootstrap intervals. It needs \\usepackage{booktabs}.",
        rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}",
        r"\toprule",
        " & ".join(column.capitalize() for column in columns) + r" \\",
    ]
    for contest in contests:
        title = f"{contest.title}, normalised" if isinstance(contest, Aggregate) else contest.title
        text += [r"\midrule", rf"\multicolumn{{{len(columns)}}}{{l}}{{\textit{{{latex.escape(title)}}}}} \\"]
        for line in _lines(contest, latex.escape, _latex_estimate):
            text.append(" & ".join(line[column] for column in columns) + r" \\")
    text.append(r"\bottomrule")
    if any(contest.has_too_few_seeds for contest in contests):
        note = f"With under {ENOUGH_SEEDS} seeds, these intervals are too narrow."
        text.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {note}}} \\")
    return "\n".join([*text, r"\end{tabular}", ""]).encode()


def _latex_estimate(value: str, low: str, high: str) -> str:
    return rf"${value}$ {{\footnotesize $[{low}, {high}]$}}"


def _columns(contests: Sequence[Contest]) -> list[str]:
    """Failures have a column only where there are some."""
    variants = [(contest, variant) for contest in contests for variant in contest.runs]
    columns = ["variant", "runs", *(f"{policy} policy" for policy in POLICIES)]
    if any(contest.failures(variant, policy)[0] for contest, variant in variants for policy in POLICIES):
        columns.append(_FAILED_EPISODES)
    if any(contest.failed_runs(variant) for contest, variant in variants):
        columns.append(_FAILED_RUNS)
    return columns


def _lines(
    contest: Contest, write_name: Callable[[str], str], write_estimate: Callable[[str, str, str], str]
) -> list[dict[str, str]]:
    """Each variant's cells by column."""
    decimals = _NORMALIZED_DECIMALS if isinstance(contest, Aggregate) else _decimals(contest)

    def cell(estimate: Estimate | None) -> str:
        return write_estimate(*(f"{number:z.{decimals}f}" for number in estimate)) if estimate else "none"

    lines = []
    for variant in contest.ranked() or contest.runs:
        failures = [contest.failures(variant, policy) for policy in POLICIES]
        line = {
            "variant": write_name(variant),
            "runs": str(len(contest.runs[variant])),
            _FAILED_EPISODES: ", ".join(f"{count}/{episodes}" for count, episodes in failures if episodes),
            _FAILED_RUNS: str(contest.failed_runs(variant)),
        }
        lines.append(line | {f"{policy} policy": cell(contest.estimate(variant, policy)) for policy in POLICIES})
    return lines


def _decimals(contest: Contest) -> int:
    """How many decimals all of a contest's numbers get: enough to give its largest IQM four figures."""
    sizes = [abs(estimate.value) for variant in contest.runs if (estimate := contest.estimate(variant, "best"))]
    return max(0, 3 - math.floor(math.log10(max(sizes, default=0) or 1)))
