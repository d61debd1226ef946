"""Importing users' own modules and optional packages."""

import contextlib
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ddpg.errors import InputError, suggestion, summarize

# The Fetch tasks of Gymnasium-Robotics 1.4 fail on later MuJoCo, and each later dm_control needs one of those.
_MUJOCO = '"mujoco<3.12"'
_DM_CONTROL = '"dm-control<=1.0.44"'
# Each extra's modules, and its packages by name, so that the line works however ddpg itself was installed.
_EXTRAS = {
    "box2d": (["Box2D"], '"gymnasium[box2d]"'),
    "mujoco": (["mujoco"], '"gymnasium[mujoco]"'),
    "robotics": (["gymnasium_robotics"], f"gymnasium-robotics {_MUJOCO}"),
    "dm-control": (["shimmy", "dm_control"], f'"shimmy[dm-control]" {_DM_CONTROL} {_MUJOCO}'),
    "multiagent": (["pettingzoo", "mpe2"], "pettingzoo mpe2"),
    "fmu": (["fmpy"], "fmpy"),
    "video": (["pygame", "imageio_ffmpeg"], "imageio-ffmpeg pygame-ce"),
    "onnx": (["onnx", "onnxruntime"], "onnx onnxruntime"),
    "study": (["optuna"], "optuna"),
    "cluster": (["distributed"], "distributed"),
    "offline": (["h5py", "lz4", "minari", "pyarrow"], "h5py lz4 minari pyarrow"),
    "tensorboard": (["tensorboard"], "tensorboard"),
}
_WITHOUT_WHEELS = {
    "box2d": "On Python 3.14 or later, and on Linux or Windows for ARM, pip has to build it with a C++ compiler.",
    "dm-control": "On Python 3.13 or later, and on Windows for ARM, pip has to build labmaze with Bazel and C++.",
}
MAIN = "__main__"  # the module of a script or a notebook
directory_chosen_by: dict[str, str] = {}  # the working directory that a module changed to on import
_passed: dict[str, object] = {}  # objects given from Python, by the names that name_object gave them


def install_line(extra: str) -> str:
    """The command that installs an extra and leaves the others working, and below it where that needs a compiler."""
    packages = _EXTRAS[extra][1]
    if extra == "robotics" and importlib.util.find_spec("dm_control"):
        packages += f" {_DM_CONTROL}"  # pip would leave a later one in place, without the MuJoCo that it needs
    return f"pip install {packages}\n{_WITHOUT_WHEELS.get(extra, '')}".strip()


def install_hint(error: BaseException | None) -> str | None:
    """The line that installs the extra whose absence caused `error`, if that is the cause."""
    while error is not None:
        for extra, (modules, _) in _EXTRAS.items():
            if isinstance(error, ImportError) and error.name in modules:
                return f"needs the extra ddpg[{extra}]; add it with: {install_line(extra)}"
        error = error.__cause__ or error.__context__
    return None


def search_working_directory() -> None:
    """Let imports find modules in the working directory, after the installed ones."""
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()


def import_module(name: str, purpose: str) -> ModuleType:
    """Import `name`; `purpose` is the setting or feature that asked for it."""
    search_working_directory()
    try:
        home = Path.cwd()
        with contextlib.chdir(home):
            module = importlib.import_module(name)
            if Path.cwd() != home:
                directory_chosen_by[name] = str(Path.cwd())
        return module
    except Exception as error:
        cause = install_hint(error) or f"cannot import {name}: {summarize(error)}"
        raise InputError(f"{purpose}: {cause}") from error


def name_object(value: Any) -> str:
    """A `module:name` that `import_object` knows in this process, even if nothing could be imported by it."""
    own = value if hasattr(value, "__name__") else getattr(value, "func", type(value))
    module, name = (re.sub(r"[^\w.]|^(?=\d)", "_", str(text)) for text in (own.__module__, own.__name__))
    if getattr(sys.modules.get(module), name, None) is value:
        _passed.pop(f"{module}:{name}", None)
    else:
        pass_object(f"{module}:{name}", value)
    return f"{module}:{name}"


def pass_object(path: str, value: object) -> None:
    """Have `import_object` give this value for a `module:name`."""
    _passed[path] = value


def is_passed(path: str) -> bool:
    return path in _passed


def import_object(path: str, purpose: str) -> Any:
    """The object named by `module:Name`."""
    if path in _passed:
        return _passed[path]
    module_name, _, name = path.partition(":")
    if module_name.endswith(".py") or "/" in module_name:
        example = f"{Path(module_name).stem}:{name or 'Name'}"
        raise InputError(f"{purpose}: {path}: name the module without .py, from its folder, as in {example}")
    module = import_module(module_name, purpose)
    if not hasattr(module, name):
        hint = suggestion(name, dir(module)) if module_name != MAIN else ""
        hint = hint or "; if it was passed from Python as an object, pass it again in the config"
        raise InputError(f"{purpose}: {module_name} has no {name}{hint}")
    return getattr(module, name)
