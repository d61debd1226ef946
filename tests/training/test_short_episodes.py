"""`training.short_episode_steps`."""

from functools import partial

import gymnasium
import pytest

import ddpg
from ddpg.errors import InputError
from tests import tasks
from tests.auto.test_auto import Paying, chosen
from tests.helpers import config_of, metric_rows, task, tensors, train

SHORT = ("training={warmup_steps: 40, short_episode_steps: 4, steps: 400}", "evaluation.every_steps=0")
LINE = (task("Line"), "env.kwargs.length=40", *SHORT)


def test_ten_short_episodes_follow_each_whole_one_and_have_no_score():
    class Noting(tasks.Line):
        length, t = 40, 0

        def reset(self, **keywords):
            lengths.append(self.t)
            return super().reset(**keywords)

    lengths = []
    ddpg.train(config_of(*SHORT).model_dump(exclude_unset=True), env=Noting, out="run")
    assert [length for length in lengths if length][:23] == [40, *[4] * 10, 40, *[4] * 10, 40]
    assert [int(row["episode_steps"]) for row in metric_rows("run")] == [40] * 5


def test_those_that_end_early_do_not_crowd_the_scores():
    class Flimsy(tasks.Task):
        """Every other episode ends at its second step."""

        episodes = 0

        def reset(self, **keywords):
            self.episodes += 1
            self.length, self.terminates = (2, True) if self.episodes % 2 else (40, False)
            return super().reset(**keywords)

    config = config_of(*SHORT, "env.done_means=failure", "training.steps=1000").model_dump(exclude_unset=True)
    ddpg.train(config, env=Flimsy, out="run")
    lengths = [int(row["episode_steps"]) for row in metric_rows("run")]
    assert abs(lengths.count(2) - lengths.count(40)) <= 2 < lengths.count(40)


def test_a_batched_simulator_gets_none():
    def batch():
        return gymnasium.vector.SyncVectorEnv([partial(Paying, length=200)] * 2)

    assert chosen(env=partial(Paying, length=200))["training.short_episode_steps"] == 20
    assert chosen(env=batch)["training.short_episode_steps"] == 0
    with pytest.raises(InputError, match="batched simulator"):
        train(*SHORT, env=batch)


def test_a_plant_that_always_starts_alike_gets_none():
    assert chosen(env=partial(tasks.Task, length=1000))["training.short_episode_steps"] == 0


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("pause", [44, 50, 100])
def test_a_run_that_stops_among_them_resumes_exactly(pause, copies):
    settings = (*LINE, f"env.num_envs={copies}", "agent.n_step=3", "noise.range=3")
    whole = train(*settings, out="whole")
    train(*settings, f"training.steps={pause}", out="parts")
    parts = ddpg.train({"training": {"steps": 400}}, resume="parts")
    assert parts.steps == 400
    assert tensors(parts.last_critic) == tensors(whole.last_critic)


@pytest.mark.parametrize("setting", ["data.output=recorded", "data.input=readers:Mine", "env.exclusive=true"])
def test_they_are_refused_where_episodes_must_be_whole(setting):
    with pytest.raises(InputError, match="whole ones"):
        train(*LINE, setting)
