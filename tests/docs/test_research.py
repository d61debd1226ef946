"""docs/research.md, block by block: with fewer steps and seeds, and with stand-ins for the two trackers."""

import math
import re
import shlex
import sys
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ddpg
from ddpg.config import load_config
from ddpg.utils import load_cfg
from tests.docs.pages import blocks
from tests.helpers import cli, metric_rows

BLOCKS = [text for language, text in blocks("docs/research.md") if language != "text"]
# Each is named, so that a new block cannot go untested.
NETS, SOFT, TRAIN, SAC, CONFIG, OBJECTS, AFTERWARDS, WANDB, MLFLOW, TD3, STUDY, NOTEBOOK, LATEX = BLOCKS
SHORT = {"training.steps": 60, "training.warmup_steps": 20, "env.max_episode_steps": 20}
SHORT |= {"evaluation.every_steps": 30, "evaluation.episodes": 1, "agent.batch_size": 16}


@pytest.fixture(autouse=True)
def readers_folder(in_scratch_folder, monkeypatch):
    """Holds the page's files, and `ddpg.train` and `ddpg.study` are short in it."""
    files = {Path(block.splitlines()[0].removeprefix("# ")): block for block in (NETS, SOFT, SAC, CONFIG, TD3)}
    for file, block in files.items():
        file.write_text(block)
    monkeypatch.syspath_prepend(Path.cwd())

    def short_train(config, train=ddpg.train, **keywords):
        return train(load_config(config, changes=SHORT), **keywords)

    monkeypatch.setattr(ddpg, "train", short_train)
    monkeypatch.setattr(ddpg, "study", partial(ddpg.study, set=SHORT))
    yield
    for file in files:
        sys.modules.pop(file.stem, None)


def arguments(block):
    words = shlex.split(block.replace("\\\n", ""))
    assert words[:3] == ["python", "-m", "ddpg"]
    return [*words[3:], "--json"]


def command(capsys, block, status=0):
    return cli(capsys, *arguments(block), "--set", *(f"{key}={value}" for key, value in SHORT.items()), status=status)


def column(folder, name):
    return [float(row[name]) for row in metric_rows(folder) if row[name]]


def curves(events):
    return set(EventAccumulator(str(events)).Reload().Tags()["scalars"])


def test_a_fixed_temperature_is_compiled_and_logs_its_column(capsys):
    run = command(capsys, TRAIN)
    assert run["backend"] == "fused"
    assert load_cfg(Path(run["directory"]) / "config.yaml")["agent"]["update_kwargs"] == {"alpha": 0.1}
    assert column(run["directory"], "entropy")[-1] < math.log(2)  # that of uniform actions


def test_the_class_passed_as_an_object_is_compiled_and_lowers_its_temperature():
    exec(OBJECTS, names := {})
    assert names["run"].backend == "fused"
    assert load_cfg(names["run"].directory / "config.yaml")["agent"]["update"] == "sac:SAC"
    first, last = column(names["run"].directory, "temperature")
    assert 1 > first > last


def test_the_run_is_extended_played_and_exported(capsys):
    exec(OBJECTS, {})
    resume, evaluate, export = AFTERWARDS.replace("5000", "80").splitlines()
    assert cli(capsys, *arguments(resume))["steps"] == 80
    assert cli(capsys, *arguments(evaluate))["env"] == "Pendulum-v1"
    assert cli(capsys, *arguments(export))["files"][0]["largest_difference"] < 1e-5


def test_the_actor_refuses_a_layer_that_it_would_not_build():
    exec(NETS, names := {})
    with pytest.raises(ValueError, match="too many values"):
        names["Actor"](3, 1, [8, 8, 8])


@pytest.mark.usefixtures("real_study_figures")
def test_the_study_gives_the_papers_files_and_never_mixes_old_code_with_new(capsys, in_this_process):
    pytest.importorskip("mujoco")
    one_seed = STUDY.replace("--seeds 5", "--seeds 1")
    study = command(capsys, one_seed)
    assert [run["backend"] for run in study["runs"]] == ["fused"] * 4
    assert len({run["unseen_return"] for run in study["runs"] if run["task"] == "Pendulum-v1"}) == 2
    figure, table = map(Path, re.findall(r"\{(.+)\}", LATEX))
    assert figure.read_bytes().startswith(b"%PDF")
    assert "InvertedPendulum-v5" in figure.with_suffix(".svg").read_text(encoding="utf-8")
    assert "SAC & 1 &" in table.read_text(encoding="utf-8")

    exec(NOTEBOOK.replace("seeds=5", "seeds=1"), names := {})
    assert [row.last_iqm for row in names["result"].table] == [row["last_iqm"] for row in study["table"]]
    assert len(in_this_process) == 4  # nothing was trained again

    Path("soft.py").write_text(SOFT.replace("amin", "amax"))  # no config names it: sac.py imports it
    assert "soft" in command(capsys, one_seed, status=2).err


def test_weights_and_biases_finds_curves_to_copy(monkeypatch):
    copied = set()

    @contextmanager
    def init(*, project, config, sync_tensorboard):
        assert sync_tensorboard
        assert not list(Path().rglob("events.*"))
        yield
        copied.update(*map(curves, Path().rglob("events.*")))

    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=init))
    exec(WANDB, {})
    assert {"score", "evaluation_return", "entropy", "temperature"} <= copied


def test_mlflow_gets_numbers_under_names_that_it_takes(monkeypatch):
    logged = {}

    def log_metrics(metrics, step):
        assert all(re.fullmatch(r"[/\w.\- ]+", name) for name in metrics)
        assert all(isinstance(value, int | float) for value in metrics.values())
        logged[step] = metrics

    monkeypatch.setitem(sys.modules, "mlflow", SimpleNamespace(start_run=nullcontext, log_metrics=log_metrics))
    exec(MLFLOW, {})
    assert list(logged) == [20, 40, 60]
    assert {"score", "evaluation_return", "temperature"} <= logged[60].keys()
