"""Which plant saved weights play on, and which code may be imported for them.

A weights file is data, so its word alone has only known packages imported. A config that the user named is trusted.
"""

from ddpg.config import ConfigSource, FrozenConfig, load_config
from ddpg.config.schema import ControlConfig, EnvConfig, WrapperConfig
from ddpg.envs import wrappers
from ddpg.envs.kinds.naming import is_same_plant, series_files, users_program
from ddpg.envs.stepping.adapter import Factory
from ddpg.envs.stepping.vector import one_copy
from ddpg.errors import InputError
from ddpg.weights.saved import SavedPolicies

OWN_WRAPPERS = tuple(f"{wrappers.__name__}:{name}" for name in wrappers.__all__)


def needs_trust(config: FrozenConfig) -> bool:
    """Whether this run's weights need its config to play."""
    own_code = config.model.actor or config.model.critic or config.control.reward
    return bool(own_code or _users_wrapper(config.env) or users_program(config.env) or series_files(config.env))


def trusted_config(saved: SavedPolicies, config: ConfigSource) -> FrozenConfig | None:
    """The config that the user named, directly or by naming its run, once it is known to vouch for the networks."""
    trusted = saved.run_config() if config is None else load_config(config)
    names_no_network = trusted and not (trusted.model.actor or trusted.model.critic)
    check_own_networks(saved, (names_no_network and saved.run_config()) or trusted)
    return trusted


def check_own_networks(saved: SavedPolicies, trusted: FrozenConfig | None) -> None:
    named = (trusted.model.actor, trusted.model.critic) if trusted else ()
    for weights in (*saved.actors.values(), *saved.critics.values()):
        own_class = weights.description.network.own_class
        if own_class and own_class not in named:
            raise InputError(
                f"{weights.path}: needs the class {own_class}, and a weights file alone cannot have code "
                "imported. If you trust it, name the run's config.yaml with --config"
            )


def env_settings(saved: SavedPolicies, trusted: FrozenConfig | None, env: str | Factory | None) -> EnvConfig:
    """The settings of the plant to play on: `env`, or else that of the `trusted` config, or else the weights' own."""
    stated = {name: getattr(trusted.env, name) for name in trusted.env.model_fields_set} if trusted else {}
    known, is_vouched = _known_plant(saved, trusted)
    if known and not is_vouched and "wrappers" not in stated and (wrapper := _users_wrapper(known)):
        raise _untrusted(saved, f"the wrapper {wrapper}")
    if known and not is_vouched and "disturbances" not in stated and (files := series_files(known)):
        raise _untrusted(saved, f"the series in {next(iter(files.values()))}", "read")
    if env is None:
        return _named_plant(saved, known, is_vouched, has_config=trusted is not None)
    name = env if isinstance(env, str) else None
    if not (known and _is_the_same(known, env)):
        return EnvConfig.model_validate(({} if "id" in stated else stated) | {"id": name})
    return one_copy(known).model_copy(update={"id": name or known.id})


def control_settings(saved: SavedPolicies, trusted: FrozenConfig | None) -> ControlConfig:
    """The task to play: the weights' own, with what the `trusted` config states."""
    own = saved.description.control if saved.actors else ControlConfig()
    stated = trusted.control.model_dump(exclude_unset=True) if trusted else {}
    run = saved.run_config()
    if own.reward and "reward" not in stated and not (run and run.control.reward == own.reward):
        raise _untrusted(saved, f"the reward {own.reward}")
    return ControlConfig(**own.model_dump() | stated)


def trusted_wrappers(saved: SavedPolicies) -> list[WrapperConfig]:
    """Those of training, once it is known that they may be imported."""
    run = saved.run_config()
    known = run.env if run else saved.trained_on or EnvConfig()
    if not run and (wrapper := _users_wrapper(known)):
        raise _untrusted(saved, f"the wrapper {wrapper}")
    return known.wrappers


def dropped_settings(saved: SavedPolicies, settings: EnvConfig, keeps_bounds: bool) -> list[str]:
    """What the plant had in training, and lacks under `settings`."""
    known = saved.trained_on
    if not known:
        return []
    kept = [wrapper.name for wrapper in settings.wrappers]
    dropped = [f"env.kwargs.{name}" for name in known.kwargs if name not in settings.kwargs]
    dropped += [f"env.attributes.{name}" for name in known.attributes if name not in settings.attributes]
    dropped += [f"env.disturbances.{name}" for name in known.disturbances if name not in settings.disturbances]
    dropped += [f"the wrapper {wrapper.name}" for wrapper in known.wrappers if wrapper.name not in kept]
    if known.action_low and not (settings.action_low or keeps_bounds):
        dropped.append("env.action_low and env.action_high")
    return dropped


def _known_plant(saved: SavedPolicies, trusted: FrozenConfig | None) -> tuple[EnvConfig | None, bool]:
    """The plant of the config or of the weights, and whether the user has vouched for it."""
    if trusted and "id" in trusted.env.model_fields_set:
        return trusted.evaluation_env, True
    known = saved.trained_on
    if not saved.actors and (name := saved.env_in_foreign_config()):
        known = EnvConfig(id=name)
    if not trusted:
        return known, False
    run = saved.run_config()  # a config without an id changes only what it names
    known = run.evaluation_env if run else known or EnvConfig()
    changes = {name: getattr(trusted.env, name) for name in trusted.env.model_fields_set}
    return known.model_copy(update=changes | {"kwargs": known.kwargs | trusted.env.kwargs}), run is not None


def _named_plant(saved: SavedPolicies, known: EnvConfig | None, is_vouched: bool, has_config: bool) -> EnvConfig:
    if known and known.id is None and has_config and not is_vouched:  # the config's default stands in
        known = known.model_copy(update={"id": EnvConfig().id})
    if known is None or known.id is None:
        raise InputError(f"{saved.path}: does not name its environment; give it with --env, or from Python as env=")
    if not is_vouched and (program := users_program(known)):
        raise InputError(
            f"{saved.path}: was trained on {known.id}, and a weights file alone cannot have the module "
            f"{program} imported. If you trust it, add: --env {known.id}"
        )
    return one_copy(known)


def _is_the_same(known: EnvConfig, env: str | Factory) -> bool:
    """Whether `env` is the plant that the `known` settings are for, which it then keeps."""
    if isinstance(env, str):
        return known.id is not None and is_same_plant(known.id, env)
    return known.id is None or (isinstance(env, type) and known.id.endswith(f":{env.__name__}"))


def _users_wrapper(env: EnvConfig) -> str | None:
    return next((wrapper.name for wrapper in env.wrappers if wrapper.name not in OWN_WRAPPERS), None)


def _untrusted(saved: SavedPolicies, what: str, used: str = "imported") -> InputError:
    return InputError(
        f"{saved.path}: was trained with {what}, and a weights file alone cannot have it {used}. "
        "If you trust it, name the run's config.yaml with --config"
    )
