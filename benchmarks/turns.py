"""A training run that goes on only when told to, so that two can take short turns on a machine whose speed drifts.

It is run as a script, with a config and settings, so that it serves any release on the path.
"""

import sys
import tempfile
import time
from typing import Any

import ddpg
from ddpg.config import load_config


class Turns:
    """For each line of input, trains for that many seconds and prints its steps a second."""

    def __init__(self) -> None:
        self.began = 0.0
        self.seconds = 0.0
        self.steps = 0

    def __call__(self, progress: Any) -> bool:
        elapsed = time.perf_counter() - self.began
        if not progress.updates or elapsed < self.seconds:
            return False
        print("pace", (progress.steps - self.steps) / elapsed, flush=True)
        if line := sys.stdin.readline():
            self.began = time.perf_counter()
            self.seconds = float(line)
            self.steps = progress.steps
        return not line


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        ddpg.train(load_config(sys.argv[1], sys.argv[2:]), out=folder, callback=Turns())
