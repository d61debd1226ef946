"""What a second thread gains on a quiet machine, and what it costs on one whose cores are all in use."""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.peers import WORKLOADS, time_ours
from ddpg.common.machine import usable_cores


@contextmanager
def busy(processes: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(processes)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    turns = parser.parse_args().turns
    print("| workload | other busy processes | two threads against one | turns |\n|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        shorter = workload._replace(steps={"ddpg": workload.steps["ddpg"] // 2})
        for processes in sorted({0, usable_cores() - 1, usable_cores()}):
            with busy(processes):
                ratios = [time_ours(shorter, 2) / time_ours(shorter, 1) for _ in range(turns)]
            every = "; ".join(f"{ratio:.2f}" for ratio in ratios)
            print(f"| {name} | {processes} | {statistics.median(ratios):.2f} | {every} |", flush=True)


if __name__ == "__main__":
    main()
