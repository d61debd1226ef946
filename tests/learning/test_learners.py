from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from ddpg.common.team import Team, assign_policies, make_roles
from ddpg.errors import InputError
from ddpg.learning import adam, trials
from ddpg.learning.actor_critic import build_policies
from ddpg.learning.compiled import CompiledLearner
from ddpg.learning.learner import TorchLearner
from ddpg.learning.players import Player
from ddpg.learning.statistics import Statistics
from ddpg.learning.team_update import TeamUpdate
from ddpg.learning.trainable import Trainable
from ddpg.learning.trials import randomize
from ddpg.replay import Batch
from ddpg.replay.batches import empty_batch
from tests.helpers import config_of, train

SOLO = Team.of_one(3, 2)
MIXED = Team(("a", "b", "c"), (4, 5, 4), (2, 3, 2))


def random_batch(team, size, generator):
    return randomize(empty_batch(team, size), team, generator)


def compiled(update, threads=1):
    example = empty_batch(update.policies[0].role.team, update.settings.batch_size)
    return CompiledLearner(update, example, threads, insists=True)


LEARNERS = [TorchLearner, compiled]


def build(learner, config, team=SOLO, device="cpu"):
    roles = make_roles(team, assign_policies(team, config.multi_agent.policies), config.multi_agent.critic == "central")
    policies = build_policies(roles, config, torch.device(device), seed=0)
    parts = [part for policy in policies for part in policy.parts.values()]
    generator = torch.Generator().manual_seed(1)
    for part in parts:
        for weights in (part.weights, part.target_weights):
            weights += 0.05 * torch.randn(len(weights), generator=generator).to(device)
        # From zero, Adam's first step is the gradient's sign, which rounding decides where that is nearly 0.
        part.adam.moments[1], part.adam.steps[0] = 1e-4, 50
    return learner(TeamUpdate(policies, config)), parts


def update(learner, batch, noise, number=0):
    """On the number 0, every step is due."""
    learner.start(batch, noise, number)
    learner.finish()
    return learner.update.means.take()


def gradient(part):
    """Of the first update, after which Adam's first moment is a tenth of it."""
    return 10 * part.adam.moments[0]


def act(learner, observation):
    actors = [(policy.view, policy.actor.local) for policy in learner.update.policies]
    return Player(actors, len(observation), learner.runner).act(observation)


def assert_close(actual, expected, tolerance):
    actual, expected = (np.asarray(torch.as_tensor(x).cpu(), float) for x in (actual, expected))
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0) + 1e-8


def assert_learners_agree(config, team=SOLO, other=(compiled, "cpu")):
    (reference, ours), (learner, theirs) = build(TorchLearner, config, team), build(other[0], config, team, other[1])
    generator = np.random.default_rng(0)
    seen = random_batch(team, 20, generator)
    for one in (reference, learner):
        Statistics(one.update.policies).add(seen.observation, seen.present.astype(np.uint8))
    for number in range(20):
        batch = random_batch(team, config.agent.batch_size, generator)
        noise = generator.standard_normal(batch.action.shape, np.float32)
        expected, actual = (update(one, batch, noise, number) for one in (reference, learner))
        if config.replay.prioritized:
            assert_close(learner.errors(), reference.errors(), 2e-4)
        if number == 0:
            assert_close([*actual.values()], [*expected.values()], 1e-5)
            for a, b in zip(theirs, ours, strict=True):
                assert_close(gradient(a), gradient(b), 1e-4)
    for a, b in zip(theirs, ours, strict=True):
        for name in ("weights", "target_weights", "statistics"):
            assert_close(getattr(a, name), getattr(b, name), 2e-4)
    assert_close(act(learner, seen.observation[:1]), act(reference, seen.observation[:1]), 1e-3)


PLAIN = "{normalize_observations: false, preactivation_penalty: 0}"
RICH = "{preactivation_penalty: 0.1, weight_decay: 0.01, max_grad_norm: 0.05, tau: 0.1, bc_weight: 0.4}"


@pytest.mark.parametrize(
    ("algorithm", "activation", "layer_norm", "action_layer", "extras"),
    [  # every pair of values meets once at least
        ("ddpg", "relu", False, 0, PLAIN),
        ("td3", "relu", True, 1, RICH),
        ("ddpg", "relu", True, 2, RICH),
        ("td3", "leaky_relu", True, 0, RICH),
        ("ddpg", "leaky_relu", False, 1, PLAIN),
        ("td3", "leaky_relu", False, 2, PLAIN),
        ("td3", "tanh", False, 0, RICH),
        ("ddpg", "tanh", True, 1, PLAIN),
        ("td3", "tanh", True, 2, PLAIN),
    ],
)
def test_they_agree_over_the_option_grid(algorithm, activation, layer_norm, action_layer, extras):
    model = f"model={{activation: {activation}, layer_norm: {layer_norm}, action_layer: {action_layer}}}"
    prioritized = f"replay.prioritized={action_layer == 1}"
    assert_learners_agree(config_of(f"agent.algorithm={algorithm}", model, f"agent={extras}", prioritized))


@pytest.mark.parametrize(("width", "batch"), [(1, 1), (1, 17), (3, 300), (17, 3), (17, 17), (300, 1), (300, 300)])
def test_they_agree_on_awkward_sizes(width, batch):
    # tanh has no corner, where one rounding among 90,000 units would switch a gradient on or off.
    activation = "tanh" if width == 300 else "relu"
    hidden = f"[{width}, {width}]"
    model = f"model={{actor_hidden: {hidden}, critic_hidden: {hidden}, activation: {activation}}}"
    config = config_of("agent.algorithm=td3", f"agent.batch_size={batch}", model)
    assert_learners_agree(config, Team.of_one(batch, min(width, 17)))


@pytest.mark.parametrize("team", [SOLO, MIXED])
def test_they_agree_on_histograms_with_a_limit_on_gains_and_a_relative_penalty(team):
    model = "model={value_knee: 1, atoms: 16, value_limit: 50, gain_limit: 20}"
    assert_learners_agree(config_of(model, "agent={preactivation_penalty: 0.5, relative_penalty: true}"), team)


@pytest.mark.parametrize(("relative", "slope"), [(False, 1e-3), (True, 1e-3), (True, -1e3)])
def test_a_relative_penalty_is_as_strong_as_the_critics_slope(relative, slope):
    """The actor's output before tanh is 1, and the critic is `slope` times the action."""
    config = config_of(
        "model={actor_hidden: [], critic_hidden: []}",
        f"agent={{normalize_observations: false, preactivation_penalty: 0.25, relative_penalty: {relative}}}",
        "agent={batch_size: 4, critic_lr: 1e-12}",
    )
    team = Team.of_one(1, 1)
    learner, (actor, critic) = build(TorchLearner, config, team)
    actor.weights[:], critic.weights[:] = torch.tensor([0.0, 1]), torch.tensor([0, slope, 0])
    losses = update(learner, random_batch(team, 4, np.random.default_rng(0)), np.zeros((4, 1), np.float32))
    penalty = 0.25 * abs(slope) if relative else 0.25
    assert losses["actor_loss"] == pytest.approx(penalty - slope * np.tanh(1), rel=1e-4)


@pytest.mark.parametrize("hidden", ["[]", "[5]", "[9, 2, 33, 6]"])
def test_they_agree_at_any_depth(hidden):
    assert_learners_agree(config_of(f"model={{actor_hidden: {hidden}, critic_hidden: {hidden}}}", "agent.critics=2"))


@pytest.mark.parametrize(
    ("algorithm", "critic", "policies", "state_size"),
    [
        ("ddpg", "central", "shared", 0),
        ("td3", "independent", "shared", 6),
        ("td3", "central", "separate", 6),
        ("ddpg", "independent", "separate", 0),
        ("td3", "central", 2, 0),
        ("ddpg", "independent", 2, 6),
    ],
)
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
        part.adam.moments[:], part.adam.steps[0] = 0, 0
    # s = 2, a = 0.5, r = 1, discount 0.5, s' = 1. The noise, 0.2 * 10, is clipped, so a' = 0.5.
    batch = Batch(*np.float32([2, 0.5, 1, 0.5, 1, 1, 1]).reshape(7, 1, 1))
    losses = update(learner, batch, np.float32([[10]]))

    # The targets give 3 and 2, so y = 1 + 0.5 * 2 = 2. Both critics say 3, an error of 1.
    assert (losses["critic_loss"], losses["mean_q"]) == pytest.approx((1, 3))
    assert gradient(critic).tolist() == pytest.approx([2, 0.5, 1] * 2)
    assert critic.weights.tolist() == pytest.approx([0.9, 1.9, -0.1, -0.1, -0.1, 2.9], abs=1e-6)
    assert critic.target_weights.tolist() == pytest.approx([0.95, 2.95, -0.05, 0.45, 0.95, 1.45], abs=1e-6)
    # tanh(1) = 0.761594. The loss is 0.25 - (1.8 + 1.9 * 0.761594 - 0.1), its slope 0.5 - 1.9 * 0.419974.
    assert losses["actor_loss"] == pytest.approx(-2.897029, abs=1e-5)
    assert gradient(actor).tolist() == pytest.approx([-0.595902, -0.297951], abs=1e-5)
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
        results.append((update(learner, batch, batch.action), [gradient(part).tolist() for part in parts]))
    assert results[0] == results[1]


@pytest.mark.parametrize("kind", LEARNERS)
def test_the_cloning_loss_worked_out_by_hand(kind):
    """The actor's choice is 0 and the recorded action 0.5. The critic, 2 a + s, gives -2 and -6: a mean size of 4."""
    settings = "{batch_size: 2, bc_weight: 0.4, critic_lr: 0, normalize_observations: false, preactivation_penalty: 0}"
    config = config_of("model={actor_hidden: [], critic_hidden: []}", f"agent={settings}")
    learner, (actor, critic) = build(kind, config, Team.of_one(1, 1))
    actor.weights[:], critic.weights[:] = 0, torch.tensor([1, 2, 0])
    batch = Batch(*np.float32([[-2, -6], [0.5, 0.5], *[[1, 1]] * 5]).reshape(7, 2, 1))
    assert update(learner, batch, batch.action)["actor_loss"] == pytest.approx(1 + 0.4 * 0.25)
    assert gradient(actor)[1] == pytest.approx(-2 / 4 + 0.4 * 2 * -0.5)


@pytest.mark.parametrize("kind", LEARNERS)
def test_the_prioritised_loss_worked_out_by_hand(kind):
    """The critics say 0 and 1 everywhere. Against rewards of 0.5 and 4, they are off by -0.5, -4 and 0.5, -3."""
    settings = "agent={critics: 2, batch_size: 2, normalize_observations: false}"
    config = config_of("model={actor_hidden: [], critic_hidden: []}", settings, "replay.prioritized=true")
    learner, (_, critic) = build(kind, config, Team.of_one(1, 1))
    critic.weights[:] = torch.tensor([0, 0, 0, 0, 0, 1])
    batch = Batch(*np.float32([[0, 0], [0, 0], [0.5, 4], [0, 0], *[[1, 1]] * 3]).reshape(7, 2, 1))
    assert update(learner, batch, batch.action)["critic_loss"] == pytest.approx((0.25 + 7 + 0.25 + 5) / 4)
    assert gradient(critic)[[2, 5]].tolist() == pytest.approx([2 * (-0.5 - 1) / 4, 2 * (0.5 - 1) / 4])
    assert learner.errors().tolist() == [0.5, 4]


def test_compiled_code_is_never_given_arrays_of_other_sizes():
    learner, _ = build(compiled, config_of())
    batch = random_batch(SOLO, 16, np.random.default_rng(0))
    for call in (
        lambda: learner.start(batch, batch.observation, 1),
        lambda: act(learner, batch.action[:1]),
        lambda: Statistics(learner.update.policies).add(batch.observation, batch.present[:3]),
    ):
        with pytest.raises(ValueError, match=r"shape|fit"):
            call()


def test_moments_of_dead_units_never_become_denormal():
    learner, (actor, critic) = build(compiled, config_of("agent={critic_lr: 0, preactivation_penalty: 0}"))
    critic.weights[:], actor.adam.moments[:] = 0, 2e-38
    batch = random_batch(SOLO, 16, np.random.default_rng(0))
    for _ in range(50):
        update(learner, batch, batch.action)
    assert ((actor.adam.moments == 0) | (actor.adam.moments >= torch.finfo().tiny)).all()


def test_an_edit_to_the_update_is_compiled_too(monkeypatch):
    monkeypatch.setattr(Trainable, "soft_update", lambda self, tau: self.target_weights.copy_(self.weights))
    learner, (actor, _) = build(compiled, config_of())
    update(learner, batch := random_batch(SOLO, 16, np.random.default_rng(0)), batch.action)
    assert torch.equal(actor.target_weights, actor.weights)


@pytest.mark.parametrize("variant", [1, 2])
def test_each_variant_is_held_to_eager_torch_at_the_start(monkeypatch, caplog, variant):
    def skewed(self, batch, noise, given, original=TeamUpdate.__call__):
        original(self, batch, noise, given)
        if given == variant and is_in_torch_dispatch_mode():
            self.policies[0].critic.weights.add_(0.01)

    monkeypatch.setattr(TeamUpdate, "__call__", skewed)
    assert train("agent.algorithm=td3", "training.steps=1").backend == "torch"
    assert "disagree on policy_0's critic" in caplog.text
    with pytest.raises(InputError, match="disagree"):
        train("agent.algorithm=td3", "backend=fused", out="forced")


def test_only_the_built_in_update_is_spared_a_second_trial(monkeypatch):
    monkeypatch.setattr(trials, "trace", trace := Mock(wraps=trials.trace))

    def traces(*settings):
        trace.reset_mock()
        build(compiled, config_of(*settings))
        return trace.call_count

    assert [traces(), traces("seed=5"), traces("agent.tau=0.25")] == [1, 0, 1]
    for own in ("agent.update=tests.own_updates:Huber", "model.critic=tests.own_networks:Critic"):
        assert [traces(own), traces(own)] == [1, 1]
    monkeypatch.setattr(adam, "EPSILON", 1e-5)
    assert traces() == 1


def test_running_statistics_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal(1000, [1, 0.01], (100, 2)).astype(np.float32)
    learner, parts = build(TorchLearner, config_of(), Team.of_one(2, 1))
    for some in np.split(data, [1, 1, 30]):
        Statistics(learner.update.policies).add(some, np.ones((len(some), 1), np.uint8))
    for normalizer in (part.local.perception.normalizer for part in parts):
        assert normalizer.mean.numpy() == pytest.approx(data.mean(axis=0, dtype=float))
        assert normalizer.variance.numpy() == pytest.approx(data.var(axis=0, dtype=float))
