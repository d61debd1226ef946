"""A study's figures."""

import textwrap

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ddpg.plotting import STYLE, render
from ddpg.study.findings import Findings
from ddpg.study.statistics import interquartile_mean


def draw_curves(findings: Findings, axis: str) -> bytes:
    with rc_context(STYLE):
        figure = Figure(figsize=(6, 3.8 + 0.2 * len(findings.configs)), dpi=130, layout="constrained")
        axes, labelled = figure.subplots(), []
        for number, name in enumerate(findings.configs):
            if band := findings.band(name, axis):
                (grid, values), color = band, f"C{number}"
                axes.fill_between(grid, *np.percentile(values, [25, 75], axis=0), color=color, alpha=0.18, linewidth=0)
                marker = "o" if grid[0] == grid[-1] else None
                (line,) = axes.plot(
                    grid, interquartile_mean(values.T), ["-", "--", "-."][number // 10 % 3], color=color, marker=marker
                )
                labelled.append((line, textwrap.fill(name, 70)))
        if findings.target is not None:
            labelled.append((axes.axhline(findings.target, color="0.4", linestyle=":", linewidth=1), "target"))
        axes.set(xlabel="steps" if axis == "steps" else "seconds of training", ylabel="return")
        if labelled:
            figure.legend(*zip(*labelled, strict=True), loc="outside lower center")
        return render(figure, "png")


def draw_returns(findings: Findings) -> bytes:
    with rc_context(STYLE):
        figure = Figure(figsize=(9, 1 + 0.55 * len(findings.estimates)), dpi=130, layout="constrained")
        axes = figure.subplots()
        for row, (name, estimate) in enumerate(findings.estimates.items()):
            values, color = findings.returns[name], f"C{row}"
            axes.plot(
                [estimate.low, estimate.high], [row, row], color=color, linewidth=14, alpha=0.3, solid_capstyle="butt"
            )
            axes.plot(values, np.full(len(values), row), ".", color=color)
            axes.plot(estimate.value, row, "|", color="black", markersize=18, markeredgewidth=2)
        axes.set_yticks(range(len(findings.estimates)), [textwrap.fill(name, 36) for name in findings.estimates])
        axes.set(xlabel="return on unseen episodes", ylim=(len(findings.estimates) - 0.4, -0.6))
        return render(figure, "png")
