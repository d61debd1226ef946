"""Fit a twin to a plant's log, to train a controller on."""

import argparse
from typing import TYPE_CHECKING

from ddpg.cli.progress import fraction_display
from ddpg.common.words import count, number

if TYPE_CHECKING:
    from ddpg.identification.identifying import IdentifyResult, OutputFit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_columns(flag: str, help: str, required: bool = False) -> None:
        parser.add_argument(flag, nargs="+", action="extend", required=required, metavar="COLUMN", help=help)

    parser.add_argument("logs", nargs="+", metavar="LOG", help="a table, or the folder of a run or a recording")
    add_columns("--inputs", "what the controller sets, by name or by number from 0", required=True)
    add_columns("--outputs", "what was measured", required=True)
    add_columns("--disturbances", "what was measured and acts on the plant, but cannot be set")
    parser.add_argument("--time", metavar="COLUMN", help="the column of times (default: found by its name or content)")
    parser.add_argument("--step-seconds", type=float, metavar="S", help="the sample time (default: that of the log)")
    parser.add_argument(
        "--check", nargs="+", action="extend", metavar="LOG", help="test the twin on these (default: the last fifth)"
    )
    add_columns("--check-inputs", "the check's inputs, if their names differ; they may be in the log's own file")
    add_columns("--check-outputs", "the same for its outputs")
    parser.add_argument("--out", required=True, metavar="FILE.twin", help="its figure is written beside it")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> "IdentifyResult":
    from ddpg.identification.identifying import identify

    with fraction_display() as show:
        return identify(
            arguments.logs,
            arguments.inputs,
            arguments.outputs,
            arguments.out,
            disturbances=arguments.disturbances or (),
            time=arguments.time,
            step_seconds=arguments.step_seconds,
            check=arguments.check,
            check_inputs=arguments.check_inputs,
            check_outputs=arguments.check_outputs,
            on_progress=show,
        )


def summary(result: "IdentifyResult", arguments: argparse.Namespace) -> str:
    step = f", one every {result.step_seconds:g} s" if result.step_seconds else ", without a time"
    lines = [f"Read {count(result.rows, 'row')}{step}.", *result.findings, "", "In a free run over those rows:"]
    lines += map(_of_an_output, result.outputs)
    return "\n".join([*lines, "", f"Wrote {result.file}. Look at {result.figure} before you train on it."])


def _of_an_output(output: "OutputFit") -> str:
    fit = "" if output.fit is None else f", fit {output.fit:z.0f}%"
    return f"  {output.name}: RMSE {number(output.rmse)}{fit} (a linear model: {number(output.linear_rmse)})"
