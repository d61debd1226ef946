"""`training.short_episode_steps`."""

import pytest

import ddpg
from ddpg.errors import InputError
from tests import tasks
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


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("pause", [44, 50, 100])
def test_a_run_that_stops_among_them_resumes_exactly(pause, copies):
    settings = (*LINE, f"env.num_envs={copies}", "agent.n_step=3", "noise.range=3")
    whole = train(*settings, out="whole")
    train(*settings, f"training.steps={pause}", out="parts")
    parts = ddpg.train({"training": {"steps": 400}}, resume="parts")
    assert parts.steps == 400
    assert tensors(parts.last_critic) == tensors(whole.last_critic)


def test_they_are_refused_where_episodes_are_recorded():
    with pytest.raises(InputError, match="whole ones"):
        train(*LINE, "data.output=recorded")
