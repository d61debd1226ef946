"""What pip installs: every file of the package, and every library that it imports."""

import re
import shutil
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path
from sys import stdlib_module_names

from tests.helpers import ROOT, finish, spawn

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def names(requirements):
    return {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in requirements}


def test_the_wheel_holds_every_file_of_the_package():
    shutil.copytree(ROOT / "ddpg", "ddpg", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, name)
    files = {file.as_posix() for file in Path("ddpg").rglob("*") if file.is_file()}
    finish(spawn("-B", "-c", "from setuptools import build_meta; build_meta.build_wheel('dist')"))
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == files
    assert "ddpg/presets/auto.yaml" in shipped


def test_every_library_that_it_imports_is_declared():
    source = "\n".join(file.read_text("utf-8") for file in (ROOT / "ddpg").rglob("*.py"))
    statements = re.findall(r"^ *(?:import (\w+)[\w.]*(?: as \w+)?(?:  #.*)?$|from (\w+)[\w.]* import )", source, re.M)
    modules = {whole or part for whole, part in statements} - {"ddpg", *stdlib_module_names}
    extras = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    declared = names([*PROJECT["dependencies"], *extras])
    providers = metadata.packages_distributions()
    assert "torch" in modules
    assert [module for module in modules if not names(providers.get(module, [module])) & declared] == []


def test_the_requirements_file_names_the_same_libraries():
    lines = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    assert names(line for line in lines if not line.startswith("#")) == names(PROJECT["dependencies"])
