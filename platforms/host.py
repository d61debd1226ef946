"""The Debian machine that the other platforms are set up on."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A user's shell has none of these, and the emulators would be much slower without stored bytecode.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
TEST_PACKAGES = ("pytest", "hypothesis")


def call(*words: str | Path, environment: Mapping[str, str] = ENVIRONMENT) -> None:
    """Run a command that has to succeed. What it prints is shown only if it does not."""
    done = subprocess.run(words, env=environment, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        print(done.stdout.decode(errors="replace"))
    done.check_returncode()


def install_debian_packages(*names: str) -> None:
    if subprocess.run(["dpkg", "--status", *names], capture_output=True).returncode == 0:
        return
    as_root = ["sudo"] if os.geteuid() else []
    call(*as_root, "apt-get", "update", "-qq")
    call(*as_root, "apt-get", "install", "-qq", "--yes", "--no-install-recommends", *names)


def install_python(folder: Path, conda_platform: str) -> None:
    """Unpack conda-forge's Python for another platform."""
    stamp = folder / "installed.txt"
    if stamp.exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--yes", "--channel", "conda-forge", "--platform", conda_platform]
    call("micromamba", "create", *options, "--prefix", folder, "python=3.11")
    stamp.touch()


def copy_checkout(folder: Path) -> None:
    """Replace the folder with the files that git does not ignore, committed or not."""
    shutil.rmtree(folder, ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)  # numba's cache goes by a file's time
