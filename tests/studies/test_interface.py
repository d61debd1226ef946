"""Studies for a paper, from the command and from Python."""

import csv
import json
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import gymnasium
import pytest

import ddpg
from ddpg.errors import InputError
from ddpg.studies.fingerprints import fingerprint
from tests.helpers import QUICK, cli, metric_rows, task

SHORT = (*QUICK, "training={steps: 40, warmup_steps: 10}", "evaluation.every_steps=10", "checkpoint.every_episodes=0")
TASKS = ("tests.tasks:Line-v0", "tests.tasks:Slow-v0")
NAMES = ("=$a_1$ <b>", "_50% & co")
CELL = """
import torch
import ddpg
from tests.tasks import Task

SHIFT = torch.tensor(2.0)

def shifted(value, by={"x", "y"}):
    return value * 0 + SHIFT

class Plant(Task):
    def reward(self, action):
        return 3.0

class Idea(ddpg.Update):
    weight = 1.0

    @property
    def twice(self):
        return 2 * self.weight

    def target(self, batch):
        self.log("shifted", shifted(batch.reward))
        return super().target(batch)
"""


def run_cell(source=CELL, name="<cell 1>"):
    """As a notebook would."""
    exec(compile(source, name, "exec"), names := {"__name__": "__main__"})
    return names


def svg_text(path):
    return {element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def test_configs_on_tasks_give_tables_and_figures_under_any_names(capsys, in_this_process, real_study_figures):
    Path("fast.yaml").write_text("agent.actor_lr: 0.1")
    words = ("study", "--config", "empty.yaml", "--config", "fast.yaml", "--env", TASKS[0], "--env", TASKS[1])
    words += ("--set", *SHORT, "--seeds", 2, "--scale", f"{TASKS[1]}=-5..5")
    study = cli(capsys, *words, "--names", *NAMES, "--json")
    folder = Path(study["directory"])
    assert [(run["variant"], run["task"]) for run in study["runs"][::2]] == [(a, b) for a in NAMES for b in TASKS]
    assert (sorted(study["ranking"]), list(study["rankings"])) == (sorted(NAMES), list(TASKS))
    assert any(run["last_unseen_return"] != run["unseen_return"] for run in study["runs"])
    for run in study["runs"][::2]:
        played = ddpg.evaluate(run["last_actor"], env=run["task"], episodes=1, seed=1_000_000)
        assert run["last_unseen_return"] == pytest.approx(played.mean_return)
    rows = list(csv.DictReader((folder / "table.csv").read_text().splitlines()))
    assert [row["task"] for row in rows[::2]] == [*TASKS, "all tasks"]
    assert {row["variant"] for row in rows} == {f"'{NAMES[0]}", NAMES[1]}
    assert [float(row["last_iqm"]) for row in rows] == [row["last_iqm"] for row in study["table"]]
    assert r"=\$a\_1\$ \textless{}b\textgreater{} & 4 &" in (folder / "table.tex").read_text()
    for figure in ("curves_steps", "curves_seconds", "returns"):
        assert {*NAMES, *TASKS} <= svg_text(folder / f"{figure}.svg")
        pdf = (folder / f"{figure}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    page = Path(study["report"]).read_text()
    assert "<b>" not in page and f"<td>{TASKS[1]}</td><td>-5</td><td>5</td>" in page


def test_a_new_name_or_a_further_variant_trains_nothing_again(in_this_process):
    configs = [{"agent.gamma": 0.5}, ddpg.Config(agent={"gamma": 0.6})]
    options = {"env": TASKS[0], "set": SHORT, "seeds": 1}
    alone = ddpg.study(configs[0], **options, out="study")
    both = ddpg.study(configs, **options, out="study")
    assert [run.variant for run in (*alone.runs, *both.runs)] == ["base", "config 1", "config 2"]
    swapped = ddpg.study(configs, **options, names=["config 2", "config 1"], out="study")
    assert [run.directory for run in swapped.runs] == [run.directory for run in both.runs]
    assert swapped.ranking == [{"config 1": "config 2", "config 2": "config 1"}[name] for name in both.ranking]
    assert len(in_this_process) == 2
    with pytest.raises(InputError, match="other settings"):
        ddpg.study(configs[0], **options, names=["config 1"], out="study")
    assert [series.name for series in ddpg.plot(both, "scores.svg").series] == ["config 2", "config 1"]


def test_a_finished_run_gets_its_last_return_later_unless_those_weights_are_gone(in_this_process):
    options = {"env": TASKS[0], "set": SHORT, "seeds": 2}
    first = ddpg.study({}, **options)
    for run in first.runs:
        file = run.directory / "result.json"
        earlier = json.loads(file.read_text())
        del earlier["last_unseen_return"], earlier["last_failures"], earlier["last_outcomes"]
        file.write_text(json.dumps(earlier))
    first.runs[1].last_actor.unlink()
    second = ddpg.study({}, **options)
    assert [run.last_unseen_return for run in second.runs] == [first.runs[0].last_unseen_return, None]
    assert [run.train_seconds for run in second.runs] == [run.train_seconds for run in first.runs]
    assert (second.table[0].best_iqm, second.table[0].last_iqm) == (first.table[0].best_iqm, None)


def test_configs_with_different_evaluations_are_judged_on_the_same_episodes(in_this_process):
    configs = [{"evaluation.episodes": episodes} for episodes in (1, 3)]
    settings = [setting for setting in SHORT if not setting.startswith("evaluation.episodes")]
    options = {"env": "Pendulum-v1", "set": [*settings, "env.max_episode_steps=5"], "seeds": 1, "out": "study"}
    (alone,) = ddpg.study(configs[0], **options).runs
    both = ddpg.study(configs, **options)
    assert [(row.best_episodes, row.last_episodes) for row in both.table] == [(3, 3)] * 2
    assert both.runs[0].last_unseen_return == both.runs[1].last_unseen_return != alone.last_unseen_return
    assert both.runs[0].train_seconds == alone.train_seconds


def test_a_rig_is_not_given_the_last_policy(in_this_process):
    (run,) = ddpg.study({"env.exclusive": True}, env=TASKS[1], set=SHORT, seeds=1).runs
    assert run.unseen_return is not None and run.last_unseen_return is None


def test_a_notebooks_classes_reach_the_workers_and_an_edit_is_noticed(monkeypatch):
    cell = run_cell()
    spec = gymnasium.envs.registration.EnvSpec("Own-v0", cell["Plant"], kwargs={"length": 4})
    monkeypatch.setitem(gymnasium.registry, "Own-v0", spec)
    options = {"set": SHORT, "seeds": 1, "workers": 1, "out": "study"}
    options["env"] = [cell["Plant"], "Own-v0", partial(cell["Plant"], length=2)]
    result = ddpg.study({"agent.update": cell["Idea"]}, **options)
    assert [(run.task, run.unseen_return) for run in result.runs] == [("Plant", 15), ("Own-v0", 12), ("task_3", 6)]
    assert result.runs[0].scores == [15] * 8
    assert {row["shifted"] for row in metric_rows(result.runs[0])} == {"", "2.0"}
    assert "<h4>Own-v0</h4>" in result._repr_html_()
    edited = run_cell(CELL.replace("2.0", "2.5"))
    with pytest.raises(InputError, match="before an edit"):
        ddpg.study({"agent.update": edited["Idea"]}, **options)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2.5"),
        ("1.0", "1.5"),
        ("* 0 +", "* 0 -"),
        ("2 * self", "3 * self"),
        ('"y"', '"z"'),
        ("ddpg.Update", "object"),
    ],
)
def test_a_fingerprint_changes_with_an_edit_and_not_with_a_restart(old, new):
    before = fingerprint(run_cell()["Idea"])
    assert (
        fingerprint(run_cell(f"reward = 'only an attribute of that name is used'\n{CELL}", "<cell 9>")["Idea"])
        == before
    )
    assert fingerprint(run_cell(CELL.replace(old, new))["Idea"]) != before


def test_a_class_that_cannot_be_sent_is_refused_by_name():
    cell = run_cell(CELL.replace("weight = 1.0", "weight = (number for number in [1])"))
    with pytest.raises(InputError, match="Idea: cannot be sent to a worker"):
        ddpg.study(vary={"agent.update": [None, cell["Idea"]]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": ["a", "b"]}, "has 2 names, but the study has 1 variant, in this order: base"),
        ({"names": ["a", "a"], "vary": "agent.tau=0.1,0.2"}, "both named a"),
        ({"names": ["a\nb"]}, "should be a line of text"),
        ({"env": [TASKS[0]] * 2}, "two of the tasks"),
        ({"env": TASKS, "set": task("Task")}, "do not also set env.id"),
        ({"env": 3}, "env should be a name"),
        ({"env": TASKS, "scale": {"Hopper": (0, 1)}}, "none of the study's tasks"),
        ({"env": TASKS, "scale": f"{TASKS[0]}=2..1"}, "a lower return and a higher one"),
        ({"env": TASKS, "scale": {TASKS[0]: 5}}, "a lower return and a higher one"),
        ({"env": TASKS[0], "scale": {TASKS[0]: (0, 1)}}, "needs several --env"),
        ({"vary": {"agent.algorithm": "td3"}}, "should have a list of values"),
        ({"set": {"agent.gama": 0.5}}, "set: agent.gama is not a setting"),
        ({"seeds": [0, 1]}, "should be a whole number"),
    ],
)
def test_a_bad_call_is_refused_before_anything_runs(arguments, message):
    with pytest.raises(InputError, match=message):
        ddpg.study({}, **arguments)
    assert not Path("experiments").exists()


def test_a_runs_result_gives_its_scores_and_can_be_plotted(real_run_figures):
    run = ddpg.train({"env.id": TASKS[1], "training.steps": 15, "evaluation.episodes": 1, "backend": "torch"})
    assert run.scores == [float(row["score"]) for row in metric_rows(run) if row["score"]]
    assert len(run.scores) == 3 and "scores" not in run.fields()
    drawn = ddpg.plot(run)
    assert drawn.series[0].final_mean == pytest.approx(sum(run.scores) / 3)
    assert drawn._repr_png_().startswith(b"\x89PNG") and drawn._repr_svg_() is None
    with pytest.raises(InputError, match="was given a float"):
        ddpg.plot(run.scores)
