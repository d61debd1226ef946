"""Made-up results, whose table is worked out by hand."""

import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from ddpg.common import latex
from ddpg.config import load_config
from ddpg.envs.ends import End, Outcome
from ddpg.studies.aggregate import aggregate
from ddpg.studies.comparison import compare
from ddpg.studies.parcels import Parcel
from ddpg.studies.records import RunRecord
from ddpg.studies.request import Scale
from ddpg.studies.table import latex_table, rows_of
from ddpg.studies.variants import Entry

RETURNS = {"Big-v0": {"a": [1000, 600], "b": [800, 400]}, "Small-v0": {"a": [-9, -8], "b": [-2, 0]}}
AWKWARD = ("[1] a_b", "*50% & $x^2$ #1", r"\input{secret} ~<|>", "--- \"q\" 'r' `s`", "τ=0.1 Λ λ")


def tasks_of(returns, at_random=None, severe=()):
    """A return of None is a failed run. A last policy earns 1 less than the best."""
    records = []
    for task, variants in returns.items():
        config = load_config({"env.id": task})
        for variant, values in variants.items():
            is_severe = (task, variant) in severe
            for seed, value in enumerate(values):
                result = None
                if value is not None:
                    outcome = Outcome(End.FAILURE if is_severe else End.TIME_LIMIT, value, 5, is_severe)._asdict()
                    result = {"unseen_return": value, "last_unseen_return": value - 1, "outcomes": [outcome]}
                    result["random_return"] = (at_random or {}).get(task)
                records.append(RunRecord(Entry(variant, variant, config, Parcel()), seed, Path("none"), result))
    return compare(records, None)


def test_each_task_weighs_the_same_whatever_its_returns():
    tasks = tasks_of(RETURNS, at_random={"Big-v0": 0, "Small-v0": -10})
    overall = aggregate(tasks, {})
    assert overall.scales == {"Big-v0": (0, 1000), "Small-v0": (-10, 0)}
    assert overall.scores["best"]["a"] == pytest.approx(np.array([[1, 0.6], [0.1, 0.2]]))
    assert [task.ranked() for task in tasks] == [["a", "b"], ["b", "a"]]
    rows = rows_of(overall)
    assert [(row["task"], row["variant"], row["runs"]) for row in rows] == [("all tasks", name, 4) for name in "ba"]
    assert [row["best_iqm"] for row in rows] == pytest.approx([0.8, 0.4])
    assert rows[1]["last_iqm"] == pytest.approx((0.599 + 0.1) / 2)
    assert (rows[1]["best_low"], rows[1]["best_high"]) == pytest.approx((0.35, 0.6))
    assert overall.pairs()[0].chance.value == (1 / 4 + 1) / 2


def test_a_scale_is_given_or_begins_at_the_worst_run_if_that_is_below_random_play():
    tasks = tasks_of(RETURNS, at_random={"Big-v0": 500})
    assert aggregate(tasks, {}).scales == {"Big-v0": (400, 1000), "Small-v0": (-9, 0)}
    given = aggregate(tasks, {"Big-v0": Scale(0, 100)})
    assert given.scores["best"]["b"][0].tolist() == [8, 4]
    assert given.ranked() == ["a", "b"]


def test_severe_failures_come_first_over_all_tasks_too():
    assert aggregate(tasks_of(RETURNS), {}).ranked() == ["b", "a"]
    assert aggregate(tasks_of(RETURNS, severe=[("Big-v0", "b")]), {}).ranked() == ["a", "b"]


def test_a_variant_gains_nothing_by_failing_on_its_hardest_task():
    returns = {
        "A-v0": {"a": [5, 9], "b": [1, 3], "c": [None] * 2},
        "B-v0": {"a": [None] * 2, "b": [2, 4], "c": [None] * 2},
    }
    tasks = tasks_of(returns | {"C-v0": {name: [None] * 2 for name in "abc"}})
    overall = aggregate(tasks, {})
    assert list(overall.scales) == ["A-v0", "B-v0"]
    assert overall.scores["best"]["a"].tolist() == [[0.5, 1], [0, 0]]
    assert (tasks[1].estimate("a", "best"), overall.estimate("c", "best"), overall.ranked()[-1]) == (None, None, "c")


def test_a_task_on_which_all_are_equal_favours_nobody():
    overall = aggregate(tasks_of(RETURNS | {"Small-v0": {"a": [3, 3], "b": [3, 3]}}), {})
    assert overall.scores["best"]["a"][1].tolist() == overall.scores["best"]["b"][1].tolist() == [0, 0]


def test_variants_that_do_not_share_their_tasks_have_no_aggregate():
    assert aggregate(tasks_of({"A-v0": {"a": [1], "b": [2]}, "B-v0": {"a": [1], "c": [2]}}), {}) is None


def test_a_lone_variant_has_an_aggregate_only_with_a_scale_for_each_task():
    tasks = tasks_of({"A-v0": {"a": [1, 2]}, "B-v0": {"a": [3, 4]}})
    assert aggregate(tasks, {"A-v0": Scale(0, 10)}) is None
    assert aggregate(tasks, {"A-v0": Scale(0, 10), "B-v0": Scale(0, 10)}).estimate("a", "best").value == 0.25


def test_equal_variants_are_told_apart_in_under_five_percent_of_studies():
    """Between equal variants, each way to share out ten places is as likely as any other."""
    told_apart = 0
    for places in combinations(range(10), 5):
        (task,) = tasks_of({"A-v0": {"a": places, "b": sorted({*range(10)} - {*places})}})
        told_apart += "better" in task.pairs()[0].verdict
    assert told_apart == 8  # of 252, as by the exact test


def test_a_lead_that_is_unclear_on_each_task_is_clear_over_several():
    tasks = tasks_of({task: {"a": [2, 5, 6, 8, 9], "b": [0, 1, 3, 4, 7]} for task in ("A-v0", "B-v0", "C-v0")})
    assert "cannot be told apart" in tasks[0].pairs()[0].verdict
    assert aggregate(tasks, {}).pairs()[0].verdict == "the first is better"


def test_the_latex_table_has_the_numbers():
    text = latex_table(tasks_of({"Small-v0": {"a_1": [-9, -8], "b": [None, None]}})).decode()
    assert (
        r"a\_1 & 2 & $-8.500$ {\footnotesize $[-9.000, -8.000]$} & $-9.500$ {\footnotesize $[-10.000, -9.000]$} & 0 \\"
        in text
    )
    assert r"b & 2 & none & none & 2 \\" in text
    assert "too narrow" in text
    assert b"too narrow" not in latex_table(tasks_of({"Small-v0": {"a": range(5)}}))


def test_a_name_is_no_latex_command():
    assert latex.escape("[\\x{a}%\n--") == r"{[}\textbackslash{}x\{a\}\% -{}-"


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_the_latex_table_compiles_and_prints_awkward_names():
    tasks = tasks_of({task: {name: [1, 2] for name in AWKWARD} for task in ("my_plants:A", "B-v0")})
    Path("table.tex").write_bytes(latex_table([*tasks, aggregate(tasks, {})]))
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True, input=b"")
    printed = subprocess.run(
        ["pdftotext", "-layout", "paper.pdf", "-"], check=True, capture_output=True
    ).stdout.decode()
    assert [printed.count(text) for text in ("[1] a", "*50% & $x", r"\input{secret}", "<|>", "---", "=0.1")] == [3] * 6
