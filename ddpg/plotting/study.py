"""A study's figures."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ddpg.plotting.style import STYLE, render


def draw_curves(bands: Mapping[str, np.ndarray | None], target: float | None, axis: str) -> bytes:
    """A variant's band has four rows: positions on the axis, and the low, middle and high returns there."""
    with rc_context(STYLE):
        figure = Figure(figsize=(6, 3.8 + 0.2 * len(bands)), dpi=130, layout="constrained")
        axes, labelled = figure.subplots(), []
        for number, (name, band) in enumerate(bands.items()):
            if band is not None:
                (grid, low, middle, high), color = band, f"C{number}"
                axes.fill_between(grid, low, high, color=color, alpha=0.18, linewidth=0)
                marker = "o" if grid[0] == grid[-1] else None
                (line,) = axes.plot(grid, middle, ["-", "--", "-."][number // 10 % 3], color=color, marker=marker)
                labelled.append((line, textwrap.fill(name, 70)))
        if target is not None:
            labelled.append((axes.axhline(target, color="0.4", linestyle=":", linewidth=1), "target"))
        axes.set(xlabel="steps" if axis == "steps" else "seconds of training", ylabel="return")
        if labelled:
            figure.legend(*zip(*labelled, strict=True), loc="outside lower center")
        return render(figure, "png")


def draw_returns(returns: Mapping[str, np.ndarray], estimates: Mapping[str, Sequence[float]]) -> bytes:
    """An estimate is a value, and the low and high ends of its interval."""
    with rc_context(STYLE):
        figure = Figure(figsize=(9, 1 + 0.55 * len(estimates)), dpi=130, layout="constrained")
        axes = figure.subplots()
        for row, (name, (value, *interval)) in enumerate(estimates.items()):
            values, color = returns[name], f"C{row}"
            axes.plot(interval, [row, row], color=color, linewidth=14, alpha=0.3, solid_capstyle="butt")
            axes.plot(values, np.full(len(values), row), ".", color=color)
            axes.plot(value, row, "|", color="black", markersize=18, markeredgewidth=2)
        axes.set_yticks(range(len(estimates)), [textwrap.fill(name, 36) for name in estimates])
        axes.set(xlabel="return on unseen episodes", ylim=(len(estimates) - 0.4, -0.6))
        return render(figure, "png")
