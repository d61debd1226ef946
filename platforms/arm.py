"""Linux on 64-bit ARM, under QEMU."""

import shlex
import sys
import tomllib
from pathlib import Path

from platforms import host
from platforms.system import FOLDER_NAME, System

QEMU = ("qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu", "-cpu", "neoverse-n1")
TORCH = "torch==2.9.1"  # the oldest that we support. Later ones for ARM bring gigabytes of CUDA
WHEEL_TAGS = ("manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64")
# Named here, since pip would choose torch's dependencies for the host's processor.
TORCH_NEEDS = ("typing-extensions", "sympy", "networkx", "jinja2", "fsspec")


def prepare(home: Path) -> System:
    host.install_debian_packages(
        "qemu-user-static", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "libstdc++6-arm64-cross"
    )
    host.install_python(home / "python", "linux-aarch64")
    _install_packages(home)
    python = _launcher(home / "python" / "bin")
    checkout = home / FOLDER_NAME / "checkout"
    host.copy_checkout(checkout)
    _store_bytecode(checkout)
    environment = host.ENVIRONMENT | {
        "PYTHONPATH": str(checkout),
        "NUMBA_CACHE_DIR": str(home / "numba"),
        "XDG_CACHE_HOME": str(home / "cache"),
    }
    return System(
        folder=checkout.parent,
        environment=environment,
        python=[python],
        ddpg=[python, "-m", "platforms.hasty"],
        checkout=checkout,
        c_compiler="aarch64-linux-gnu-gcc",
        emulator=QEMU,
    )


def _install_packages(home: Path) -> None:
    """With the host's pip, which is far quicker, and only when the list has changed."""
    declared = tomllib.loads((host.ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    packages = [line for line in declared if not line.startswith("torch")] + [*TORCH_NEEDS, *host.TEST_PACKAGES]
    stamp = home / "installed.txt"
    listing = "\n".join([TORCH, *packages])
    if stamp.exists() and stamp.read_text() == listing:
        return
    site = home / "python" / "lib" / "python3.11" / "site-packages"
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--upgrade", f"--target={site}"]
    pip += ["--only-binary=:all:", "--python-version=3.11", *(f"--platform={tag}" for tag in WHEEL_TAGS)]
    host.call(*pip, "--no-deps", TORCH)
    host.call(*pip, *packages)
    _store_bytecode(site.parent)
    stamp.write_text(listing)


def _store_bytecode(folder: Path) -> None:
    """It is the same on every processor, so the host can make it."""
    host.call(sys.executable, "-m", "compileall", "-qq", "-x", r"/(tests?|testing|lib2to3)/|py312", folder)


def _launcher(folder: Path) -> Path:
    """A script that Python takes for itself, so that the processes which it starts are emulated too."""
    script = folder / "emulated-python"
    command = shlex.join([*QEMU, "-0", str(script), str(folder / "python3.11")])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    return script
