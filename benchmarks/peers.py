"""TD3's steps per second beside Stable-Baselines3 and SBX, on equal settings.

Each trainer runs in a process of its own, once on each number of cores, in turns. Only steps that come with
an update are timed, after everything has been compiled. The best turn of each trainer counts.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

import psutil

WARMUP_STEPS, UNTIMED_STEPS = 500, 300
LEARNING_RATE, GAMMA, TAU, EXPLORATION, TARGET_NOISE, NOISE_CLIP, DELAY = 1e-3, 0.99, 0.005, 0.1, 0.2, 0.5, 2


class Workload(NamedTuple):
    env: str
    width: int
    batch: int
    steps: dict[str, int]  # some seconds' worth for each trainer


WORKLOADS = {
    "pendulum": Workload("Pendulum-v1", 64, 100, {"ddpg": 20_000, "Stable-Baselines3": 1500, "SBX": 4000}),
}


def time_ours(workload: Workload, threads: int) -> float:
    import ddpg

    config = {
        "device": "cpu",
        "threads": threads,
        "env": {"id": workload.env},
        "agent": {
            "algorithm": "td3",
            "batch_size": workload.batch,
            "actor_lr": LEARNING_RATE,
            "critic_lr": LEARNING_RATE,
            "gamma": GAMMA,
            "tau": TAU,
            "target_noise": TARGET_NOISE,
            "target_noise_clip": NOISE_CLIP,
            "actor_delay": DELAY,
            "normalize_observations": False,
            "preactivation_penalty": 0,
        },
        "model": {"actor_hidden": [workload.width] * 2, "critic_hidden": [workload.width] * 2, "layer_norm": False},
        "noise": {"sigma": EXPLORATION},
        "training": {"steps": WARMUP_STEPS + workload.steps["ddpg"], "warmup_steps": WARMUP_STEPS},
        "evaluation": {"every_steps": 0},
        "checkpoint": {"every_episodes": 0},
    }
    with tempfile.TemporaryDirectory() as folder:
        return ddpg.train(config, out=folder).steps_per_second


def time_peer(name: str, workload: Workload, threads: int) -> float:
    import gymnasium
    import numpy as np
    import torch
    from stable_baselines3.common.noise import NormalActionNoise

    torch.set_num_threads(threads)
    library = __import__("sbx" if name == "SBX" else "stable_baselines3")
    env: Any = gymnasium.make(workload.env)
    shape = env.action_space.shape
    model = library.TD3(
        "MlpPolicy",
        env,
        learning_rate=LEARNING_RATE,
        learning_starts=WARMUP_STEPS,
        batch_size=workload.batch,
        tau=TAU,
        gamma=GAMMA,
        train_freq=1,
        gradient_steps=1,
        policy_delay=DELAY,
        target_policy_noise=TARGET_NOISE,
        target_noise_clip=NOISE_CLIP,
        action_noise=NormalActionNoise(np.zeros(shape), np.full(shape, EXPLORATION)),
        policy_kwargs={"net_arch": [workload.width] * 2},
        seed=0,
        device="cpu",
    )
    model.learn(WARMUP_STEPS + UNTIMED_STEPS)
    start = time.perf_counter()
    model.learn(workload.steps[name], reset_num_timesteps=False)
    return workload.steps[name] / (time.perf_counter() - start)


def measure(name: str, workload: str, threads: int) -> float:
    command = [sys.executable, "-m", "benchmarks.peers", workload, "--one", name, "--threads", str(threads)]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "JAX_PLATFORMS": "cpu"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(json.loads(output.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="pendulum", choices=WORKLOADS)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--one", help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=2, help="try from one thread up to this many")
    arguments = parser.parse_args()
    workload = WORKLOADS[arguments.workload]
    if arguments.one:
        with contextlib.suppress(AttributeError):  # JAX takes every core that it may run on; macOS cannot limit them
            process = psutil.Process()
            process.cpu_affinity(process.cpu_affinity()[: arguments.threads])
        ours = arguments.one == "ddpg"
        print(time_ours(workload, arguments.threads) if ours else time_peer(arguments.one, workload, arguments.threads))
        return
    speeds: dict[str, list[tuple[float, int]]] = {name: [] for name in workload.steps}
    for _ in range(arguments.turns):
        for threads in range(1, arguments.threads + 1):
            for name, turns in speeds.items():
                turns.append((measure(name, arguments.workload, threads), threads))
    print(f"TD3 on {workload.env}, {workload.width}x{workload.width}, batch {workload.batch}")
    print("| trainer | steps/s | threads | ddpg is faster by | all turns |\n|---|---|---|---|---|")
    for name, turns in speeds.items():
        (best, threads), every = max(turns), ", ".join(f"{speed:,.0f}" for speed, _ in turns)
        print(f"| {name} | {best:,.0f} | {threads} | {max(speeds['ddpg'])[0] / best:.1f}x | {every} |")


if __name__ == "__main__":
    main()
