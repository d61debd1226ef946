"""What a config learns: train it on several seeds, and replay each run's best checkpoint on unseen episodes."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

SEEDS = [101, 102, 103]  # tuning uses seeds below 100
UNSEEN_SEED = 1_000_000


class Outcome(NamedTuple):
    seed: int
    mean_return: float
    success_rate: float | None
    steps: int
    train_seconds: float
    command_seconds: float


def command(*words: Any) -> dict[str, Any]:
    done = subprocess.run([sys.executable, "-m", "ddpg", *map(str, words), "--json"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return dict(json.loads(done.stdout))


def train_and_replay(config: str, seed: int, settings: Sequence[str], episodes: int, last: bool = False) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = command("train", "--config", config, "--out", folder, "--set", f"seed={seed}", *settings)
        seconds = time.perf_counter() - start
        weights = ["--actor", run["last_actor"]] if last else [folder]
        played = command("evaluate", *weights, "--episodes", episodes, "--seed", UNSEEN_SEED)
    scores = played["mean_return"], played.get("success_rate")
    return Outcome(seed, *scores, run["steps"], run["train_seconds"], seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="a file or a preset")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--last", action="store_true", help="replay the last weights, not the best")
    parser.add_argument("--at-once", type=int, default=1, help="how many seeds train side by side")
    arguments = parser.parse_args()

    def one_seed(seed: int) -> float:
        one = train_and_replay(arguments.config, seed, arguments.set, arguments.episodes, arguments.last)
        success = "" if one.success_rate is None else f"{one.success_rate:.2f}"
        times = f"{one.train_seconds:.1f} | {one.command_seconds:.1f}"
        print(f"| {seed} | {one.mean_return:,.1f} | {success} | {one.steps:,} | {times} |", flush=True)
        return one.mean_return

    print(arguments.config, *arguments.set)
    print("| seed | return | success | steps | training s | command s |\n|---|---|---|---|---|---|", flush=True)
    with ThreadPoolExecutor(arguments.at_once) as pool:
        print(f"median return {statistics.median(pool.map(one_seed, arguments.seeds)):,.1f}")


if __name__ == "__main__":
    main()
