"""Play a trained actor without noise, and report its returns."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ddpg.errors import InputError

if TYPE_CHECKING:
    from ddpg.evaluation import EvaluationResult
    from ddpg.experiment.saved import SavedTeam


def add_weights_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="DIR", help="take this run's best (default: the newest run)")
    parser.add_argument("--actor", metavar="FILE", help="take these weights instead")
    parser.add_argument("--env", metavar="ID", help="the environment (default: the one it was trained on)")
    parser.add_argument("--config", metavar="FILE", help="take the environment and your own networks from here")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_playing_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_arguments(parser)
    parser.add_argument("--episodes", type=int, default=10, metavar="N", help="how many (default: 10)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="episode i uses seed S+i (default: 0)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_playing_arguments(parser)
    parser.add_argument("--critic", metavar="FILE", help="compare its estimates with the returns that follow")


def saved_team(arguments: argparse.Namespace) -> "SavedTeam":
    if arguments.run and arguments.actor:
        raise InputError("give a run's folder or --actor, not both")

    import torch

    from ddpg.experiment.saved import open_saved

    torch.set_num_threads(1)  # one observation at a time is too little to share
    return open_saved(arguments.actor or arguments.run, getattr(arguments, "critic", None))


def run(arguments: argparse.Namespace) -> "EvaluationResult":
    from ddpg.evaluation import examine
    from ddpg.stage import Stage, require_count

    require_count("episodes", arguments.episodes, 1)
    with Stage(saved_team(arguments), arguments.env, arguments.config, arguments.seed) as stage:
        return examine(stage, arguments.episodes)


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
    return "\n".join(lines)
