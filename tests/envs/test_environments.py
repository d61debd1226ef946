"""What environments may look like, and how they go wrong."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces

import ddpg
from ddpg.common.team import Status
from ddpg.errors import InputError, RunError
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from tests.helpers import (
    QUICK,
    assert_same_run,
    cli,
    config_of,
    metric_rows,
    posix_only,
    spawn,
    task,
    train,
    wait_until,
)
from tests.tasks import AnySpaces, Counter, Task, box

LARGEST = np.finfo(np.float32).max


def stored(*settings, env=None):
    with Launch(env) as launch:
        run = launch.start(config_of(*settings), "run")
        train_run(run)
    return run.agent


def sample(agent, size):
    return agent.batches.batcher.transitions(agent.replay.draw(size))


@pytest.mark.parametrize(
    ("observation", "action"),
    [
        (spaces.Box(-1, 1, (3, 1), np.float64), spaces.Box(0.1, 0.3, (3, 1), np.float64)),
        (spaces.Box(-1, 1, ()), spaces.Box(0.1, 0.3, ())),
        (spaces.Dict({"z": box(2), "a": spaces.Discrete(3, start=5)}), spaces.Box(-3, 7, (2,), np.float16)),
        (spaces.Tuple([box(2), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]), box(1, 1e-3)),
        (spaces.Discrete(4), spaces.Box(np.float32([1, 0]), np.float32([1, 2]))),
    ],
)
def test_any_space_trains_with_actions_in_bounds(observation, action):
    def make():
        return AnySpaces(observation_space=observation, action_space=action)

    assert train("training.steps=150", "noise.sigma=5", env=make).updates == 50
    assert action.contains(ddpg.load("run")(make().reset(seed=0)[0]))


@pytest.mark.parametrize(
    "action", [spaces.Discrete(2), box(), box(1, LARGEST), spaces.Box(0, 5, (1,), int), spaces.Dict(a=box(1))]
)
def test_actions_that_are_not_bounded_and_continuous_are_refused(action):
    with pytest.raises(InputError) as caught:
        train(env=lambda: Task(action_space=action))
    assert (f"a in the action space is {box(1)}" if isinstance(action, spaces.Dict) else str(action)) in str(
        caught.value
    )
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Pendulum-v0", "use Pendulum-v1"),
        ("BipedalWalker-v2", "use BipedalWalker-v3"),
        ("HalfCheetah-v3", "use HalfCheetah-v5"),
        ("Pendulm-v1", "did you mean Pendulum-v1"),
        ("pendulum", "did you mean Pendulum-v1"),
        ("nowhere:Rig-v0", "cannot import nowhere"),
        ("a:b:c", "cannot import a"),
        ("mpe2.simple_spread_v3", "did you mean mpe2.simple_spread_v4"),
        ("mpe2.simple_spread_v4", "continuous_actions: true"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_wrong_id_names_the_way_out(name, message):
    with pytest.raises(InputError, match=message):
        train(f"env.id={name}")


@pytest.mark.parametrize(
    ("name", "package", "line"),
    [
        ("LunarLanderContinuous-v3", "Box2D", 'pip install "gymnasium[box2d]"'),
        ("Hopper-v5", "mujoco", 'pip install "gymnasium[mujoco]"'),
        ("mpe2.simple_spread_v4", "mpe2", "pip install pettingzoo mpe2"),
    ],
)
def test_a_missing_extra_gives_its_install_line(monkeypatch, name, package, line):
    for module in [module for module in sys.modules if module.startswith(f"gymnasium.envs.{package.lower()}")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError) as caught:
        train(f"env.id={name}")
    assert line in str(caught.value)


def test_a_factory_must_make_a_new_environment_each_time():
    env = gymnasium.make("Pendulum-v1")
    with pytest.raises(InputError, match="same environment twice"):
        train("evaluation.every_steps=100", env=lambda: env)


@pytest.mark.parametrize("n_step", [1, 3])
def test_no_transition_spans_a_reset_or_changes_with_the_environments_array(n_step):
    lengths = iter([3, 5])
    settings = ("env.num_envs=2", "training.steps=94", "replay.size=40", f"agent={{n_step: {n_step}, gamma: 1}}")
    batch = sample(stored(*settings, env=lambda: Counter(length=next(lengths))), 2000)
    assert (batch.next_observation == batch.observation + batch.reward).all()
    assert set(batch.observation.flat) == {0, 1, 2, 3, 4}
    assert set(batch.reward.flat) == set(range(1, n_step + 1))
    assert batch.next_observation.max() == 5


@pytest.mark.parametrize("truncates", [False, True])
def test_each_agent_of_a_team_is_stored_with_its_own_observation_reward_and_end(truncates):
    kwargs = f"env.kwargs={{game: Clock, lengths: [2, 4], truncates: {truncates}}}"
    agent = stored("env.id=tests.games", kwargs, "env.num_envs=2", "training.steps=40", "agent={n_step: 3, gamma: 0.5}")
    batch = sample(agent, 500)
    rows = np.hstack([batch.observation, batch.present, batch.reward, batch.discount, batch.next_observation[:, 1:]])
    end = float(truncates)
    assert set(map(tuple, rows.tolist())) == {
        # observations and state, present, rewards, discounts, agent 1's next observation and the next state
        (0, 100, 0, 1, 1, 1.5, 3, 0.25 * end, 0.25, 102, -2),
        (1, 101, -1, 1, 1, 1, 2, 0.5 * end, 0.5, 102, -2),
        (2, 102, -2, 0, 1, 0, 3, 0, 0.25 * end, 104, -4),
        (0, 103, -3, 0, 1, 0, 2, 0, 0.5 * end, 104, -4),
    }
    assert not batch.action[batch.present[:, 0] == 0, 0].any()


def test_stacked_frames_are_stored_once_and_come_back_as_the_policy_saw_them():
    agent = stored(task("Counter"), "env.frame_stack=3", "training.steps=53", "replay.size=9")
    batch = sample(agent, 500)
    stacks = [(0, 0, 0), (0, 0, 1), (0, 1, 2), (1, 2, 3), (2, 3, 4), (3, 4, 5)]
    pairs = set(zip(map(tuple, batch.observation.tolist()), map(tuple, batch.next_observation.tolist()), strict=True))
    assert pairs == {(stacks[t], stacks[t + 1]) for t in (0, 1, 2, 3, 4)}
    assert agent.replay.floats.shape == (9, 1)
    statistics = agent.policies[0].actor.local.perception.normalizer
    assert statistics.mean.tolist() == pytest.approx(np.mean([stacks[t % 5] for t in range(53)], axis=0))


def test_wrappers_come_from_the_config_and_only_ours_from_a_weights_file():
    hidden = "{Name: 'ddpg.envs.wrappers:KeepObservations', kwargs: {indices: [0, 2]}}"
    result = train(f"env.wrappers=[{hidden}]", "training.steps=1")
    assert ddpg.load(result.best_actor)([1.0, 0.0, 0.0]).shape == (1,)
    assert ddpg.evaluate(result.best_actor, episodes=1).returns == ddpg.evaluate("run", episodes=1).returns
    result = train("env.wrappers=['gymnasium.wrappers:TimeAwareObservation']", "training.steps=1", out="theirs")
    with pytest.raises(InputError, match=r"TimeAwareObservation.*--config"):
        ddpg.evaluate(result.best_actor)
    with pytest.raises(InputError, match="render_mode: rgb_array"):
        train("env.wrappers=['ddpg.envs.wrappers:Pixels']", out="blind")


def test_a_team_takes_a_time_limit():
    agent = stored("env={id: tests.games, kwargs: {lengths: [9, 9]}, max_episode_steps: 2}", "training.steps=2")
    assert agent.replay.status[:2].tolist() == [[Status.GOING] * 2, [Status.TRUNCATED] * 2]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("observation", "step 130: the observation is nan"),
        ("shape", "step 130: the observation does not fit its space"),
        ("reward", "step 130: the reward is inf"),
        ("loss", r"step 1\d\d: (critic_loss is|the critic's weights hold)"),
        ("exception", "step 130: the environment's step failed: ZeroDivisionError: the motor is on fire"),
    ],
)
def test_a_fault_stops_the_run_by_step_and_field_and_loses_nothing(fault, message):
    settings = (task("Faulty"), f"env.kwargs.fault={fault}", "training.steps=200")
    with pytest.raises(RunError, match=message):
        train(*settings)
    assert ddpg.evaluate("run", episodes=1).mean_return == 5
    Path("mended").touch()
    ddpg.train(resume="run")
    assert_same_run("run", train(*settings, out="unbroken").directory)


def test_a_run_whose_worker_crashed_resumes():
    settings = (task("Faulty"), "env={num_envs: 2, kwargs: {fault: exit, at: 70}}", "training.steps=200")
    with pytest.raises(RunError, match=r"step 139 \(environment 0\).*exited with status 7"):
        train(*settings, "env.vectorization=async")
    Path("mended").touch()
    ddpg.train(resume="run")
    assert_same_run("run", train(*settings, out="unbroken").directory)


@posix_only
def test_workers_die_with_a_killed_parent_even_inside_a_step():
    settings = (*QUICK, task("Faulty"), "env={num_envs: 2, vectorization: async, kwargs: {fault: hang, at: 3}}")
    process = spawn("-m", "ddpg", "train", "--config", "pendulum", "--set", *settings)
    wait_until(Path("hanging").exists, process)
    workers = psutil.Process(process.pid).children(recursive=True)
    assert len(workers) == 2
    process.kill()
    process.communicate(timeout=60)  # returns once the workers have closed their standard error too

    def is_dead(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_dead, workers)))


@pytest.mark.parametrize("env", ["Pendulum-v1", "Hopper-v5", "LunarLanderContinuous-v3"])
def test_the_quick_way_to_read_a_step_gives_the_same_run(monkeypatch, env):
    settings = (f"env={{id: {env}, max_episode_steps: 30}}", "training.steps=130")
    train(*settings, out="quick")
    monkeypatch.setattr("ddpg.envs.stepping.codec.PlainCodec.read", lambda *_: None)
    train(*settings, out="general")
    assert_same_run("quick", "general")


def test_deepmind_control_works_by_name_and_repeats_itself():
    held = "env.wrappers=[{name: 'ddpg.envs.wrappers:RepeatAction', kwargs: {steps: 30}}]"
    train("env.id=dm_control/cartpole-swingup-v0", held, "training.steps=40")
    assert metric_rows("run")[0]["episode_steps"] == "34"  # the last holds its action for only 10
    first, second = (ddpg.evaluate("run/best_actor.pth", episodes=1).mean_return for _ in range(2))
    assert 0 < first == second < 1000


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("log.csv", "python -m ddpg identify log.csv --inputs"),
        ("logs/My Day.DAT", 'python -m ddpg identify "logs/My Day.DAT" --inputs'),
        ("plant.yaml", "--config plant.yaml"),
        ("steps.npz", "data.input=steps.npz"),
        ("plant.slx", "Export it as an FMU"),
    ],
)
def test_a_file_that_is_no_plant_is_told_where_it_belongs(capsys, name, words):
    assert words in cli(capsys, "train", "--env", name, status=2).err
