"""Saved weights on their plant, ready to play."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

from ddpg.common.team import Step
from ddpg.config import ConfigSource
from ddpg.config.schema import EnvConfig
from ddpg.envs.ends import Knowledge
from ddpg.envs.plant import open_plant
from ddpg.envs.stepping.adapter import Factory
from ddpg.envs.stepping.own_controller import OwnController
from ddpg.envs.task import Task
from ddpg.errors import InputError
from ddpg.evaluation.playing import Actors, ControllerPlayer, Plays, play
from ddpg.evaluation.policy import Policy
from ddpg.evaluation.probing import import_foreign, probe_sampler
from ddpg.evaluation.shipped import shipped_policy
from ddpg.evaluation.variants import changed, changed_task, require_same_targets
from ddpg.weights.permissions import control_settings, env_settings, trusted_config
from ddpg.weights.saved import SavedPolicies
from ddpg.weights.transfer import episode_length, fitted_to, settings_for_a_rig

MOST_EPISODES = 1_000_000


class PolicyRunner(ExitStack):
    """Holds a plant open for the actors of `saved`. Episode `i` starts from `reset(seed=seed + i)`.

    `env` is an id or a factory. Without it, the plant is that of `config`, or else the one that the weights were
    trained on. `changes` are to its settings, by dotted key.
    """

    def __init__(
        self,
        saved: SavedPolicies,
        env: str | Factory | None,
        config: ConfigSource,
        seed: int,
        render_mode: str | None = None,
        keeps_traces: bool = False,
        changes: Mapping[str, Any] = {},
    ) -> None:
        super().__init__()
        require_count("seed", seed, 0)
        self.saved = saved
        trusted = trusted_config(saved, config)
        self.settings = changed(env_settings(saved, trusted, env), changes)
        if self.must_keep_its_units():
            carried = settings_for_a_rig if self.settings.exclusive else episode_length
            self.settings = changed(self.settings, carried(saved, self.settings) | dict(changes))
        trained_task = saved.description.wrapping.task if saved.actors else Task()
        self.control = changed_task(control_settings(saved, trusted), self.settings, trained_task, changes)
        if saved.actors and saved.description.knows_its_setpoints:
            require_same_targets(saved.description.control, self.control)
        if render_mode == "human" and saved.foreign:  # nobody wants to watch the probe
            PolicyRunner(saved, env, config, seed).close()
        with ExitStack() as stack:
            factory = None if isinstance(env, str) else env
            plant = stack.enter_context(open_plant(self._plant_settings(render_mode), factory, control=self.control))
            if self.must_keep_its_units():
                plant = fitted_to(plant, saved)
            self.plant = replace(plant, knowledge=self._knowledge())
            with_state = bool(saved.actors) and saved.description.sees_state
            self.sampler = self.plant.sampler(lambda _, episode: int(seed) + episode, with_state, keeps_traces)
            self.sampler.count_anew("evaluation step")
            if saved.foreign:
                import_foreign(saved, next(iter(plant.spaces.values())), probe_sampler(plant, self.sampler))
            self.roles = saved.roles(self.sampler.team)
            saved.check_fit(self.roles)
            saved.warn_about_bounds(plant.spaces)
            self.actors = Actors.of(saved, self.roles)
            self.push(stack.pop_all())

    def play(self, episode: int) -> Iterator[Step]:
        return play(self.sampler, self.new_player(), episode)

    def new_player(self) -> Plays:
        """What plays as `load` and the exports would."""
        if not self.saved.description.plays_as_shipped:
            return self.actors.new_player()
        return ControllerPlayer(OwnController(self._shipped, "the policy", self.sampler))

    @cached_property
    def _shipped(self) -> Policy:
        return shipped_policy(self.saved.first, self.control)

    @property
    def is_the_trained_plant(self) -> bool:
        """Whether it has the name and the arguments that the weights were trained on."""
        trained = self.saved.trained_on
        return bool(trained and trained.id and (trained.id, trained.kwargs) == (self.settings.id, self.settings.kwargs))

    def must_keep_its_units(self) -> bool:
        """On a rig, and where a control task moves to another plant. Elsewhere, actions are rescaled to the bounds."""
        trained = self.saved.trained_on
        has_moved = trained is not None and trained.id != self.settings.id
        return self.settings.exclusive or (has_moved and bool(self.saved.description.control.track))

    def _plant_settings(self, render_mode: str | None) -> EnvConfig:
        kwargs = self.settings.kwargs | ({"render_mode": render_mode} if render_mode else {})
        return self.settings.model_copy(update={"kwargs": kwargs} | self.saved.plant_settings())

    def _knowledge(self) -> Knowledge | None:
        """What training found out about the plant's ends, as far as that holds for this one."""
        trained = self.saved.trained_on
        if trained and trained.model_dump() == self.settings.model_dump():
            return self.saved.description.ends
        if not trained:
            return None
        known = self.saved.description.ends.for_another_plant()
        return known if self.settings.exclusive else known.model_copy(update={"evidence": None})


def require_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} is {value!r}, but should be a whole number from {least}")
    if name == "episodes" and value > MOST_EPISODES:
        raise InputError(f"episodes is {value:,}, but the limit is {MOST_EPISODES:,}")
