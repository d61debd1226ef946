"""The compiled update beside an earlier release, eager torch and itself: the median ratio of short turns.

The release is a checkout of it, as from `git worktree add ../release c2a06b8`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from subprocess import PIPE

HERE = Path(__file__).parents[1]
EQUAL = (
    "agent={algorithm: td3, normalize_observations: false, preactivation_penalty: 0, n_step: 1}",
    "model.layer_norm=false",
)
SMALL = (*EQUAL, "agent.batch_size=100", "model={actor_hidden: [64, 64], critic_hidden: [64, 64]}")
LARGE = (*EQUAL, "agent.batch_size=256", "model={actor_hidden: [256, 256], critic_hidden: [256, 256]}")
RESIDUAL = (*SMALL, "model={actor: 'benchmarks.ideas:Actor', critic: 'benchmarks.ideas:Critic'}")
PRESETS = sorted(path.stem for path in (HERE / "ddpg" / "presets").glob("*.yaml") if "offline" not in path.stem)
COMMON = (
    "training={steps: 1e9, minutes: null, warmup_steps: 500, target_return: null}",
    *("env.max_episode_steps=100", "device=cpu", "evaluation.every_steps=0", "checkpoint.every_episodes=0"),
)
Measure = Callable[[], float]
Side = Callable[[], AbstractContextManager[Measure]]


@contextmanager
def training(tree: Path, seconds: float, config: str, *settings: str) -> Iterator[Measure]:
    """Gives a function that has the run train for a turn, and returns its steps a second."""
    command = [sys.executable, "-P", str(HERE / "benchmarks" / "turns.py"), config, *COMMON, *settings]
    environment = os.environ | {"PYTHONPATH": str(tree)}
    with subprocess.Popen(command, cwd=tree, env=environment, stdin=PIPE, stdout=PIPE, text=True) as process:

        def pace() -> float:
            return next(float(line.split()[1]) for line in process.stdout or () if line.startswith("pace "))

        def turn() -> float:
            print(seconds, file=process.stdin, flush=True)
            return pace()

        pace()  # at the first update
        yield turn
        process.kill()


@contextmanager
def starting(tree: Path, is_first: bool) -> Iterator[Measure]:
    """Gives a function that returns the seconds of a whole `python train.py`."""

    def turn() -> float:
        with tempfile.TemporaryDirectory() as folder:
            caches = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), folder) if is_first else {}
            command = [sys.executable, "train.py", "--out", f"{folder}/run"]
            start = time.perf_counter()
            subprocess.run(command, cwd=tree, env=os.environ | caches, capture_output=True, check=True)
            return time.perf_counter() - start

    yield turn


def pairs(release: Path, seconds: float, threads: str) -> dict[str, tuple[str, Side, Side]]:
    def side(tree: Path, *settings: str, config: str = str(HERE / "config.yaml")) -> Side:
        return partial(training, tree, seconds, config, f"threads={threads}", *settings)

    def with_release(*settings: str, **config: str) -> tuple[str, Side, Side]:
        return "the release", side(HERE, *settings, **config), side(release, *settings, **config)

    return {
        "small": with_release(*SMALL),
        "large": with_release(*LARGE, "env.id=HalfCheetah-v5"),
        "auto-cheetah": with_release("env={id: HalfCheetah-v5, max_episode_steps: 1000}", config="auto"),
        "huber": ("the built-in loss", side(HERE, *SMALL, "agent.update=benchmarks.ideas:Huber"), side(HERE, *SMALL)),
        "residual": ("eager torch", side(HERE, *RESIDUAL), side(HERE, *RESIDUAL, "backend=torch")),
        "first-start": ("the release", partial(starting, HERE, True), partial(starting, release, True)),
        "later-start": ("the release", partial(starting, HERE, False), partial(starting, release, False)),
        **{name: with_release(config=name) for name in PRESETS},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("workloads", nargs="*", help="default: all, and each preset")
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=1, help="of training in each turn")
    parser.add_argument("--threads", default="auto")
    arguments = parser.parse_intermixed_args()
    known = pairs(arguments.release.resolve(), arguments.seconds, arguments.threads)
    if unknown := set(arguments.workloads) - set(known):
        parser.error(f"{', '.join(sorted(unknown))} is not among {', '.join(known)}")
    print("| workload | against | ratio | its range | ours | theirs |\n" + "|---" * 6 + "|")
    for name in arguments.workloads or known:
        against, one, other = known[name]
        with one() as ours, other() as theirs:
            turns = [(ours(), theirs()) for _ in range(arguments.turns)]
        ratios = [a / b for a, b in turns]
        medians = " | ".join(f"{statistics.median(values):,.1f}" for values in zip(*turns, strict=True))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {against} | {statistics.median(ratios):.2f} | {spread} | {medians} |", flush=True)


if __name__ == "__main__":
    main()
