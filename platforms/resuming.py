"""A run that is interrupted and then killed must end with the bits of an unbroken one."""

import csv
import os
import signal
import time
import zipfile
from pathlib import Path

from platforms.budget import SMALL
from platforms.system import Failure, System

TRAIN = f"python -m ddpg train --config pendulum --set {SMALL} backend=fused"
CHECKPOINTS = "scores_*.pkl"  # the last file of each
MOST_SECONDS = 1800  # until a checkpoint, under emulation on a busy machine


def resume(system: System) -> None:
    """Press Ctrl-C, resume, kill, resume, and compare."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or, from a background job, commands would ignore it
    broken = system.folder / "broken"
    if _stop(system, f"{TRAIN} training.steps=1e9 --out broken", broken, signal.SIGINT) != 130:
        raise Failure("Ctrl-C should end a run with status 130")
    if not (broken / "last_actor.pth").exists():
        raise Failure("Ctrl-C should save the run")
    _stop(system, "python -m ddpg train --resume broken", broken, signal.SIGKILL)
    steps = int(_metrics(broken)[-1]["step"]) + 100
    system.run(f"python -m ddpg train --resume broken --set training.steps={steps}")
    system.run(f"{TRAIN} training.steps={steps} --out unbroken")
    unbroken = system.folder / "unbroken"
    if _metrics(broken) != _metrics(unbroken) or _weights(broken) != _weights(unbroken):
        raise Failure(f"{broken} differs from {unbroken}")


def _stop(system: System, line: str, run: Path, number: signal.Signals) -> int:
    """Signal a command after its next checkpoint, as a terminal would, and return its status."""
    earlier = set(run.glob(CHECKPOINTS))
    deadline = time.monotonic() + MOST_SECONDS
    with system.start(system.words(line)) as process:
        while set(run.glob(CHECKPOINTS)) <= earlier:
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure("the run wrote no checkpoint")
            time.sleep(0.02)
        os.killpg(process.pid, number)
        return process.wait(MOST_SECONDS)


def _metrics(run: Path) -> list[dict[str, str]]:
    lines = (run / "metrics.csv").read_text().splitlines()
    return [row | {"seconds": ""} for row in csv.DictReader(lines)]


def _weights(run: Path) -> list[bytes]:
    """The bytes of the last actor's tensors, each of which is a member of the file."""
    with zipfile.ZipFile(run / "last_actor.pth") as file:
        tensors = [file.read(name) for name in file.namelist() if "/data/" in name]
    if not tensors:
        raise Failure(f"{file.filename} holds no tensors")
    return tensors
