"""Helpers for a training loop of your own. Each is defined beside its subject."""

from typing import TYPE_CHECKING

import torch

from ddpg.agent.single import load_pretrained, persist_experiment
from ddpg.common.pickles import pkl_dump, pkl_load
from ddpg.config.yaml_files import load_cfg, yaml_dump
from ddpg.envs.spaces import get_state_action_sizes
from ddpg.learning.hardware import can_use_gpu, set_growing_gpu_memory
from ddpg.networks.mlp import get_model_parameters
from ddpg.runs.folder import find_checkpoint_dir, get_policy_mapping_fn, setup_experiment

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
