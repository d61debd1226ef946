"""Play a trained actor without noise, and report its returns."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ddpg.cli.weights import add_episode_arguments, add_weights_arguments, saved_policies
from ddpg.common.files import figure_format
from ddpg.errors import InputError

if TYPE_CHECKING:
    from ddpg.playing.evaluation import EvaluationResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_arguments(parser, critic=True)
    add_episode_arguments(parser)
    watching = parser.add_mutually_exclusive_group()
    watching.add_argument("--video", metavar="FILE", help="film the first episode as a .gif or .mp4")
    watching.add_argument("--render", action="store_true", help="watch in a window")
    parser.add_argument("--plot", metavar="FILE", help="draw the first episode as a .png, .svg or .pdf")


def run(arguments: argparse.Namespace) -> "EvaluationResult":
    from ddpg.playing.evaluation import evaluate_with
    from ddpg.playing.runner import PolicyRunner, require_count
    from ddpg.playing.video import Camera, has_display

    require_count("episodes", arguments.episodes, 1)
    if arguments.plot:
        figure_format(arguments.plot)
    if arguments.render and not has_display():
        raise InputError("--render needs a display, and there is none; use --video FILE instead")
    camera = Camera(arguments.video) if arguments.video else None
    mode = "human" if arguments.render else "rgb_array" if camera else None
    with PolicyRunner(saved_policies(arguments), arguments.env, arguments.config, arguments.seed, mode) as runner:
        return evaluate_with(runner, arguments.episodes, camera, arguments.plot)


def fields(result: "EvaluationResult") -> dict[str, Any]:
    return {name: value for name, value in asdict(result).items() if value is not None}


def summary(result: "EvaluationResult", arguments: argparse.Namespace) -> str:
    returns = result.returns
    lines = [
        f"{result.env}: mean return {result.mean_return:,.1f} over {len(returns)} episode(s) "
        f"(standard deviation {result.std_return:,.1f}, from {min(returns):,.1f} to {max(returns):,.1f})"
    ]
    if result.success_rate is not None:
        lines.append(f"It succeeded in {result.success_rate:.0%} of them.")
    if result.agent_returns and result.policies:
        lines += [
            f"  {agent} -> {result.policies[agent]}: {value:,.1f}" for agent, value in result.agent_returns.items()
        ]
    if result.mean_q is not None and result.mean_discounted_return is not None:
        bias = result.mean_q - result.mean_discounted_return
        lines.append(
            f"The critic estimated {result.mean_q:,.2f} on average, and the discounted return that followed was "
            f"{result.mean_discounted_return:,.2f}: it {'over' if bias > 0 else 'under'}estimates by {abs(bias):,.2f}."
        )
    return "\n".join([*lines, *(f"Wrote {file}" for file in (arguments.video, arguments.plot) if file)])
