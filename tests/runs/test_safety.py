"""What a run must not lose or mix up, its limits, and stand-ins for systems that are not at hand."""

import errno
import json
import shutil
from pathlib import Path

import filelock
import gymnasium
import pytest
import torch

import ddpg
from ddpg import data
from ddpg.common import files, machine
from ddpg.envs.wrappers import RepeatAction
from ddpg.errors import InputError
from ddpg.learning import hardware
from ddpg.training import run as run_module
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from ddpg.weights import checkpoints
from tests.helpers import QUICK, cli, config_of, metric_rows, task, tensors, train

LINE = (task("Line"), "backend=torch", "training.updates_per_step=0.05")


def resume(folder, *overrides):
    with Launch() as launch:
        return train_run(launch.resume(folder, overrides=overrides))


def returns(folder):
    return [round(float(episode.rewards.sum()), 4) for episode in data.read(folder)]


def scores(run):
    return [round(float(row["score"]), 4) for row in metric_rows(run) if row["score"]]


def test_a_data_set_knows_its_run():
    train(*LINE, "training.steps=50", "data.output=ours", out="a")
    train(*LINE, "training.steps=75", "data.output=theirs", "seed=1", out="b")
    shutil.copytree("a", "copy")
    before = {file: file.read_bytes() for name in ("ours", "theirs") for file in Path(name).rglob("*.*")}
    for run, output in (("copy", "ours"), ("a", "theirs")):
        with pytest.raises(InputError, match="is the data set of the run"):
            resume(run, "training.steps=100", f"data.output={output}")
    shutil.rmtree("b")
    with pytest.raises(InputError, match="episodes of another run"):
        resume("a", "training.steps=100", "data.output=theirs")
    assert all(file.read_bytes() == content for file, content in before.items())
    for steps in (100, 125):
        resume("copy", f"training.steps={steps}", "data.output=new")
    Path("a").rename("moved")
    resume("moved", "training.steps=125")
    assert returns("ours") == scores("moved") and returns("new") == scores("copy")[2:]


def test_a_set_inside_the_run_goes_with_it_and_an_empty_one_is_taken_too():
    train(*LINE, "training.steps=50", "data.output=a/steps", out="a")
    shutil.copytree("a", "copy")
    resume("copy", "training.steps=100")
    assert returns("copy/steps") == scores("copy") and returns("a/steps") == scores("a")
    train(*LINE, "training.steps=1", "data.output=empty", out="b")
    with pytest.raises(InputError, match="is the data set of the run"):
        train(*LINE, "training.steps=1", "data.output=empty", out="c")


@pytest.mark.parametrize("output", ["set", "a/set"])
def test_a_run_of_the_same_seed_and_folder_name_is_still_another_run(output):
    train(*LINE, "training.steps=50", "data.output=set", out="a")
    shutil.rmtree("a")
    train(*LINE, "training.steps=25", "data.output=second", out="a")
    Path("set").rename(output)
    with pytest.raises(InputError, match="episodes of another run"):
        resume("a", "training.steps=100", f"data.output={output}")


def test_a_runs_code_includes_a_constant_from_another_folder_and_no_library():
    Path("shared_values").mkdir()
    Path("shared_values/gains.py").write_text("GAIN = 0.2")
    Path("own_plant.py").write_text("from shared_values.gains import GAIN\nfrom tests.tasks import Line as Plant")
    train("env.id=own_plant:Plant", "training.steps=1", "backend=torch")
    code = json.loads(Path("run/run.json").read_text())["code"]
    assert {Path(name).name for name in code} == {"gains.py", "own_plant.py", "tasks.py"}


def test_a_damaged_set_is_named():
    train(*LINE, "training.steps=50", "data.output=set")
    Path("set/data/main_data.hdf5").write_bytes(Path("set/data/main_data.hdf5").read_bytes()[:900])
    with pytest.raises(InputError, match=r"main_data\.hdf5: is cut off"):
        resume("run")


def test_an_extended_run_keeps_its_best():
    class Judged(gymnasium.Wrapper):
        """Evaluations pay for the very actions that the weights of step 250 take."""

        def __init__(self, is_evaluation=False):
            super().__init__(gymnasium.make("tests.tasks:Line-v0"))
            self.is_evaluation = is_evaluation

        def step(self, action):
            wanted = favourite([self.unwrapped.x, 7])
            observation, reward, *rest = self.env.step(action)
            return observation, -abs(action - wanted).item() if self.is_evaluation else reward, *rest

    def extend(steps):
        with Launch(Judged) as launch:
            evaluation = "evaluation={every_steps: 200, kwargs: {is_evaluation: true}}"
            config = config_of(*LINE, evaluation, f"training.steps={steps}")
            return train_run(launch.resume("run", config) if Path("run").exists() else launch.start(config, "run"))

    weights = train(*LINE, "training.steps=250", out="favourite").last_actor
    favourite = ddpg.load(weights)
    extend(200)
    best = extend(250).best_return
    for steps in (400, 450):
        result = extend(steps)
        assert result.best_return == best > result.last_return and tensors("run/best_actor.pth") == tensors(weights)


def test_sets_that_would_be_deleted_at_once_are_not_written(monkeypatch):
    written, write_set = [], checkpoints.write_set
    monkeypatch.setattr(checkpoints, "write_set", lambda *args: written.append(args[1]) or write_set(*args))
    monkeypatch.setattr(checkpoints, "FEW_EPISODES", 10)
    train(task("Lopsided"), "backend=torch", "training={steps: 500, updates_per_step: 0}", "checkpoint.keep=3")
    assert len(written) < 30
    assert sorted(file.name for file in Path("run").glob("scores_*")) == [f"scores_{n}.pkl" for n in (498, 499, 500)]
    assert len(ddpg.utils.pkl_load("run/scores_499.pkl")) == 499


def test_tensorboard_shows_episodes_that_end_together():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(*LINE, "env.num_envs=4", "tensorboard=true", "training.steps=200")
    assert len({event.step for event in EventAccumulator("run/tensorboard").Reload().Scalars("score")}) == 8


def test_recorded_csv_trains(capsys):
    train(*LINE, "training.steps=1")
    recorded = cli(capsys, "record", "run", "--out", "steps.csv", "--episodes", 3, "--noise", 0.3, "--json")
    assert sum(returns("steps.csv")) / 3 == pytest.approx(recorded["mean_return"], abs=1e-3)
    settings = ["data={input: steps.csv, actions_in_input_normalized: false}", "training.steps=3"]
    assert train(*LINE, *settings, out="offline").updates == 3


def test_a_study_notices_an_edit_and_its_runs_do_not_meet(capsys, monkeypatch):
    monkeypatch.setattr("tests.tasks.Line.reward_unit", 1.0)  # so that it is put back
    Path("meddling.py").write_text(
        "import ddpg\nfrom tests import tasks\ntasks.Line.reward_unit = 9\nclass Idea(ddpg.Update): pass\n"
    )
    flags = ["study", "--set", *QUICK, *LINE, "training.steps=25", "--seeds", 1, "--workers", 1, "--json"]
    flags += ["--out", "study", "--vary", "agent.update=meddling:Idea,null"]
    meddled, plain = (run["unseen_return"] for run in cli(capsys, *flags)["runs"])
    assert meddled == pytest.approx(9 * plain)
    Path("meddling.py").write_text("import ddpg\nclass Idea(ddpg.Update): pass\n")
    assert "meddling.py before an edit" in cli(capsys, *flags, status=2).err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["study", "--set", "env.id=Pendulm-v1"], "did you mean Pendulum-v1"),
        (["study", "--seeds", "1e9"], "at most 10,000"),
        (["train", "--set", "agent.batch_size=1e9"], "less than or equal to 10000000"),
        (["train", "--set", "training.steps=1e30"], "less than or equal to 1000000000000000"),
    ],
)
def test_a_quick_refusal(words, said, capsys):
    assert said in cli(capsys, *words, status=2).err and not Path("experiments").exists()


def test_too_many_episodes_and_no_config_here(capsys):
    assert "default settings" in cli(capsys, "train", "--set", "training.steps=0", "backend=torch").err
    assert "limit is 1,000,000" in cli(capsys, "evaluate", "--episodes", "1e12", status=2).err


def test_a_first_save_that_fails_gives_no_advice_to_resume(capsys, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "replace", full)
    said = cli(capsys, "train", "--set", *LINE, status=1).err
    assert "No space left" in said and "--resume" not in said


def test_a_rename_that_is_refused_briefly_and_a_disk_without_locks(monkeypatch, caplog):
    refusals, replace = [PermissionError(), PermissionError()], Path.replace

    def busy(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(Path, "replace", busy)
    monkeypatch.setattr(filelock.FileLock, "acquire", no_locks)
    assert train(*LINE, "training.steps=5").steps == 5 and "has no locks" in caplog.text


def test_old_files_that_another_program_has_open_are_deleted_later(monkeypatch):
    monkeypatch.setattr(run_module, "SAVE_EVERY_SECONDS", 0)
    held = [Path("run/checkpoint_critic_1.pth"), Path("run/resume/state_0.zip")]
    unlink = Path.unlink

    def as_on_windows(path, **keywords):
        if path.name in [file.name for file in held]:
            raise PermissionError
        unlink(path, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", as_on_windows)
        assert train(*LINE, "checkpoint.keep=1", "training.episodes=5").episodes == 5
    assert all(file.exists() for file in held)
    resume("run", "training.episodes=6")
    assert not any(file.exists() for file in held)


def test_a_containers_limits(monkeypatch):
    monkeypatch.setattr(machine, "CGROUPS", Path.cwd())
    Path("cpu.max").write_text("50000 100000\n")
    Path("memory.max").write_text("1000000000\n")
    assert machine.usable_cores() == 1
    with pytest.raises(InputError, match=r"this container's 1\.0 GB"):
        train("replay.size=1e8")


@pytest.mark.parametrize(("capability", "fits"), [((6, 1), False), ((8, 6), True), ((12, 0), True)])
def test_a_card_that_torch_has_no_code_for(capability, fits, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "compute_90"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    assert hardware._has_kernels() == fits


def test_minari_gets_the_namespace_and_can_rebuild_our_wrappers(monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    held = "env.wrappers=[{name: 'ddpg.envs.wrappers:RepeatAction', kwargs: {steps: 50}}]"
    train(held, "backend=torch", "training.steps=8", "data.output=lab/held-v0")
    assert json.loads(Path("lab/held-v0/data/metadata.json").read_text())["dataset_id"] == "lab/held-v0"
    assert isinstance(minari.load_dataset("lab/held-v0").recover_environment(), RepeatAction)
