"""Where a run's next experience comes from: the live sampler, recorded data alone, or a reader over the sampler."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from ddpg.data import Episode, InputReader
from ddpg.data.live import episode_of
from ddpg.data.packing import Packer
from ddpg.envs.sampler import Rollout, Sampler
from ddpg.errors import RunError
from ddpg.team import Step
from ddpg.team_agent import TeamAgent

UPDATES_PER_ROW = 1000
Ended = list[Rollout | None]  # finished episodes; None asks for a row of metrics where there are no episodes


class Feed(Protocol):
    def advance(self) -> Ended:
        """Give the agent its next piece of experience."""


class LiveFeed:
    """A step in every environment, after any updates that are to come first from recorded data."""

    def __init__(self, agent: TeamAgent, sampler: Sampler) -> None:
        self.agent, self.sampler = agent, sampler

    def advance(self) -> Ended:
        if self.agent.offline_updates < self.agent.config.training.offline_updates:
            self.agent.pretrained = True
            return _learn_offline(self.agent)
        action = self.agent.explore(self.sampler.observation)
        self.agent.start_learning(len(action))
        return [*self.step(action, self.agent.remember)]

    def step(self, action: np.ndarray, use: Callable[[Step], Any]) -> list[Rollout]:
        agent, sampler = self.agent, self.sampler
        use(step := sampler.step(action))
        ended = []
        for env in step.done.nonzero()[0].tolist():
            ended.append(sampler.rollouts[env])
            sampler.begin(env)
            agent.begin_episode(env)
        return ended


class OfflineFeed:
    """No new experience: a step is an update."""

    def __init__(self, agent: TeamAgent) -> None:
        self.agent = agent

    def advance(self) -> Ended:
        self.agent.steps += 1
        return _learn_offline(self.agent)


class ReaderFeed:
    """An episode at a time from a user's reader, which gets its own from the live sampler."""

    def __init__(self, live: LiveFeed, reader: InputReader, normalized: bool) -> None:
        self.live, self.agent, self.codec = live, live.agent, live.sampler.codec
        self.reader, self.normalized = reader, normalized
        self.packer = Packer(self.codec.spaces, self.codec.team.solo)
        self._episodes: Iterator[Episode] | None = None
        self._ended: Ended = []

    def play_episode(self) -> Episode:
        ended: list[Rollout] = []
        while not ended:
            action = self.agent.explore(self.live.sampler.observation)
            ended = self.live.step(action, lambda step: self.agent.player.took(step.action))
        self._ended += ended
        return episode_of(ended[0], self.codec)

    def advance(self) -> Ended:
        name = type(self.reader).__name__
        self._episodes = self._episodes or iter(self.reader)
        if (episode := next(self._episodes, None)) is None:
            raise RunError(f"step {self.agent.steps}: {name} has run out of episodes")
        rows = self.packer.pack(episode, f"{name}, step {self.agent.steps}")
        observation = np.zeros((len(rows.status), self.agent.team.observation_size), np.float32)
        is_pixels = np.pad(self.packer.is_pixels, (0, self.agent.team.state_size))
        observation[:, is_pixels], observation[:, ~is_pixels] = rows.pixels, rows.floats
        action = (rows.action if self.normalized else self.codec.from_env(rows.action)).clip(-1, 1)
        action *= rows.status[:, self.agent.team.action_owners] > 0
        for t in range(len(rows.status) - 1):
            now, done = slice(t, t + 1), np.array([t == len(rows.status) - 2])
            self.agent.remember(
                Step(
                    observation[now], action[now], rows.reward[now], rows.status[now], observation[t + 1 : t + 2], done
                )
            )
        self.agent.player.reset(0)
        ended, self._ended = self._ended, []
        return ended


def _learn_offline(agent: TeamAgent) -> Ended:
    agent.offline_updates += 1
    return [] if agent.offline_updates % UPDATES_PER_ROW else [None]
