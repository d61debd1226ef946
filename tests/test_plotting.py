from collections import deque
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from ddpg.errors import InputError
from ddpg.plotting import moving_average, plot
from ddpg.utils import pkl_dump
from tests.helpers import shared_file, task, train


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


def test_other_peoples_score_files():
    monitor = '#{"t_start": 1.5}\nr,l,t\r\n-1.5,200,0.1\r\n\r\n2.5,200,0.2\n'
    Path("0.monitor.csv").write_text(monitor)
    Path("excel.csv").write_text(monitor.replace(",", ";").replace(".", ","), "utf-16")
    np.save("agents.npy", [[0.0, 1], [1, 0]])
    pkl_dump({"scores": [np.float32(0.5)] * 2}, "named.pkl")
    series = plot(["0.monitor.csv", "excel.csv", "agents.npy", "named.pkl", "."], "all.png").series
    assert [(one.episodes, one.final_mean) for one in series] == [(2, 0.5)] * 5
    for broken in (monitor[:-10], monitor.replace("2.5", "#DIV/0!")):
        Path("0.monitor.csv").write_text(broken)
        with pytest.raises(InputError, match=r"monitor\.csv:5: .*cut off"):
            plot(["0.monitor.csv"])


def test_published_score_files():
    series = plot([shared_file("scores/0.monitor.csv"), shared_file("scores/pendulum_scores.npy")], "both.png").series
    assert [(one.episodes, round(one.final_mean, 3)) for one in series] == [(100, -893.264), (1000, -1308.158)]


def test_a_teams_agents_are_drawn():
    train("env.id=tests.games", "training.steps=5")
    assert {"run", "agent_0", "agent_1"} <= set(svg_text(plot(["run"], "team.svg").figure))


@pytest.mark.parametrize(
    ("data", "message"),
    [([], "no scores"), ({"a": 1}, "a dict"), ([1, "2"], "episode 2"), ([1, 2, np.nan], "episode 3")],
)
def test_what_is_not_scores_is_refused(data, message):
    pkl_dump(data, "scores.pkl")
    with pytest.raises(InputError, match=f"scores.pkl: .*{message}"):
        plot(["scores.pkl"])
