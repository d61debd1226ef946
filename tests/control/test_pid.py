"""The PID: its law by hand, its tuning on plants with known answers, and its way through a run to the exports."""

import copy
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import ddpg
from benchmarks import loops
from benchmarks.pid import unseen_outcomes
from ddpg.config.schema import ControlConfig, EnvConfig
from ddpg.control import Slot
from ddpg.control.pid import Pid, PidController
from ddpg.envs.plant import open_plant
from ddpg.envs.spaces import AgentSpaces
from ddpg.envs.task import Signal, Task
from ddpg.errors import InputError
from ddpg.evaluation import pid_bench, pid_rival
from ddpg.evaluation.pid_tuning import tune_pid
from ddpg.training import handover
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from ddpg.weights.pid_gains import LoopGains, PidGains, SignalGains
from ddpg.weights.saved import open_saved
from tests.control.forms import forms, needs_compiler
from tests.helpers import assert_same_run, cli, train

SPACES = AgentSpaces(Box(-np.inf, np.inf, (3,)), Box(0, 10, (1,)))  # level, inflow and the set-point
VALVE = (
    "env={id: 'benchmarks.loops:StickyValve', max_episode_steps: 50}",
    "control.track={flow: [20, 40]}",
    "evaluation.every_steps=100",
    "evaluation.episodes=2",
    "training.steps=150",
    "backend=torch",
)


def task_of(**control):
    return Task.of(ControlConfig(**{"track": {"level": [0, 1]}} | control), ["level", "inflow"], ["valve"])


def gains_of(signals=(), unwinding=0.0, **loop):
    values = {"kp": 2, "ki": 0.5, "shares": [1], "bias_slope": [0]} | loop
    return PidGains(pairing=[0], loops=[LoopGains(**values)], signals=signals, bias=[5], unwinding=unwinding)


class Law:
    """The stage in torch."""

    def __init__(self, gains, task=None):
        self.stage = Pid(gains, task or task_of(), SPACES)
        self.slot = Slot(torch.zeros(1, self.stage.state_size), torch.ones(1, 1))

    def __call__(self, level, setpoint, inflow=0.0):
        return self._keep(self.stage.act(torch.tensor([[level, inflow, setpoint]]).float(), None, self.slot))

    def applied(self, action):
        self._keep(self.stage.applied(torch.tensor([[action]]), self.slot))

    def start(self, level, setpoint, action):
        self._keep(self.stage.start(torch.tensor([[level, 0.0, setpoint]]), torch.tensor([[action]]), self.slot))

    def _keep(self, output):
        self.slot = self.slot._replace(state=output[1])
        return output[0].item()


def test_the_law_by_hand():
    law = Law(gains_of(kd=4, filter_steps=1, setpoint_weight=0.5, bias_slope=[1], centre=0.5))
    assert law(1, 2) == 5.5 + 2 * 0.5 + 0.5
    assert law(1.5, 2) == 5.5 + 2 * (0.5 - 0.5) + 0.75 - 4 * 0.25


def test_a_ramp_and_feedforward():
    inflow = SignalGains(signal=Signal(name="inflow", index=1), centre=3, kp=[0.5], kd=[0])
    law = Law(gains_of([inflow], ki=0, ramp=0.25))
    assert [law(0, 0.6, inflow=5) for _ in range(4)] == pytest.approx([4.5, 5, 5.2, 5.2])


@pytest.mark.parametrize("obstacle", ["bound", "override"])
def test_it_does_not_wind_up(obstacle):
    law = Law(gains_of())
    for _ in range(200):
        law(0, 9 if obstacle == "bound" else 1)
        if obstacle == "override":
            law.applied(5.0)
    assert law(0, 0) == 5


def test_max_change_holds_from_the_second_step_without_windup():
    law = Law(gains_of(), task_of(max_change={"valve": 0.25}))
    assert [law(0, -1), law(0, 1), law(0, 1)] == [2.5, 2.75, 3]
    assert [law(0, 0) for _ in range(10)][-1] == 4.5


def test_it_starts_without_a_bump():
    law = Law(gains_of(kd=3, ki=1e-4, setpoint_weight=0.7))
    law.start(1.0, 3.0, 8.0)
    assert law(1, 3) == pytest.approx(8, abs=1e-3)


def test_a_fixed_setpoint_far_from_zero():
    spaces = AgentSpaces(Box(-np.inf, np.inf, (2,), np.float64), SPACES.action, offset=(1e9, 0.0))
    controller = PidController(gains_of(centre=1e9), task_of(track={"level": 1e9 + 0.5}), spaces)
    assert controller(np.array([1e9 + 0.25, 0])) == pytest.approx([5.625])


def test_machine_code_takes_new_gains_and_copies_are_apart():
    controller = PidController(gains_of(), task_of(), SPACES)
    other = copy.deepcopy(controller)
    gains = gains_of(kp=-1, ki=-0.1, kd=2, filter_steps=3, setpoint_weight=0.3, ramp=0.4, unwinding=0.2)
    controller.law.load(gains)
    law = Law(gains)
    for level, setpoint in np.random.default_rng(0).normal(0, 3, (30, 2)).tolist():
        assert controller(np.array([level, 0, setpoint])) == pytest.approx([law(level, setpoint)], abs=1e-4)
    assert other(np.array([0, 0, 1])) == [7.5]


class Cooler(loops.Loop):
    """Reverse-acting, in awkward units, with a second action, and with a load that is measured."""

    observation_names = ("pressure", "load")
    action_names = ("fan", "spray")
    control = {"track": {"pressure": 1e5}, "tolerance": {"pressure": 10}, "max_change": {"fan": 2e-4}}  # noqa: RUF012
    noise = (1.0, 0.0)
    loads = (-300.0, 300.0)
    bounds = (0.0, 1e-3)

    def start(self):
        self.pressure = 1e5
        return [5e-4, 5e-4]

    def advance(self, fan, spray):
        self.pressure = loops.lag(self.pressure, 1e5 + 750 + self.load - 1e6 * fan - 5e5 * spray, 8)

    def outputs(self):
        return [self.pressure, self.load]


class Brittle(loops.Boiler):
    def advance(self, feed):
        if feed > 99:
            raise OverflowError("the solver gave up")
        super().advance(feed)


def opened(kind, control=None, **env):
    settings = EnvConfig(max_episode_steps=loops.EPISODE_STEPS, **env)
    return open_plant(
        settings.model_copy(update={"id": f"{kind.__module__}:{kind.__name__}"}),
        control=ControlConfig(**(kind.control if control is None else control)),
    )


def test_a_coarse_cpu_clock_does_not_make_a_plant_seem_to_take_no_time(monkeypatch):
    monkeypatch.setattr(pid_bench, "_CPU_TICK", 1 / 64)
    monkeypatch.setattr(pid_bench, "_WAITING_SECONDS", np.inf)
    monkeypatch.setattr(time, "process_time", lambda: 0.0)
    with opened(loops.StickyValve) as plant, plant.copies.borrowed(plant.settings) as envs:
        bench = pid_bench.Bench(plant, envs)
        bench.play(lambda observation: np.array([50.0]), 0)
    assert 0 < bench.step_seconds < np.inf


def cost_of(outcomes):
    return -np.mean([outcome.score for outcome in outcomes])


def test_tuning_finds_sign_and_units_and_repeats_itself():
    with opened(Cooler) as plant:
        plant.task.disturbances = [Signal(name="load", index=1)]
        gains = tune_pid(plant, 20_000)
        assert gains == tune_pid(plant, 20_000)
        assert cost_of(unseen_outcomes(gains, plant, 5)) < 150  # 2,800 without control
    assert gains.pairing == [0]
    assert gains.loops[0].kp < 0
    assert [one.signal.name for one in gains.signals] == ["load"]


def test_coupled_loops_are_paired_and_decoupled():
    with opened(loops.Mixer) as plant:
        gains = tune_pid(plant, 5000)
    flow, temperature = gains.loops
    assert sorted(gains.pairing) == [0, 1]
    assert flow.shares == pytest.approx([1, 1], abs=0.3)
    assert sum(temperature.shares) == pytest.approx(0, abs=0.3)


def test_an_error_in_the_plant_is_a_failure_to_avoid():
    with opened(Brittle) as plant:
        assert not any(outcome.is_severe for outcome in unseen_outcomes(tune_pid(plant, 20_000), plant, 5))


@pytest.mark.parametrize(
    ("control", "env", "message"),
    [
        (None, {"exclusive": True}, "on a simulation"),
        ({"limits": {"pressure": [0, 1e6]}, "reward": "builtins:len"}, {}, "control.track"),
        ({"track": {"load": 0}}, {}, "no action has an effect on load"),
        (None, {"wrappers": [{"name": "ddpg.envs.wrappers:KeepObservations", "kwargs": {"indices": [1]}}]}, "observe"),
    ],
)
def test_refusals(control, env, message):
    with opened(Cooler, control, **env) as plant, pytest.raises(InputError, match=message):
        tune_pid(plant)


@pytest.mark.learning
@pytest.mark.parametrize(("kind", "most"), [(loops.Crane, 1100), (loops.Reactor, 180), (loops.Shaft, 420)])
def test_a_full_tuning_is_strong_and_safe(kind, most):
    with opened(kind) as plant:
        outcomes = unseen_outcomes(tune_pid(plant, 600_000), plant, 300)
    assert not any(outcome.is_severe for outcome in outcomes)
    assert cost_of(outcomes) < most


def test_the_pid_is_handed_over(capsys, monkeypatch):
    result = train(*VALVE, "control.max_change={valve: 8}")
    assert result.controller == "pid"
    assert "holds the PID" in result.findings[-1]
    assert open_saved("run/last_actor.pth").description.controller == "policy"
    monkeypatch.setattr(pid_rival, "tune_pid", None)  # the stored gains serve
    played = ddpg.evaluate("run", episodes=2, seed=1_000_000, against="pid")
    assert played.mean_return == pytest.approx(result.best_return)
    assert played.against.returns == played.returns
    assert played.against.gains.loops["flow"]["action"] == "valve"
    assert "flow by valve: Kp" in cli(capsys, "evaluate", "--actor", "run", "--against", "pid", "--episodes", 1).out


@needs_compiler
@pytest.mark.learning
def test_every_export_plays_the_pid(capsys):
    train(*VALVE, "control.max_change={valve: 8}")
    policies = forms(capsys, "c", "py", "onnx")
    assert "It is a PID" in Path("policy.h").read_text()
    for observation in [[25, 30], [26, 30], [np.nan, 30], [29, 22], [28, 22]]:
        actions = np.ravel([policy(np.array(observation, float)) for policy in policies])
        assert actions == pytest.approx(actions[0], abs=1e-3)


def test_a_better_network_is_kept_and_a_changed_plant_gets_a_new_pid(monkeypatch):
    monkeypatch.setattr(handover, "tune_pid", lambda _: gains_of(kp=-50, ki=-5))
    result = train(*VALVE)
    assert result.controller == "policy"
    assert "beats a tuned PID" in result.findings[-1]
    assert ddpg.evaluate("run", episodes=2, seed=1_000_000).mean_return == pytest.approx(result.best_return)
    changed = ddpg.evaluate("run", episodes=1, against="pid", config={"control": {"cost": "squared"}})
    assert changed.against.gains.loops["flow"]["kp"] > 0


def test_a_resume_with_the_pid_as_teacher_is_exact_and_does_not_tune(monkeypatch):
    monkeypatch.setattr("ddpg.training.teacher.IMITATION_STEPS", 5)
    settings = (*VALVE, "training.teacher=pid", "evaluation.every_steps=0")
    train(*settings, out="whole")
    assert train(*settings, "training.steps=70").controller == "pid"
    monkeypatch.setattr(handover, "tune_pid", None)
    with Launch() as launch:
        train_run(launch.resume("run", overrides=["training.steps=150"]))
    assert_same_run("run", "whole", but=("checkpoint", "scores"))


def test_a_run_that_tracks_nothing_says_nothing_of_a_pid(caplog):
    train("env.id=Pendulum-v1", "backend=torch", "training.steps=1")
    assert "PID" not in caplog.text


def test_a_run_without_the_fallback_has_no_pid():
    assert train(*VALVE, "control.pid_fallback=false").controller == "policy"
    assert open_saved("run").description.pid is None
    with pytest.raises(InputError, match="on a simulation"):
        train(*VALVE, "training.teacher=pid", "env.exclusive=true", out="rig")
