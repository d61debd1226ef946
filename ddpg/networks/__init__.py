"""The actor and the critic: their layers (mlp), what comes before those (encoder), and their blueprints."""

from ddpg.networks.mlp import Actor, Critic

__all__ = ["Actor", "Critic"]
