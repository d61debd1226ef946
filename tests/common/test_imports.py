import importlib.util
import shlex
import tomllib

import pytest
from packaging.requirements import Requirement

from ddpg.common.imports import install_hint, install_line
from tests.helpers import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]


def allows(requirements, name, version):
    return all(version in one.specifier for one in map(Requirement, requirements) if one.name == name)


def printed(extra):
    return shlex.split(install_line(extra).splitlines()[0])[2:]


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_printed_line_installs_what_the_extra_does(monkeypatch, extra):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert {Requirement(one).name for one in printed(extra)} == {Requirement(one).name for one in EXTRAS[extra]}


def test_robotics_and_dm_control_leave_each_other_working(monkeypatch):
    """Fetch needs MuJoCo 3.11 or older, and dm_control 1.0.44 is the last that runs on that."""
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name == "dm_control")
    for requirements in (printed("robotics"), printed("dm-control"), EXTRAS["dm-control"]):
        assert [allows(requirements, "mujoco", version) for version in ("3.11.0", "3.12.0")] == [True, False]
        assert [allows(requirements, "dm-control", version) for version in ("1.0.44", "1.0.45")] == [True, False]


@pytest.mark.parametrize(("module", "words"), [("Box2D", "Python 3.14"), ("dm_control", "Python 3.13")])
def test_an_extra_says_where_it_needs_a_compiler(module, words):
    _, note = install_hint(ImportError(name=module)).splitlines()
    assert words in note
    assert "C++" in note
