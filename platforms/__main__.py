"""Try the product under Wine, under ARM emulation, and installed from a wheel and from git."""

import argparse
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from subprocess import SubprocessError
from typing import NamedTuple

import platformdirs

from platforms import arm, commands, packaged, resuming, windows
from platforms.system import Failure, System


def compiler(system: System) -> None:
    """The compiler's tests."""
    system.run_words([*system.python, "-m", "pytest", "-q", system.checkout / "tests" / "compiler"])


STEPS = {
    step.__name__: step
    for step in (commands.task, commands.loop, commands.log, commands.study, resuming.resume, compiler)
}


class Platform(NamedTuple):
    prepare: Callable[[Path], System]
    steps: list[str]


PLATFORMS = {
    "wheel": Platform(packaged.from_wheel, ["log"]),
    "git": Platform(packaged.from_git, ["log"]),
    "windows": Platform(windows.prepare, list(STEPS)),
    "arm": Platform(arm.prepare, list(STEPS)),
}


def main() -> int:
    arguments = _parser().parse_args()
    passed = []
    for name in arguments.on:
        if steps := [step for step in PLATFORMS[name].steps if step in arguments.steps]:
            passed += attempt_all(name, steps, arguments.home.absolute() / name)
    if not passed:
        sys.exit("error: none of these steps runs on these platforms")
    print(f"{sum(passed)} of {len(passed)} steps passed.")
    return 0 if all(passed) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m platforms", description=__doc__)
    parser.add_argument("--on", nargs="+", choices=PLATFORMS, default=PLATFORMS, help="by default, all")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="by default, all")
    home = platformdirs.user_cache_path("ddpg-platforms")
    parser.add_argument("--home", type=Path, default=home, help="where to install and run (default: %(default)s)")
    return parser


def attempt_all(platform: str, steps: list[str], home: Path) -> list[bool]:
    """Set a platform up, and say of each step whether it passed."""
    print(f"Setting up {platform}.", flush=True)
    try:
        system = PLATFORMS[platform].prepare(home)
    except (OSError, SubprocessError) as error:
        print(f"{platform}: FAILED to set up: {error}", flush=True)
        return [False] * len(steps)
    return [attempt(platform, step, system) for step in steps]


def attempt(platform: str, step: str, system: System) -> bool:
    """Run a step in an empty folder of its own, and say whether it passed."""
    system = replace(system, folder=system.folder / step)
    shutil.rmtree(system.folder, ignore_errors=True)
    system.folder.mkdir(parents=True)
    began = time.monotonic()
    try:
        STEPS[step](system)
    except (Failure, SubprocessError) as error:
        print(f"{platform} {step}: FAILED: {error}. See {system.transcript}", flush=True)
        return False
    print(f"{platform} {step}: passed in {time.monotonic() - began:.0f} s", flush=True)
    return True


if __name__ == "__main__":
    sys.exit(main())
