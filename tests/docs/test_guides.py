"""The README and the guides, block by block. docs/research.md has a file of its own."""

import ast
import inspect
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from ddpg.config import load_config
from ddpg.training import findings, handover
from ddpg.utils import load_cfg
from examples.exchanger import Exchanger
from tests.docs.pages import assert_the_caller_compiles, blocks, follow
from tests.helpers import ROOT, metric_rows
from tests.identification.loops import hastily


@pytest.fixture(autouse=True)
def readers_folder(in_scratch_folder, monkeypatch):
    """The page's modules are imported from it, and forgotten afterwards."""
    monkeypatch.syspath_prepend(Path.cwd())
    with hastily():
        yield
    for file in Path().glob("*.py"):
        sys.modules.pop(file.stem, None)


def test_the_readme_shows_three_ways_in(capsys, in_this_process):
    said = follow(capsys, "README.md")
    assert "The critic estimated" in said
    assert "Stability margins" in Path("report.html").read_text(encoding="utf-8")
    assert "valve_act(" in Path("valve.h").read_text(encoding="utf-8")
    assert [job.config.agent.update for job in in_this_process] == [None, "idea:Absolute"]


def test_first_steps_train_draw_and_resume(capsys):
    follow(capsys, "docs/first-steps.md", steps=100)
    assert all(Path(name).stat().st_size > 5000 for name in ("episode.png", "policy.gif"))
    assert metric_rows("experiments/pendulum")[-1]["step"] == "200"


def test_the_heat_exchanger_goes_from_a_class_to_c(capsys):
    said = follow(capsys, "docs/loop.md")
    assert "outlet: overshoot" in said
    assert "env.attributes.thermal_lag=45" in said
    assert "Stability margins" in Path("exchanger/report.html").read_text(encoding="utf-8")
    assert_the_caller_compiles()


def test_the_log_goes_to_c_and_its_controller_to_the_rig(capsys, monkeypatch):
    said = follow(capsys, "docs/log-to-c.md")
    assert "Read 3,000 rows, one every 2 s." in said
    assert "worst member" in Path("twin/report.html").read_text(encoding="utf-8")
    assert "#define VALVE_STEP_SECONDS 2.0" in Path("valve.h").read_text(encoding="utf-8")

    commands = []
    monkeypatch.setitem(sys.modules, "plc", simulated_plc(commands))
    said = follow(capsys, "docs/rig.md", steps=400, settings=["evaluation.every_steps=1000"])
    assert re.search("The best trained policy (beats|does not beat) the starting weights", said)
    assert "its teacher" in said
    assert commands[-1] == 0  # the class's close


def simulated_plc(commands):
    plant = Exchanger()
    outlet = plant.reset()

    def wait(seconds):
        for _ in range(round(seconds / plant.step_seconds)):
            outlet[:] = plant.step(commands[-1:])

    return SimpleNamespace(write=lambda tag, value: commands.append(value), wait=wait, read=lambda tag: outlet[0])


def test_a_reward_of_ones_own_is_trained_on(capsys):
    follow(capsys, "docs/troubleshooting.md")
    (run,) = Path("experiments").iterdir()
    assert load_cfg(run / "config.yaml")["control"]["reward"] == "costs:reward"


def test_the_findings_that_the_page_quotes_are_those_that_a_run_gives():
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    quotes = [quote for cell in re.findall(r'(?m)^\| (".*?") \|', page) for quote in re.findall(r'"(.*?)"', cell)]
    trees = [ast.parse(inspect.getsource(module)) for module in (findings, handover)]
    texts = [str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert len(quotes) > 20
    assert [quote for quote in quotes if not any(quote in text for text in texts)] == []


def test_the_architecture_prints_each_stage_of_the_compiler(capsys):
    (code,) = (text for language, text in blocks("docs/architecture.md") if language == "python")
    exec(code, names := {})
    assert "define void @first(" in capsys.readouterr().out
    torch.testing.assert_close(names["y"], (names["x"] @ names["weight"]).relu())


def test_the_tank_is_compared_with_its_pi_controller(capsys):
    said = follow(capsys, "docs/evidence.md")
    assert said.count("95% interval") == 1 + 5  # --vary adds four to that of the plant as it is
    assert all(Path("tank", name).stat().st_size > 5000 for name in ("episode.png", "area.png", "steps.csv"))


def test_the_first_settings_are_ten_and_load():
    Path("ten.yaml").write_text(blocks("docs/configuration.md")[0][1])
    given = load_cfg("ten.yaml")
    del given["base"]
    assert sum(len(value) if isinstance(value, dict) else 1 for value in given.values()) == 10
    assert load_config("ten.yaml").control.max_change == {"valve": 5}
