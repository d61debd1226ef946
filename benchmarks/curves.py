"""Draw the curves that race.py wrote, against training time."""

import argparse
import csv
from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.race import GOALS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="docs/curves")
    parser.add_argument("--out", default="docs/images/race.png")
    arguments = parser.parse_args()
    names = [name for name, goal in GOALS.items() if not goal.last]
    figure = Figure(figsize=(12, 5), layout="constrained")
    for axes, name in zip(figure.subplots(2, 4).flat, names, strict=True):
        rows = csv.DictReader((arguments.folder / f"{name}.csv").read_text().splitlines())
        for _, curve in groupby(rows, lambda row: row["seed"]):
            axes.plot(*zip(*((float(row["seconds"]), float(row["evaluation_return"])) for row in curve), strict=True))
        axes.set(title=name, xlim=(0, None))
    figure.supxlabel("seconds of training; a line for each seed")
    figure.supylabel("evaluation return")
    figure.savefig(arguments.out, dpi=80)


if __name__ == "__main__":
    main()
