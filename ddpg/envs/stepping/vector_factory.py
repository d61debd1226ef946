"""`make_vec`, with the arguments of Gymnasium's."""

import copy
from collections.abc import Callable, Sequence
from functools import partial, reduce
from numbers import Integral
from typing import Any

from gymnasium.envs.registration import EnvSpec, VectorizeMode
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_differing_spaces

from ddpg.common.team import SOLO
from ddpg.envs.kinds.registered import find_spec, is_team_spec, make_env, portable
from ddpg.envs.stepping.adapter import Factory
from ddpg.envs.stepping.vector import ADAPTERS, VectorEnv
from ddpg.errors import InputError

_OF_MAKE = ("max_episode_steps", "wrappers", "disable_env_checker")
# Gymnasium's options for how its vectors copy data and start processes; results do not depend on them.
_TRANSPORT_OPTIONS = ("copy", "shared_memory", "context", "daemon")


class _Default(int):
    """Tells a number that was left out, and gives way to a spec's, from the same number given."""


_ONE = _Default(1)


def make_vec(
    id: str | EnvSpec,
    num_envs: int = _ONE,
    vectorization_mode: str | VectorizeMode | None = None,
    vector_kwargs: dict[str, Any] | None = None,
    **kwargs: Any,
) -> VectorEnv:
    """Make a Gymnasium vector environment from copies of a task, for one agent or a team.

    Args:
        id: A registered id, a PettingZoo module or an `EnvSpec`. A vector's own `spec` builds it again.
        num_envs: The number of copies.
        vectorization_mode: "sync", the default, steps them in this process. "async" gives each a process.
        vector_kwargs: Gymnasium's `autoreset_mode` and `observation_mode`.
        **kwargs: They are passed to each copy.
    """
    if not isinstance(id, str | EnvSpec):
        raise InputError(f"id should be a str or an EnvSpec, not {id!r}")
    spec = portable(find_spec(id) if isinstance(id, str) else id)
    stored = {name: spec.kwargs.pop(name, None) for name in ("num_envs", "vectorization_mode", "vector_kwargs")}
    num_envs = (stored["num_envs"] or 1) if num_envs is _ONE else num_envs
    mode = (stored["vectorization_mode"] or "sync") if vectorization_mode is None else vectorization_mode
    mode = mode.value if isinstance(mode, VectorizeMode) else mode
    options = dict((stored["vector_kwargs"] or {}) if vector_kwargs is None else vector_kwargs)
    if not isinstance(mode, str) or mode not in ADAPTERS:
        raise InputError(f"vectorization_mode is {mode!r}, but the valid modes are 'sync' and 'async'")
    if not isinstance(num_envs, Integral) or num_envs < 1:
        raise InputError(f"num_envs is {num_envs!r}, but should be a whole number from 1")
    if unknown := options.keys() - {"autoreset_mode", "observation_mode", *_TRANSPORT_OPTIONS}:
        raise InputError(
            f"vector_kwargs takes autoreset_mode and observation_mode, but not {', '.join(sorted(unknown))}"
        )

    own_kwargs = spec.kwargs | kwargs
    limit = own_kwargs.get("max_episode_steps")
    spec.kwargs = {name: value for name, value in own_kwargs.items() if name not in _OF_MAKE}
    env = VectorEnv(
        partial(
            _wrapped,
            partial(make_env, copy.copy(spec), limit, own_kwargs.get("disable_env_checker", True)),
            own_kwargs.get("wrappers") or (),
        ),
        int(num_envs),
        mode,
        AutoresetMode(options.get("autoreset_mode", AutoresetMode.NEXT_STEP)),
        team_time_limit=limit if is_team_spec(spec) else None,
    )
    spec.kwargs = own_kwargs | {"num_envs": num_envs, "vectorization_mode": mode, "vector_kwargs": options}
    try:
        env.spec, env.render_mode = (
            spec,
            env.get_attr("render_mode")[0] if env.layout.solo else own_kwargs.get("render_mode"),
        )
        _batch_observations(env, options.get("observation_mode", "same"))
    except BaseException:
        env.close()
        raise
    return env


def _batch_observations(env: VectorEnv, mode: Any) -> None:
    if isinstance(mode, tuple) and len(mode) == 2:
        env.observation_space, env.single_observation_space = mode
    elif mode not in ("same", "different"):
        raise InputError(f"observation_mode is {mode!r}, but should be 'same', 'different' or two spaces")
    elif env.layout.solo:
        each = [layout.observation_spaces[SOLO] for layout in env.ask_each("layout")]
        if mode == "different":
            env.observation_space = batch_differing_spaces(each)
        elif any(space != each[0] for space in each):
            raise RuntimeError(
                "the copies' observation spaces differ; if they should, use observation_mode='different'"
            )


def _wrapped(factory: Factory, wrappers: Sequence[Callable[[Any], Any]]) -> Any:
    return reduce(lambda env, wrapper: wrapper(env), wrappers, factory())
