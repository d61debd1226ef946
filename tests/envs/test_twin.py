import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import ddpg
from ddpg.envs.kinds.twin import TwinPlant
from ddpg.envs.kinds.twin_file import read_twin
from ddpg.envs.kinds.twin_model import Sizes, Stepper
from ddpg.envs.plant import open_plant
from ddpg.errors import InputError
from tests.helpers import QUICK, assert_same_run, cli, config_of, train
from tests.identification.loops import DEAD_STEPS, GAIN, NOISE, hastily, open_loop

TASK = ("env.id=plant.twin", "control.track={outlet: [40, 50]}", "env.max_episode_steps=40")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    file = tmp_path_factory.mktemp("twin") / "plant.twin"
    with hastily():
        return ddpg.identify(open_loop(loads=0.5), "valve", "outlet", file, disturbances="inlet").file


@pytest.fixture(autouse=True)
def twin(fitted, in_scratch_folder):
    return read_twin(shutil.copy(fitted, "plant.twin"))


def played(twin, valve, seed=0, steps=60, **attributes):
    plant = TwinPlant(twin)
    vars(plant.settable).update(attributes)
    return np.array([plant.reset(seed=seed)[0], *(plant.step(np.array([valve]))[0] for _ in range(steps))])


def test_compiled_steps_are_the_models():
    sizes = Sizes(states=3, drives=2, outputs=2, width=4)
    weights = 0.2 * torch.randn(sizes.weights)
    drive, measured = torch.randn(2, 10, 2)
    measured[4:] = torch.nan
    stepper = Stepper(sizes)
    stepper.start(weights.numpy(), np.ones(3))
    path = stepper.follow(drive.numpy(), measured.numpy())
    model = sizes.model(weights)
    state = torch.ones(1, 3)
    for row in range(10):
        assert path.outputs[row] == pytest.approx(model.sensors(state)[0].numpy(), abs=1e-4)
        state = model.advance(state, drive[None, row], (measured[row] - model.sensors(state)).nan_to_num())


def test_it_observes_outputs_and_then_disturbances_and_its_bounds_are_the_logs(twin):
    plant = TwinPlant(twin)
    valves = open_loop()["valve [%]"]
    assert (plant.observation_names, plant.action_names) == (["outlet [C]", "inlet [C]"], ["valve [%]"])
    assert [*plant.action_space.low, *plant.action_space.high] == [valves.min(), valves.max()]
    assert plant.step_seconds == 2


def test_an_action_shows_after_the_dead_time_with_the_plants_gain(twin):
    change = (played(twin, 60) - played(twin, 40))[:, 0]
    assert np.flatnonzero(change)[0] == DEAD_STEPS + 1
    assert change[-1] == pytest.approx(20 * GAIN, rel=0.1)


def test_it_has_the_logs_noise_and_loads_for_longer_than_the_log(twin):
    outlet = played(twin, 50, steps=3000, inlet=20)[101:, 0]
    assert np.diff(outlet).std() / np.sqrt(2) == pytest.approx(NOISE, rel=0.25)
    assert 0.15 < outlet.reshape(-1, 20).mean(axis=1).std() < 1.5


def test_a_disturbance_follows_the_log_unless_it_is_set(twin):
    config = config_of(*TASK)
    with open_plant(config.env, control=config.control) as plant, plant.trials(seed=0) as trials:
        assert [signal.index for signal in plant.task.disturbances] == [1]  # so a PID feeds it forward
        inlets = set()
        for episode in range(20):
            trials.sampler.begin(0, episode)
            inlets.add(round(trials.sampler.rollouts[0].reply.info["inlet"], 3))
    assert len(inlets) > 3
    assert inlets <= set(open_loop()["inlet [C]"].round(3))
    change = played(twin, 50, inlet=22) - played(twin, 50, inlet=19)
    assert change[-1] == pytest.approx([3, 3], rel=0.15)


def test_a_seed_repeats_an_episode_and_members_differ(twin):
    assert np.array_equal(played(twin, 50, seed=3), played(twin, 50, seed=3))
    assert not np.array_equal(played(twin, 50, seed=3), played(twin, 50, seed=4))
    assert len({played(twin, 70, member=member)[-1, 0] for member in range(5)}) == 5
    with pytest.raises(InputError, match="has members 0 to 4"):
        played(twin, 50, member=5)


def test_a_run_on_many_copies_resumes_exactly():
    settings = (*TASK, "env.num_envs=3", "control.pid_fallback=false")
    train(*settings, "training.steps=300", out="whole")
    train(*settings, "training.steps=150", out="halves")
    ddpg.train({"training": {"steps": 300}}, resume="halves")
    assert_same_run("whole", "halves", but="best")


def test_its_weights_need_no_trust_and_its_report_shows_the_worst_member(capsys):
    run = train(*TASK, "training.steps=120", "control.pid_fallback=false")
    alone = shutil.copy(run.best_actor, "alone.pth")
    cli(capsys, "evaluate", "--actor", alone, "--episodes", 2, "--report", "report.html")
    varied = ddpg.evaluate(alone, episodes=2, vary={"env.attributes.member": range(5)}).variants
    worst = np.argmin([one.mean_return for one in varied])
    page = Path("report.html").read_text()
    assert "All figures here are those of a twin" in page
    assert f"Member {worst}, on which the trained controller does worst" in page


class Real:
    observation_names = ("outlet [C]", "inlet [C]")
    action_space = Box(0, 100, (1,))

    def reset(self):
        return np.array([45.0, 20.0])

    def step(self, action):
        assert 20 < action[0] < 80
        return self.reset()


def test_on_the_real_plant_a_run_keeps_the_twins_bounds_and_its_episodes(caplog):
    run = train(*TASK, "training.steps=120", "control.pid_fallback=false")
    assert ddpg.evaluate(run.directory, env=f"{__name__}:Real", episodes=1).outcomes[0].steps == 40
    assert "rescaled" not in caplog.text


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("control.track={outlet: [40, 90]}", "the set-point 90 is beyond the twin's log, which covers 28.5 to 59.2"),
        ("control.track={outlet: 5}", "the set-point 5 is beyond"),
        ("control.step_seconds=1", "the twin's step is 2 s"),
        ("env.id=missing.twin", "missing.twin"),
        ("env.id=log.csv", "python -m ddpg identify log.csv"),
        ("env.kwargs={size: 2}", "a twin takes no env.kwargs"),
    ],
)
def test_what_it_cannot_do_is_refused_before_a_run(capsys, setting, message):
    Path("log.csv").touch()
    said = cli(capsys, "train", "--out", "run", "--set", *QUICK, *TASK, setting, status=2)
    assert message in said.err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format"),
        ({"states": 10**9}, "does not have the stated sizes"),
        ({"taps": [[7, 0]]}, "not that of an input"),
        ({"stretches": [{"rows": [[0, 0]], "lead": 0}]}, "incomplete"),
        ({"inputs": [{"name": "u", "centre": 0, "spread": 1, "low": 1, "high": 0}]}, "ends below its start"),
        ({"code": "import os"}, "is damaged: code"),
    ],
)
def test_a_damaged_or_later_file_is_named(change, message):
    Path("bad.twin").write_text(json.dumps(json.loads(Path("plant.twin").read_text()) | change))
    with pytest.raises(InputError, match=f"bad.twin.*{message}"):
        read_twin("bad.twin")


@pytest.mark.parametrize("data", [b"", b"\x80\x04K\x01.", b"[1]", b'{"format": 1, "inp', b"[" * 100_000])
def test_another_kind_of_file_is_no_twin(data):
    Path("bad.twin").write_bytes(data)
    with pytest.raises(InputError, match=r"bad\.twin"):
        read_twin("bad.twin")
