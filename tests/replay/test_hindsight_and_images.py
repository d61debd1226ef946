import numpy as np
import pytest
import torch
from gymnasium import spaces

from ddpg.envs.spaces import AgentSpaces, team_of
from ddpg.errors import InputError
from ddpg.replay.shifting import shift_images
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from tests.helpers import config_of, task, train
from tests.tasks import Reach, box


class Numbered(Reach):
    """Its position counts steps, 1,000 apart for each episode, and its goal is out of reach."""

    length, episodes = 104, 0

    def observe(self):
        self.episodes += self.t == 0
        self.position, self.goal = np.float32([1000 * self.episodes + self.t]), np.float32([-5])
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}


def agent_after(*settings, env=None):
    with Launch(env) as launch:
        run = launch.start(config_of(*settings), "run")
        train_run(run)
    return run.agent


@pytest.mark.parametrize("steps", [102, 350])
@pytest.mark.parametrize("strategy", ["future", "final"])
def test_goals_come_from_later_in_the_same_episode_even_before_it_ends(steps, strategy):
    settings = (
        f"replay={{hindsight: {strategy}, size: 210}}",
        "agent={n_step: 3, gamma: 0.5}",
        "agent.batch_size=4000",
    )
    agent = agent_after(*settings, f"training={{steps: {steps}, updates_per_step: 0}}", env=Numbered)
    batch = agent.batches.sample()
    changed = batch.observation[:, 1] != -5
    assert changed.mean() == pytest.approx(0.8, abs=0.03)
    (position, goal), reached = batch.observation[changed, :2].T, batch.next_observation[changed, 0]
    last = np.minimum(position // 1000 * 1000 + 104, 1000 * (1 + steps // 104) + steps % 104)
    assert ((position < goal) & (goal <= last)).all()
    assert (goal == last).all() == (strategy == "final")
    assert (batch.next_observation[changed, 1] == goal).all()
    # A relabelled success ends the n-step sum, and is terminal.
    within = goal - position <= 3
    assert (reached == np.minimum(goal, position + 3)).all()
    assert (batch.reward[changed, 0] == np.where(within, 0.5 ** (goal - position - 1), 0)).all()
    assert (batch.discount[changed, 0] == np.where(within, 0, 0.125)).all()


@pytest.mark.parametrize("name", ["Reach", "ReachWithRule"])
@pytest.mark.parametrize("ends", [False, True])
def test_a_step_is_terminal_just_if_it_succeeds_on_a_task_that_ends_there(name, ends):
    agent = agent_after(task(name), f"env.kwargs.ends={ends}", "replay.hindsight=true", "training.steps=100")
    batches = [agent.batches.sample() for _ in range(40)]
    reward, discount = (np.concatenate([getattr(batch, name) for batch in batches]) for name in ("reward", "discount"))
    assert 0.1 < reward.mean() < 0.9
    assert ((discount == 0) == (ends & (reward == 1))).all()


def test_an_environment_without_goals_is_refused_with_the_reason():
    with pytest.raises(InputError, match=r"achieved_goal and desired_goal.*Box"):
        train("replay.hindsight=true")


@pytest.mark.parametrize("shape", [(9, 10), (9, 10, 3), (3, 9, 10)])
def test_shifts_move_all_frames_of_a_sample_alike_and_leave_vectors_alone(shape):
    space = spaces.Dict(a=box(), b=spaces.Box(0, 255, shape, np.uint8))
    team = team_of({"agent": AgentSpaces(space, box(1, 1))}, solo=True, frames=2)
    picture = np.zeros(shape, np.float32)
    picture[(slice(None), 4, 5) if shape[0] == 3 else (4, 5)] = 255
    observation = np.tile(np.concatenate([[7], picture.ravel()]).astype(np.float32), (200, 2))
    shift_images(observation, team, np.random.default_rng(0))
    frames = observation.reshape(200, 2, -1)
    assert (frames[:, 0] == frames[:, 1]).all()
    assert (frames[..., 0] == 7).all()
    spots = {tuple(np.argwhere(frame[1:].reshape(shape))[0][shape[0] == 3 :][:2]) for frame in frames[:, 0]}
    assert spots == {(y, x) for y in (3, 4, 5) for x in (4, 5, 6)}


def test_frames_are_stored_once_as_uint8_and_only_the_critic_trains_the_encoder():
    agent = agent_after(task("Lamp"), "env.frame_stack=3", "training.steps=110", "agent.critic_lr=0")
    assert (agent.replay.pixels.shape[1], agent.replay.pixels.dtype, agent.replay.floats.shape[1]) == (432, np.uint8, 1)
    actor, critic = agent.policies[0].actor, agent.policies[0].critic
    assert actor.local.perception.encoders is critic.local.perception.encoders
    assert torch.equal(critic.weights, critic.target_weights)
    assert not torch.equal(actor.weights, actor.target_weights)
