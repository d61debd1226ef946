"""Scores against episodes, of runs, studies and score files."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ddpg.common.files import PathLike, as_path, figure_format, write_output
from ddpg.errors import InputError, MissingFileError
from ddpg.plotting.score_files import Scores, read_scores
from ddpg.plotting.style import STYLE, render
from ddpg.runs.folder import FIGURE
from ddpg.runs.study_index import is_study, read_index, read_result, run_folder

FINAL_EPISODES = 100


@dataclass(frozen=True)
class Series:
    """A summary of one drawn curve. `final_mean` is over its last 100 scores, leaving out gaps."""

    name: str
    episodes: int
    final_mean: float
    unit: str = "episode"  # what `episodes` counts


@dataclass(frozen=True)
class PlotResult:
    """The figure's file, and a summary of each curve in it. A notebook shows a PNG or an SVG."""

    figure: Path
    series: list[Series]

    def _repr_png_(self) -> bytes | None:
        return self.figure.read_bytes() if figure_format(self.figure) == "png" else None

    def _repr_svg_(self) -> str | None:
        return self.figure.read_text(encoding="utf-8") if figure_format(self.figure) == "svg" else None


def plot(paths: PathLike | Sequence[PathLike] = (), out: PathLike | None = None) -> PlotResult:
    """Draw the scores of runs, studies and score files in one figure.

    Args:
        paths: A folder, a file or a result of `train` or `study`, or a list of them. By default, the newest run.
        out: The figure's file. By default it is scores.png, in the run's folder if there is just one run.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    for path in listed:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"plot takes runs, studies and score files, but was given a {type(path).__name__}")
    sources = [_curves_of(as_path(path)) for path in listed] or [{"": read_scores(None)}]
    places = [next(iter(source.values())).path for source in sources]
    if out is None:
        out = _default_figure(places)
    curves = []
    names = []
    for name, source in zip(distinct_names(places), sources, strict=True):
        for variant, curve in source.items():
            curves.append(curve)
            names.append(f"{name}: {variant}" if variant and len(sources) > 1 else variant or name)
    figure = write_output(out, draw_scores(curves, names, figure_format(out)))
    series = [
        Series(name, len(curve.values), _final_mean(curve.values), curve.unit)
        for name, curve in zip(names, curves, strict=True)
    ]
    return PlotResult(figure, series)


def _final_mean(values: np.ndarray) -> float:
    return float(values[np.isfinite(values)][-FINAL_EPISODES:].mean())


def _curves_of(path: Path) -> dict[str, Scores]:
    """A study's curves by variant, or else one curve without a name."""
    if is_study(path):
        return variant_scores(path)
    return {"": read_scores(path)}


def _default_figure(places: Sequence[Path]) -> Path:
    if len(places) > 1:
        return Path(FIGURE)
    if places[0].is_dir():
        return places[0] / FIGURE
    return places[0].with_suffix(".png")


def variant_scores(study: Path) -> dict[str, Scores]:
    """For each variant, the mean of its finished seeds, over the episodes that all of them reached."""
    curves = {}
    for name, variant in read_index(study).variants.items():
        folders = [run_folder(study, variant, seed) for seed in variant.worker_indices]
        if runs := [read_scores(folder) for folder in folders if read_result(folder)]:
            values = np.array([run.values[: min(len(run.values) for run in runs)] for run in runs])
            band = np.stack([values.min(axis=0), values.max(axis=0)])
            curves[name] = Scores(study, values.mean(axis=0), unit=runs[0].unit, band=band)
    if not curves:
        raise MissingFileError(f"{study}: none of the study's runs has finished")
    return curves


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each path's name, with as many of its folders as it takes to tell it from the others."""
    parts = [path.resolve().parts for path in paths]
    names = []
    for own in parts:
        others = [other for other in parts if other != own]
        length = next(n for n in range(1, len(own) + 1) if all(other[-n:] != own[-n:] for other in others))
        names.append("/".join(own[-length:]).encode(errors="replace").decode())
    return names


def moving_average(values: np.ndarray, window: int) -> np.ndarray:
    """The mean of each value and the `window - 1` before it, or as many as there are. A gap stays a gap."""
    is_known = np.isfinite(values)
    sums = np.concatenate([[0.0], np.cumsum(np.where(is_known, values, 0))])
    counts = np.concatenate([[0], np.cumsum(is_known)])
    stop = np.arange(1, len(values) + 1)
    start = np.maximum(stop - window, 0)
    return (sums[stop] - sums[start]) / np.where(is_known, counts[stop] - counts[start], np.nan)


def draw_scores(curves: Sequence[Scores], names: Sequence[str], image_format: str = "png") -> bytes:
    """Draw curves with their moving averages, and return the image's bytes."""
    window = int(np.clip(min(len(curve.values) for curve in curves) // 10, 3, FINAL_EPISODES))
    with_success = any(curve.successes is not None for curve in curves)
    unit = " or ".join(dict.fromkeys(curve.unit for curve in curves))
    heights = [2, 1] if with_success else [2]
    with rc_context(STYLE):
        figure = Figure(figsize=(8, 4.5), dpi=110)
        panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        top = panels[0, 0]
        bottom = panels[-1, 0]
        lines = [_draw_curve(top, bottom, curve, number, window) for number, curve in enumerate(curves)]
        labels = list(names)
        if len(curves) == 1:
            for number, (agent, values) in enumerate(curves[0].by_agent.items(), start=1):
                lines.append(_average_line(top, values, window, color=f"C{number}", linewidth=1, linestyle=":"))
                labels.append(agent)
        top.set_ylabel("score")
        top.set_title(f"Score per {unit}, and its mean over the last {window}", loc="left")
        top.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        bottom.set_xlabel(unit)
        if with_success:
            bottom.set(ylabel="success rate", ylim=(-0.05, 1.05))
        _lay_out(figure, lines, labels, height=4.7 if with_success else 3.7)
        return render(figure, image_format)


def _draw_curve(top: Axes, bottom: Axes, curve: Scores, number: int, window: int) -> Line2D:
    """Draw a curve's scores on `top` and its successes on `bottom`. Returns the line for the legend."""
    color = f"C{number}"
    style = {"color": color, "linestyle": ["-", "--", "-."][number // 10 % 3], "linewidth": 2}
    episodes = np.arange(1, len(curve.values) + 1)
    if curve.band is None:
        marker = "." if len(episodes) < 30 else None
        top.plot(episodes, curve.values, color=color, alpha=0.25, linewidth=0.8, marker=marker)
    else:
        low, high = (moving_average(side, window) for side in curve.band)
        top.fill_between(episodes, low, high, color=color, alpha=0.15, linewidth=0)
    if curve.successes is not None:
        _average_line(bottom, curve.successes, window, **style)
    return _average_line(top, curve.values, window, **style)


def _lay_out(figure: Figure, lines: list[Line2D], labels: list[str], height: float) -> None:
    """Put the legend under `height` inches of panels. A layout engine would double the time that a figure takes."""
    columns = max(1, min(4, 80 // (max(map(len, labels)) + 8)))
    below = 0.65 + 0.22 * math.ceil(len(labels) / columns)
    height += below
    figure.set_figheight(height)
    figure.subplots_adjust(left=0.12, right=0.98, bottom=below / height, top=1 - 0.4 / height, hspace=0.08)
    figure.legend(lines, labels, loc="lower center", ncols=columns)


def _average_line(axes: Axes, values: np.ndarray, window: int, **style: Any) -> Line2D:
    return axes.plot(np.arange(1, len(values) + 1), moving_average(values, window), **style)[0]
