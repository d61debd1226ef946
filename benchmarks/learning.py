"""What a config learns: train it on several seeds, and replay each run's best checkpoint on unseen episodes."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

UNSEEN_SEED = 1_000_000


def command(*words: Any) -> dict[str, Any]:
    done = subprocess.run([sys.executable, "-m", "ddpg", *map(str, words), "--json"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return dict(json.loads(done.stdout))


def one_seed(arguments: argparse.Namespace, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = command("train", "--config", arguments.config, "--out", folder, "--set", f"seed={seed}", *arguments.set)
        seconds = time.perf_counter() - start
        weights = ["--actor", run["last_actor"]] if arguments.last else [folder]
        played = command("evaluate", *weights, "--episodes", arguments.episodes, "--seed", UNSEEN_SEED)
    success = f"{played['success_rate']:.2f}" if "success_rate" in played else ""
    print(
        f"| {seed} | {played['mean_return']:,.1f} | {success} | {run['steps']:,} "
        f"| {run['train_seconds']:.1f} | {seconds:.1f} |",
        flush=True,
    )
    return played


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="a file or a preset")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103])
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--last", action="store_true", help="replay the last weights, not the best")
    parser.add_argument("--at-once", type=int, default=1, help="how many seeds train side by side")
    arguments = parser.parse_args()
    print(arguments.config, *arguments.set)
    print("| seed | return | success | steps | training s | command s |\n|---|---|---|---|---|---|", flush=True)
    with ThreadPoolExecutor(arguments.at_once) as pool:
        results = list(pool.map(lambda seed: one_seed(arguments, seed), arguments.seeds))
    print(f"median return {statistics.median(result['mean_return'] for result in results):,.1f}")


if __name__ == "__main__":
    main()
