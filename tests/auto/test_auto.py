"""The preset `auto`: what it chooses, that units do not matter, and that its choices repeat."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ddpg
from ddpg.agent.scales import typical_reward
from ddpg.agent.warmup import WarmUp
from ddpg.auto import survey
from ddpg.auto.choices import choose
from ddpg.auto.survey import Survey
from ddpg.common.team import Status, Step
from ddpg.config import load_config
from ddpg.config.schema import ADAPTABLE, SCHEDULE
from ddpg.envs.plant import open_plant
from ddpg.training.judging import Judging
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from ddpg.training.resolving import for_the_plant
from tests import tasks
from tests.helpers import ROOT, cli, metric_rows, task, tensors
from tests.learning.test_cuda import PICTURES
from tests.learning.test_learners import SOLO

SMALL = ("model={actor_hidden: [32, 32], critic_hidden: [32, 32]}", "agent.batch_size=64", "threads=1")
QUICK = (*SMALL, "training.updates_per_step=0.5")


def train(*overrides, env=None, out="run", callback=None):
    with Launch(env) as launch:
        return train_run(launch.start(load_config("auto", [*QUICK, *overrides]), out), callback)


def resolved(*overrides, env=None):
    config = load_config("auto", overrides)
    with open_plant(config.env, env) as plant:
        return for_the_plant(config, plant, is_new=False)


def chosen(*overrides, env=None):
    return resolved(*overrides, env=env)[0].values()


def line_return(policy, **units):
    env, total = tasks.Line(**units), 0.0
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        for _ in range(env.length):
            observation, reward, *_ = env.step(policy(observation))
            total += reward / env.reward_unit / 20
    return total


UNITS = {
    "plain": {},
    "tiny rewards and observations": {"reward_unit": 1e-6, "unit": 1e-6},
    "huge rewards, float64 far from 0": {"reward_unit": 1e9, "unit": 20, "shift": 2e9, "dtype": "float64"},
    "int64 far from 0": {"reward_unit": 1e-4, "unit": 20, "shift": 2e9, "dtype": "int64"},
    "a ripple on 1": {"reward_unit": 1e6, "unit": 1e-9, "shift": 1, "dtype": "float64"},
}


@pytest.mark.parametrize("units", UNITS.values(), ids=UNITS)
@pytest.mark.learning
def test_units_do_not_matter_and_a_healthy_run_raises_no_alarm(units):
    result = train("training.steps=4000", env=lambda: tasks.Line(**units))
    best = line_return(lambda x: np.clip(-5 * x[:1], -1, 1))
    assert line_return(ddpg.load(result.last_actor), **units) > best - 0.06
    assert result.random_return / units.get("reward_unit", 1) < -5
    standing, trend, constants = result.findings
    assert "random play" in standing and "improving" in trend and constants.endswith("observation_1 (7).")
    mean_q = next(float(row["mean_q"]) for row in metric_rows("run")[::-1] if row["mean_q"])
    assert -3 < mean_q / units.get("reward_unit", 1) < 0


@pytest.mark.parametrize("name", ["tiny rewards and observations", "int64 far from 0"])
@pytest.mark.learning
def test_the_units_of_observations_do_not_matter_to_plain_ddpg_either(name, capsys):
    units = UNITS[name] | {"reward_unit": 1}
    changes = {"agent": {"tau": 0.05, "gamma": 0.9}, "noise": {"sigma": 0.3}, "checkpoint": {"every_episodes": 0}}
    result = ddpg.train(changes | {"training": {"steps": 2500}, "env": {"kwargs": units}}, env="tests.tasks:Line-v0")
    assert line_return(ddpg.load(result.best_actor), **units) > -0.6
    assert ddpg.evaluate(result.directory).mean_return > -0.9
    assert cli(capsys, "export", result.directory, "--json")["files"][0]["largest_difference"] < 1e-4


def test_large_costs_stay_within_the_critics_range_however_well_a_policy_settles():
    costs = np.r_[np.full(20, -10.0), np.full(80, -1e-6)]
    assert 10 / (1 - 0.99) / typical_reward(costs, costs) <= load_config("auto").model.value_limit * 1.001


def test_it_adapts_to_what_it_sees():
    line, sparse = chosen(task("Line")), chosen(env=lambda: tasks.Task(length=600))
    assert (line["agent.gamma"], sparse["agent.gamma"]) == (0.95, 0.99)
    assert line["training.warmup_changes"] == 0 < sparse["training.warmup_changes"]
    assert (line["replay.hindsight"], chosen(task("Reach"))["replay.hindsight"]) == (False, "future")
    assert (line["env.max_episode_steps"], chosen(task("Line"), "env.kwargs.length=0")["env.max_episode_steps"]) == (
        None,
        1000,
    )
    assert chosen(task("Lamp"))["agent.batch_size"] < line["agent.batch_size"]
    assert line["noise.range"] > sparse["noise.range"] == 1
    assert chosen(task("Reach"))["agent.preactivation_penalty"] > line["agent.preactivation_penalty"]
    assert {key for key in ADAPTABLE if line[key] == "auto"} == set(SCHEDULE)
    assert chosen(env=tasks.Line) | {"env.id": ""} == line | {"env.id": ""}


def test_gains_get_a_recipe_of_their_own():
    keys = ("noise.range", "agent.relative_penalty", "model.gain_limit", "training.short_episode_steps")
    costs, gains = (chosen(env=partial(kind, length=1000)) for kind in (tasks.Line, Paying))
    assert [costs[key] for key in keys] == [20, False, None, 0]
    assert [gains[key] for key in keys] == [3, True, 500, 100]


@pytest.mark.parametrize(
    ("given", "limit"),
    [
        ("model.value_limit=1e6", 1e5),
        ("agent.gamma=0.998", 2500),
        ("agent.gamma=1", None),
        ("agent.normalize_rewards=false", None),
        ("model.atoms=0", None),
    ],
)
def test_the_limit_on_gains_follows_the_other_settings(given, limit):
    assert chosen(given, env=Paying)["model.gain_limit"] == limit


def test_a_task_that_cannot_be_played_gets_the_regulators_recipe():
    ours = choose(load_config("auto"), Survey(SOLO))
    assert (ours.agent.n_step, ours.agent.relative_penalty, ours.model.gain_limit) == (1, False, None)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("agent.preactivation_penalty=0.3", (0.3, False)),
        ("agent.relative_penalty=false", (0.01, False)),
        ("agent={preactivation_penalty: 0.3, relative_penalty: true}", (0.3, True)),
    ],
)
def test_a_penalty_is_relative_only_if_both_settings_allow_it(given, expected):
    ours = chosen(given, env=Paying)
    assert (ours["agent.preactivation_penalty"], ours["agent.relative_penalty"]) == expected


@pytest.mark.parametrize(
    "reason", ["env.max_episode_steps=150", "training.episodes=9", "data.output=recorded", "env.kwargs.limit=1.5"]
)
def test_there_are_no_short_episodes_where_starts_are_common_or_episodes_must_be_whole(reason):
    ours = chosen("env={id: 'tests.auto.test_auto:Paying', kwargs: {length: 1000}, done_means: failure}", reason)
    assert ours["training.short_episode_steps"] == 0


@pytest.mark.parametrize(
    ("limit", "updates"),
    [("steps=1200", 16), ("steps=30000", 4.4), ("steps=1000000", 0.5), ("episodes=150", 4.4), ("minutes=0.1", 0.5)],
)
def test_fewer_steps_get_more_updates_each(limit, updates):
    found = Survey(SOLO, time_limit=200)
    ours = choose(load_config("auto", [f"training.{limit}"]), found)
    assert ours.training.updates_per_step == pytest.approx(updates, rel=0.05)


def test_many_updates_are_steadied_by_a_second_critic_and_single_steps():
    few, many = (chosen(f"training.steps={steps}", "env.id=Hopper-v5") for steps in (1_000_000, 30_000))
    assert [(one["agent.critics"], one["agent.n_step"]) for one in (few, many)] == [(1, 3), (2, 1)]
    assert chosen("training.steps=30000", "agent.critics=1", env=Paying)["agent.critics"] == 1


@pytest.mark.learning
def test_it_swings_the_pendulum_up_within_1200_steps():
    result = ddpg.train(load_config("auto", ["training.steps=1200", "threads=1"]), env="Pendulum-v1")
    assert result.last_return > -200


class Paying(tasks.Line):
    def reward(self, action):
        return float(np.exp(super().reward(action)))


class Body(tasks.Task):
    """Its episodes take these `lengths` in turn, and it falls in those that end before 600 steps."""

    action_space, episodes = tasks.box(8, 1), 0

    def reset(self, **keywords):
        self.length, self.episodes = self.lengths[self.episodes % len(self.lengths)], self.episodes + 1
        self.terminates = self.length < 600
        return super().reset(**keywords)

    def reward(self, action):
        return 2 + float(action[0])


@pytest.mark.parametrize("lucky", [1, 2])
def test_falls_are_seen_even_if_the_first_episodes_last(lucky):
    ours = chosen("env.max_episode_steps=600", env=partial(Body, lengths=[600] * lucky + [90]))
    assert ours["agent.n_step"] == 3 and chosen(env=partial(Body, lengths=[600]))["agent.n_step"] == 1


@pytest.mark.parametrize(
    ("actions", "expected"), [(1, (1e-3, 0.3, [64, 64])), (6, (5e-4, 0.24, [96, 96])), (16, (1.9e-4, 0.15, [128, 128]))]
)
def test_more_actions_are_learnt_more_calmly_by_a_wider_actor(actions, expected):
    ours = chosen(env=partial(Body, lengths=range(60, 91), action_space=tasks.box(actions, 1)))
    assert (ours["agent.actor_lr"], ours["noise.sigma"], list(ours["model.actor_hidden"])) == expected


class Fuse(tasks.Line):
    """Half of all random actions blow it, and so half of its random episodes have one step."""

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        is_blown = abs(action[0]) > 0.5
        return observation, -2.0 if is_blown else reward / 10 - 0.5, is_blown, truncated, info


@pytest.mark.parametrize("seed", range(3))
def test_failures_are_seen_even_if_many_come_at_the_first_step(seed):
    config, plant = resolved(f"seed={seed}", env=Fuse)
    assert plant.knowledge.evidence.failing_pays and config.agent.n_step == 1


@pytest.mark.learning
def test_after_a_teacher_the_tank_stays_near_it_and_passes_it():
    """With quiet episodes and recent steps, this seed's cost rose to five times the teacher's."""
    settings = ["env={id: 'examples.tank:Tank', action_low: 0, action_high: 0.01}", "seed=103", "threads=1"]
    settings += ["training={teacher: 'examples.tank:PI', steps: 15000, hold_steps: 10000, patience: null}"]
    ddpg.train(load_config("auto", [*settings, "evaluation={every_steps: 1000, max_steps: 600}"]), out="run")
    costs = [-float(row["evaluation_return"]) for row in metric_rows("run") if row["evaluation_return"]]
    assert max(costs) < 1.6 * costs[0] and costs[-1] < costs[0]


def test_a_slow_plant_earns_more_updates_and_a_short_survey():
    class Slow(tasks.Line):
        steps = 0

        def reward(self, action):
            Slow.steps += 1
            time.sleep(0.02)
            return super().reward(action)

    assert chosen(env=Slow)["training.updates_per_step"] == 16 and Slow.steps <= 151


def test_slow_steps_earn_fewer_updates_on_images():
    found = Survey(PICTURES, slow_seconds=0.008)
    assert choose(load_config("auto"), found).training.updates_per_step == 0.25


@pytest.mark.parametrize(("limit", "steps"), [("minutes=0.5", 1200), ("steps=60000", 10_000)])
def test_the_warm_up_fits_a_limit_in_minutes_and_only_then_depends_on_the_clock(limit, steps):
    found = Survey(SOLO, mean_seconds=0.004)
    assert choose(load_config("auto", [f"training.{limit}"]), found).training.warmup_steps == steps


def test_slow_resets_shorten_the_survey_and_the_warm_up(monkeypatch):
    class SlowToReset(tasks.Line):
        resets, length = 0, 5

        def reset(self, **keywords):
            SlowToReset.resets += 1
            time.sleep(0.1)
            return super().reset(**keywords)

    monkeypatch.setattr(survey, "_MOST_SECONDS", 0.3)
    assert chosen("training.minutes=1", env=SlowToReset)["training.warmup_steps"] < 1000 and SlowToReset.resets < 8


def test_a_long_time_limit_that_the_plant_calls_a_true_end_is_a_time_limit():
    timed, ended = (chosen(env=partial(tasks.Task, length=300, terminates=flag)) for flag in (False, True))
    assert ended["agent.gamma"] == timed["agent.gamma"] == 0.983 and ended["env.max_episode_steps"] == 300


def test_a_warm_up_that_sees_no_reward_ends_when_the_rates_begin_to_fall():
    config = load_config("auto", ["training={warmup_steps: 50, warmup_changes: 1}"])
    warmup = WarmUp(config.training, 0)
    step = Step(*[np.ones((1, 1), np.float32)] * 6)._replace(status=np.array([[Status.GOING]]))
    for steps in range(1, 2000):
        if steps <= warmup.steps:
            warmup.note(step, steps)
        if steps == 300:
            warmup.grow_until(steps)
    assert warmup.steps == 301


def test_patience_waits_for_the_end_of_the_warm_up():
    result = train(task("Task"), "training.warmup_steps=50", "evaluation.every_steps=100")
    assert result.steps == 20 * 50 + 5 * 100


@pytest.mark.parametrize("own", ["noise.decay_steps=500", "agent.lr_decay_steps=500"])
def test_a_schedule_of_the_user_s_own_sets_the_other_from_the_start(own):
    train(task("Line"), own, callback=lambda progress: True)
    stored = load_config("run")
    assert (stored.agent.lr_decay_steps, stored.noise.decay_steps, stored.training.hold_steps) == (500, 500, 0)


@pytest.mark.parametrize("limit", ["training.minutes=10", "training.steps=30"])
def test_noise_that_must_not_fall_gives_a_config_that_loads(limit):
    train(task("Line"), "noise.decay_steps=null", limit, callback=lambda progress: True)
    assert load_config("run").noise.final_sigma is None


def test_a_setting_that_the_user_gives_is_kept():
    ours = chosen(task("Line"), "agent={gamma: 0.99, algorithm: td3}", "noise.sigma=0.04", "training.steps=900")
    assert (ours["agent.gamma"], ours["agent.critics"], ours["noise.final_sigma"]) == (0.99, 2, 0.01)
    assert (ours["training.patience"], ours["training.minutes"]) == (None, None)
    assert all(ours[key] != "auto" for key in ADAPTABLE)
    assert ours["training.hold_steps"] + ours["agent.lr_decay_steps"] == 900
    edited = load_config("auto").stored()
    edited["agent"]["gamma"] = 0.5
    assert set(load_config("auto").undecided) - set(load_config(edited).undecided) == {"agent.gamma"}


def test_under_a_limit_in_minutes_it_resumes_and_its_config_repeats_it():
    def is_scheduled(progress):
        return "agent.lr_decay_steps" not in load_config("run").undecided

    train(task("Line"), "training={minutes: 0.05, warmup_steps: 200}", callback=lambda progress: progress.steps > 250)
    hold = ddpg.train(resume="run", callback=is_scheduled).steps
    assert hold - 25 <= load_config("run").training.hold_steps <= hold
    steps = f"training.steps={hold + 500}"
    with Launch() as launch:
        train_run(launch.resume("run", overrides=[steps]))
    with Launch() as launch:
        train_run(launch.start(load_config("run", [steps]), "again"))
    assert tensors("again/last_actor.pth") == tensors("run/last_actor.pth")
    assert float(metric_rows("run")[-2]["noise_sigma"]) < load_config("run").noise.sigma


@pytest.mark.parametrize(
    "overrides",
    [
        [task("Line"), "env.kwargs={shift: 2e9, dtype: float64}", "agent.update=tests.own_updates:Restless"],
        [task("Task"), "training.warmup_steps=30"],
        [task("Reach"), "model.critic=tests.own_networks:Critic"],
        ["env={id: tests.games, kwargs: {agents: 3, lengths: [2, 7, 4]}}", "agent.critics=2"],
        [task("Lamp"), "training.updates_per_step=0.05"],
    ],
    ids=["offset, own update", "long warm-up", "goals, own critic", "team", "images"],
)
def test_it_resumes_exactly(overrides):
    overrides = ["training.steps=600", "checkpoint.every_episodes=0", *overrides]
    whole = train(*overrides, out="whole")
    train(*overrides, out="parts", callback=lambda progress: progress.steps > 70)
    with Launch() as launch:  # as a study does, with the config that it began from
        train_run(launch.resume("parts", load_config("auto", [*QUICK, *overrides])))
    assert whole.updates and (whole.backend == "fused") == (task("Lamp") not in overrides)
    assert tensors(whole.last_critic) == tensors(Path("parts", whole.last_critic.relative_to(whole.directory)))


@pytest.mark.learning
def test_a_critic_loss_of_your_own_learns_under_it():
    class Squared(ddpg.Update):
        def critic_loss(self, batch):
            return (self.critic(batch.observation, batch.action) - self.target(batch)).square()

    config = load_config("auto", [*QUICK, "training.steps=4000"], {"agent.update": Squared})
    assert line_return(ddpg.load(ddpg.train(config, env=lambda: tasks.Line(reward_unit=1e6)).best_actor)) > -0.7


@pytest.mark.learning
def test_without_a_limit_it_stops_when_it_has_stopped_improving():
    result = train(task("Line"), "evaluation.every_steps=700")
    assert result.steps < 30_000 and result.best_return > -0.8
    assert result.findings[1] == "It has stopped improving."
    assert load_config("run", [f"training.steps={result.steps}"]).undecided == ()


def test_evaluations_take_few_steps_however_long_the_episodes(monkeypatch):
    def noting(judging, teacher):
        during_the_run.append(sum(copy.lived for copy in copies[2:]))
        return hold_final(judging, teacher)

    copies, during_the_run, hold_final = [], [], Judging.hold_final
    monkeypatch.setattr(Judging, "hold_final", noting)

    class Counting(tasks.Line):
        lived = 0

        def reward(self, action):
            self.lived += 1
            return super().reward(action)

    train(
        "training.steps=9000",
        "training.updates_per_step=0.01",
        "env={max_episode_steps: 5000, history: []}",
        env=lambda: copies.append(Counting(length=0)) or copies[-1],
    )
    assert copies[1].lived == 9000 and 0 < during_the_run[-1] <= 0.16 * 9000
    assert sum(copy.lived for copy in copies[2:]) - during_the_run[-1] <= 4 * 9000


def test_a_plain_config_ends_on_time_on_an_environment_that_never_ends(caplog):
    config = {"training": {"minutes": 0.02, "warmup_steps": 100}, "evaluation": {"episodes": 10**6}}
    result = ddpg.train(config, env=lambda: tasks.Line(length=0), out="run")
    assert "Evaluations now play at most" in caplog.text and load_config("run").evaluation.max_steps is None
    assert result.best_return is not None and any("env.max_episode_steps" in said for said in result.findings)


def test_the_command_takes_an_environment_and_minutes_and_ignores_the_config_here(capsys):
    Path("config.yaml").write_text("not: a setting")
    flags = ["train", "--env", "tests.tasks:Line-v0", "--minutes", "0.02", "--set", *SMALL, "--out", "run"]
    output = cli(capsys, *flags)
    assert "plans about 20 steps ahead" in output.err and "random play returns" in output.out
    assert load_config("run").training.minutes == 0.02 and load_config("run").model.atoms


def test_pendulums_settings_on_another_task_earn_a_hint(capsys):
    flags = ["train", "--config", ROOT / "config.yaml", "--set", "training.steps=0"]
    assert "--env tests.tasks:Line-v0" in cli(capsys, *flags, task("Line")).err
    assert "--env" not in cli(capsys, *flags).err
    assert not load_config(cli(capsys, *flags, "--env", "tests.tasks:Line-v0", "--json")["directory"]).model.atoms
