"""One episode as a figure: what the policy did, what it earned, and what the critic expected."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ddpg.common.team import Step, join_steps
from ddpg.envs.codec import Codec
from ddpg.envs.spaces import ActionScale
from ddpg.plotting.style import STYLE, render

_MOST_LABELS = 12


def draw_episode(
    steps: Sequence[Step], codec: Codec, values: tuple[np.ndarray, np.ndarray] | None, title: str, image_format: str
) -> bytes:
    """`values` are the critic's (step, agent) estimates, and the returns that followed."""
    episode, team = join_steps(steps), codec.team
    with rc_context(STYLE):
        figure = Figure(figsize=(9, 7.5 if values else 5.2), dpi=110, layout="constrained")
        panels = figure.subplots(3 if values else 2, sharex=True)
        marker = "." if len(steps) < 30 else None
        for number, (agent, spaces) in enumerate(codec.spaces.items()):
            absent, name = np.where(episode.status[:, number] > 0, 0, np.nan), "" if team.solo else f"{agent}: "
            scale = ActionScale(spaces.action)
            sent = scale.middle + scale.reach * episode.action[:, team.action_slice(number)]
            for index, action in enumerate(sent.T):
                panels[0].plot(action + absent, linewidth=1, marker=marker, label=f"{name}action {index}")
            panels[1].plot(episode.reward[:, number] + absent, linewidth=1.2, marker=marker, label=f"{name}reward")
            if values:
                style: Any = {"color": f"C{number}", "marker": marker}
                panels[2].plot(values[0][:, number], label=f"{name}critic's estimate", **style)
                panels[2].plot(values[1][:, number], "--", label=f"{name}return that followed", **style)
        for axes, label in zip(panels, ("action", "reward", "discounted return"), strict=False):
            axes.set_ylabel(label)
            if 1 < len(axes.lines) <= _MOST_LABELS:
                labels = [line.get_label() for line in axes.lines]
                axes.legend(axes.lines, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
        panels[0].set_title(title, loc="left")
        panels[-1].set_xlabel("step")
        return render(figure, image_format)
