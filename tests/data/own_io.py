"""A user's own readers and writer."""

from pathlib import Path

import numpy as np

from ddpg.data import Episode, InputReader, OutputWriter


class Endless(InputReader):
    def __iter__(self):
        while True:
            yield Episode(np.zeros((3, 3)), np.full((2, 1), self.ioctx.input_config["Torque"]), np.ones(2), True)


class Doubled(InputReader):
    """The live sampler's episodes with twice the reward."""

    def __iter__(self):
        for episode in self.ioctx.default_sampler_input():
            episode.rewards = 2 * episode.rewards
            yield episode


class Lines(OutputWriter):
    def write(self, episode):
        with Path(self.ioctx.log_dir, f"worker_{self.ioctx.worker_index}.txt").open("a") as file:
            file.write(f"{episode.rewards.sum()}\n")
