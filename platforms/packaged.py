"""The package as pip installs it outside the checkout: from a wheel, or from a git URL."""

import shutil
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from platforms import host
from platforms.system import FOLDER_NAME, System


def from_wheel(home: Path) -> System:
    """Built from the files as they are now."""
    shutil.rmtree(home, ignore_errors=True)
    host.copy_checkout(home / "source")
    host.call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", home, home / "source")
    shutil.rmtree(home / "source")
    return _installed(home, str(next(home.glob("ddpg-*.whl"))))


def from_git(home: Path) -> System:
    """Built from the checkout's newest commit."""
    shutil.rmtree(home, ignore_errors=True)
    return _installed(home, f"git+{host.ROOT.as_uri()}")


def _installed(home: Path, source: str) -> System:
    """In a new virtual environment, which holds only the dependencies that the package declares."""
    venv = home / "venv"
    python = venv / "bin" / "python"
    host.call(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", f"--python={python}"]
    host.call(*pip, "install", "--no-deps", source)
    site = next(venv.glob("lib/*/site-packages"))
    (package,) = metadata.distributions(name="ddpg", path=[str(site)])
    _link_dependencies(package, site)
    host.call(*pip, "check")
    return System(home / FOLDER_NAME, host.ENVIRONMENT, [python], [venv / "bin" / "ddpg"], host.ROOT)


def _link_dependencies(package: metadata.Distribution, site: Path) -> None:
    """Link to this environment's copies, and to those of their dependencies, which spares gigabytes."""
    for dependency in _dependencies(package):
        tops = {file.parts[0] for file in dependency.files or ()} - {"..", "__pycache__"}
        missing = [top for top in tops if not (site / top).exists()]
        for top in missing:
            (site / top).symlink_to(str(dependency.locate_file(top)))
        if missing:
            _link_dependencies(dependency, site)


def _dependencies(package: metadata.Distribution) -> Iterator[metadata.Distribution]:
    for requirement in map(Requirement, package.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield metadata.distribution(requirement.name)
