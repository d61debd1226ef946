"""Acting step by step, with a memory for each environment and agent where the actors have one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ddpg.learning.view import View, assemble


class Player:
    """Acts without memory, by the function that it is given."""

    def __init__(self, act: Callable[[np.ndarray], np.ndarray]) -> None:
        self._act = act

    def act(self, observation: np.ndarray) -> np.ndarray:
        """(env, joint observation) to (env, joint action), without noise. Call it once for each step."""
        return self._act(observation)

    def took(self, action: np.ndarray) -> None:
        """The action that was really sent, which a memory is fed next."""

    def reset(self, env: int) -> None:
        """An episode begins in this environment."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class RecurrentPlayer(Player):
    """A player whose actors have a recurrent core."""

    def __init__(self, actors: Sequence[tuple[View, Any]], envs: int) -> None:
        self.actors = actors
        self.states = [actor.perception.core.initial_state(envs * view.count) for view, actor in actors]
        self.previous_action = self.states[0][0].new_zeros(envs, actors[0][0].role.team.action_size)

    @torch.no_grad()
    def act(self, observation: np.ndarray) -> np.ndarray:
        joint, choices = torch.as_tensor(observation, device=self.previous_action.device), []
        for number, (view, actor) in enumerate(self.actors):
            inputs = view.observations(joint).flatten(0, 1), view.actions(self.previous_action).flatten(0, 1)
            action, self.states[number] = actor.step(*inputs, self.states[number])
            choices.append((view, action.unflatten(0, (-1, view.count))))
        self.previous_action = assemble(choices)
        return self.previous_action.cpu().numpy().copy()

    def took(self, action: np.ndarray) -> None:
        self.previous_action.copy_(torch.from_numpy(action))

    def reset(self, env: int) -> None:
        self.previous_action[env] = 0
        for (view, _), state in zip(self.actors, self.states, strict=True):
            for part in state:
                part[env * view.count : (env + 1) * view.count] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"tensors": [tensor.cpu().numpy().copy() for tensor in self._tensors()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for tensor, array in zip(self._tensors(), state["tensors"], strict=True):
            tensor.copy_(torch.tensor(array))

    def _tensors(self) -> list[torch.Tensor]:
        return [self.previous_action, *(part for state in self.states for part in state)]


def make_player(actors: Sequence[tuple[View, Any]], envs: int, act: Callable[[np.ndarray], np.ndarray]) -> Player:
    """`act` is the quickest way to run these actors if they have no memory."""
    return RecurrentPlayer(actors, envs) if actors[0][1].perception.core else Player(act)
