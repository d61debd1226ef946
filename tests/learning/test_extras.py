"""What an `Update` has beside its two losses: learned modules, targets, resets, methods, exploration and info."""

import copy
import enum
import itertools
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import ddpg
from ddpg.errors import InputError
from ddpg.learning.learner import TorchLearner
from ddpg.utils import load_pretrained, persist_experiment
from tests.helpers import assert_same_run, config_of, metric_rows, tensors, train
from tests.learning.test_learners import MIXED, build, compiled, random_batch, update
from tests.learning.test_own_code import config_with
from tests.learning.test_update import train_with


class Actor(nn.Module):
    scale = 3

    def __init__(self, state_size, action_size):
        super().__init__()
        self.encoder, self.head = nn.Linear(state_size, 4), nn.Linear(4, action_size)

    def forward(self, state):
        return self.head(self.encoder(state)).tanh()

    def echo(self, state, factor=1):
        return state * factor


class Critic(nn.Module):
    def __init__(self, state_size, action_size):
        super().__init__()
        self.layer = nn.Linear(state_size + action_size, 3)

    def forward(self, state, action):
        return self.logits(state, action)[0]

    def logits(self, state, action):
        return self.layer(torch.cat([state, action], dim=1)), state[:, 0]


OWN = [f"model={{actor: '{__name__}:Actor', critic: '{__name__}:Critic'}}", "agent.critics=2"]
EAGER = "backend=torch"


def mine(**methods):
    return type("Mine", (ddpg.Update,), methods)


def built(kind, *settings, **keywords):
    learner, _ = build(TorchLearner, config_with(kind, *settings), **keywords)
    return learner, learner.update.updates[0]


def test_own_methods_get_what_forward_would_and_the_critics_stand_side_by_side():
    _, self = built(ddpg.Update, *OWN)
    for network in (self.actor, self.critic):
        network.perception.normalizer.mean.fill_(1)
    observation, action = torch.randn(5, 3), torch.randn(5, 2)
    for echo in (self.actor.echo(observation, 2), self.actor_target.echo(state=observation, factor=2)):
        torch.testing.assert_close(echo, 2 * (observation - 1))
    torch.testing.assert_close(self.actor.normalized(observation), observation - 1)
    values, firsts = self.critic.logits(observation, action)
    torch.testing.assert_close(values, self.critic(observation, action))
    torch.testing.assert_close(values[:, 3:], self.critic.heads[1](observation - 1, action))
    assert (values.shape, firsts.shape) == ((5, 6), (5, 2))
    assert (self.actor.scale, self.actor.state_size, self.actor.action_size, len(self.critic.layer)) == (3, 3, 2, 2)
    with pytest.raises(InputError, match=r"echo is given the shape \(5, 2\).*self.actor.network"):
        self.actor.echo(action)


def test_a_central_critics_outputs_are_each_members_own():
    seen = []

    def critic_loss(self, batch):
        seen.append(self.critic(batch.observation, batch.action))
        return seen[-1].square()

    learner, self = built(mine(critic_loss=critic_loss), *OWN, team=MIXED)
    for number, head in enumerate(self.critic.heads):  # critic after critic, each with a copy for both members
        head.layer.weight.data.zero_()
        head.layer.bias.data.copy_(10 * number + torch.arange(3))
    update(learner, batch := random_batch(MIXED, 16, np.random.default_rng(0)), batch.action)
    assert seen[0][:2].tolist() == [[0, 1, 2, 20, 21, 22], [10, 11, 12, 30, 31, 32]]


class Everything(ddpg.Update):
    def __init__(self):
        self.encoder = self.learn(copy.deepcopy(self.actor.encoder), self.encoder_loss, every=3)
        self.actor.encoder = self.target_of(self.encoder, tau=1, every=4)
        self.shift = self.learn(nn.Parameter(torch.randn(())), lambda batch: (self.shift - batch.reward).square())
        for module in (self.encoder, self.shift, self.critic):
            self.reset(module, every=7)

    def encoder_loss(self, batch):
        return (self.encoder(self.actor.normalized(batch.observation)) - batch.info["cost"] - self.shift).square()

    def explore(self, observation):
        action = self.actor(observation)
        return action + torch.randn_like(action)


class Costly(gymnasium.Env):
    """Its cost is twice its reward."""

    observation_space = action_space = gymnasium.spaces.Box(-9, 9, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.np_random.random()
        return action, reward, False, False, {"cost": 2 * reward, "action": action[0]}


COSTLY = [f"env={{id: '{__name__}:Costly', max_episode_steps: 5, log: [cost, action]}}", "training.warmup_steps=10"]


def test_all_of_it_is_compiled_and_resumes_exactly(caplog):
    settings = [*COSTLY, *OWN, "agent={optimizer: adamw, weight_decay: 0.1}", "checkpoint.every_episodes=0"]
    assert train_with(Everything, *settings, "training.steps=35", out="whole").backend == "fused"
    train_with(Everything, *settings, "training.steps=20", out="parts")
    ddpg.train({"training": {"steps": 35}}, resume="parts")
    assert_same_run("whole", "parts")
    assert "eagerly" not in caplog.text
    assert all(float(metric_rows("whole")[-1][name]) > 0 for name in ("encoder_loss", "loss_2"))


class Form(enum.StrEnum):
    CENTRED = "centred"


class Centring(nn.Module):
    """None of its state is in its `state_dict`."""

    def __init__(self):
        super().__init__()
        self.form = Form.CENTRED
        self.calls = 0
        self.mean = torch.zeros(())
        self.register_buffer("size", torch.ones(()), persistent=False)

    def forward(self, x):
        if self.training:
            self.calls += 1
            self.mean.lerp_(x.detach().mean(), 1 / self.calls)
            self.size = self.size.lerp(x.detach().abs().mean(), 0.1)
        return (x - self.mean) / self.size if self.form is Form.CENTRED else x


class CentringCritic(Critic):
    def __init__(self, state_size, action_size):
        super().__init__(state_size, action_size)
        self.layer = nn.Sequential(Centring(), self.layer)


class CentringUpdate(ddpg.Update):
    def __init__(self):
        self.centre = Centring()
        self.more = [nn.Dropout(0.9)]

    def critic_loss(self, batch):
        reward = self.more[0](self.centre(batch.reward))
        if self.updates == 3:
            self.more[0].p = 0.1
        return super().critic_loss(batch._replace(reward=reward))


@pytest.mark.parametrize("own", [f"agent.update={__name__}:CentringUpdate", f"model.critic={__name__}:CentringCritic"])
def test_a_modules_state_resumes_even_where_its_state_dict_lacks_it(own, caplog):
    settings = [*COSTLY, own, EAGER, "checkpoint.every_episodes=0"]
    train(*settings, "training.steps=25", out="whole")
    train(*settings, "training.steps=20", out="parts")
    ddpg.train({"training": {"steps": 25}}, resume="parts")
    assert_same_run("whole", "parts")
    assert "cannot be saved" not in caplog.text


def test_a_modules_state_that_cannot_be_saved_is_said_to_be_lost(caplog):
    def __init__(self):
        self.model = nn.Sequential(nn.Identity())
        self.model[0].counter = itertools.count()

    def actor_loss(self, batch):
        return ddpg.Update.actor_loss(self, batch) * next(self.model[0].counter)

    train_with(mine(__init__=__init__, actor_loss=actor_loss), *COSTLY, EAGER, "training.steps=15")
    assert "self.model.0.counter changes but cannot be saved" in caplog.text


@pytest.mark.parametrize("settings", [["env.num_envs=2"], ["model.memory=gru", "replay.sequence_steps=4"]])
def test_info_is_summed_as_the_reward_is(settings):
    def critic_loss(self, batch):
        self.log("gap", (batch._replace(action=None).info["cost"] - 2 * batch.reward).abs())
        return ddpg.Update.critic_loss(self, batch)

    settings = [*COSTLY, *settings, EAGER, "agent={n_step: 3, gamma: 0.5}", "replay.size=16", "training.steps=30"]
    train_with(mine(critic_loss=critic_loss), *settings)
    gaps = [float(row["gap"]) for row in metric_rows("run") if row.get("gap")]
    assert gaps
    assert max(gaps) < 1e-6


def test_explore_gives_trainings_actions_and_the_actor_the_evaluations():
    constant = mine(explore=lambda self, observation: torch.ones_like(self.actor(observation)) / 3)
    run = train_with(constant, *COSTLY, EAGER, "training.steps=20")
    row = metric_rows("run")[-1]
    assert (float(row["action"]), float(row["noise_sigma"])) == pytest.approx((5 * 3, 0))
    assert abs(ddpg.load(run.directory)([0])[0]) < 2.9


def test_an_explore_that_init_assigns_counts_as_an_override():
    learner, _ = built(mine(__init__=lambda self: setattr(self, "explore", self.actor_target)))
    assert learner.update.explores
    assert not built(mine())[0].update.explores


def test_a_reason_to_run_eagerly_names_a_layer_by_its_path(caplog):
    def actor_loss(self, batch):
        self.actor.head.train(not self.actor.head.training)
        return ddpg.Update.actor_loss(self, batch)

    train_with(mine(actor_loss=actor_loss), *COSTLY, *OWN, "training.steps=10")
    assert "an attribute of self.actor.module.network.head changes in Python" in caplog.text


def test_a_team_explores_and_learns_a_module():
    class Team(ddpg.Update):
        def __init__(self):
            self.model = self.learn(nn.Linear(self.actor.state_size, 1), self.model_loss)

        def model_loss(self, batch):
            return (self.model(self.actor.normalized(batch.observation)) - batch.reward).square()

        def explore(self, observation):
            return self.actor(observation) + self.model(self.actor.normalized(observation))

    learner, _ = built(Team, team=MIXED)
    assert update(learner, batch := random_batch(MIXED, 16, np.random.default_rng(0)), batch.action)["model_loss"] > 0
    assert learner.explore(torch.from_numpy(batch.observation)).shape == (16, MIXED.action_size)


def test_a_reset_renews_a_part_with_its_targets_and_moments_and_nothing_else():
    def __init__(self):
        self.slow = self.target_of(self.actor)
        self.gain = self.learn(nn.Parameter(torch.ones(2)), lambda batch: self.gain.sum())

    learner, self = built(mine(__init__=__init__), *OWN)
    update(learner, batch := random_batch(learner.update.team, 16, np.random.default_rng(0)), batch.action)
    self.actor.perception.normalizer.mean.fill_(1)
    before = copy.deepcopy(self.actor.state_dict())
    self.reset(self.actor.head)
    changed = [name for name, value in self.actor.state_dict().items() if not torch.equal(value, before[name])]
    assert changed == ["network.head.weight", "network.head.bias"]
    assert all(torch.equal(one.head.weight, self.actor.head.weight) for one in (self.slow, self.actor_target))
    moments = learner.update.policies[0].actor.adam.moments
    assert (moments[1] == 0).tolist() == [False] * 16 + [True] * 10
    self.reset(self.actor)
    assert self.actor.perception.normalizer.mean.tolist() == [1, 1, 1]
    assert self.gain.tolist() != [1, 1]
    self.reset(self.gain)
    assert (self.gain.tolist(), int(learner.update.learned[0].adam.steps)) == ([1, 1], 0)


def test_compiled_code_sees_the_reset_of_a_module_that_nothing_trains():
    def __init__(self):
        self.priors = [nn.Linear(1, 1).requires_grad_(False)]
        self.reset(self.priors[0], every=1)

    def actor_loss(self, batch):
        self.log("bias", self.priors[0].bias)
        return ddpg.Update.actor_loss(self, batch)

    learner, _ = build(compiled, config_with(mine(__init__=__init__, actor_loss=actor_loss)))
    batch = random_batch(learner.update.team, 16, np.random.default_rng(0))
    biases = set()
    for updates in range(3):
        learner.reset_if_due(updates)
        biases.add(update(learner, batch, batch.action)["bias"])
    assert (len(biases), learner.name) == (3, "fused")


def test_loaded_weights_reach_what_follows_them_and_what_they_follow():
    def __init__(self):
        self.encoder = self.learn(nn.Linear(3, 4), lambda batch: self.encoder(batch.observation))
        self.actor.encoder = self.target_of(self.encoder)
        self.actor_target = self.target_of(self.actor)

    first, second = (ddpg.Agent(3, 1, seed, config_with(mine(__init__=__init__), *OWN, EAGER)) for seed in (1, 2))
    persist_experiment("saved", 1, first, [0])
    load_pretrained(second, "saved/checkpoint_actor_1.pth")
    (self,) = second._agent.learner.update.updates
    saved = tensors("saved/checkpoint_actor_1.pth")
    assert self.encoder.weight.tolist() == self.actor_target.encoder.weight.tolist() == saved["network.encoder.weight"]


def hooking(self):
    self.model = self.learn(nn.Linear(4, 4), lambda batch: self.model.weight.sum())
    self.actor.encoder.register_forward_hook(lambda layer, inputs, output: self.model(output))


def sharing(self):
    self.critic.layer = self.learn(nn.Linear(4, 3), self.critic_loss)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"__init__": lambda self: self.learn(torch.ones(1), len)}, "takes a torch module or parameter, not a Tensor"),
        ({"__init__": lambda self: self.learn(nn.Tanh(), len)}, "Tanh needs parameters"),
        ({"__init__": lambda self: self.learn(nn.Linear(1, 1), 3)}, "the loss should be a function"),
        ({"__init__": lambda self: self.learn(nn.Linear(1, 1), len, lr="1e-3")}, "lr is '1e-3'"),
        ({"__init__": lambda self: self.learn(nn.Linear(1, 1), lambda b: b.reward)}, "loss_1 has no gradient"),
        ({"__init__": lambda self: self.target_of(self.actor, tau=2)}, "tau is 2"),
        ({"__init__": lambda self: self.reset(self.actor, every=0)}, "every is 0"),
        ({"__init__": lambda self: setattr(self.actor, "head", self.target_of(nn.Linear(1, 1)))}, r"shape \(1, 4\)"),
        ({"__init__": hooking}, "its weights file could not bring back"),
        ({"__init__": sharing}, "has a place already"),
        ({"actor_loss": lambda self, batch: self.target_of(self.actor)}, "target_of belongs in __init__"),
        ({"actor_loss": lambda self, batch: batch.info["cost"]}, "batch.info has no 'cost'"),
        ({"explore": lambda self, observation: observation}, r"explore gives the shape \(2, 3\)"),
    ],
)
def test_a_mistake_is_named_before_a_folder_is_made(methods, message):
    with pytest.raises(InputError, match=message):
        train_with(mine(**methods), *OWN)
    assert not Path("run").exists()


def test_explore_is_refused_with_memory_and_betas_must_be_two_below_one():
    with pytest.raises(InputError, match=r"explore cannot be combined with model\.memory"):
        train_with(mine(explore=lambda self, observation: self.actor(observation)), "model.memory=gru")
    for betas in ("[0.9]", "[0.9, 1]"):
        with pytest.raises(InputError, match=r"agent\.betas"):
            config_of(f"agent.betas={betas}")
