"""Following a page of the manual as its reader would, on a small budget."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import QUICK, ROOT, cli

SHORT = (*QUICK, "training.warmup_steps=60", "env.max_episode_steps=40", "backend=torch", "threads=1")
STEPS = 120
SET_UP = ("python -m venv", "source", "pip install")


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"))


def follow(capsys, page, steps=STEPS, settings=()):
    """Save each block that begins with its file's name, and run all other code. Returns what the commands print."""
    shutil.copytree(ROOT / "examples", "examples", dirs_exist_ok=True)
    shutil.copy(ROOT / "config.yaml", ".")
    said = ""
    for language, text in blocks(page):
        if name := re.match(r"# (\w+\.py)\n", text):
            Path(name[1]).write_text(text)
        elif language == "bash":
            lines = [line for line in text.replace("\\\n", "").splitlines() if not line.startswith(SET_UP)]
            said += "".join(cli(capsys, *shortened(line, steps, settings)).out for line in lines)
        elif language == "python":
            exec(text, {})
        elif language == "c":
            Path("caller.c").write_text(text)
        else:
            assert language == "text", f"{page} has a block that nothing tests"
    return said


def shortened(line, steps, settings=()):
    """A command's words for `cli`, with the small budget in place of its own. `settings` are added to training's."""
    line = re.sub(r"--minutes \S+", "", line)
    line = re.sub(r"--episodes \d+", "--episodes 2", line)
    line = re.sub(r"training\.steps=\d+", f"training.steps={steps}", line)
    program, name, *words = shlex.split(line.replace("-m ddpg ", ""), comments=True)
    assert program == "python"
    name = name.removesuffix(".py")
    if "--resume" in words:
        words += ["--set", f"training.steps={2 * steps}"]
    elif name in ("train", "study"):
        words += ["--set", *SHORT, *settings, f"training.steps={steps}"]
    if name == "study":
        words += ["--seeds", "1"]
    if name == "evaluate" and "--episodes" not in words:
        words += ["--episodes", "2"]
    return [name, *words]


def assert_the_caller_compiles():
    if not shutil.which("cc"):
        pytest.skip("the page's commands ran, but there is no C compiler for its C")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "-c", "caller.c"], check=True)
