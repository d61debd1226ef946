import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch

from ddpg.errors import InputError
from ddpg.plotting.score_files import read_scores
from ddpg.plotting.scores import moving_average, plot
from ddpg.utils import pkl_dump
from tests.helpers import shared_file, task, train


def test_other_peoples_score_files():
    monitor = '#{"t_start": 1.5}\nr,l,t\r\n-1.5,200,0.1\r\n\r\n2.5,200,0.2\n'
    Path("0.monitor.csv").write_text(monitor)
    Path("excel.csv").write_text(monitor.replace(",", ";").replace(".", ","), "utf-16")
    np.save("agents.npy", [[0.0, 1], [1, 0]])
    pkl_dump({"scores": [np.float32(0.5)] * 2}, "named.pkl")
    series = plot(["0.monitor.csv", "excel.csv", "agents.npy", "named.pkl", "."], "all.png").series
    assert [(one.episodes, one.final_mean) for one in series] == [(2, 0.5)] * 5
    for broken, cause in ((monitor[:-10], "has 1 cells"), (monitor.replace("2.5", "#DIV/0!"), "r is '#DIV/0!'")):
        Path("0.monitor.csv").write_text(broken)
        with pytest.raises(InputError, match=rf"monitor\.csv, row 5: {cause}"):
            plot(["0.monitor.csv"])


def test_published_score_files():
    series = plot([shared_file("scores/0.monitor.csv"), shared_file("scores/pendulum_scores.npy")], "both.png").series
    assert [(one.episodes, round(one.final_mean, 3)) for one in series] == [(100, -893.264), (1000, -1308.158)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no scores"),
        ({"a": 1, "b": 2}, "a dict .* but a, b"),
        ([1, "2"], "episode 2"),
        ([np.nan, np.inf], "none of its scores is a finite number"),
    ],
)
def test_what_is_not_scores_is_refused(data, message):
    pkl_dump(data, "scores.pkl")
    with pytest.raises(InputError, match=f"scores.pkl: .*{message}"):
        plot(["scores.pkl"])


def test_a_monitor_file_has_one_decimal_mark_and_a_doubt_is_named():
    Path("grouped.csv").write_text("r;l;t\n-1.250;200;0,5\n")
    assert plot(["grouped.csv"]).series[0].final_mean == -1250
    Path("doubtful.csv").write_text("r;l;t\n-1,250;200;3\n")
    with pytest.raises(InputError, match="row 2: -1,250 could be a decimal or a number of thousands"):
        plot(["doubtful.csv"])


def test_a_runs_metrics_still_plot_after_a_spreadsheet_has_saved_them():
    train(task("Reach"), "training.steps=50")
    before = read_scores("run")
    metrics = Path("run/metrics.csv")
    metrics.write_text(metrics.read_text().replace(",", ";").replace(".", ","), "utf-16")
    assert read_scores("run").successes.tolist() == before.successes.tolist()
    assert read_scores(metrics).values.tolist() == before.values.tolist()


def test_a_run_draws_its_own_scores_without_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)  # importing it now fails
    train(task("Reach"), "training.steps=50")
    scores = read_scores("run")
    assert len(scores.successes) == len(scores.values) > 0


@pytest.mark.parametrize("text", ["step,score\n1,#N/A\n4,2\n", "r,l\nlost,200\n2,200\n"])
def test_a_broken_first_score_is_not_taken_for_a_row_of_units(text):
    Path("scores.csv").write_text(text)
    with pytest.raises(InputError, match="row 2"):
        read_scores("scores.csv")


def test_a_monitor_file_with_a_quote_in_a_comment_an_empty_time_and_the_zeros_that_a_crash_leaves():
    Path("scores.csv").write_text("r,l,t\n1,200,1.5\n# gain,\"high\n2,200,\n'-3,200,3.5\n\0\0\0")
    assert read_scores("scores.csv").values.tolist() == [1, 2, -3]


@pytest.mark.parametrize(
    "text",
    [
        "1000,15\n2000,7\n3000,30\n",
        "0\n15.0\n7.0\n30.0\n",
        "[[1700000000.5, 0, 15], [1700000001.5, 9, 7], [1700000002.5, 9, 30]]",
        "[[0, 15], [50, 7], [51, 30]]",
        '{"time/fps": 3}\n{"rollout/ep_rew_mean": 15}\n{"rollout/ep_rew_mean": 7}\n{"rollout/ep_rew_mean": 30}\n',
        "episode,reward\n0,15\n1,7\n2,30\n",
    ],
)
def test_steps_and_times_are_not_taken_for_scores(text):
    Path("progress.txt").write_text(text)
    assert read_scores("progress.txt").values.tolist() == read_scores(".").values.tolist() == [15, 7, 30]


def test_seeds_a_torch_list_an_empty_monitor_and_rewards_of_steps():
    np.save("seeds.npy", np.arange(60).reshape(2, 30))
    assert read_scores("seeds.npy").values.tolist() == list(range(15, 45))
    torch.save([torch.tensor(1.5), 2], "scores.pt")
    assert read_scores("scores.pt").values.tolist() == [1.5, 2]
    Path("0.monitor.csv").write_text('#{"t_start": 1.5}\nr,l,t\n')
    Path("1.monitor.csv").write_text('#{"t_start": 1.5}\nr,l,t\n4,200,1\n')
    assert read_scores(".").values.tolist() == [4]
    Path("steps.csv").write_text("episode,reward\n0,1\n0,2\n")
    with pytest.raises(InputError, match="of steps, not of episodes"):
        read_scores("steps.csv")


def test_plain_columns_and_spreadsheets():
    Path("named.dat").write_text("# episode score\n1 15\n2 7.125\n3 30\n")
    Path("plain.dat").write_text("% a run\n  1   15.0\n  2   7.125 \n  3  3.0e+001\n")
    pandas.DataFrame({"episode": [1, 2, 3], "score": [15, 7.125, 30]}).to_excel("named.xlsx")
    pandas.DataFrame([15, 7.125, 30]).to_excel("plain.xlsx", header=False, index=False)
    for file in ("named.dat", "plain.dat", "named.xlsx", "plain.xlsx"):
        assert read_scores(file).values.tolist() == [15, 7.125, 30]


def test_a_score_that_is_not_finite_is_a_gap_with_a_note(caplog):
    pkl_dump([1, np.float32("nan"), 3], "scores.pkl")
    np.save("agents.npy", [[1, 1], [2, -np.inf], [3, 3]])
    torch.save(torch.tensor([1, torch.nan, 3]), "scores.pt")
    texts = {
        "scores.json": "[1, null, 3]",
        "pairs.json": "[[0, 1], [5, NaN], [9, 3]]",
        "scores.txt": "1\nnan\n3\n",
        "scores.csv": "step,score\n1,1\n2,inf\n3,3\n",
        "0.monitor.csv": "r,l\n1,9\nnan,9\n3,9\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    for name in ("scores.pkl", "agents.npy", "scores.pt", *texts, "."):
        caplog.clear()
        np.testing.assert_equal(read_scores(name).values, [1, np.nan, 3])
        assert caplog.text.count("the first being number 2. The curve has a gap") == 1
    (series,) = plot("scores.pkl").series
    assert (series.episodes, series.final_mean) == (3, 2)
    np.testing.assert_equal(moving_average(np.array([1, np.nan, 3, 5, 7]), 3), [1, np.nan, 2, 4, 5])


def test_a_monitor_without_times_keeps_its_order():
    Path("0.monitor.csv").write_text("r,l\n3,9\n1,9\n2,9\n")
    assert read_scores(".").values.tolist() == [3, 1, 2]
