"""Experience replay."""

from ddpg.replay.buffer import Batch, Replay, ReplayBuffer

__all__ = ["Batch", "Replay", "ReplayBuffer"]
