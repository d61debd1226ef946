"""Importing users' own modules and optional packages."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ddpg.errors import InputError, suggestion, summarize

# Each extra's modules, and its packages by name, so that the line works however ddpg itself was installed.
_EXTRAS = {
    "box2d": (["Box2D"], '"gymnasium[box2d]"'),
    "mujoco": (["mujoco"], '"gymnasium[mujoco]"'),
    "robotics": (["gymnasium_robotics"], 'gymnasium-robotics "mujoco<3.12"'),
    "multiagent": (["pettingzoo", "mpe2"], "pettingzoo mpe2"),
    "video": (["pygame", "imageio_ffmpeg"], "imageio-ffmpeg pygame-ce"),
    "onnx": (["onnx", "onnxruntime"], "onnx onnxruntime"),
    "study": (["optuna"], "optuna"),
    "cluster": (["distributed"], "distributed"),
    "offline": (["h5py", "lz4", "minari", "pyarrow"], "h5py lz4 minari pyarrow"),
    "tensorboard": (["tensorboard"], "tensorboard"),
}


def install_hint(error: BaseException | None) -> str | None:
    """The line that installs the extra whose absence caused `error`, if that is the cause."""
    while error is not None:
        for extra, (modules, packages) in _EXTRAS.items():
            if isinstance(error, ImportError) and error.name in modules:
                return f"needs the extra ddpg[{extra}]; add it with: pip install {packages}"
        error = error.__cause__ or error.__context__
    return None


def search_working_directory() -> None:
    """Let imports find modules in the working directory, after the installed ones."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()


def import_module(name: str, purpose: str) -> ModuleType:
    """Import `name`; `purpose` is the setting or feature that asked for it."""
    search_working_directory()
    try:
        return importlib.import_module(name)
    except Exception as error:
        cause = install_hint(error) or f"cannot import {name}: {summarize(error)}"
        raise InputError(f"{purpose}: {cause}") from error


def import_object(path: str, purpose: str) -> Any:
    """The object named by `module:Name`."""
    module_name, _, name = path.partition(":")
    module = import_module(module_name, purpose)
    if not hasattr(module, name):
        raise InputError(f"{purpose}: {module_name} has no {name}{suggestion(name, dir(module))}")
    return getattr(module, name)
