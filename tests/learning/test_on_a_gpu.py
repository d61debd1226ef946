"""The CUDA path on a real card."""

from pathlib import Path

import numpy as np
import pytest
import torch

import ddpg
from ddpg.config import load_config
from ddpg.errors import RunError
from ddpg.learning.cuda_graph import GraphLearner
from ddpg.learning.learner import TorchLearner
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from tests.helpers import LEARN, assert_same_run, cli, config_of, task, train
from tests.learning.test_cuda import EVERYTHING
from tests.learning.test_learners import MIXED, SOLO, assert_learners_agree

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

GRAPH, EAGER = "cuda_graph=true", "cuda_graph=false"
OWN_NETWORKS = "model={actor: 'tests.own_networks:Actor', critic: 'tests.own_networks:Critic'}"
RUNS = {
    "eager": [*EVERYTHING],
    "graph": [*EVERYTHING, GRAPH],
    "images": [task("Lamp"), "env.frame_stack=2"],
    "images in a graph": [*EVERYTHING, GRAPH, task("Lamp"), "env.frame_stack=2"],
    "hindsight": [*EVERYTHING, GRAPH, task("Reach"), "replay.hindsight=true"],
    "team": [GRAPH, "env={id: tests.games, kwargs: {agents: 3, lengths: [2, 7, 4]}}"],
    "own networks": [*EVERYTHING, OWN_NETWORKS],
    "own networks in a graph": [OWN_NETWORKS, GRAPH],
    "own update": ["agent.update=tests.own_updates:Restless"],
    "own update in a graph": ["agent.update=tests.own_updates:Restless", GRAPH],
    "gru": [*EVERYTHING, "model.memory=gru"],
    "lstm": ["model.memory=lstm"],
    "parameter noise": ["noise.kind=parameter", GRAPH],
    "controller": ["agent={smoothness: 0.5, imitation_updates: 200}", GRAPH],
}


@pytest.mark.parametrize("team", [SOLO, MIXED])
@pytest.mark.parametrize("kind", [TorchLearner, GraphLearner])
@pytest.mark.parametrize("settings", [EVERYTHING, ["model={value_knee: 10, atoms: 51}"]])
def test_cuda_agrees_with_the_cpu(team, kind, settings):
    assert_learners_agree(config_of(*settings), team, (kind, "cuda"))


@pytest.mark.parametrize("settings", RUNS.values(), ids=RUNS)
def test_a_run_resumes_exactly_and_plays(settings):
    settings = [*settings, "device=cuda", "training.steps=400"]
    assert train(*settings, out="whole").updates == 300
    train(*settings, callback=lambda progress: progress.steps >= 200)
    ddpg.train(resume="run")
    assert_same_run("whole", "run")
    assert np.isfinite(ddpg.evaluate("run", episodes=1).mean_return)


@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_moves_between_devices_and_its_files_need_no_gpu(first, then):
    train(f"device={first}", "training.steps=200")
    assert ddpg.train({"device": then, "training": {"steps": 400}}, resume="run").updates == 300
    files = list(Path("run").rglob("*.pth"))
    assert files and all(value.is_cpu for file in files for value in torch.load(file, weights_only=True).values())


@pytest.mark.parametrize("how", [EAGER, GRAPH])
def test_auto_learns_in_any_units_and_exports(how, capsys):
    units = {"reward_unit": 1e6, "unit": 1e-6}
    config = load_config("auto", [task("Line"), "device=cuda", how, "training.steps=4000"], {"env.kwargs": units})
    with Launch() as launch:
        train_run(launch.start(config, "run"))
    assert ddpg.evaluate("run", episodes=20).mean_return > -0.9e6
    assert cli(capsys, "export", "run", "--json")["files"][0]["largest_difference"] < 1e-4


def test_images_go_to_the_gpu_unasked_and_are_learnt(caplog):
    train(task("Lamp"), "training.steps=350", "agent={batch_size: 16, gamma: 0, actor_lr: 3e-3}", base=LEARN)
    assert "cuda" in caplog.text
    assert ddpg.evaluate("run", episodes=20).mean_return > 1.8


def test_an_update_that_cannot_be_captured_says_so_and_the_run_goes_on_without_a_graph():
    with pytest.raises(RunError, match="resume with cuda_graph=false"):
        train("device=cuda", GRAPH, "agent.update=tests.own_updates:Branching", "training.steps=300")
    assert ddpg.train({"cuda_graph": False}, resume="run").updates == 200
