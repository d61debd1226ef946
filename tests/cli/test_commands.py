import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import ddpg
from ddpg import presets
from ddpg.config import load_config
from tests.helpers import QUICK, ROOT, assert_same_run, cli, finish, spawn, task, train


def test_the_three_scripts_as_a_user_runs_them():
    Path("config.yaml").touch()
    settings = ("training.steps=400", "evaluation.every_steps=200")
    out, err = finish(spawn(ROOT / "train.py", "--out", "my run $é", "--set", *QUICK, "--set", *settings))
    assert re.search(r"400 steps +[\d,]+/s +score .* left", err)
    assert_same_run("my run $é", train(*settings).directory)  # the same seed in two processes
    assert Path("my run $é/scores.png").read_bytes().startswith(b"\x89PNG")
    _, *evaluate = shlex.split(out.splitlines()[-1])
    assert evaluate[0] == str(ROOT / "evaluate.py")
    played = json.loads(finish(spawn(*evaluate, "--episodes", 2, "--json"))[0])
    assert played["returns"] == ddpg.evaluate("run", episodes=2).returns
    assert set(played) == {
        *("env", "returns", "mean_return", "std_return"),
        *("mean_q", "mean_discounted_return", "action_change", "failures", "failure_bound"),
    }
    drawn = json.loads(finish(spawn(ROOT / "plot.py", "my run $é", "--json"))[0])
    assert (drawn["series"][0]["name"], drawn["series"][0]["episodes"]) == ("my run $é", 2)


def test_json_is_alone_on_standard_output_whatever_the_environment_prints():
    settings = (*QUICK, task("Chatty"), "training.steps=5")
    command = ("-m", "ddpg", "train", "--config", "pendulum", "--json", "--set", *settings)
    out, err = finish(spawn(*command, env={"PYTHONUNBUFFERED": ""}))
    assert list(json.loads(out)) == [
        *("directory", "steps", "episodes", "updates", "train_seconds", "steps_per_second", "backend"),
        *("best_actor", "best_critic", "last_actor", "last_critic", "best_return"),
        *("last_return", "random_return", "findings", "controller"),
    ]
    assert {"from Python", "from C", "from C's buffer"} <= set(err.splitlines())


@pytest.mark.parametrize("script", ["train.py", "evaluate.py", "plot.py"])
def test_help_does_not_import_torch(script):
    out, err = finish(spawn("-X", "importtime", ROOT / script, "--help"))
    assert "--json" in out
    assert "torch" not in err


def test_the_defaults_are_the_config_here_and_the_newest_run(capsys):
    shutil.copy(ROOT / "config.yaml", ".")
    first, second = (cli(capsys, "train", "--set", f"training.episodes={n}", "--json") for n in (1, 2))
    assert first["directory"] != second["directory"]
    assert cli(capsys, "plot", "--json")["series"][0]["episodes"] == 2
    played = cli(capsys, "evaluate", "--episodes", 1)
    assert "estimates by" in played.out
    assert Path(second["directory"]).name in played.err
    assert (
        cli(capsys, "train", "--resume", "--set", "training.episodes=3", "--json")["directory"] == second["directory"]
    )


@pytest.mark.parametrize(("warmup_steps", "is_said"), [(5, True), (4, False)])
def test_a_run_that_ends_in_its_warm_up_says_so(capsys, warmup_steps, is_said):
    settings = ("training.steps=5", f"training.warmup_steps={warmup_steps}", "evaluation.every_steps=0")
    assert ("Nothing was learnt" in cli(capsys, "train", "--config", "pendulum", "--set", *settings).out) == is_said


def test_the_printed_command_works_for_a_users_own_code(capsys):
    out = cli(capsys, "train", "--config", "pendulum", "--set", task("Task"), "training.steps=5").out
    words = shlex.split(out.splitlines()[-1])
    assert cli(capsys, *words[words.index("evaluate") :], "--json")["mean_return"] == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --config pendulum --set agent.gama=1", "did you mean agent.gamma"),
        ("train --config pendulum --critic x", "--actor"),
        ("train --resume", "no run to resume"),
        ("train --resume --out x", "cannot go with --resume"),
        ("evaluate", "no run with a checkpoint"),
        ("evaluate --actor nothing.pth", "nothing.pth: no such file"),
        ("evaluate --episodes 0", "episodes is 0"),
        ("plot nothing.pkl", "nothing.pkl: no such file"),
        ("presets pendulm", "did you mean pendulum"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(capsys, words, message):
    output = cli(capsys, *words.split(), status=2)
    assert message in output.err
    assert not output.out
    assert not list(Path().iterdir())


def test_a_failed_run_exits_with_1_and_says_where_and_how_to_go_on(capsys):
    err = cli(capsys, "train", "--config", "pendulum", "--set", task("Faulty"), "--out", "run", status=1).err
    assert re.search(r"(?s)step 130.*tasks\.py.*--resume run", err)


def test_presets_are_listed_and_printed(capsys):
    assert [line.split()[0] for line in cli(capsys, "presets").out.splitlines()] == presets.names()
    Path("mine.yaml").write_text(cli(capsys, "presets", "pendulum").out)
    assert load_config("mine.yaml") == load_config("pendulum")
