"""Saved weights for use away from their environment: loaded into a program, or exported."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ddpg.common.files import PathLike
from ddpg.common.team import Step
from ddpg.config import ConfigSource
from ddpg.control.boundary import Boundary
from ddpg.control.deployment import Deployment, deploy
from ddpg.envs.spaces import AgentSpaces
from ddpg.envs.stepping.adapter import Factory
from ddpg.envs.wrapper_watch import Call
from ddpg.envs.wrapping import Wrapping, listening_at_plant, wrapping_of
from ddpg.errors import InputError, RunError
from ddpg.evaluation.playing import gaussian_noise, play
from ddpg.evaluation.policy import Policy
from ddpg.evaluation.probing import import_foreign
from ddpg.evaluation.runner import PolicyRunner
from ddpg.weights.permissions import env_settings, trusted_config
from ddpg.weights.saved import SavedPolicies, open_saved

log = logging.getLogger("ddpg")

_WATCHED_STEPS = 300  # of play, to find out what a user's own wrapper does
_WATCHED_NOISE = 0.5  # on the actions of that play, so that it meets more than the policy's own habits


def load(path: PathLike, *, env: str | Factory | None = None, config: ConfigSource = None) -> Policy:
    """The policy in a weights file, or a run's best, with its wrappers inside.

    Args:
        path: A weights file, or a run's folder.
        env: The environment, for someone else's weights.
        config: The run's settings, if `path` is a file with a network of your own, since a file alone cannot have
            your class imported. Its `env.controller_at` and `control` replace the run's.
    """
    deployments = Source(make_playable(open_saved(path), env, config), env, config).deployments()
    for sentence in deployments[0].boundary.sentences():
        log.info("%s", sentence)
    return Policy(deployments)


def make_playable(saved: SavedPolicies, env: str | Factory | None, config: ConfigSource) -> SavedPolicies:
    """The actors of `saved`, ready to build. Only foreign ones need the environment, and can do without."""
    saved.drop_critics()
    trusted_config(saved, config)
    if saved.foreign and (env or config or saved.env_in_foreign_config()):
        PolicyRunner(saved, env, config, seed=0).close()
    elif saved.foreign:
        state_size, action, is_stated = saved.foreign["actor"].own_spaces()
        if not is_stated:
            log.warning("%s: without its environment, its actions are left in [-1, 1].", saved.path)
        import_foreign(saved, AgentSpaces(Box(-np.inf, np.inf, (state_size,)), action), None)
    return saved


@dataclass(frozen=True)
class Source:
    """Playable weights, with the user's word on their environment."""

    saved: SavedPolicies
    env: str | Factory | None
    config: ConfigSource

    def deployments(self) -> list[Deployment]:
        """The Controller of each policy."""
        boundary = Boundary.of(self.saved.description, trusted_config(self.saved, self.config))
        effects = {note.effect for note in boundary.notes}
        if "unknown" in effects and "other" not in effects:
            boundary = replace(boundary, wrapping=self._watched_wrapping())
        raw_actions = self.saved.hints.actor_scale == "raw"
        return [deploy(weights, boundary, raw_actions) for weights in self.saved.actors.values()]

    def record(self, boundary: Boundary, decisions: int) -> list[Call]:
        """What the plant got and gave while the actors played it through the real wrappers, without a Controller.

        Args:
            boundary: Says on which side of the wrappers to listen.
            decisions: The most steps of the actors. It ends with the first episode.

        Returns:
            Each action with the observation before it. Empty if the plant is not at hand.
        """
        try:
            with (
                closing(_Simulation(self)) as simulation,
                listening_at_plant(simulation.env, boundary.is_wrapped) as calls,
            ):
                list(islice(simulation.play(0), decisions))
        except (InputError, RunError) as error:
            log.debug("Nothing is recorded on the plant: %s", error)
            return []
        return calls

    def _watched_wrapping(self) -> Wrapping:
        """The weights' record of their wrappers, with what some play shows of those that it is unsure about."""
        noise = gaussian_noise(_WATCHED_NOISE, np.random.default_rng(0))
        try:
            with closing(_Simulation(self)) as simulation:
                steps = (step for episode in count() for step in simulation.play(episode, noise))
                list(islice(steps, _WATCHED_STEPS))
                return wrapping_of(simulation.env)
        except (InputError, RunError) as error:
            log.debug("The wrappers cannot be watched: %s", error)
            return self.saved.description.wrapping


class _Simulation:
    """The actors on the wrapped plant that they were trained on. It raises for hardware, or for any other plant."""

    def __init__(self, source: Source) -> None:
        saved = source.saved
        trained_on = saved.description.env
        may_be_the_rig = callable(source.env) and trained_on is not None and trained_on.exclusive
        if may_be_the_rig or env_settings(saved, trusted_config(saved, source.config), source.env).exclusive:
            raise InputError("the plant is exclusive")
        self._runner = PolicyRunner(saved, source.env, source.config, seed=0)
        self.env: Any = self._runner.sampler.envs.adapters[0].adapter.env
        if not _is_as_trained(saved, self._runner.sampler.codec.spaces, wrapping_of(self.env)):
            self.close()
            raise InputError("the plant or its wrappers are not those of training")

    def play(self, episode: int, alter: Callable[[np.ndarray], np.ndarray] | None = None) -> Iterator[Step]:
        return play(self._runner.sampler, self._runner.new_player(), episode, alter)

    def close(self) -> None:
        self._runner.close()


def _is_as_trained(saved: SavedPolicies, spaces: dict[str, AgentSpaces], wrapping: Wrapping) -> bool:
    """Whether a plant has the agents, the bounds on actions and the wrappers that the weights describe."""
    description = saved.description
    if list(spaces) != list(description.agents):
        return False
    bounds = {name: own.bounds or own.action for name, own in spaces.items()}
    if any(bounds[name] != agent.spaces().action for name, agent in description.agents.items()):
        return False
    return not description.wrapping.notes or _settings(wrapping) == _settings(description.wrapping)


def _settings(wrapping: Wrapping) -> list[dict[str, Any]]:
    """The wrappers' names and numbers, without what has been seen of them."""
    return [note.model_dump(exclude={"effect"}) for note in wrapping.notes]
