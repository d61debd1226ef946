"""Act, store, update: `TeamAgent` does it in every run, and `Agent` in a loop of your own."""

from ddpg.agent.single import Agent

__all__ = ["Agent"]
