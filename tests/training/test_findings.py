"""Each finding on a run that deserves it. test_auto.py has healthy runs, which raise no alarm."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ddpg.common.team import Step
from ddpg.training import findings
from ddpg.training.evaluations import Evaluation, Played
from ddpg.training.history import History
from ddpg.training.launch import Launch
from tests import tasks
from tests.helpers import LEARN, config_of, task, train

EVALUATED = ("evaluation={every_steps: 300, episodes: 5}", "agent.gamma=0.9")


def history_of(*evaluations, random=None):
    """Each is a return, or a `Played`."""
    history = History([])
    if random is not None:
        history.scores, history.random_episodes, history.random_steps = [random], 1, 25
    for step, one in enumerate(evaluations):
        history.add_evaluation(Evaluation(step, [one if isinstance(one, Played) else Played(one, 25, False)]))
    return history


@pytest.mark.parametrize(
    ("returns", "words"),
    [
        ([-9, -5, -3, -1], "still improving"),
        ([-9, -1, -1.01, -0.99], "stopped improving"),
        ([-9, -1, -1, -8], "collapsed"),
        ([0, 900, 1000, 300], "collapsed"),
        ([0, 900, 1000, 850], "stopped improving"),
        ([5], "cannot tell"),
    ],
)
def test_the_trend(returns, words):
    (said,) = findings._trend(history_of(*returns, random=-10))
    assert words in said


@pytest.mark.parametrize(
    ("last", "random", "collapsed"), [(-28, -1e13, True), (-7.4, -1e13, False), (-28, -250, False)]
)
def test_a_collapse_is_seen_on_a_plant_that_runs_away_under_random_play(last, random, collapsed):
    (said,) = findings._trend(history_of(-90, -5, -6, last, random=random))
    assert ("collapsed" in said) == collapsed


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ([task("Task")], "never varies"),
        ([task("Line"), "env.kwargs.reward_unit=1e-6"], "agent.normalize_rewards"),
        ([task("Line"), "env.kwargs.reward_unit=1e6"], "agent.normalize_rewards"),
        ([task("Reach"), "agent.actor_lr=0"], "replay.hindsight"),
        ([task("Cliff"), "training.steps=2400"], "favours failing early"),
    ],
)
def test_what_is_wrong_with_the_task(settings, words):
    assert words in " ".join(train(*EVALUATED, "training.steps=300", *settings, base=LEARN).findings)


def test_a_broken_policy_and_critic_are_named():
    with Launch() as launch:
        run = launch.start(
            config_of(task("Line"), *EVALUATED, "agent={actor_lr: 0, critic_lr: 0}", "training.steps=300"), "run"
        )
        (policy,) = run.agent.policies
        with torch.no_grad():
            policy.actor.local.mlp.layers[-1].bias += 9
            policy.critic.local.heads[0].layers[-1].bias += 1e4
        said = " ".join(launch.train(run).findings)
    assert all(words in said for words in ("no better than random play", "saturated", "critic is far"))


@pytest.mark.parametrize(
    ("actions", "words"),
    [(np.resize([0.8, -0.8], 50), "chatter"), (np.sign(np.sin(np.arange(50) / 3 + 0.1)), ""), (np.zeros(50), "")],
)
def test_chatter_is_an_alarm_but_a_good_bang_bang_or_still_policy_is_not(actions, words):
    steps = [Step(*[np.float32([[action]])] * 6) for action in actions]
    said = list(findings._of_the_actions([steps], is_poor=False))
    assert len(said) == bool(words) and words in " ".join(said)


@pytest.mark.parametrize(("score", "random", "is_poor"), [(4, 10, False), (2, 10, True), (-4, -10, True)])
def test_a_cut_evaluation_is_held_against_as_much_of_random_play(score, random, is_poor):
    assert findings._is_poor(history_of(Played(score, 5, False), random=random), most_steps=5) == is_poor


def test_a_plant_that_no_action_can_save_is_not_reported_as_healthy():
    class Undersized(tasks.Line):
        limit = 2

        def reward(self, action):
            self.x += 0.3
            return super().reward(action / 10)

    said = train(*EVALUATED, "training.steps=300", env=Undersized, base=LEARN).findings
    assert any("Even the best policy ends 5 of 5" in one for one in said)


@pytest.mark.parametrize(("ends_fail", "best"), [(True, -30), (False, -10)])
def test_an_end_at_the_first_step_is_judged_as_the_plants_other_ends(ends_fail, best):
    rollout = SimpleNamespace(score=-10, steps=1, has_terminated=True, success=None, is_cut=False)
    assert history_of(Played(-30, 1000, False), Played.of(rollout, -10, ends_fail)).best_return == best


def test_the_best_policy_is_not_one_that_escapes_its_costs_by_failing():
    history = history_of(Played(-10, 3, True), Played(-30, 1000, False), Played(-10, 4, True))
    assert history.best_return == -30 and history.failing_pays()
    reaching = history_of(Played(-200, 200, False), Played(-20, 20, False))  # ends at its goal
    assert reaching.best_return == -20 and not reaching.failing_pays()
