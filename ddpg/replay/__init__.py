"""Experience replay: one store, from which every kind of batch is served."""

from ddpg.replay.batches import Batch, Batcher
from ddpg.replay.buffer import ReplayBuffer
from ddpg.replay.store import Replay

__all__ = ["Batch", "Batcher", "Replay", "ReplayBuffer"]
