"""Training: launch.py starts or resumes a run, and run.py is its loop."""

from ddpg.training.launch import train
from ddpg.training.records import Progress, TrainResult

__all__ = ["Progress", "TrainResult", "train"]
