from collections import deque
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from ddpg.plotting.scores import moving_average, plot
from ddpg.utils import pkl_dump
from tests.helpers import task, train


def svg_text(path):
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_the_moving_average_starts_with_what_there_is():
    assert moving_average(np.array([2.0, 4, 6, 20]), 3).tolist() == [2, 3, 4, 10]


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")])
def test_formats(suffix, start):
    pkl_dump([float(i) for i in range(150)], "scores.pkl")
    result = plot(["scores.pkl"], f"new/figure.{suffix}")
    assert result.figure.read_bytes().startswith(start)
    assert (result.series[0].episodes, result.series[0].final_mean) == (150, 99.5)


def test_names_stay_text_and_tell_files_apart():
    folders = ["_a $\\frac{$ é", "=1+1 <b>"]
    for folder in folders:
        Path(folder).mkdir()
        pkl_dump(deque([np.float32(1), np.array([2, 4])]), Path(folder, "scores.pkl"))
    result = plot([Path(folder, "scores.pkl") for folder in folders], "figure.svg")
    names = [f"{folder}/scores.pkl" for folder in folders]
    assert [(series.name, series.final_mean) for series in result.series] == [(name, 2) for name in names]
    assert set(names) <= set(svg_text("figure.svg"))


def test_a_goal_tasks_success_rate_is_drawn():
    train(task("Reach"), "training.steps=50")
    assert "success rate" in svg_text(plot(["run"], "goals.svg").figure)


def test_a_teams_agents_are_drawn():
    train("env.id=tests.games", "training.steps=5")
    assert {"run", "agent_0", "agent_1"} <= set(svg_text(plot(["run"], "team.svg").figure))
