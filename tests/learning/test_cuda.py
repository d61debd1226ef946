"""The CUDA path. Its logic is tested here on any machine, and the real thing in test_on_a_gpu.py."""

import os

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ddpg
from ddpg.common.team import Image, Step, Team
from ddpg.errors import InputError
from ddpg.learning import cuda_graph
from ddpg.learning.choice import graph_learner
from ddpg.learning.cuda_graph import GraphLearner
from ddpg.learning.hardware import choose_hardware
from ddpg.learning.learner import TorchLearner
from ddpg.replay import Replay, gpu_copy, source
from tests import own_updates
from tests.helpers import assert_same_run, config_of, task, train
from tests.learning.test_learners import MIXED, SOLO, build, random_batch, update

EVERYTHING = ("agent={algorithm: td3, bc_weight: 0.4, max_grad_norm: 1}", "replay.prioritized=true")
PICTURES = Team(("a",), (2 * 195,), (2,), 0, True, 2, (Image(2, (8, 8, 3), False),))


class Tape(TorchDispatchMode):
    """A stand-in for a CUDA graph: it notes torch's operations, and repeats them on the very same tensors."""

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if operation._schema.is_mutable:
            self.overwritten += [(x, x.clone()) for x in tree_leaves((arguments, keywords)) if torch.is_tensor(x)]
        result = operation(*arguments, **keywords)
        if not operation.is_view:
            self.operations.append((operation, arguments, keywords, result))
        return result

    @classmethod
    def capture(cls, work, device):
        with cls() as tape:
            work()
        for tensor, before in reversed(tape.overwritten):  # a real capture computes nothing
            tensor.data.copy_(before)
        return tape.replay

    @torch.no_grad()
    def replay(self):
        for operation, arguments, keywords, result in self.operations:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*arguments, **keywords)), strict=True):
                if torch.is_tensor(old):
                    old.data.copy_(new)


@pytest.mark.parametrize("team", [SOLO, MIXED])
def test_an_update_repeated_from_a_tape_is_the_same_update(monkeypatch, team):
    monkeypatch.setattr(cuda_graph, "capture", Tape.capture)
    monkeypatch.setattr(cuda_graph, "run_on_side_stream", lambda work, device: work())
    results = []
    for kind in (TorchLearner, GraphLearner):
        (learner, parts), generator, errors = build(kind, config_of(*EVERYTHING), team), np.random.default_rng(0), []
        for number in range(14):
            batch = random_batch(team, 16, generator)
            errors.append((update(learner, batch, batch.action, number + 1), learner.errors().tolist()))
        results.append((errors, [part.target_weights.tolist() for part in parts]))
    assert len(learner.graphs) == 2
    assert results[0] == results[1]


@pytest.mark.parametrize("team", [SOLO, MIXED, PICTURES])
def test_neither_sampling_nor_an_update_reads_from_the_device(monkeypatch, team):
    """Tensors on torch's meta device hold no numbers, so anything that would wait for a GPU fails there."""
    monkeypatch.setattr(source, "has_room", lambda replay, device: True)
    # CUDA has a kernel of Adam that takes its rate as a tensor, and the meta device has only the other one.
    monkeypatch.setattr(torch, "_fused_adam_", lambda *a, adam=torch._fused_adam_, **k: adam(*a, **k | {"lr": 0.1}))
    config, replay = config_of(*EVERYTHING), Replay(team, 100)
    seen = random_batch(team, 1, np.random.default_rng(0))
    status = np.ones_like(seen.reward, np.uint8)
    replay.add(Step(seen.observation, seen.action, seen.reward, status, seen.next_observation, np.array([False])))
    batch = source.BatchSource(replay, config, [1], None, torch.device("meta")).sample()
    assert batch.observation.is_meta
    learner, _ = build(TorchLearner, config, team, "meta")
    learner.start(batch, batch.action, 1)
    with pytest.raises(NotImplementedError, match="meta"):
        update(learner, batch, batch.action)


@pytest.mark.parametrize(
    "settings",
    [
        ["env={max_episode_steps: 7, num_envs: 2, frame_stack: 3}", "agent.n_step=3", "replay.size=60"],
        [task("Lamp"), "env={frame_stack: 2, kwargs: {length: 9}}"],
        ["env={id: tests.games, frame_stack: 2, kwargs: {agents: 3, lengths: [2, 7, 4]}}"],
        ["env.max_episode_steps=20", "data.input=[sampler, recorded]", "replay.prioritized=true"],
    ],
)
def test_a_replay_copied_to_the_gpu_gives_the_same_run(monkeypatch, settings):
    train(settings[0], "training.steps=60", "data.output=recorded", out="teacher")
    settings = [*settings, "backend=torch", "training.updates_per_step=0.2", "checkpoint.every_episodes=0"]
    train(*settings, "training.steps=200", out="host")
    monkeypatch.setattr(source, "has_room", lambda replay, device: True)
    monkeypatch.setattr(gpu_copy, "_BYTES_AT_ONCE", 1000)
    train(*settings, "training.steps=150", out="mirror")
    ddpg.train({"training": {"steps": 200}}, resume="mirror")
    assert_same_run("host", "mirror")


@pytest.mark.parametrize(("name", "kind"), [("Restless", GraphLearner), ("Counting", TorchLearner)])
def test_an_update_that_counts_in_python_gets_no_graph(caplog, name, kind):
    config = config_of(f"agent.update=tests.own_updates:{name}")
    example = random_batch(SOLO, 16, np.random.default_rng(0))
    learner, _ = build(lambda update: graph_learner(update, example), config)
    assert type(learner) is kind
    assert ("self.count changes in Python" in caplog.text) == (kind is TorchLearner)


@pytest.mark.parametrize("is_global", [False, True])
def test_a_graph_is_captured_anew_once_a_callback_has_changed_a_value(monkeypatch, is_global):
    captures = []
    monkeypatch.setattr(cuda_graph, "capture", lambda *given: captures.append(1) or Tape.capture(*given))
    monkeypatch.setattr(cuda_graph, "run_on_side_stream", lambda work, device: work())
    learner, _ = build(GraphLearner, config_of("agent.update=tests.own_updates:Global", "agent.algorithm=td3"))
    batch = random_batch(SOLO, 16, np.random.default_rng(0))

    def logged_scale():
        for number in range(1, 13):
            learner.look_again()
            learner.start(batch, batch.action, number)
        return learner.update.means.take()["scale"]

    assert (logged_scale(), len(captures)) == (1, 2)
    if is_global:
        monkeypatch.setattr(own_updates, "SCALE", 3.0)
    else:
        learner.update.updates[0].scale = 3.0
    assert (logged_scale(), len(captures)) == (3, 4)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_the_allocator_is_set_before_cuda_starts(monkeypatch, device):
    settings = []
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: settings.append(dict(os.environ)) or (9, 0))
    assert choose_hardware(config_of(f"device={device}"), PICTURES).device.type == "cuda"
    assert [*settings, os.environ][0] == {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


def test_a_logged_number_goes_to_the_device():
    learner, _ = build(TorchLearner, config_of(), SOLO, "meta")
    (own,) = learner.update.updates
    own._rows.mask = None
    added = []
    learner.update.means.add = lambda name, value: added.append(value.device.type)
    for value in (0.5, np.float32(2), torch.ones(2)):
        own.log("weight", value)
    assert added == ["meta"] * 3


def test_auto_keeps_small_networks_on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("PYTORCH_ALLOC_CONF", "")
    assert choose_hardware(config_of("model.critic_hidden=[128, 128]"), SOLO).device.type == "cpu"
    assert choose_hardware(config_of("model.critic_hidden=[256, 256]"), SOLO).device.type == "cuda"
    assert choose_hardware(config_of(), PICTURES).device.type == "cuda"


def test_a_graph_that_cannot_be_used_is_never_ignored_in_silence(caplog):
    for setting in ("device=cpu", "backend=fused", "model.memory=gru"):
        with pytest.raises(InputError, match="cuda_graph"):
            config_of("cuda_graph=true", setting)
    train("cuda_graph=true", "training.steps=1")
    assert "cuda_graph has no effect" in caplog.text
