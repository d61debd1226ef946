"""Training: loop.py is the whole of it in order, and launch.py starts or resumes a run."""

from ddpg.training.launch import train
from ddpg.training.results import Progress, TrainResult

__all__ = ["Progress", "TrainResult", "train"]
