"""From an id to a Gymnasium or PettingZoo environment, with errors that say what to do."""

import copy
import importlib.util
import pkgutil
import re
import sys
import warnings
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from ddpg.common.imports import import_module, install_hint, install_line, is_passed, search_working_directory
from ddpg.errors import InputError, suggestion, summarize

KNOWN_PACKAGES = ("gymnasium", "gymnasium_robotics", "mpe2", "pettingzoo", "shimmy")
TEAM_ENTRY_POINT = ":parallel_env"
_ROBOTICS_IDS = re.compile(r"Fetch|Hand(Reach|Manipulate)|Adroit|(Point|Ant)Maze|FrankaKitchen")
_VERSION = re.compile(r"[-_]v\d+$")


class NamesAClass(InputError):
    """The id is no registered one, but its module has a class or function of that name."""


def module_named_by(env_id: str) -> str | None:
    """The module that making `env_id` would import: a `module:` prefix, or a PettingZoo module."""
    if ":" in env_id:
        return env_id.partition(":")[0]
    is_name = all(part.isidentifier() for part in env_id.split("."))
    return env_id if is_name and all(spec.name != env_id for spec in gymnasium.registry.values()) else None


def find_spec(env_id: str) -> EnvSpec:
    """A spec that `make_env` can build, also in another process."""
    if is_passed(env_id):
        raise NamesAClass(f"environment {env_id} is not registered")
    prefix, colon, suffix = env_id.partition(":")
    if prefix.endswith(".py"):
        example = f"{Path(prefix).stem}:{suffix or 'Class'}"
        raise InputError(f"environment {env_id}: name the module without .py, from its folder, as in {example}")
    if colon:
        return _in_module(import_module(prefix, f"environment {env_id}"), suffix, env_id)
    if module_named_by(env_id) and ("." in env_id or _is_importable(env_id)):
        return _team_spec(env_id)
    if env_id not in gymnasium.registry:
        _import_its_package(env_id)
        if "/" in env_id and env_id not in gymnasium.registry and (team := _registered_team(env_id)):
            return team
    return _registered(env_id, env_id, [])


def _import_its_package(name: str) -> None:
    """Some ids exist only once their package has been imported."""
    if _ROBOTICS_IDS.match(name):
        import_module("gymnasium_robotics", f"environment {name}")
    elif name.startswith("dm_control/"):
        with warnings.catch_warnings(action="ignore"):  # of the display, which only filming needs
            for package in ("dm_control.suite", "shimmy"):  # the second registers the first's tasks
                import_module(package, f"environment {name}")


def _in_module(module: ModuleType, name: str, env_id: str) -> EnvSpec:
    """The module's own class comes before an id of that name which someone else registered."""
    own = getattr(module, name, None) if name.isidentifier() else None
    if callable(own) and not any(_is_registered_by(spec, module, own) for spec in _versions_of(name)):
        raise NamesAClass(f"environment {env_id} is not registered")
    offered = [spec.id for spec in gymnasium.registry.values() if module.__name__ in repr(spec.entry_point)]
    offered += [key for key, value in vars(module).items() if hasattr(value, "step") and isinstance(value, type)]
    return _registered(name, env_id, offered)


def _is_registered_by(spec: EnvSpec, module: ModuleType, own: object) -> bool:
    """Whether the spec makes `own`, or something else from within the module."""
    entry = spec.entry_point or spec.vector_entry_point
    home = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    return home == getattr(own, "__module__", None) or f"{home}.".startswith(f"{module.__name__}.")


def _versions_of(name: str) -> list[EnvSpec]:
    """The newest last."""
    same = (spec for spec in gymnasium.registry.values() if _VERSION.sub("", spec.id) == _VERSION.sub("", name))
    return sorted(same, key=lambda spec: spec.version or 0)


def _registered(name: str, env_id: str, offered: list[str]) -> EnvSpec:
    """From Gymnasium's registry. If it is not there, the nearest of the `offered` names is suggested."""
    versions = _versions_of(name)
    if name in gymnasium.registry or (versions and not _VERSION.search(name)):
        return copy.deepcopy(gymnasium.registry.get(name) or versions[-1])
    if versions:
        raise InputError(f"environment {env_id} is not in this Gymnasium; use {versions[-1].id}")
    hint = (
        suggestion(name, offered, cutoff=0)
        or suggestion(name, gymnasium.registry)
        or "; name one of your own as module:Class or module:Id-v0"
    )
    raise InputError(f"environment {env_id} is not registered{hint}")


def _registered_team(name: str) -> EnvSpec | None:
    """From PettingZoo's registry, to which importing a package adds."""
    packages = {"mpe": "mpe2", "sisl": "pettingzoo"}
    if package := packages.get(name.partition("/")[0]):
        import_module(package, f"environment {name}")
    if "pettingzoo" not in sys.modules:
        return None
    try:
        found = sys.modules["pettingzoo"].spec("parallel", name)
    except Exception:
        return None
    return EnvSpec(id=name, entry_point=partial(_make_team, found.id))


def _make_team(name: str, **kwargs: Any) -> Any:
    _registered_team(name)  # a worker has not imported it yet
    return sys.modules["pettingzoo"].make("parallel", name, **kwargs)


def _is_importable(module: str) -> bool:
    search_working_directory()
    return importlib.util.find_spec(module) is not None


def _team_spec(name: str) -> EnvSpec:
    if name.startswith("pettingzoo.mpe."):
        raise InputError(f"environment {name} has moved; use {name.replace('pettingzoo.mpe', 'mpe2')}")
    package_name, _, leaf = name.rpartition(".")
    module = None
    if package_name:
        package = import_module(package_name, f"environment {name}")
        module = vars(package).get(leaf)  # MaMuJoCo's is only an attribute of its package
        if module is None and hasattr(package, "__path__") and not _is_importable(name):
            siblings = [f"{package_name}.{found.name}" for found in pkgutil.iter_modules(package.__path__)]
            raise InputError(f"environment {name} does not exist{suggestion(name, siblings)}")
    module = module if isinstance(module, ModuleType) else import_module(name, f"environment {name}")
    if not hasattr(module, "parallel_env"):
        raise InputError(f"environment {name} is a module without parallel_env(); name {name}:Class or {name}:Id-v0")
    return EnvSpec(id=name, entry_point=module.__name__ + TEAM_ENTRY_POINT)


def portable(spec: EnvSpec) -> EnvSpec:
    """A copy of `spec` that does not rely on the main script, which workers do not import."""
    spec = copy.deepcopy(spec)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec.entry_point = _creator(spec)
    return spec


def is_team_spec(spec: EnvSpec) -> bool:
    """A PettingZoo module's, or that of a parallel environment which someone registered with Gymnasium."""
    try:
        creator: Any = _creator(spec)
    except Exception:  # making it will say what is wrong
        return str(spec.entry_point).endswith(TEAM_ENTRY_POINT)
    names = [part.__name__ for part in getattr(creator, "__mro__", ())]
    return (
        "ParallelEnv" in names
        or getattr(creator, "func", None) is _make_team
        or "parallel_env" in str(spec.entry_point)
    )


def _creator(spec: EnvSpec) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "builtin type [Ss]wig", DeprecationWarning)  # Box2D's import
        return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def make_env(spec: EnvSpec, max_episode_steps: int | None = None, disable_env_checker: bool | None = True) -> Any:
    """One environment. A team's time limit is left to the caller."""
    try:
        if spec.entry_point is None and spec.vector_entry_point:
            limit: dict[str, Any] = (
                {"max_episode_steps": max_episode_steps} if spec.max_episode_steps and max_episode_steps else {}
            )
            return gymnasium.make_vec(spec, **limit)
        if is_team_spec(spec):
            return _creator(spec)(**copy.deepcopy(spec.kwargs))
        # The sampler makes the checker's checks on every step, with errors that name the step.
        return gymnasium.make(spec, max_episode_steps=max_episode_steps, disable_env_checker=disable_env_checker)
    except Exception as error:
        raise InputError(f"environment {spec.id} {install_hint(error) or _failure(spec, error)}") from error


def _failure(spec: EnvSpec, error: Exception) -> str:
    newer = [other for other in gymnasium.registry.values() if other.name == spec.name]
    newest = max(newer, key=lambda other: other.version or 0, default=spec)
    if isinstance(error, ImportError) and newest.id != spec.id:
        return f"does not run on this Gymnasium; use {newest.id}"
    if isinstance(error, AssertionError) and spec.name.startswith("Fetch"):
        return f"fails on MuJoCo 3.12 and later; run: {install_line('robotics')}"
    return f"cannot be made: {summarize(error)}"
