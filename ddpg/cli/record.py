"""Write a trained actor's episodes as a data set."""

import argparse
from typing import TYPE_CHECKING

from ddpg.cli.weights import add_episode_arguments, add_weights_arguments, saved_policies

if TYPE_CHECKING:
    from ddpg.evaluation.record import RecordResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_arguments(parser)
    add_episode_arguments(parser)
    parser.add_argument("--out", required=True, metavar="PATH", help="the data set's folder, or a .csv file")
    parser.add_argument("--noise", type=float, default=0.0, metavar="SIGMA", help="on the [-1, 1] action scale")


def run(arguments: argparse.Namespace) -> "RecordResult":
    from ddpg.evaluation.record import record

    saved = saved_policies(arguments)
    saved.drop_critics()
    return record(
        saved, arguments.out, arguments.episodes, arguments.env, arguments.config, arguments.noise, arguments.seed
    )


def summary(result: "RecordResult", arguments: argparse.Namespace) -> str:
    return (
        f"Recorded {result.episodes:,} episode(s) and {result.steps:,} steps, "
        f"with a mean return of {result.mean_return:,.1f}, in {result.directory}"
    )
