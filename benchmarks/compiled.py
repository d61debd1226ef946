"""The compiled update beside an earlier release, eager torch and itself. Each pair takes turns, and the medians count.

The release is a checkout of it, as from `git worktree add ../release c2a06b8`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ddpg.config import load_config

HERE = Path(__file__).parents[1]
EQUAL = (
    "agent={algorithm: td3, normalize_observations: false, preactivation_penalty: 0, n_step: 1}",
    "model.layer_norm=false",
)
SMALL = (*EQUAL, "agent.batch_size=100", "model={actor_hidden: [64, 64], critic_hidden: [64, 64]}")
LARGE = (*EQUAL, "agent.batch_size=256", "model={actor_hidden: [256, 256], critic_hidden: [256, 256]}")
RESIDUAL = (*SMALL, "model={actor: 'benchmarks.ideas:Actor', critic: 'benchmarks.ideas:Critic'}")
PRESETS = sorted(path.stem for path in (HERE / "ddpg" / "presets").glob("*.yaml") if "offline" not in path.stem)
Measure = Callable[[], float]


def train(tree: Path, *words: str, cache: str | None = None) -> dict[str, float]:
    caches = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), cache) if cache else {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "train.py", "--out", folder, "--json", *words]
        environment = os.environ | caches | {"PYTHONPATH": str(tree)}
        start = time.perf_counter()
        done = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return {**json.loads(done.stdout), "command_seconds": time.perf_counter() - start}


def speed(tree: Path, seconds: float, threads: str, *settings: str, config: str = "config.yaml") -> float:
    """Steps a second, from the first update on."""
    limits = f"training={{steps: null, minutes: {seconds / 60}, warmup_steps: 500, target_return: null}}"
    quiet = ("device=cpu", f"threads={threads}", "evaluation.every_steps=0", "checkpoint.every_episodes=0")
    return train(tree, "--config", config, "--set", *settings, limits, *quiet)["steps_per_second"]


def start(tree: Path, is_first: bool) -> float:
    """The seconds of the whole command."""
    with tempfile.TemporaryDirectory() as empty:
        return train(tree, cache=empty if is_first else None)["command_seconds"]


def pairs(release: Path, seconds: float, threads: str) -> dict[str, tuple[str, Measure, Measure]]:
    ours, theirs = (partial(speed, tree, seconds, threads) for tree in (HERE, release))

    def with_release(*settings: str, config: str = "config.yaml") -> tuple[str, Measure, Measure]:
        return "the release", partial(ours, *settings, config=config), partial(theirs, *settings, config=config)

    return {
        "small": with_release(*SMALL),
        "large": with_release(*LARGE, "env.id=HalfCheetah-v5"),
        "huber": ("built-in loss", partial(ours, *SMALL, "agent.update=benchmarks.ideas:Huber"), partial(ours, *SMALL)),
        "residual": ("eager torch", partial(ours, *RESIDUAL), partial(ours, *RESIDUAL, "backend=torch")),
        "first-start": ("the release", partial(start, HERE, True), partial(start, release, True)),
        "later-start": ("the release", partial(start, HERE, False), partial(start, release, False)),
        **{name: with_release(config=name) for name in PRESETS if load_config(name).env.id},
    }


def shown(values: Sequence[float]) -> str:
    return "; ".join(f"{value:,.0f}" if value >= 100 else f"{value:.1f}" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("workloads", nargs="*", help="default: all, and each preset")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="of training in each turn")
    parser.add_argument("--threads", default="auto")
    arguments = parser.parse_intermixed_args()
    known = pairs(arguments.release.resolve(), arguments.seconds, arguments.threads)
    if unknown := set(arguments.workloads) - set(known):
        parser.error(f"{', '.join(sorted(unknown))} is not among {', '.join(known)}")
    print("| workload | against | ratio | ours | theirs |\n" + "|---" * 5 + "|")
    for name in arguments.workloads or known:
        against, *both = known[name]
        ours, theirs = zip(*([measure() for measure in both] for _ in range(arguments.turns)), strict=True)
        ratio = statistics.median(ours) / statistics.median(theirs)
        print(f"| {name} | {against} | {ratio:.2f} | {shown(ours)} | {shown(theirs)} |", flush=True)


if __name__ == "__main__":
    main()
