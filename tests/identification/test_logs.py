"""Plants' logs, however they were saved."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ddpg.common import limits
from ddpg.errors import InputError
from ddpg.identification.logs import Columns, read_log
from tests.helpers import cli, shared_file, train

COLUMNS = Columns(["valve"], ["outlet"])
VALVE = np.repeat([10.5, 60.25, 35, 20], 10)
OUTLET = np.random.default_rng(0).normal(50, 3, 40).round(2)
ROWS = np.column_stack([VALVE, OUTLET])
NAN = np.nan


def read(text, columns=COLUMNS, step_seconds=None):
    Path("log.csv").write_text(text, "utf-8")
    return read_log(["log.csv"], columns, step_seconds)


def text_of(times, rows=ROWS, header="time (s),valve,outlet"):
    lines = [",".join(map(str, [time, *row])) for time, row in zip(times, rows, strict=True)]
    return "\n".join([header, *lines] if header else lines) + "\n"


def said(log):
    return " ".join(log.findings)


def assert_is_whole(log, step_seconds):
    assert (log.step_seconds, log.rows, len(log.segments)) == (step_seconds, 40, 1)
    assert_array_equal(log.segments[0], ROWS)


@pytest.mark.parametrize(
    ("file", "columns", "names", "step", "rows", "first"),
    [
        ("tclab_two_heaters.txt", Columns(["heater 1"], ["3"]), "Heater 1 [%]", 1, 599, [0, 20.83]),
        ("tclab_every_3s.txt", Columns([2], ["Temperature_2"]), "Heater 2", 3, 201, [0, 19.71]),
        ("tclab_step_test.csv", Columns([1], [2]), "input_0", 1, 571, [0, 299.53]),
        ("tclab_step_test.xlsx", Columns([1], [2]), "input_0", 1, 571, [0, 299.53]),
        ("cascaded_tanks.csv", Columns(["uVal"], ["yVal"]), "uVal", 4, 1024, [0.97619, 4.9728]),
        ("buck_id.csv", Columns(["input"], ["y"]), "input", 1e-5, 1001, [2.21, 14]),
        ("buck_valid.csv", Columns(["input"], ["y"]), "input", 1e-5, 999, [2.2, 15.6]),
        ("plc_bump_test.csv", Columns(["CV"], ["PV"]), "CV", None, 12_092, [0, 15.52]),
    ],
)
def test_published_logs(file, columns, names, step, rows, first):
    log = read_log([shared_file(f"logs/{file}")], columns)
    (segment,) = log.segments
    assert (log.inputs, log.step_seconds, log.rows, segment[0].tolist()) == ([names], step, rows, first)
    assert np.isfinite(segment).all()


def test_the_signals_are_inputs_disturbances_and_outputs():
    text = "Unnamed: 0,Outlet (C),inlet [C],fwd (%),rev (%)\n0,1,2,3,0\n1,4,5,0,6\n"
    log = read(text, Columns(["fwd-rev"], ["outlet [c]"], ["2"]), 0.5)
    assert (log.inputs, log.disturbances, log.outputs) == (["fwd-rev [%]"], ["inlet [C]"], ["Outlet [C]"])
    assert (log.segments[0].tolist(), log.step_seconds, log.findings) == ([[3, 2, 1], [-6, 5, 4]], 0.5, [])


@pytest.mark.parametrize("marks", [",.", ";,", "\t,", "|."])
@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M:%S.%f",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%y %H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d_%H-%M-%S",
        "%H:%M:%S",
    ],
)
def test_another_separator_decimal_mark_or_spelling_of_dates_gives_the_same_log(form, marks):
    times = pandas.date_range("2024-02-01 23:57", periods=40, freq="10s").strftime(form)
    frame = pandas.DataFrame({"When": times, "valve": VALVE, "outlet": OUTLET})
    log = read("Line 3\n\n" + frame.to_csv(sep=marks[0], decimal=marks[1]))
    assert_is_whole(log, 10)
    assert log.findings == ["The time is taken from the column When."]


@pytest.mark.parametrize(
    ("header", "times", "step"),
    [
        ("Time (ms)", 5000 + 20 * np.arange(40), 0.02),
        ("millis", 20 * np.arange(40), 0.02),
        ("t [min]", np.arange(40) / 2, 30),
        ("runtime_h", np.arange(40), 3600),
        ("ts", 1_700_000_000_000 + 250 * np.arange(40), 0.25),
        ("Date", (45_322.5 + np.arange(40) / 1440).round(10), 60),
        ("Date,Time", pandas.date_range("2024-02-01 23:50", periods=40, freq="min").strftime("%d/%m/%Y,%H:%M"), 60),
        ("Date", pandas.date_range("2024-02-01", periods=40).strftime("%m/%d/%Y"), 86_400),
        ("Time", pandas.date_range("2024-02-01 13:59:50", periods=40, freq="500ms").strftime("%M:%S.%f"), 0.5),
        ("Time", pandas.date_range("2024-02-01", periods=40, freq="100ms").strftime("%d.%m.%Y %H:%M:%S"), 0.1),
        ("Ts", [4] + [""] * 39, 4),
        ("Ts", [50] * 40, None),
        ("t [K]", 300 + np.arange(40), None),
        ("t", OUTLET, None),
        ("time (samples)", np.arange(40), None),
        ("", np.arange(40), None),
        ("dead time (s)", [3] * 40, None),
    ],
)
def test_the_time_column_is_found(header, times, step):
    assert_is_whole(read(text_of(times, header=f"{header},valve,outlet")), step)


def test_a_unit_of_time_in_a_row_of_units():
    log = read(text_of(20 * np.arange(40), header="time,valve,outlet\nms,%,C"))
    assert_is_whole(log, 0.02)
    assert log.outputs == ["outlet [C]"]


def test_without_a_header_a_first_column_that_rises_is_the_time_unless_it_counts_rows():
    numbered = Columns([1], [2])
    log = read(text_of(20 * np.arange(40), header=""), numbered)
    assert_is_whole(log, 20)
    assert "The time is taken from the column 0" in said(log)
    assert_is_whole(read(text_of(20 * np.arange(40), header=""), numbered, 0.02), 0.02)
    assert_is_whole(read(text_of(range(40), header=""), numbered), None)
    assert_is_whole(read(text_of(range(40), header=""), numbered._replace(time=0)), 1)


@pytest.mark.parametrize("header", ["Time (s) valve (%) outlet", "# time  valve  outlet", "  run time  valve  outlet "])
@pytest.mark.parametrize("columns", [COLUMNS, Columns([1], [2])])
def test_runs_of_spaces(header, columns):
    lines = [f"  {2 * row:.1f}e+000   {valve}  {outlet} " for row, (valve, outlet) in enumerate(ROWS)]
    log = read("\n".join([header, *lines]), columns)
    assert_is_whole(log, 2)
    assert log.outputs == ["outlet"]


@pytest.mark.parametrize("start", ["2024-03-31 00:40", "2024-10-27 00:40"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("form", ["%d.%m.%Y %H:%M", "%Y-%m-%d %H:%M:%S%z"])
@pytest.mark.parametrize("minutes", [1, 10])
def test_daylight_saving_and_the_newest_row_first(start, order, form, minutes):
    times = pandas.date_range(start, periods=40, freq=f"{minutes}min", tz="UTC").tz_convert("Europe/Berlin")
    log = read(text_of(times.strftime(form)[::order], ROWS[::order], "time,valve,outlet"))
    assert_is_whole(log, 60 * minutes)
    assert ("daylight saving" in said(log), "newest row" in said(log)) == ("%z" not in form, order < 0)


def test_data_frames_and_spreadsheets():
    frame = pandas.DataFrame({"valve": VALVE, "outlet": OUTLET})
    assert_is_whole(read_log([frame], COLUMNS), None)
    assert_is_whole(read_log([pandas.DataFrame(ROWS)], Columns([0], [1])), None)
    dates = pandas.date_range("2024-02-01 23:59:55", periods=40, freq="250ms")
    for index in (dates, dates.tz_localize("Asia/Kolkata"), dates - dates[0], pandas.Index(frame.index / 4, name="t")):
        assert_is_whole(read_log([frame.set_axis(index)], Columns([0], ["outlet"])), 0.25)
    assert_is_whole(read(frame.assign(time=dates).to_string(index=False)), 0.25)
    frame.assign(day=dates.normalize(), clock=dates.time).to_excel("log.xlsx", startrow=2, startcol=1)
    assert_is_whole(read_log(["log.xlsx"], COLUMNS), 0.25)


def test_jitter_is_resampled_with_sharp_inputs_and_all_the_noise():
    generator = np.random.default_rng(0)
    times = np.cumsum(generator.integers(15, 28, 3000))
    valve = np.arange(3000) // 50 % 2 * 100
    outlet = (times - times[0]) / 10 + generator.normal(0, 0.1, 3000)
    log = read(text_of(times, np.column_stack([valve, outlet]), "ms,valve,outlet"))
    (segment,) = log.segments
    assert log.step_seconds == 0.021
    assert set(segment[:, 0]) == {0, 100}
    assert np.std(segment[:, 1] - 2.1 * np.arange(log.rows)) == pytest.approx(0.1, rel=0.06)
    jumps = times[50::50] - times[0]
    assert_allclose(21 * (np.flatnonzero(np.diff(segment[:, 0])) + 1), jumps, atol=11)


def test_another_step():
    text = text_of(range(7), [(0, 1), (0, 2), (3, 3), (0.1, 4), (0.1, 5), (0.1, 6), (7, 7)])
    assert read(text, step_seconds=3).segments[0].tolist() == [[1, 1], [0.1, 4], [7, 7]]
    assert_array_equal(read(text, step_seconds=0.5).segments[0][3:6], [[0, NAN], [3, 3], [3, NAN]])


def test_gaps_a_time_twice_and_a_timer_that_starts_again():
    times = [*range(10), 12, 13, 13, *range(14, 21), *range(100, 110), *range(10)]
    log = read(text_of(times))
    first, second, third = log.segments
    assert_array_equal(first, [*ROWS[:10], (10.5, NAN), (10.5, NAN), ROWS[10], *ROWS[12:20]])
    assert_array_equal([second, third], [ROWS[20:30], ROWS[30:]])
    for words in ("Bridged 1 short gap", "Merged 1 row", "1 long gap of up to 80 s", "the time starts again"):
        assert words in said(log)


def test_bad_cells_and_broken_lines_are_left_out():
    rows = ROWS.astype(object)
    rows[2:5, 1] = "Bad", "I/O Timeout", ""
    rows[10, 0] = "Bad"
    rows[20:30, 0] = "Bad"
    log = read(text_of(range(40), rows) + "40,2")
    expected = ROWS.copy()
    expected[2:5, 1] = NAN
    expected[10, 0] = 10.5
    assert_array_equal(log.segments[0], expected[:20])
    assert_array_equal(log.segments[1], expected[30:])
    for words in ("2 cells of outlet with no number: 'Bad', 'I/O Timeout'", "1 empty cell", "1 line with too few"):
        assert words in said(log)


def test_switches_and_units_in_cells():
    log = read("time;valve;outlet\n0;OFF;1,5 °C\n1;On;2 °C\n2;On;7 mK\n3;off;-3 °C\n4;off;1 °C\n5;1 V;1 °C\n")
    assert_array_equal(log.segments[0][:4], [[0, 1.5], [1, 2], [1, NAN], [0, -3]])


@pytest.mark.parametrize("shape", ["rows", "cells", "tags"])
def test_a_historian_that_writes_only_changes(shape):
    valve = np.arange(600) // 100 % 2 * 50.0
    outlet = (pandas.Series(valve).ewm(alpha=0.04, adjust=False).mean().round() / 2).to_numpy()
    frame = pandas.DataFrame({"valve": valve, "outlet": outlet}, pandas.date_range("2024-01-31", periods=600, freq="s"))
    changes = frame.diff() != 0
    changes.iloc[-1] = True
    sparse = frame.where(changes).rename_axis("time").reset_index()
    written = {"rows": frame[changes.any(axis=1)], "cells": sparse, "tags": sparse.melt("time").dropna()}[shape]
    log = read(written.to_csv())
    assert_array_equal(log.segments, [frame.to_numpy()])
    assert (log.step_seconds, "only when they change" in said(log)) == (1, True)


def test_tags_with_times_of_their_own():
    lines = [
        f"valve,{row},{valve},Good,%\noutlet,{row + 0.013},{outlet},Good,C" for row, (valve, outlet) in enumerate(ROWS)
    ]
    assert_is_whole(read("\n".join(["Tag,Time (s),Value,Quality,Unit", *lines])), 1)


@pytest.mark.parametrize("is_lost", [np.arange(400) % 10 > 0, np.random.default_rng(0).random(400) < 0.4])
@pytest.mark.parametrize("noise", [0, 1])
def test_a_slow_or_lossy_sensor_is_not_held(is_lost, noise):
    outlet = np.arange(400) / 10 + np.random.default_rng(1).normal(0, noise, 400)
    outlet[1:-1][is_lost[1:-1]] = NAN
    frame = pandas.DataFrame({"valve": np.repeat(VALVE, 10), "outlet": outlet})
    assert_array_equal(read_log([frame], COLUMNS).segments, [frame.to_numpy()])


def test_several_sources_have_the_first_ones_names_and_the_longest_step():
    Path("a.csv").write_text(text_of(range(40), header="time (s),Valve (%),outlet"))
    Path("b.csv").write_text(text_of(range(0, 80, 2)))
    log = read_log(["a.csv", "b.csv", pandas.DataFrame({"outlet": OUTLET, "valve": VALVE})], COLUMNS)
    assert (log.inputs, log.step_seconds, log.rows) == (["Valve [%]"], 2, 100)
    assert_array_equal(np.vstack(log.segments), [*ROWS[::2], *ROWS, *ROWS])
    assert "a.csv: Resampled from 1 s to 2 s" in said(log)
    Path("b.csv").write_text(text_of(range(40), header="time (s),valve (V),outlet"))
    with pytest.raises(InputError, match="same units"):
        read_log(["a.csv", "b.csv"], COLUMNS)


@pytest.mark.parametrize(
    ("text", "columns", "words"),
    [
        ("valves,outlet\n1,2\n3,4\n", COLUMNS, "no column valve; did you mean valves? Its columns are 0: valves, 1: o"),
        ("a,b\n1,2\n3,4\n", COLUMNS, "no column valve. Its columns are 0: a, 1: b"),
        ("1,2\n3,4\n", Columns([0], [2]), "no column 2. Its columns are 0, 1"),
        ("valve (%),valve (V),outlet\n1,2,3\n", COLUMNS, "has 2 columns named valve"),
        ("valve,outlet\n1,2\n", Columns(["valve"], [0]), "valve is given both as an input and as an output"),
        ("valve,outlet\n1,2\n", Columns(["valve", "Valve"], [1]), "valve is given twice as an input"),
        ("valve,outlet\n1,2\n", COLUMNS._replace(time=0), "both as the time and as an input"),
        ("t,valve,outlet\n0,1,Bad\n1,2,Bad\n", COLUMNS, "nothing is left, as outlet has only 'Bad'"),
        ("t,valve,outlet\n0,2024-02-01,2\n1,2024-02-01,3\n", COLUMNS, "valve has only '2024-02-01'"),
        ("t,valve,outlet\n0,1,2\n0,2,3\n", COLUMNS, "its time never advances"),
        ("valve,outlet\n1,2\n", COLUMNS, "nothing is left"),
        ("time,valve,outlet\nnoon,1,2\nlate,2,3\n", COLUMNS, "time should hold times, but begins with 'noon'"),
        ("date,valve,outlet\n01/02/2024,1,2\n02/02/2024,2,3\n", COLUMNS, "the day or the month first"),
        ("valve;outlet\n1,250;2\n3;4\n", COLUMNS, "row 2: 1,250 could be a decimal or a number of thousands"),
        ("valve,outlet\n", COLUMNS, "has no row with two or more numbers"),
        ("", COLUMNS, "is empty"),
        ("%PDF-1.4", COLUMNS, "is a picture or a PDF, not a plant's log"),
        pytest.param("1," * 600_000, COLUMNS, "the limit of 1,000,000 characters", id="a long line"),
    ],
)
def test_a_refusal_names_its_cause(text, columns, words):
    with pytest.raises(InputError) as caught:
        read(text, columns)
    assert words in str(caught.value)
    assert "input_config" not in str(caught.value)


def test_the_limits(monkeypatch):
    monkeypatch.setattr(limits, "LOG_ROWS", 50)
    with pytest.raises(InputError, match="resampled: has 78 rows, past the limit of 50"):
        read(text_of(range(40)), step_seconds=0.5)
    with pytest.raises(InputError, match="has 51 rows, past the limit of 50"):
        read("valve,outlet\n" + "1,2\n" * 51)
    assert read("valve,outlet\n" + "1,2\n" * 50).rows == 50


ROOM = (
    *("env.id=tests.rooms:Room", "env.max_episode_steps=20", "control.track.air=1..3", "control.max_change.heat=0.5"),
    *("backend=torch", "training.steps=50", "env.history=[2]"),
)


def assert_is_the_room(log, lengths):
    assert list(map(len, log.segments)) == lengths
    for heat, air in (segment.T for segment in log.segments):
        assert_allclose(air[1:], (air[:-1] + heat[:-1]) / 2, atol=1e-5)
        assert np.ptp(heat) > 0


def test_what_a_run_and_record_played(capsys):
    pytest.importorskip("h5py")
    train(*ROOM, "data.output=run/played")
    record = ("record", "run", "--episodes", 2, "--noise", 0.5, "--out")
    cli(capsys, *record, "recorded")
    for source, lengths in (("run", [21, 21, 11]), ("run/played", [21, 21]), ("recorded", [21, 21])):
        log = read_log([source], Columns(["heat"], ["air"]))
        assert (log.inputs, log.outputs, log.step_seconds) == (["heat"], ["air [C]"], 1)
        assert_is_the_room(log, lengths)
    cli(capsys, *record, "steps.csv")
    assert_is_the_room(read_log(["steps.csv"], Columns(["action_0"], ["observation_0"])), [20, 20])
    with pytest.raises(InputError, match="holds neither a data set"):
        read_log(["run/resume"], COLUMNS)


def test_a_run_behind_wrappers_is_read_in_the_plants_units():
    rescale = "{name: 'gymnasium.wrappers:RescaleAction', kwargs: {min_action: 0.0, max_action: 1.0}}"
    repeat = "{name: 'ddpg.envs.wrappers:RepeatAction', kwargs: {steps: 2}}"
    train("env.id=tests.rooms:Paying", f"env.wrappers=[{rescale}, {repeat}]", "backend=torch", "training.steps=30")
    log = read_log(["run"], Columns(["heat"], ["air"]))
    heat, air = log.segments[0].T
    assert log.step_seconds == 2
    assert_allclose(air[1:], air[:-1] / 4 + heat[:-1] * 3 / 4, atol=1e-5)


def test_a_replay_of_several_lanes_and_saves_that_has_lost_its_oldest_rows(capsys):
    settings = ("env.id=tests.rooms:Paying", "env.max_episode_steps=20", "env.num_envs=2", "replay.size=60")
    train(*settings, "backend=torch", "training.steps=70")
    cli(capsys, "train", "--resume", "run", "--set", "training.steps=90")
    log = read_log(["run"], Columns(["heat"], ["air"]))
    assert_is_the_room(log, [14, 21, 6] * 2)  # the first save had 37 rows in each lane, and kept 30
    assert "no longer holds 14 rows" in said(log)
