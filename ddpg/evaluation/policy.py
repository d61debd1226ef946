"""A trained policy in a program of your own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import unflatten

from ddpg.common.team import SOLO
from ddpg.control.compiling import quickest_act
from ddpg.control.deployment import Deployment
from ddpg.control.routines import Routines
from ddpg.envs.spaces import flatten
from ddpg.errors import InputError, summarize


class Policy:
    """Takes the plant's observation, and gives the plant's action. A team's values are dicts by agent.

    Args:
        deployments: One for each of the team's policies.
    """

    def __init__(self, deployments: Sequence[Deployment]) -> None:
        self._is_solo = deployments[0].weights.description.solo
        self._members = {
            agent.name: _Member(deployment, number)
            for deployment in deployments
            for number, agent in enumerate(deployment.agents)
        }

    def __call__(self, observation: Any) -> Any:
        """The action for this step. On a NaN or an infinity, it is the last action or the safe one.

        Args:
            observation: The plant's, in its own units, followed by any set-points that training drew.
        """
        actions = {name: self._members[name].act(own) for name, own in self._by_agent(observation).items()}
        return actions[SOLO] if self._is_solo else actions

    @property
    def status(self) -> int | dict[str, int]:
        """Of the last call: 0, or the sum of `ddpg.control.BAD_INPUT` (1) and `ddpg.control.OUT_OF_RANGE` (2)."""
        statuses = {name: int(member.routines.status) for name, member in self._members.items()}
        return statuses[SOLO] if self._is_solo else statuses

    def reset(self) -> None:
        """Begin an episode: it forgets its memory, its stacked frames and its last action."""
        for member in self._members.values():
            member.reset()

    def start(self, observation: Any, action: Any) -> None:
        """Take over from another controller, in place of `reset`.

        Args:
            observation: The plant's, now.
            action: What the other controller is sending.
        """
        observations = self._by_agent(observation)
        actions = self._by_agent(action)
        if observations.keys() != actions.keys():
            raise InputError("start takes an observation and an action for the same agents")
        self.reset()
        for name, own in observations.items():
            self._members[name].start(own, actions[name])

    def applied(self, action: Any) -> None:
        """Say that something else was sent in place of the last action, as by an interlock or an operator.

        Args:
            action: What the plant got, in its own units.
        """
        for name, own in self._by_agent(action).items():
            self._members[name].applied(own)

    def _by_agent(self, value: Any) -> dict[str, Any]:
        if self._is_solo:
            return {SOLO: value}
        if not (isinstance(value, Mapping) and value.keys() <= self._members.keys()):
            raise InputError(f"this policy takes a dict with entries for some of {', '.join(self._members)}")
        return dict(value)


class _Member:
    """One agent's Controller, on the plant's own values."""

    def __init__(self, deployment: Deployment, number: int) -> None:
        agent = deployment.agents[number]
        self.routines = Routines(deployment.controller, number)
        self._act = quickest_act(self.routines)
        self._spaces = agent.spaces
        self._offset = agent.inputs.offset
        self._observation = self.routines.observation.numpy()[0]
        self._action = self.routines.action.numpy()[0]
        self._whose = "" if deployment.weights.description.solo else f" of {agent.name}"
        self.reset()

    def reset(self) -> None:
        self.routines.reset()
        self.routines.status.zero_()

    def act(self, observation: Any) -> Any:
        self._write_observation(observation)
        self._act()
        box = self._spaces.action
        action = self._action.astype(box.dtype).reshape(box.shape)
        return action if self._spaces.nested is None else unflatten(self._spaces.nested, action)

    def start(self, observation: Any, action: Any) -> None:
        self._write_observation(observation)
        self._write_action(action)
        self.routines.start()

    def applied(self, action: Any) -> None:
        self._write_action(action)
        self.routines.applied()

    def _write_observation(self, observation: Any) -> None:
        try:
            _write(self._observation, flatten(self._spaces.observation, observation), self._offset)
        except Exception as error:
            raise InputError(f"the observation{self._whose} does not fit its space: {summarize(error)}") from None

    def _write_action(self, action: Any) -> None:
        space = self._spaces.nested or self._spaces.action
        try:
            _write(self._action, flatten(space, action), 0.0)
        except Exception as error:
            raise InputError(f"the action{self._whose} does not fit its space: {summarize(error)}") from None


def _write(target: np.ndarray, flat: np.ndarray, offset: np.ndarray | float) -> None:
    if flat.size != target.size:
        raise ValueError(f"it has {flat.size} number(s), not {target.size}")
    with np.errstate(over="ignore"):  # what float32 cannot hold is infinite, and so a bad input
        target[:] = flat - offset
