"""The config inside the product: each setting that defaults to another has its value, and none can be assigned."""

from collections.abc import Mapping
from typing import Any

from ddpg import upgrades
from ddpg.config.schema import (
    ALGORITHMS,
    AUTO,
    LIMITS,
    AgentConfig,
    Config,
    EnvConfig,
    ModelConfig,
    Section,
    has_only_the_sampler,
    settings,
)

DEFAULT_STEPS = 10_000


class AgentSettings(AgentConfig):
    critics: int
    actor_delay: int
    target_noise: float


class ModelSettings(ModelConfig):
    critic_activation: str


class FrozenConfig(Config):
    """A checked config. A setting that is still `auto` reads as its default, and is listed in `undecided`."""

    agent: AgentSettings
    model: ModelSettings
    _undecided: tuple[str, ...] = ()

    @property
    def undecided(self) -> tuple[str, ...]:
        return self._undecided

    @property
    def evaluation_env(self) -> EnvConfig:
        """The plant that evaluations play."""
        return self.env.model_copy(update={"kwargs": self.env.kwargs | self.evaluation.kwargs})

    @property
    def info_keys(self) -> list[str]:
        """The keys of `info` that the replay keeps for a user's update. Recorded steps have none."""
        return self.env.log if self.agent.update and has_only_the_sampler(self) else []

    def values(self) -> dict[str, Any]:
        """Every setting by its dotted key, with `auto` for those that are undecided."""
        return settings(self) | dict.fromkeys(self.undecided, AUTO)

    def stated(self) -> dict[str, Any]:
        """Those of the `values` that were given or chosen, and are not just defaults."""
        return stated_values(self) | dict.fromkeys(self.undecided, AUTO)

    def stored(self) -> dict[str, Any]:
        """The form in which runs and studies keep it."""
        return nest(self.values(), {"format": upgrades.CONFIG})

    def changed(self, values: Mapping[str, Any]) -> "FrozenConfig":
        """A copy with other values for these dotted keys."""
        undecided = tuple(key for key in self.undecided if key not in values)
        return freeze(Config(**nest(stated_values(self) | dict(values), {})), undecided)

    def chosen(self, values: Mapping[str, Any]) -> "FrozenConfig":
        """A copy with these values for those settings that are undecided. The others keep theirs."""
        return self.changed({key: value for key, value in values.items() if key in self.undecided})

    def with_defaults(self, values: Mapping[str, Any]) -> "FrozenConfig":
        """A copy with these values for those settings that are not stated."""
        stated = self.stated()
        return self.changed({key: value for key, value in values.items() if key not in stated})

    def thawed(self) -> Config:
        """A copy for a user's own code, which may change it."""
        return Config(**self.model_dump(exclude_unset=True))


def freeze(config: Config, undecided: tuple[str, ...] = ()) -> FrozenConfig:
    """Fill in the settings that default to others, and lock them all."""
    algorithm = ALGORITHMS[config.agent.algorithm]
    implied: dict[str, Any] = {
        f"agent.{name}": value for name, value in algorithm.items() if getattr(config.agent, name) is None
    }
    implied["model.critic_activation"] = config.model.critic_activation or config.model.activation
    if all(getattr(config.training, limit) is None for limit in LIMITS):
        implied["training.steps"] = DEFAULT_STEPS
    frozen = FrozenConfig(**nest(stated_values(config) | implied, {}))
    for key in implied:
        section, name = key.split(".")
        if getattr(getattr(config, section), name) is None:
            getattr(frozen, section).model_fields_set.discard(name)
    frozen._undecided = undecided
    _lock(frozen)
    return frozen


def stated_values(config: Config) -> dict[str, Any]:
    """By dotted key, the settings that were given or assigned. On a user's `Config`, a list may be edited in place."""
    defaults = {} if isinstance(config, FrozenConfig) else settings(Config())
    stated = {}
    for key, value in settings(config).items():
        section, _, name = key.rpartition(".")
        owner = getattr(config, section) if section else config
        if name in owner.model_fields_set or value != defaults.get(key, value):
            stated[key] = value
    return stated


def nest(values: Mapping[str, Any], tree: dict[str, Any]) -> dict[str, Any]:
    """A copy of `tree` with these values, which are by dotted key."""
    for key, value in values.items():
        first, _, rest = key.partition(".")
        inner = tree[first] if isinstance(tree.get(first), dict) else {}
        tree = tree | {first: nest({rest: value}, inner) if rest else value}
    return tree


def _lock(node: object) -> None:
    if isinstance(node, list):
        for item in node:
            _lock(item)
    elif isinstance(node, Section):
        node._is_frozen = True
        _lock(list(vars(node).values()))
