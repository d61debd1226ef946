"""Recorded experience: reading it in, and writing it out. docs/data.md describes each format."""

from ddpg.data.dataset_writer import DatasetWriter
from ddpg.data.episodes import Episode, as_batch
from ddpg.data.formats import read
from ddpg.data.interfaces import InputReader, IOContext, OutputWriter

__all__ = ["DatasetWriter", "Episode", "IOContext", "InputReader", "OutputWriter", "as_batch", "read"]
