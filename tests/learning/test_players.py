import numpy as np
import pytest
import torch

from ddpg.learning.view import joint_action
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from tests.helpers import config_of


@pytest.mark.parametrize("memory", ["gru", "lstm"])
@pytest.mark.parametrize(
    "env", ["{id: Pendulum-v1, max_episode_steps: 7}", "{id: tests.games, kwargs: {lengths: [3, 7]}}"]
)
def test_acting_step_by_step_equals_the_windows_that_training_sees(memory, env):
    """Over resets in two environments, with a burn-in that reaches each episode's start."""
    settings = (
        f"env={env}",
        "env.num_envs=2",
        f"model.memory={memory}",
        "replay={sequence_steps: 3, burn_in_steps: 7}",
    )
    with Launch() as launch:
        run = launch.start(
            config_of(*settings, "training={warmup_steps: 0, updates_per_step: 0}", "noise.sigma=0"), "run"
        )
        (policy,) = run.agent.policies
        policy.actor.weights += 0.3 * torch.randn(len(policy.actor.weights))
        run.agent.observe = lambda *_: None
        train_run(run, lambda progress: progress.episodes >= 6)
    batch = run.agent.batches.sample()
    with torch.no_grad():
        again = joint_action([(policy.view, policy.actor.local)], run.agent.learner.tensor(batch.observation)).numpy()
    assert np.ptp(batch.action) > 0.1
    assert again * batch.present == pytest.approx(batch.action * batch.present, abs=1e-5)
