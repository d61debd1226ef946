import os
import re
from pathlib import Path

import gymnasium
import pytest
import torch
from gymnasium import spaces

from ddpg import Actor, Critic, utils
from tests.tasks import AnySpaces, box


def test_sizes_are_flattened():
    env = AnySpaces(
        observation_space=spaces.Dict(a=spaces.Box(0, 1, (2, 3)), b=spaces.Discrete(4)), action_space=box(2)
    )
    assert utils.get_state_action_sizes(env) == (10, 2)
    assert utils.get_state_action_sizes(gymnasium.make_vec("Pendulum-v1", 5)) == (3, 1)


def test_model_parameters_come_in_order():
    actor, critic = Actor(3, 1), Critic(3, 1)
    found = utils.get_model_parameters([actor, critic])
    assert list(map(id, found)) == list(map(id, [*actor.parameters(), *critic.parameters()]))


def test_a_broken_driver_means_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: 1 / 0)
    assert utils.can_use_gpu() is False
    assert utils.device == torch.device("cpu")


def test_a_users_allocator_setting_wins(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    utils.set_growing_gpu_memory()
    assert os.environ == {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    monkeypatch.setattr(os, "environ", {"PYTORCH_ALLOC_CONF": "mine"})
    utils.set_growing_gpu_memory()
    assert os.environ == {"PYTORCH_ALLOC_CONF": "mine"}


def test_runs_of_the_same_second_get_their_own_folders():
    folders = [utils.setup_experiment({"Any": {"key": 1e-4}}) for _ in range(3)]
    assert len(set(folders)) == 3
    assert all(re.fullmatch(r"[\d_-]+", Path(folder).name) for folder in folders)
    assert utils.load_cfg(Path(folders[2], "config.yaml")) == {"Any": {"key": 1e-4}}


def touch(path, time):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).touch()
    os.utime(path, (time, time))


def test_the_most_recently_checkpointed_folder_is_found(monkeypatch, tmp_path):
    assert utils.find_checkpoint_dir(None) is utils.find_checkpoint_dir("nowhere") is None
    touch("z/x.is_checkpoint", 100)
    touch("a/deep/down/.is_checkpoint", 200)
    touch("unfinished/checkpoint_actor_1.pth", 300)
    assert utils.find_checkpoint_dir(".") == Path("a/deep/down")
    for name in ("config.yaml", "checkpoint_actor_7.pth", "checkpoint_critic_7.pth", "scores_7.pkl"):
        touch(f"2020-04-29_10:15:00/{name}", 400)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert utils.find_checkpoint_dir("~") == tmp_path / "2020-04-29_10:15:00"


@pytest.mark.parametrize("agent_id", [lambda i: i, lambda i: f"agent_{i}"])
def test_agents_are_dealt_over_the_policy_folders_in_natural_order(agent_id):
    assert utils.get_policy_mapping_fn(".", 3)(agent_id(2)) == "policy_2"
    for name in ("policy_10", "policy_2"):
        Path("policies", name).mkdir(parents=True)
    policy_of = utils.get_policy_mapping_fn(".", 3)
    assert [policy_of(agent_id(i), None, worker=None) for i in range(3)] == ["policy_2", "policy_10", "policy_2"]
