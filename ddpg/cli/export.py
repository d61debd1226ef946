"""Write a policy as an ONNX file: raw observations in, the environment's actions out."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ddpg.cli.weights import add_weights_arguments, saved_policies

if TYPE_CHECKING:
    from ddpg.playing.export import ExportedFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_weights_arguments(parser)
    parser.add_argument("--out", default="policy.onnx", metavar="FILE", help="default: policy.onnx")


def run(arguments: argparse.Namespace) -> list["ExportedFile"]:
    from ddpg.playing.export import export
    from ddpg.playing.runner import make_playable

    return export(make_playable(saved_policies(arguments), arguments.env, arguments.config), arguments.out)


def fields(files: list["ExportedFile"]) -> dict[str, Any]:
    return {"files": [asdict(file) for file in files]}


def summary(files: list["ExportedFile"], arguments: argparse.Namespace) -> str:
    def signature(shapes: dict[str, list[Any]]) -> str:
        return ", ".join(f"{name} ({', '.join(map(str, shape))})" for name, shape in shapes.items())

    return "\n".join(
        f"Wrote {file.path}: {signature(file.inputs)} to {signature(file.outputs)}.\n"
        + (f"  It plays {', '.join(file.agents)}, numbered from 0.\n" if len(files) > 1 or len(file.agents) > 1 else "")
        + f"  Under onnxruntime its actions are within {file.largest_difference:.0e} of torch's."
        for file in files
    )
