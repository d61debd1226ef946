"""Saved weights on their environment, ready to play."""

from collections.abc import Iterator
from contextlib import ExitStack
from numbers import Integral

from ddpg.config import Config, ConfigSource
from ddpg.config.schema import EnvConfig
from ddpg.envs.host import Factory
from ddpg.envs.making import OWN_WRAPPERS, is_known_module, module_named_by
from ddpg.envs.sampler import Sampler
from ddpg.envs.vector import open_envs
from ddpg.errors import InputError
from ddpg.experiment.saved import SavedTeam
from ddpg.experiment.weights import one_copy
from ddpg.playing import Actors, play, trusted_config
from ddpg.team import Step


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
        if render_mode:
            self.settings.kwargs = self.settings.kwargs | {"render_mode": render_mode}
        with ExitStack() as stack:
            self.envs = stack.enter_context(open_envs(self.settings, None if isinstance(env, str) else env))
            description = saved.description
            self.sampler = Sampler(
                self.envs,
                lambda _, n: int(seed) + n,
                description.sees_state,
                description.network.frames,
                "evaluation step",
            )
            self.roles = saved.roles(self.sampler.team)
            saved.check_fit(self.roles)
            saved.warn_about_bounds(self.sampler.codec.spaces)
            self.actors = Actors(saved, self.roles)
            self.push(stack.pop_all())

    def play(self, episode: int) -> Iterator[Step]:
        return play(self.sampler, self.actors.new_player(), episode)


def require_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} is {value!r}, but should be a whole number from {least}")


def env_settings(saved: SavedTeam, trusted: Config | None, env: str | Factory | None) -> EnvConfig:
    known = one_copy(trusted.env) if trusted else saved.description.env
    for wrapper in known.wrappers if known and not trusted else ():
        if wrapper.name not in OWN_WRAPPERS:
            raise InputError(
                f"{saved.first.path}: was trained with the wrapper {wrapper.name}, and a weights file alone cannot "
                "have it imported. If you trust it, name the run's config.yaml with --config"
            )
    if isinstance(env, str):
        # Naming the environment that it was trained on keeps that one's kwargs and time limit.
        same = known and known.id and known.id.rpartition(":")[2] == env.rpartition(":")[2]
        return one_copy(known).model_copy(update={"id": env}) if known and same else EnvConfig(id=env)
    if env is not None:
        return known if known and known.id is None else EnvConfig(id=None)
    if known is None or known.id is None:
        raise InputError(
            f"{saved.first.path}: does not name its environment; give it with --env, or from Python as env="
        )
    if not trusted and (module := module_named_by(known.id)) and not is_known_module(module):
        raise InputError(
            f"{saved.first.path}: was trained on {known.id}, and a weights file alone cannot have the module "
            f"{module} imported. If you trust it, add: --env {known.id}"
        )
    return one_copy(known)
