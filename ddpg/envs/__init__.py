"""Environments: making them, running several, and turning their steps into arrays."""

from ddpg.envs.vector import make_vec

__all__ = ["make_vec"]
