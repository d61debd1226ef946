"""TD3's steps a second on a GPU, eagerly and as a CUDA graph, beside the same machine's CPU."""

import argparse
import tempfile
from typing import Any

import torch

import ddpg
from ddpg.config import load_config

WAYS = {"CPU": ["device=cpu"], "GPU": ["device=cuda"], "with `cuda_graph`": ["device=cuda", "cuda_graph=true"]}
UNTIMED_SECONDS = 1.0  # for the first updates, and a graph's capture


def td3(env: str, width: int, batch: int) -> list[str]:
    return [
        f"env.id={env}",
        "env.max_episode_steps=50",  # the clock is read at an episode's end
        f"agent={{algorithm: td3, batch_size: {batch}}}",
        f"model={{actor_hidden: {[width] * 2}, critic_hidden: {[width] * 2}}}",
        "training={steps: 1000000, warmup_steps: 500}",
        "replay.size=100000",
        "evaluation.every_steps=0",
        "checkpoint.every_episodes=0",
    ]


WORKLOADS = {
    "Pendulum, 64x64, batch 100": td3("Pendulum-v1", 64, 100),
    **{f"HalfCheetah, {width}x{width}, batch 256": td3("HalfCheetah-v5", width, 256) for width in (256, 512, 1024)},
    "Three 84x84 frames, batch 32": [*td3("benchmarks.plants:Filmed", 64, 32), "env.frame_stack=3"],
}


def pace(settings: list[str], seconds: float) -> float:
    timed: list[Any] = []

    def is_over(progress: Any) -> bool:
        if progress.updates and progress.train_seconds > UNTIMED_SECONDS:
            timed.append(progress)
        return bool(timed and progress.train_seconds > timed[0].train_seconds + seconds)

    with tempfile.TemporaryDirectory() as folder:
        ddpg.train(load_config(None, settings), out=folder, callback=is_over)
    return float((timed[-1].steps - timed[0].steps) / (timed[-1].train_seconds - timed[0].train_seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"| workload | {' | '.join(WAYS)} |\n" + "|---" * (len(WAYS) + 1) + "|")
    for name, settings in WORKLOADS.items():
        turns = [[pace(settings + way, arguments.seconds) for way in WAYS.values()] for _ in range(arguments.turns)]
        cells = ["; ".join(f"{one:,.0f}" for one in way) for way in zip(*turns, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
