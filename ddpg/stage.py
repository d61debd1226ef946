"""Saved weights on their environment, ready to play."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from numbers import Integral

import numpy as np
from gymnasium.spaces import Box

from ddpg.config import Config, ConfigSource, load_config
from ddpg.config.schema import EnvConfig
from ddpg.envs.host import Factory
from ddpg.envs.making import OWN_WRAPPERS, is_known_module, module_named_by
from ddpg.envs.sampler import Sampler
from ddpg.envs.spaces import AgentSpaces
from ddpg.envs.vector import open_envs
from ddpg.errors import InputError
from ddpg.experiment.saved import SavedTeam, open_saved
from ddpg.experiment.weights import one_copy
from ddpg.files import PathLike
from ddpg.playing import Actors, TrainedPolicy, play
from ddpg.probing import probe_sampler, settle
from ddpg.team import Step

log = logging.getLogger("ddpg")


class Stage(ExitStack):
    """Episode `i` starts from `reset(seed=seed + i)`. `env` is an id or a factory; without it, the environment
    is that of `config`, or else the one that the weights were trained on."""

    def __init__(
        self,
        saved: SavedTeam,
        env: str | Factory | None,
        config: ConfigSource,
        seed: int,
        render_mode: str | None = None,
    ) -> None:
        super().__init__()
        require_count("seed", seed, 0)
        trusted = trusted_config(saved, config)
        saved.check_trust(trusted)
        self.saved, self.settings = saved, env_settings(saved, trusted, env)
        if render_mode == "human" and saved.foreign:  # nobody wants to watch the probe
            Stage(saved, env, config, seed).close()
        if render_mode:
            self.settings.kwargs = self.settings.kwargs | {"render_mode": render_mode}
        with ExitStack() as stack:
            self.envs = stack.enter_context(open_envs(self.settings, None if isinstance(env, str) else env))
            ours = saved.description if saved.actors else None
            with_state, frames = (ours.sees_state, ours.network.frames) if ours else (False, self.settings.frame_stack)
            self.sampler = Sampler(self.envs, lambda _, n: int(seed) + n, with_state, frames, "evaluation step")
            if saved.foreign:
                probe = probe_sampler(self.envs, frames, with_state)
                settle(saved, next(iter(probe.codec.spaces.values())), probe)
            self.roles = saved.roles(self.sampler.team)
            saved.check_fit(self.roles)
            saved.warn_about_bounds(self.sampler.codec.spaces)
            self.actors = Actors(saved, self.roles)
            self.push(stack.pop_all())

    def play(self, episode: int) -> Iterator[Step]:
        return play(self.sampler, self.actors.new_player(), episode)


def make_playable(saved: SavedTeam, env: str | Factory | None, config: ConfigSource) -> SavedTeam:
    """The actors of `saved`, ready to build. Only foreign ones need the environment, and can do without."""
    saved.drop_critics()
    saved.check_trust(trusted_config(saved, config))
    if saved.foreign and (env or config or saved.env_in_foreign_config()):
        Stage(saved, env, config, seed=0).close()
    elif saved.foreign:
        state_size, action, is_stated = saved.foreign["actor"].own_spaces()
        if not is_stated:
            log.warning("%s: without its environment, its actions are left in [-1, 1].", saved.path)
        settle(saved, AgentSpaces(Box(-np.inf, np.inf, (state_size,)), action), None)
    return saved


def load(path: PathLike, *, env: str | Factory | None = None, config: ConfigSource = None) -> TrainedPolicy:
    """The policy in a weights file, or a run's best.

    Someone else's weights need their `env`, and a file of your own network needs its `config`.
    """
    return TrainedPolicy(make_playable(open_saved(path), env, config))


def trusted_config(saved: SavedTeam, config: ConfigSource) -> Config | None:
    """The config that the user named, directly or by naming its run."""
    return saved.run_config() if config is None else load_config(config)


def require_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} is {value!r}, but should be a whole number from {least}")


def env_settings(saved: SavedTeam, trusted: Config | None, env: str | Factory | None) -> EnvConfig:
    stated = trusted.env.model_fields_set if trusted else set()
    known = saved.description.env if saved.actors else None
    if not known and not saved.actors and (named := saved.env_in_foreign_config()):
        known = EnvConfig(id=named)
    if trusted and "id" in stated:
        known = one_copy(trusted.env)
    elif trusted:  # a config without an id changes only what it names
        known = known or EnvConfig()
        changes = {name: getattr(trusted.env, name) for name in stated} | {"kwargs": known.kwargs | trusted.env.kwargs}
        known = one_copy(known.model_copy(update=changes))
    for wrapper in known.wrappers if known and "id" not in stated and "wrappers" not in stated else ():
        if wrapper.name not in OWN_WRAPPERS:
            raise InputError(
                f"{saved.path}: was trained with the wrapper {wrapper.name}, and a weights file alone cannot "
                "have it imported. If you trust it, name the run's config.yaml with --config"
            )
    if isinstance(env, str):
        # Naming the environment that it was trained on keeps that one's kwargs and time limit.
        same = known and known.id and known.id.rpartition(":")[2] == env.rpartition(":")[2]
        return one_copy(known).model_copy(update={"id": env}) if known and same else EnvConfig(id=env)
    if env is not None:
        return known if known and known.id is None else EnvConfig(id=None)
    if known is None or known.id is None:
        raise InputError(f"{saved.path}: does not name its environment; give it with --env, or from Python as env=")
    if "id" not in stated and (module := module_named_by(known.id)) and not is_known_module(module):
        raise InputError(
            f"{saved.path}: was trained on {known.id}, and a weights file alone cannot have the module "
            f"{module} imported. If you trust it, add: --env {known.id}"
        )
    return one_copy(known)
