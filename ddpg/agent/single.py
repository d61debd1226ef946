"""The agent for a training loop of your own."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import ArrayLike
from torch import nn

from ddpg.agent.team_agent import TeamAgent
from ddpg.auto.choices import choose
from ddpg.auto.survey import Survey
from ddpg.common.files import PathLike, as_path
from ddpg.common.team import SOLO, Role, Team
from ddpg.config import ConfigSource, load_config
from ddpg.config.schema import SAMPLER
from ddpg.envs.ends import Ending, Judge, Outcome
from ddpg.envs.plant import open_plant
from ddpg.envs.spaces import ActionScale, AgentSpaces
from ddpg.errors import InputError
from ddpg.evaluation.probing import import_foreign, probe_sampler
from ddpg.learning.actor_critic import ActorCritic
from ddpg.learning.hardware import choose_hardware
from ddpg.replay.buffer import as_row, single_step
from ddpg.weights.checkpoints import write_marker, write_set
from ddpg.weights.files import Describer, snapshot
from ddpg.weights.permissions import check_own_networks
from ddpg.weights.saved import SavedPolicies, open_saved


class Agent:
    """DDPG or TD3 for one agent in one environment, one step at a time.

    Args:
        state_size: The numbers in a flat observation.
        action_size: The numbers in an action.
        random_seed: Decides the first weights, the noise and the batches.
        cfg: The settings, as anything that `train` takes.
        low: The lower bound of the actions: a number, or one for each. Without bounds, actions are in [-1, 1].
        high: Their upper bound.
    """

    def __init__(
        self,
        state_size: int,
        action_size: int,
        random_seed: int = 0,
        cfg: ConfigSource = None,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> None:
        self.state_size = operator.index(state_size)
        self.action_size = operator.index(action_size)
        if min(self.state_size, self.action_size) < 1:
            raise InputError(f"state_size and action_size should be positive, not {state_size} and {action_size}")
        if (low is None) != (high is None):
            raise InputError("give both low and high, or neither")
        config = load_config(cfg, changes={"seed": random_seed, "env.num_envs": 1})
        self._config = choose(config, Survey(Team.of_one(self.state_size, self.action_size)))
        if self._config.replay.hindsight or self._config.env.frame_stack > 1 or self._config.env.history:
            raise InputError(
                "replay.hindsight, env.frame_stack and env.history need to know the environment; use ddpg.train"
            )
        if self._config.data.input != SAMPLER or self._config.data.output:
            raise InputError("data.input and data.output belong to a whole run; use ddpg.train")
        bounds = [
            as_row(name, np.full(action_size, bound) if np.size(bound) == 1 else bound, action_size)[0]
            for name, bound in (("low", -1 if low is None else low), ("high", 1 if high is None else high))
        ]
        if (bounds[0] > bounds[1]).any():
            raise InputError(f"low is {bounds[0]}, which is above high, {bounds[1]}")
        self._scale = ActionScale(Box(bounds[0], bounds[1]))
        self._rewards: list[float] = []  # of the episode so far
        self._build()

    @property
    def _policy(self) -> ActorCritic:
        self._agent.updater.join()  # a Ctrl-C may have left one running
        return self._agent.policies[0]

    @property
    def device(self) -> torch.device:
        return self._agent.device

    @property
    def actor_local(self) -> nn.Module:
        return self._policy.actor.local

    @property
    def actor_target(self) -> nn.Module:
        return self._policy.actor.target

    @property
    def critic_local(self) -> nn.Module:
        return self._policy.critic.local

    @property
    def critic_target(self) -> nn.Module:
        return self._policy.critic.target

    def act(self, state: ArrayLike, add_noise: bool = True) -> np.ndarray:
        """The action for one observation, within the bounds.

        Args:
            state: The flat observation.
            add_noise: Whether to explore. The action is then random until the warm-up is over.
        """
        observation = as_row("state", state, self.state_size)
        self._policy.actor.reattach()
        action = self._agent.act(observation) if add_noise else self._agent.player.act(observation)
        return self._scale.to_env(action[0])

    def step(
        self,
        state: ArrayLike,
        action: ArrayLike,
        reward: float,
        next_state: ArrayLike,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        """Store a step, and make the updates that are due.

        Args:
            state: The observation before the step.
            action: The action taken there, in the units that `act` gives.
            reward: The reward for it.
            next_state: The observation after the step.
            terminated: Whether the task itself ended, so that no value follows.
            truncated: Whether a time limit ended the episode.
        """
        action = self._scale.from_env(as_row("action", action, self.action_size))
        step = single_step(self._agent.team, state, action, reward, next_state, terminated, truncated)
        for part in self._policy.parts.values():
            part.reattach()
        agent = self._agent
        updater = self._agent.updater
        self._rewards.append(float(step.reward[0, 0]))
        agent.store(step, {0: self._outcome(terminated)} if step.done[0] else {})
        updater.start(agent.updates_earned(), agent.steps)
        updater.join()

    def reset(self) -> None:
        """Call it when an episode begins: it resets the noise and the memory."""
        self._rewards = []
        self._agent.begin_episode(0)
        self._agent.learner.look_again()

    def _outcome(self, terminated: bool) -> Outcome:
        ending = Ending(self._rewards, sum(self._rewards), bool(terminated))
        self._rewards = []
        return Judge(self._config.env.done_means).outcome_of(ending)

    def _build(self) -> None:
        role = Role("policy_0", Team.of_one(self.state_size, self.action_size), (0,), ids=0, central=False)
        self._agent = TeamAgent([role], self._config, choose_hardware(self._config, role.team))
        spaces = AgentSpaces(Box(-np.inf, np.inf, (self.state_size,)), self._scale.space)
        # Here the caller runs the environment, so the files name one only if the config did.
        env = self._config.env if "id" in self._config.env.model_fields_set else None
        Describer(self._agent.policies, {SOLO: spaces}, self._config, env)

    def _start_from(self, saved: SavedPolicies) -> None:
        """Take the architecture and weights of `saved`, and keep the experience so far."""
        check_own_networks(saved, self._config)
        if saved.foreign:
            saved.take_hints(self._config)
            self._import_foreign(saved)
        saved.check_fit([self._policy.role], "the agent")
        config = saved.adopt_architecture(self._config, [self._policy.role])
        if config != self._config:
            old = self._agent
            self._config = config
            self._build()
            self._agent.take_experience(old)
        for part in self._policy.parts.values():
            part.reattach()
        self._agent.start_from(saved)

    def _import_foreign(self, saved: SavedPolicies) -> None:
        """Someone else's weights are probed on the config's environment, if it named one of the agent's sizes."""
        settings = self._config.env
        activation = self._config.model.activation
        if "id" in settings.model_fields_set and settings.id:
            with open_plant(settings) as plant:
                sampler = probe_sampler(plant)
                if sampler.team == self._agent.team:
                    import_foreign(saved, sampler.codec.spaces[SOLO], sampler, activation)
                    return
        import_foreign(
            saved, AgentSpaces(Box(-np.inf, np.inf, (self.state_size,)), self._scale.space), None, activation
        )

    def __getstate__(self) -> dict[str, Any]:
        # A plain copy would cut the modules off from the memory that the learner works on.
        self._agent.updater.join()
        rows = self._agent.replay.rows_since(np.zeros(1, np.int64))
        fields = {name: value for name, value in vars(self).items() if name != "_agent"}
        return {"fields": fields, "agent": self._agent.state_dict(), "rows": rows}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["fields"])
        self._build()
        self._agent.replay.put_rows(state["rows"])
        self._agent.load_state_dict(state["agent"])


def persist_experiment(t_experiment: PathLike, i_episode: int, agent: Agent, scores: Iterable[Any]) -> None:
    """Write a checkpoint: the actor, the critic and the scores.

    Args:
        t_experiment: The folder, such as the one that `setup_experiment` gave.
        i_episode: The episode's number, which goes into the files' names.
        agent: The agent whose actor and critic are written.
        scores: Each episode's score so far. An array counts by its mean.
    """
    folder = as_path(t_experiment)
    floats = [float(np.mean(score)) for score in scores]
    write_set(folder, int(i_episode), snapshot(agent.actor_local), snapshot(agent.critic_local), floats)
    write_marker(folder)


def load_pretrained(agent: Agent, fname_actor: PathLike, fname_critic: PathLike | None = None) -> Agent:
    """Load weights into an agent's local and target networks, and return the agent.

    Args:
        agent: The agent. If the files have another architecture, it gets new modules.
        fname_actor: The actor's weights file, ours or someone else's.
        fname_critic: The critic's, if there is one.
    """
    agent._start_from(open_saved(fname_actor, fname_critic))
    return agent
