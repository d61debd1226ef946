import copy
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import ddpg
from ddpg import Agent, utils
from ddpg.errors import InputError
from tests.helpers import ROOT, config_of

STATE = np.float32([0.5, -1, 2])


def practise(agent, steps=150):
    generator = np.random.default_rng(0)
    for _ in range(steps):
        state = generator.normal(size=3)
        agent.step(state, agent.act(state), generator.normal(), generator.normal(size=3), False)
    return agent


def weights(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


def test_the_ten_line_loop_solves_pendulum_and_its_files_evaluate():
    cfg = utils.load_cfg(ROOT / "config.yaml")
    env, folder, scores = gymnasium.make("Pendulum-v1"), utils.setup_experiment(cfg), []
    agent = Agent(*utils.get_state_action_sizes(env), random_seed=1, cfg=cfg, low=-2, high=2)
    for episode in range(1, 26):
        (state, _), truncated, score = env.reset(seed=episode), False, 0
        agent.reset()
        while not truncated:
            action = agent.act(state)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.step(state, action, reward, next_state, terminated, truncated)
            state, score = next_state, score + reward
        scores.append(score)
    here = Path.cwd()
    utils.persist_experiment(folder, 25, agent, scores)
    assert Path.cwd() == here
    assert utils.find_checkpoint_dir("experiments") == Path(folder)
    assert {type(score) for score in pickle.loads(Path(folder, "scores_25.pkl").read_bytes())} == {float}
    assert ddpg.evaluate(Path(folder, "checkpoint_actor_25.pth")).mean_return > -250


@pytest.mark.parametrize("backend", ["fused", "torch"])
@pytest.mark.parametrize("assign", [False, True])
def test_weights_loaded_into_the_modules_take_effect(backend, assign):
    config = config_of(f"backend={backend}")
    teacher, pupil = practise(Agent(3, 2, 1, config)), Agent(3, 2, 2, config)
    pupil.actor_local.load_state_dict(copy.deepcopy(teacher.actor_local.state_dict()), assign=assign)
    assert pupil.act(STATE, add_noise=False).tolist() == teacher.act(STATE, add_noise=False).tolist()
    practise(pupil)
    assert weights(pupil.actor_local) != weights(teacher.actor_local)
    assert pupil.act(STATE, False) == pytest.approx(pupil.actor_local(torch.tensor(STATE)).tolist(), abs=1e-5)


def test_load_pretrained_fills_the_targets_and_takes_the_architecture():
    teacher = practise(Agent(3, 2, cfg=config_of("agent.algorithm=td3", "model.activation=tanh")))
    utils.persist_experiment("saved", 1, teacher, [0.0])
    pupil = Agent(3, 2, 5)
    assert utils.load_pretrained(pupil, "saved/checkpoint_actor_1.pth", "saved/checkpoint_critic_1.pth") is pupil
    assert weights(pupil.actor_target) == weights(pupil.actor_local) == weights(teacher.actor_local)
    assert weights(pupil.critic_target) == weights(pupil.critic_local) == weights(teacher.critic_local)
    assert pupil.act(STATE, False).tolist() == teacher.act(STATE, False).tolist()
    with pytest.raises(InputError, match="observation size 3 and action size 2, but the agent has 4 and 2"):
        utils.load_pretrained(Agent(4, 2), "saved/checkpoint_actor_1.pth", "saved/checkpoint_critic_1.pth")


def test_a_copy_goes_on_as_the_original_does():
    agent = practise(Agent(3, 2, cfg=config_of()))
    twin = copy.deepcopy(agent)
    assert weights(practise(twin).actor_local) == weights(practise(agent).actor_local)


def test_an_output_of_zero_is_the_middle_of_the_bounds():
    agent = Agent(3, 2, low=[0, -0.785], high=[5, 0.785])
    for parameter in agent.actor_local.parameters():
        parameter.data.zero_()
    assert agent.act(STATE, add_noise=False).tolist() == [2.5, 0]


def test_wrong_sizes_are_refused():
    with pytest.raises(InputError, match="state has 2 number"):
        Agent(3, 1).act([1, 2])


def test_building_an_agent_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    Agent(3, 1)
    assert torch.equal(torch.get_rng_state(), before)
