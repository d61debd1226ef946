"""Helpers for a training loop of your own."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from ddpg.agent import Agent
from ddpg.config.yaml_files import load_cfg, plain, yaml_dump
from ddpg.envs.spaces import get_state_action_sizes
from ddpg.experiment import folder as layout
from ddpg.experiment.checkpoints import write_marker, write_set
from ddpg.experiment.folder import find_checkpoint_dir, get_policy_mapping_fn
from ddpg.experiment.pickles import pkl_dump, pkl_load
from ddpg.experiment.saved import open_saved
from ddpg.files import PathLike, as_path
from ddpg.learning.choice import can_use_gpu, set_growing_gpu_memory

if TYPE_CHECKING:
    device: torch.device

__all__ = [
    "can_use_gpu",
    "device",
    "find_checkpoint_dir",
    "get_model_parameters",
    "get_policy_mapping_fn",
    "get_state_action_sizes",
    "load_cfg",
    "load_pretrained",
    "persist_experiment",
    "pkl_dump",
    "pkl_load",
    "set_growing_gpu_memory",
    "setup_experiment",
    "yaml_dump",
]


def __getattr__(name: str) -> torch.device:
    if name == "device":  # looked up on use, so that importing this module leaves CUDA alone
        return torch.device("cuda:0" if can_use_gpu() else "cpu")
    raise AttributeError(f"module 'ddpg.utils' has no attribute {name!r}")


def get_model_parameters(model_list: Iterable[nn.Module]) -> list[nn.Parameter]:
    return [parameter for model in model_list for parameter in model.parameters()]


def setup_experiment(cfg: Any) -> str:
    """Make `experiments/<time>/` with `cfg` as its config.yaml, and return its path."""
    content = plain(cfg, "the config")
    folder = layout.new_folder()
    yaml_dump(content, folder / layout.CONFIG)
    return str(folder)


def persist_experiment(t_experiment: PathLike, i_episode: int, agent: Agent, scores: Iterable[Any]) -> None:
    """Write the episode's actor, critic and scores into the folder `t_experiment`."""
    folder, floats = as_path(t_experiment), [float(np.mean(score)) for score in scores]
    folder.mkdir(parents=True, exist_ok=True)
    write_set(folder, int(i_episode), agent.actor_local, agent.critic_local, floats)
    write_marker(folder)


def load_pretrained(agent: Agent, fname_actor: PathLike, fname_critic: PathLike | None = None) -> Agent:
    """Load the local and target networks. If the files have another architecture, the agent takes it."""
    saved = open_saved(fname_actor, fname_critic)
    saved.check_trust(agent._config)
    agent._start_from(saved)
    return agent
