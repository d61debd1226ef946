"""What `env.randomize`, `agent.smoothness` and `training.teacher` bring. Prints a line of JSON for each run."""

import argparse
import csv
import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ddpg
from benchmarks.learning import SEEDS, UNSEEN_SEED
from benchmarks.rivals import reactor, reactor_pi, tuned
from ddpg.common.seeds import Stream, derive_seed
from ddpg.config import load_config
from ddpg.training import TrainResult
from examples.tank import PI

TANK = "env={id: 'examples.tank:Tank', action_low: 0, action_high: 0.01}"
NOISY = "env.wrappers=[{name: 'ddpg.envs.wrappers:SensorNoise', kwargs: {sigma: [0.01, 0, 0.0001]}}]"
Result = dict[str, Any]
played = partial(ddpg.evaluate, episodes=20, seed=UNSEEN_SEED)


def train(folder: Path, seed: int, steps: int, *settings: str, env: Any = None) -> TrainResult:
    config = load_config("auto", [f"seed={seed}", "threads=1", f"training.steps={steps}", *settings])
    return ddpg.train(config, env=env, out=tempfile.mkdtemp(dir=folder))


def harden(folder: Path, seeds: Sequence[int]) -> Iterator[Result]:
    for seed in seeds:
        for drawn in ("{}", "{m: [0.5, 1.5]}"):
            run = train(folder, seed, 60_000, "env.id=Pendulum-v1", f"env.randomize={drawn}")
            variants = played(run.best_actor, episodes=50, vary={"env.attributes.m": [0.5, 1, 1.5]}).variants or []
            yield {"seed": seed, "randomize": drawn, "returns": [one.mean_return for one in variants]}


def smooth(
    folder: Path, seeds: Sequence[int], values: Sequence[float], env: Any, against: Any, *settings: str
) -> Iterator[Result]:
    for seed in seeds:
        for smoothness in values:
            run = train(folder, seed, 40_000, f"agent.smoothness={smoothness}", *settings, env=env)
            found = played(run.directory, env=env, against=against).fields()
            yield {"seed": seed, "smoothness": smoothness, "random_return": run.random_return} | {
                name: [found[name], found["against"][name]] for name in ("mean_return", "action_change")
            }


def tuned_reactor_pi() -> Any:
    return reactor_pi(*tuned(reactor(), reactor_pi, (64, 0.5), range(1)))


def cost_curve(run: TrainResult) -> dict[int, float]:
    """By step, the cost of each of the run's evaluations over the PI controller's on the same episodes."""
    seed = load_config(run.directory).evaluation.seed
    starts = (derive_seed(seed, Stream.EVALUATION, number) for number in range(20))
    theirs = np.mean(
        [
            played(run.directory, against=PI, episodes=1, seed=start).fields()["against"]["mean_return"]
            for start in starts
        ]
    )
    rows = csv.DictReader((run.directory / "metrics.csv").read_text().splitlines())
    return {
        int(row["step"]): round(float(row["evaluation_return"]) / theirs, 2) for row in rows if row["evaluation_return"]
    }


def teach(folder: Path, seeds: Sequence[int]) -> Iterator[Result]:
    for seed in seeds:
        for teacher in ("examples.tank:PI", "null"):
            settings = ("evaluation={every_steps: 1000, max_steps: 2000}", "training.patience=null")
            run = train(folder, seed, 30_000, TANK, f"training.teacher={teacher}", *settings)
            curve = cost_curve(run)
            found = played(run.directory, against=PI).fields()
            yield {"seed": seed, "teacher": teacher, "curve": list(curve.values())} | {
                "mean_return": [found["mean_return"], found["against"]["mean_return"]]
            }


CASES = {
    "harden": harden,
    "smooth-reactor": lambda folder, seeds: smooth(folder, seeds, (0, 1), reactor, tuned_reactor_pi()),
    "smooth-tank": lambda folder, seeds: smooth(folder, seeds, (0, 0.5, 1), None, PI, TANK, NOISY),
    "teach": teach,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for result in CASES[arguments.case](Path(folder), arguments.seeds):
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
