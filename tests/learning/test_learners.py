import itertools

import numpy as np
import pytest
import torch

from ddpg.common.team import Team, assign_policies, make_roles
from ddpg.errors import InputError
from ddpg.learning.actor_critic import build_policies
from ddpg.learning.choice import random_batch
from ddpg.learning.fused.learner import FusedLearner
from ddpg.learning.fused.program import Program, run
from ddpg.learning.learner import as_floats
from ddpg.learning.trainable import Trainable
from ddpg.learning.update import TorchLearner
from ddpg.replay import Batch
from tests.helpers import config_of, train

SOLO = Team.of_one(3, 2)
MIXED = Team(("a", "b", "c"), (4, 5, 4), (2, 3, 2))
LEARNERS = [TorchLearner, FusedLearner]


def build(learner, config, team=SOLO, device="cpu"):
    roles = make_roles(team, assign_policies(team, config.multi_agent.policies), config.multi_agent.critic == "central")
    policies = build_policies(roles, config, torch.device(device), seed=0)
    parts = [part for policy in policies for part in policy.parts.values()]
    generator = torch.Generator().manual_seed(1)
    for part in parts:
        for weights in (part.weights, part.target_weights):
            weights += 0.05 * torch.randn(len(weights), generator=generator).to(device)
        # From zero, Adam's first step is the gradient's sign, which rounding decides where that is nearly 0.
        part.moments[1], part.steps[0] = 1e-4, 50
    return learner(policies, config), parts


def update(learner, batch, noise, with_actor=True):
    learner.start(batch, noise, with_actor)
    return as_floats(learner.finish(with_actor))


def assert_close(actual, expected, tolerance):
    actual, expected = (np.asarray(torch.as_tensor(x).cpu(), float) for x in (actual, expected))
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0) + 1e-8


def assert_learners_agree(config, team=SOLO, other=(FusedLearner, "cpu")):
    (reference, ours), (learner, theirs) = build(TorchLearner, config, team), build(other[0], config, team, other[1])
    generator = np.random.default_rng(0)
    seen = random_batch(team, 20, generator)
    for one in (reference, learner):
        one.observe(seen.observation, seen.present.astype(np.uint8))
    for number in range(20):
        batch = random_batch(team, config.agent.batch_size, generator)
        noise = generator.standard_normal(batch.action.shape, np.float32)
        with_actor = number % config.agent.actor_delay == 0
        expected, actual = (update(one, batch, noise, with_actor) for one in (reference, learner))
        if config.replay.prioritized:
            assert_close(learner.errors(), reference.errors(), 2e-4)
        if number == 0:
            assert_close(actual, expected, 1e-5)
            for a, b in zip(theirs, ours, strict=True):
                assert_close(a.gradient, b.gradient, 1e-4)
    for a, b in zip(theirs, ours, strict=True):
        for name in ("weights", "target_weights", "statistics"):
            assert_close(getattr(a, name), getattr(b, name), 2e-4)
    assert_close(learner.act(seen.observation[:1]), reference.act(seen.observation[:1]), 1e-3)


@pytest.mark.parametrize("algorithm", ["ddpg", "td3"])
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh"])
@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("action_layer", [0, 1, 2])
@pytest.mark.parametrize(
    "extras",
    [
        "{normalize_observations: false, preactivation_penalty: 0}",
        "{preactivation_penalty: 0.1, weight_decay: 0.01, max_grad_norm: 0.05, tau: 0.1, bc_weight: 0.4}",
    ],
)
def test_they_agree_over_the_option_grid(algorithm, activation, layer_norm, action_layer, extras):
    model = f"model={{activation: {activation}, layer_norm: {layer_norm}, action_layer: {action_layer}}}"
    prioritized = f"replay.prioritized={action_layer == 1}"
    assert_learners_agree(config_of(f"agent.algorithm={algorithm}", model, f"agent={extras}", prioritized))


@pytest.mark.parametrize(("width", "batch"), list(itertools.product([1, 3, 17, 300], repeat=2)))
def test_they_agree_on_awkward_sizes(width, batch):
    # tanh has no corner, where one rounding among 90,000 units would switch a gradient on or off.
    activation = "tanh" if width == 300 else "relu"
    hidden = f"[{width}, {width}]"
    model = f"model={{actor_hidden: {hidden}, critic_hidden: {hidden}, activation: {activation}}}"
    config = config_of("agent.algorithm=td3", f"agent.batch_size={batch}", model)
    assert_learners_agree(config, Team.of_one(batch, min(width, 17)))


@pytest.mark.parametrize("hidden", ["[]", "[5]", "[9, 2, 33, 6]"])
def test_they_agree_at_any_depth(hidden):
    assert_learners_agree(config_of(f"model={{actor_hidden: {hidden}, critic_hidden: {hidden}}}", "agent.critics=2"))


@pytest.mark.parametrize("algorithm", ["ddpg", "td3"])
@pytest.mark.parametrize("critic", ["central", "independent"])
@pytest.mark.parametrize("policies", ["shared", "separate", 2])
@pytest.mark.parametrize("state_size", [0, 6])
def test_they_agree_on_teams(algorithm, critic, policies, state_size):
    team = Team(MIXED.agents, MIXED.observation_sizes, MIXED.action_sizes, state_size)
    settings = (f"multi_agent={{critic: {critic}, policies: {policies}}}", f"model.action_layer={bool(state_size):d}")
    settings += (f"agent.bc_weight={state_size / 10}", f"replay.prioritized={algorithm == 'td3'}")
    assert_learners_agree(config_of(f"agent.algorithm={algorithm}", "agent.batch_size=13", *settings), team)


@pytest.mark.parametrize("kind", LEARNERS)
def test_one_update_worked_out_by_hand(kind):
    """Linear networks: the actor is tanh(w s + b), and each critic u s + v a + c."""
    config = config_of(
        "model={actor_hidden: [], critic_hidden: []}",
        "agent={algorithm: td3, batch_size: 1, tau: 0.5, actor_lr: 0.01, critic_lr: 0.1}",
        "agent={normalize_observations: false, preactivation_penalty: 0.25}",
    )
    learner, (actor, critic) = build(kind, config, Team.of_one(1, 1))
    for part, weights, target in (
        (actor, [0.5, 0], [0, 0]),
        (critic, [1, 2, 0, 0, 0, 3], [1, 4, 0, 1, 2, 0]),
    ):
        part.weights[:], part.target_weights[:] = torch.tensor(weights), torch.tensor(target)
        part.moments[:], part.steps[0] = 0, 0
    # s = 2, a = 0.5, r = 1, discount 0.5, s' = 1. The noise, 0.2 * 10, is clipped, so a' = 0.5.
    batch = Batch(*np.float32([2, 0.5, 1, 0.5, 1, 1, 1]).reshape(7, 1, 1))
    (losses,) = update(learner, batch, np.float32([[10]]))

    # The targets give 3 and 2, so y = 1 + 0.5 * 2 = 2. Both critics say 3, an error of 1.
    assert (losses.critic_loss, losses.mean_q) == pytest.approx((1, 3))
    assert critic.gradient.tolist() == pytest.approx([2, 0.5, 1] * 2)
    assert critic.weights.tolist() == pytest.approx([0.9, 1.9, -0.1, -0.1, -0.1, 2.9], abs=1e-6)
    assert critic.target_weights.tolist() == pytest.approx([0.95, 2.95, -0.05, 0.45, 0.95, 1.45], abs=1e-6)
    # tanh(1) = 0.761594. The loss is 0.25 - (1.8 + 1.9 * 0.761594 - 0.1), its slope 0.5 - 1.9 * 0.419974.
    assert losses.actor_loss == pytest.approx(-2.897029, abs=1e-5)
    assert actor.gradient.tolist() == pytest.approx([-0.595902, -0.297951], abs=1e-5)
    assert actor.weights.tolist() == pytest.approx([0.51, 0.01], abs=1e-6)
    assert actor.target_weights.tolist() == pytest.approx([0.255, 0.005], abs=1e-6)


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("critic", ["central", "independent"])
def test_a_departed_agent_adds_nothing_to_a_loss(kind, critic):
    team = Team(("a", "b"), (2, 2), (1, 1), state_size=3)
    results = []
    for nonsense in (0, 50):
        learner, parts = build(kind, config_of(f"multi_agent.critic={critic}"), team)
        batch = random_batch(team, 16, np.random.default_rng(0))
        batch.present[:8, 1] = batch.next_present[:8, 1] = batch.discount[:8, 1] = 0
        batch.reward[:8, 1] = batch.observation[:8, 2:4] = batch.next_observation[:8, 2:4] = nonsense
        results.append((update(learner, batch, batch.action), [part.gradient.tolist() for part in parts]))
    assert results[0] == results[1]


@pytest.mark.parametrize("kind", LEARNERS)
def test_the_cloning_loss_worked_out_by_hand(kind):
    """The actor's choice is 0 and the recorded action 0.5. The critic, 2 a + s, gives -2 and -6: a mean size of 4."""
    settings = "{batch_size: 2, bc_weight: 0.4, critic_lr: 0, normalize_observations: false, preactivation_penalty: 0}"
    config = config_of("model={actor_hidden: [], critic_hidden: []}", f"agent={settings}")
    learner, (actor, critic) = build(kind, config, Team.of_one(1, 1))
    actor.weights[:], critic.weights[:] = 0, torch.tensor([1, 2, 0])
    batch = Batch(*np.float32([[-2, -6], [0.5, 0.5], *[[1, 1]] * 5]).reshape(7, 2, 1))
    assert update(learner, batch, batch.action)[0].actor_loss == pytest.approx(1 + 0.4 * 0.25)
    assert actor.gradient[1] == pytest.approx(-2 / 4 + 0.4 * 2 * -0.5)


@pytest.mark.parametrize("kind", LEARNERS)
def test_the_prioritised_loss_worked_out_by_hand(kind):
    """The critics say 0 and 1 everywhere. Against rewards of 0.5 and 4, they are off by -0.5, -4 and 0.5, -3."""
    settings = "agent={critics: 2, batch_size: 2, normalize_observations: false}"
    config = config_of("model={actor_hidden: [], critic_hidden: []}", settings, "replay.prioritized=true")
    learner, (_, critic) = build(kind, config, Team.of_one(1, 1))
    critic.weights[:] = torch.tensor([0, 0, 0, 0, 0, 1])
    batch = Batch(*np.float32([[0, 0], [0, 0], [0.5, 4], [0, 0], *[[1, 1]] * 3]).reshape(7, 2, 1))
    assert update(learner, batch, batch.action, False)[0].critic_loss == pytest.approx((0.25 + 7 + 0.25 + 5) / 4)
    assert critic.gradient[[2, 5]].tolist() == pytest.approx([2 * (-0.5 - 1) / 4, 2 * (0.5 - 1) / 4])
    assert learner.errors().tolist() == [0.5, 4]


def test_the_fused_learner_checks_shapes_for_its_kernels():
    learner, _ = build(FusedLearner, config_of())
    batch = random_batch(SOLO, 17, np.random.default_rng(0))
    for call in (
        lambda: learner.start(batch, batch.action, True),
        lambda: learner.act(batch.action[:1]),
        lambda: learner.observe(batch.observation, batch.present[:3]),
    ):
        with pytest.raises(ValueError, match=r"shape|fit"):
            call()


def test_moments_of_dead_units_never_become_denormal():
    learner, (actor, _) = build(FusedLearner, config_of())
    actor.moments[:] = 1e-29
    learner.policies[0].actor.adam_step(recorded := Program(), 0.005)
    for _ in range(5000):
        run(recorded.table())
    assert not actor.moments.any()


def huber_loss(self, policy, batch, next_action, original=TorchLearner.critic_loss):
    loss, *rest = original(self, policy, batch, next_action)
    return loss.sqrt(), *rest


@pytest.mark.parametrize(
    ("owner", "name", "edit", "named"),
    [
        (TorchLearner, "critic_loss", huber_loss, "gradient of the critic"),
        (Trainable, "soft_update", lambda self, tau: self.target_weights.copy_(self.weights), "target of the"),
    ],
)
def test_an_edit_to_the_torch_learner_is_never_ignored(monkeypatch, caplog, owner, name, edit, named):
    assert train("training.steps=1", out="before").backend == "fused"
    monkeypatch.setattr(owner, name, edit)
    assert train("training.steps=1").backend == "torch"
    assert named in caplog.text
    with pytest.raises(InputError, match=named):
        train("backend=fused", out="forced")
