"""From a config's `env` section to a function that builds one copy, whatever kind of plant it names."""

import contextlib
import logging
import math
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec

from ddpg.common.files import as_path, is_fmu, is_twin
from ddpg.common.imports import import_object
from ddpg.config.schema import ControlConfig, EnvConfig
from ddpg.envs.disturbances import Disturbing, Source, sources_of
from ddpg.envs.kinds.bare import Bare, bounded, is_tidy
from ddpg.envs.kinds.batched import FirstLane
from ddpg.envs.kinds.fmu import Fmu
from ddpg.envs.kinds.naming import refuse_other_files
from ddpg.envs.kinds.registered import KNOWN_PACKAGES, NamesAClass, find_spec, is_team_spec, make_env, portable
from ddpg.envs.kinds.steps import step_mismatch
from ddpg.envs.normalizers import bypass_normalizers, wrappers_on_raw_values
from ddpg.envs.spaces import flat_size, stated_names
from ddpg.envs.stepping.adapter import Factory, own_time_limit
from ddpg.envs.task import EPISODE_STEPS
from ddpg.envs.tracking import Tracking
from ddpg.envs.wrapping import Wrappers, step_seconds_of
from ddpg.errors import InputError, MissingFileError, summarize

if TYPE_CHECKING:
    from ddpg.envs.kinds.twin_file import Twin

log = logging.getLogger("ddpg")

_REPEAT_ACTION = "ddpg.envs.wrappers:RepeatAction"


class Kind(NamedTuple):
    """How a plant is made."""

    make: Factory
    time_limit: int | None = None  # where neither the settings nor the plant give one
    is_users_python: bool = True  # so its copies may share something, or remember past episodes
    is_class: bool = False  # it may say that it is a Gymnasium environment, and yet keep to the old style
    twin: "Twin | None" = None
    disturbances: Mapping[str, Source] = {}  # where env.disturbances gives none


def kind_of(settings: EnvConfig, factory: Factory | None = None, control: ControlConfig | None = None) -> Kind:
    """Find the plant, without making it. A `factory` stands in for the id. An FMU or a twin needs `control`."""
    name = settings.id
    if factory is not None:
        if not callable(factory):
            raise InputError(
                "env should be a name, or a function that makes a new environment, as in env=lambda: MyEnv()"
            )
        return Kind(partial(_call, factory, settings.kwargs, "the environment factory failed"))
    if name is None:
        raise InputError("env.id is empty; name an environment, or pass a factory from Python as env=")
    if is_fmu(name):
        if not as_path(name).is_file():
            raise MissingFileError(f"{name}: no such FMU")
        return Kind(partial(Fmu, settings, control or ControlConfig()), EPISODE_STEPS, is_users_python=False)
    if is_twin(name):
        return _twin(name, settings, control or ControlConfig())
    refuse_other_files(name)
    try:
        return _registered(name, settings)
    except NamesAClass:
        return Kind(
            partial(_call, import_object(name, "env.id"), settings.kwargs, f"environment {name} cannot be made"),
            is_class=True,
        )


def builder(kind: Kind, settings: EnvConfig, control: ControlConfig, tries_a_step: bool) -> Factory:
    """A function that gives a new copy inside its task and its wrappers. It can be sent to a worker."""
    return partial(_build, kind, settings, control, Wrappers(settings.wrappers), tries_a_step)


def _twin(name: str, settings: EnvConfig, control: ControlConfig) -> Kind:
    from ddpg.envs.kinds.twin import TwinPlant, logged_disturbances  # other plants need not wait for torch
    from ddpg.envs.kinds.twin_file import read_twin

    twin = read_twin(name)
    if settings.kwargs:
        raise InputError(f"a twin takes no env.kwargs, but was given {', '.join(settings.kwargs)}")
    if problem := step_mismatch(control, twin.step_seconds, "twin", "run identify again with --step-seconds"):
        raise InputError(problem)
    return Kind(partial(TwinPlant, twin), is_users_python=False, twin=twin, disturbances=logged_disturbances(twin))


def _registered(name: str, settings: EnvConfig) -> Kind:
    spec = portable(find_spec(name))
    spec.kwargs |= settings.kwargs
    spec.kwargs.pop("disable_env_checker", None)
    own_limit = spec.kwargs.pop("max_episode_steps", None)
    is_batch = spec.entry_point is None
    if is_batch:
        spec.kwargs = {"num_envs": settings.num_envs} | spec.kwargs
    make = partial(make_env, spec, settings.max_episode_steps or own_limit)
    return Kind(make, own_limit if is_batch or is_team_spec(spec) else None, not is_a_known_packages(spec))


def is_a_known_packages(spec: EnvSpec) -> bool:
    """Whether its code is that of a package of simulators. A user may have registered anything under any name."""
    entry = spec.entry_point or spec.vector_entry_point
    entry = getattr(entry, "func", entry)
    module = entry if isinstance(entry, str) else getattr(entry, "__module__", "")
    return re.split("[.:]", module)[0] in KNOWN_PACKAGES


def _call(maker: Any, kwargs: dict[str, Any], failure: str) -> Any:
    try:
        return maker(**kwargs)
    except Exception as error:
        raise InputError(f"{failure}: {summarize(error)}") from error


def _build(kind: Kind, settings: EnvConfig, control: ControlConfig, wrappers: Wrappers, tries_a_step: bool) -> Any:
    made = kind.make()
    with _closing_on_failure(made):
        env = _with_our_interface(made, kind, settings, control, tries_a_step)
        if tries_a_step and isinstance(env, gymnasium.Env):
            _check_names(env)
        if control.has_task or settings.disturbances:
            env = _with_its_task(env, kind, settings, control, tries_a_step)
        env = wrappers.around(env)
        if settings.normalizers == "replace":
            bypass_normalizers(env)
        for name in wrappers_on_raw_values(env) if tries_a_step else ():
            log.warning(
                "%s gets raw values, as the normaliser inside it is bypassed. If it clips them, remove it.", name
            )
    return env


def _with_our_interface(env: Any, kind: Kind, settings: EnvConfig, control: ControlConfig, tries_a_step: bool) -> Any:
    """As a Gymnasium environment with bounded actions, or a PettingZoo one."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        if settings.wrappers or settings.randomize or settings.on_error == "restart" or settings.exclusive:
            raise InputError(
                "a batched simulator resets its copies by itself, so it cannot have env.wrappers, env.randomize, "
                "env.exclusive or env.on_error: restart; wrap it in its factory instead"
            )
        env = FirstLane(env)
    if hasattr(env, "possible_agents"):
        if settings.action_low:
            raise InputError("env.action_low and env.action_high are for a single agent, not for a team")
        return env
    if not is_tidy(env) or (kind.is_class and env.unwrapped is env and not isinstance(env, FirstLane)):
        return Bare(env, settings, tries_a_step, needs_reward=not (control.track or control.reward))
    if settings.action_low:
        env.action_space = bounded(env.action_space, settings)
    return env


def _with_its_task(env: Any, kind: Kind, settings: EnvConfig, control: ControlConfig, warns: bool) -> Any:
    if not isinstance(env, gymnasium.Env) or isinstance(env, FirstLane):
        raise InputError(
            "the control settings and env.disturbances are for a single plant, not for a team or a batched simulator"
        )
    episode_steps = _episode_steps(env, kind, settings)
    if sources := {**kind.disturbances, **sources_of(settings)}:
        env = Disturbing(env, sources, episode_steps, control.step_seconds or step_seconds_of(env))
        for name in env.too_short if warns and settings.disturbances else ():
            log.warning("The series of %s ends before an episode does, and then holds its last value.", name)
    return Tracking(env, control, episode_steps) if control.has_task else env


def _episode_steps(env: Any, kind: Kind, settings: EnvConfig) -> int:
    """Of the bare plant. A run's time limit counts the steps outside its wrappers."""
    repeats = math.prod(one.kwargs.get("steps", 1) for one in settings.wrappers if one.name == _REPEAT_ACTION)
    stated = settings.max_episode_steps or kind.time_limit
    limits = [own_time_limit(env), stated and stated * repeats]
    return min(filter(None, limits), default=EPISODE_STEPS * repeats)


def _check_names(env: gymnasium.Env[Any, Any]) -> None:
    for word in ("observation", "action"):
        stated = stated_names(env.unwrapped, word)
        if stated and len(stated) != (size := flat_size(getattr(env.unwrapped, f"{word}_space"))):
            log.warning("%s_names has %s name(s) for %s number(s), so they are not used.", word, len(stated), size)


@contextlib.contextmanager
def _closing_on_failure(env: Any) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):
            env.close()
        raise
