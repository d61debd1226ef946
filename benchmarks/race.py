"""The presets against their targets: three seeds each, with the best checkpoint replayed on 20 unseen episodes."""

import argparse
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.learning import SEEDS, Outcome, train_and_replay

EPISODES = 20


class Goal(NamedTuple):
    mean_return: float
    seconds: float | None  # None where the time is not the point, or is a ratio that zoo.py measures
    settings: tuple[str, ...] = ()
    last: bool = False  # a point on a published curve: the last weights, and the mean over seeds
    seeds: Sequence[int] = SEEDS  # a preset that is tuned again needs new ones


GOALS = {
    "pendulum": Goal(-200, None),
    "mountaincar": Goal(90, 60),
    "lunarlander": Goal(220, 180),
    "bipedalwalker": Goal(290, 480, seeds=(109, 110, 111)),
    "halfcheetah": Goal(8500, 600, seeds=(104, 105, 106)),
    "hopper": Goal(3100, 600),
    "walker2d": Goal(3800, 600),
    "ant": Goal(3000, 600),
    "td3-paper": Goal(5514, None, ("training.steps=100000",), last=True),
}


def table_row(name: str, outcomes: list[Outcome]) -> str:
    goal = GOALS[name]
    score = (statistics.mean if goal.last else statistics.median)(one.mean_return for one in outcomes)
    seconds = [one.train_seconds for one in outcomes]
    cells = [
        f"`{name}`",
        f"{goal.mean_return:,}" + (f" in {goal.seconds} s" if goal.seconds else ""),
        f"{score:,.0f}",
        "; ".join(f"{one.mean_return:,.0f}" for one in outcomes),
        "; ".join(f"{one.steps / 1000:g}" for one in outcomes),
        "; ".join(f"{time:.0f}" if time >= 10 else f"{time:.2g}" for time in seconds),
        "yes" if score >= goal.mean_return and max(seconds) <= (goal.seconds or float("inf")) else "no",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", metavar="PRESET", help=f"default: all of {', '.join(GOALS)}")
    parser.add_argument("--seeds", nargs="+", type=int, help="default: those of the published table")
    parser.add_argument("--threads", default="auto", help="of each run; the returns do not depend on it")
    parser.add_argument("--at-once", type=int, default=1, help="how many runs train side by side")
    arguments = parser.parse_args()
    if unknown := set(arguments.presets) - set(GOALS):
        parser.error(f"there is no target for {', '.join(sorted(unknown))}")

    def one_run(name: str, seed: int) -> Outcome:
        settings = ["device=cpu", f"threads={arguments.threads}", *GOALS[name].settings]
        one = train_and_replay(name, seed, settings, EPISODES, GOALS[name].last)
        print(f"{name}, seed {seed}: {one.mean_return:,.1f} after {one.train_seconds:.1f} s", file=sys.stderr)
        return one

    print("| preset | target | return | by seed | thousand steps | seconds | met |\n" + "|---" * 7 + "|", flush=True)
    with ThreadPoolExecutor(arguments.at_once) as pool:
        names = arguments.presets or GOALS
        seeds = {name: arguments.seeds or GOALS[name].seeds for name in names}
        runs = {name: [pool.submit(one_run, name, seed) for seed in seeds[name]] for name in names}
        for name, futures in runs.items():
            outcomes = [future.result() for future in futures]
            print(table_row(name, outcomes), flush=True)


if __name__ == "__main__":
    main()
