"""One episode as a figure: what the policy did, what it earned, and what the critic expected."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ddpg.audit import CriticAudit
from ddpg.envs.codec import Codec
from ddpg.envs.spaces import ActionScale
from ddpg.plotting import STYLE, render
from ddpg.team import Step, join_steps

_MOST_LABELS = 12


def draw_episode(
    steps: Sequence[Step], codec: Codec, audit: CriticAudit | None, title: str, image_format: str
) -> bytes:
    """`audit` has this episode as its first."""
    episode, team = join_steps(steps), codec.team
    with rc_context(STYLE):
        figure = Figure(figsize=(9, 7.5 if audit else 5.2), dpi=110, layout="constrained")
        panels = figure.subplots(3 if audit else 2, sharex=True)
        marker = "." if len(steps) < 30 else None
        for number, (agent, spaces) in enumerate(codec.spaces.items()):
            absent, name = np.where(episode.status[:, number] > 0, 0, np.nan), "" if team.solo else f"{agent}: "
            scale = ActionScale(spaces.action)
            for index, values in enumerate(
                (scale.middle + scale.reach * episode.action[:, team.action_slice(number)]).T
            ):
                panels[0].plot(values + absent, linewidth=1, marker=marker, label=f"{name}action {index}")
            panels[1].plot(episode.reward[:, number] + absent, linewidth=1.2, marker=marker, label=f"{name}reward")
            if audit:
                style: Any = {"color": f"C{number}", "marker": marker}
                panels[2].plot(audit.estimates[0][:, number], label=f"{name}critic's estimate", **style)
                panels[2].plot(audit.returns[0][:, number], "--", label=f"{name}return that followed", **style)
        for axes, label in zip(panels, ("action", "reward", "discounted return"), strict=False):
            axes.set_ylabel(label)
            if 1 < len(axes.lines) <= _MOST_LABELS:
                axes.legend(
                    axes.lines,
                    [line.get_label() for line in axes.lines],
                    loc="upper left",
                    bbox_to_anchor=(1, 1),
                    fontsize=8,
                )
        panels[0].set_title(title, loc="left")
        panels[-1].set_xlabel("step")
        return render(figure, image_format)
