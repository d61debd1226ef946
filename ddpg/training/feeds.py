"""What stands in for live steps in the loop: recorded data, or a user's reader over the sampler."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from ddpg.agent.team_agent import TeamAgent
from ddpg.common.team import Step
from ddpg.data import Episode, InputReader
from ddpg.data.live import episode_of
from ddpg.data.packing import Packer
from ddpg.envs.stepping.rollout import Rollout
from ddpg.envs.stepping.sampler import Sampler
from ddpg.errors import RunError
from ddpg.training.short_episodes import restart_short_episodes
from ddpg.training.task_steps import as_it_is_learnt

UPDATES_PER_ROW = 1000
Ended = list[Rollout | None]  # finished episodes; None asks for a row of metrics where there are no episodes


def take_step(agent: TeamAgent, sampler: Sampler, step: Step) -> Ended:
    """Store a step, start again wherever it ended an episode, and return those episodes."""
    if sampler.task.loops or sampler.task.limits:
        step = as_it_is_learnt(step, sampler, agent.config)
    if True not in step.done.tolist():  # several times quicker than `any`
        done = []
        agent.store(step)
    else:
        done = step.done.nonzero()[0].tolist()
        agent.store(step, {env: outcome for env in done if (outcome := sampler.rollouts[env].outcome)})
    if agent.config.training.short_episode_steps:
        done = restart_short_episodes(agent, sampler, done)
    return begin_next_episodes(agent, sampler, done) if done else []


def begin_next_episodes(agent: TeamAgent, sampler: Sampler, envs: list[int]) -> Ended:
    ended: Ended = [sampler.rollouts[env] for env in envs if sampler.rollouts[env].steps]
    for env in envs:
        sampler.begin(env)
        agent.begin_episode(env)
    return ended


class Feed(ABC):
    """Takes the place of the loop's own acting, stepping and storing for as long as it `has_more`."""

    @abstractmethod
    def has_more(self) -> bool: ...

    @abstractmethod
    def advance(self) -> Ended: ...

    def replay_step(self, env: int) -> None:  # noqa: B027, as most have nothing to do
        """A resume is about to play a step of this environment again."""


class OfflineFeed(Feed):
    """Updates from recorded data: `training.offline_updates` of them before the live steps, or else without end."""

    def __init__(self, agent: TeamAgent) -> None:
        self.agent = agent
        self.limit = agent.config.training.offline_updates if agent.is_live else math.inf

    def has_more(self) -> bool:
        return self.agent.offline_updates < self.limit

    def advance(self) -> Ended:
        self.agent.earn_offline_update()
        return [] if self.agent.offline_updates % UPDATES_PER_ROW else [None]


class ReaderFeed(Feed):
    """An episode at a time from a user's reader, which gets its own from the live sampler."""

    def __init__(self, agent: TeamAgent, sampler: Sampler, reader: InputReader) -> None:
        self.agent = agent
        self.sampler = sampler
        self.codec = sampler.codec
        self.reader = reader
        self.normalized = agent.config.data.actions_in_input_normalized is True
        self.packer = Packer(self.codec.spaces, self.codec.team.solo)
        self._episodes: Iterator[Episode] | None = None
        self._ended: Ended = []

    def has_more(self) -> bool:
        return True

    def play_episode(self) -> Episode:
        rollout = self.sampler.rollouts[0]
        while rollout.agents:
            step = self.sampler.step(self.agent.act(self.sampler.observation))
            self.agent.player.took(step.action)
            self._ended += begin_next_episodes(self.agent, self.sampler, step.done.nonzero()[0].tolist())
        return episode_of(rollout, self.codec)

    def advance(self) -> Ended:
        name = type(self.reader).__name__
        self._episodes = self._episodes or iter(self.reader)
        if (episode := next(self._episodes, None)) is None:
            raise RunError(f"step {self.agent.steps}: {name} has run out of episodes")
        rows = self.packer.pack(episode, f"{name}, step {self.agent.steps}")
        observation = np.zeros((len(rows.status), self.agent.team.observation_size), np.float32)
        is_pixels = np.pad(self.packer.is_pixels, (0, self.agent.team.state_size))
        observation[:, is_pixels] = rows.pixels
        observation[:, ~is_pixels] = rows.floats
        action = (rows.action if self.normalized else self.codec.from_env(rows.action)).clip(-1, 1)
        action *= rows.status[:, self.agent.team.action_owners] > 0
        for t in range(len(rows.status) - 1):
            now = slice(t, t + 1)
            done = np.array([t == len(rows.status) - 2])
            columns = (observation[now], action[now], rows.reward[now], rows.status[now], observation[t + 1 : t + 2])
            self.agent.store(Step(*columns, done))
        self.agent.player.reset(0)
        ended = self._ended
        self._ended = []
        return ended
