"""Every method in examples/ideas: it compiles, agrees with eager torch, resumes exactly, and exports to C."""

import ast
from pathlib import Path

import pytest
import torch

import ddpg
from ddpg.config import load_config
from examples.ideas import renorm, sac, tqc
from tests.helpers import QUICK, ROOT, assert_same_run, cli, metric_rows, tensors
from tests.learning.test_own_code import learner_of, policy_of

IDEAS = ROOT / "examples" / "ideas"
NAMES = ["sac", "redq", "crossq", "tqc", "td7"]
SHORT = [*QUICK, "env.max_episode_steps=6", "training.warmup_steps=12", "checkpoint.every_episodes=0"]
SMALL = {
    "redq": ["agent={critics: 3, actor_delay: 2}", "training.updates_per_step=2"],
    "td7": ["agent.update_kwargs.period=5"],
}


def train(name, *settings, out):
    return ddpg.train(load_config(IDEAS / f"{name}.yaml", [*SHORT, *SMALL.get(name, []), *settings]), out=out)


@pytest.mark.parametrize("name", NAMES)
def test_the_contract(name, caplog, capsys, monkeypatch):
    monkeypatch.setattr(renorm, "WARMUP_BATCHES", 3)  # so that its corrections are held to eager torch too
    whole = train(name, "training.steps=24", "backend=fused", out="whole")
    train(name, "training.steps=24", "backend=torch", out="eager")
    compiled, eager = (metric_rows(folder)[-1] for folder in ("whole", "eager"))
    for column in [column for column in eager if column.endswith(("_loss", "score"))]:
        assert float(compiled[column]) == pytest.approx(float(eager[column]), rel=2e-3, abs=1e-5)

    train(name, "training.steps=18", out="parts")
    ddpg.train({"training": {"steps": 24}}, resume="parts")
    assert_same_run("whole", "parts")
    assert [record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == []

    (exported,) = cli(capsys, "export", whole.directory, "--out", "policy.c", "--json")["files"]
    assert exported["largest_difference"] < 1e-5
    assert Path("policy.h").exists()


def test_each_has_a_config_and_uses_public_names_alone():
    assert {file.stem for file in IDEAS.glob("*.yaml")} == {*NAMES}
    for file in IDEAS.glob("*.py"):
        nodes = [*ast.walk(ast.parse(file.read_text()))]
        assert not [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("ddpg")]
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        assert {one for one in attributes if one.startswith("_")} <= {"__init__"}


def test_sacs_density_is_that_of_a_squashed_gaussian():
    actor, state = sac.Actor(3, 2, [8, 8]).double(), torch.randn(50, 3).double()
    action, log_prob = actor.sample(state)
    mean, log_std = actor.net(state).chunk(2, dim=1)
    gaussian = torch.distributions.Normal(mean, log_std.exp())
    squashed = torch.distributions.TransformedDistribution(gaussian, torch.distributions.TanhTransform())
    torch.testing.assert_close(log_prob, squashed.log_prob(action).sum(dim=1, keepdim=True))


def test_batch_renormalisation_follows_the_batch_and_then_its_running_statistics():
    norm, x = renorm.BatchRenorm(2), 2 * torch.randn(64, 2) + 1
    assert norm(x).mean(dim=0).tolist() == pytest.approx([0, 0], abs=1e-5)
    norm.num_batches_tracked.fill_(renorm.WARMUP_BATCHES)
    expected = norm.eval()(x)
    torch.testing.assert_close(norm.train()(x), expected, rtol=1e-4, atol=1e-5)


def update_of(name, *settings):
    """A method's update in eager torch, and a batch of one step that earns 1 and is discounted by a half."""
    config = load_config(IDEAS / f"{name}.yaml", [*SHORT, *settings, "backend=torch"])
    batch = ddpg.Batch(torch.zeros(1, 3), torch.zeros(1, 2), torch.ones(1, 1), torch.ones(1, 1) / 2, torch.zeros(1, 3))
    return learner_of(policy_of(config), config).update.updates[0], batch


def test_tqc_drops_the_highest_quantiles_of_all_critics_and_weighs_errors_by_their_level():
    update, batch = update_of("tqc")
    update.critic_target = lambda observation, action: torch.arange(2.0 * tqc.QUANTILES).flip(0)[None]
    assert update.next_value(batch.observation, batch.action).tolist() == [[*range(46)]]
    update.critic = lambda observation, action: torch.zeros(1, 2 * tqc.QUANTILES)
    update.target = lambda batch: torch.tensor([[3.0, -0.5]])  # whose Huber losses are 2.5 and 0.125
    expected = [(level * 2.5 + (1 - level) * 0.125) / 2 for level in (0.02, 0.98, 0.02)]
    assert update.critic_loss(batch)[0, [0, 24, 25]].tolist() == pytest.approx(expected)


def test_td7_clips_values_to_the_range_of_the_targets_up_to_the_last_copy():
    update, batch = update_of("td7", "agent={update_kwargs: {period: 2}, target_noise: 0}")
    update.critic_target = lambda observation, action: torch.tensor([[9.0, 8.0]])
    targets = []
    for _ in range(6):
        update.updates += 1
        targets.append(update.target(batch).item())
    assert targets == [1, 1, 1.5, 1.5, 1.75, 1.75]


def test_td7s_actor_file_holds_the_encoder_of_the_last_copy():
    runs = [train("td7", "backend=torch", f"training.steps={steps}", out=f"to{steps}") for steps in (16, 17, 21)]
    before, copied, held = (tensors(run.last_actor)["network.encoder.state_net.1.weight"] for run in runs)
    assert before != copied == held


@pytest.mark.learning
@pytest.mark.parametrize("name", NAMES)
def test_it_learns_to_swing_a_pendulum_up(name):
    settings = ["model={actor_hidden: [64, 64], critic_hidden: [64, 64]}", "agent.batch_size=64"]
    settings += ["agent={actor_lr: 1e-3, critic_lr: 1e-3}", "training={steps: 20000, target_return: -250}"]
    settings += ["checkpoint.every_episodes=0", "evaluation.every_steps=500"]
    run = ddpg.train(load_config(IDEAS / f"{name}.yaml", settings))
    assert run.backend == "fused"
    assert run.best_return > -400  # random play returns about -1,200
