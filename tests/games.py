"""Tiny PettingZoo games whose right answers are known. As an env.id, `tests.games` takes the kwarg `game`."""

import numpy as np
from pettingzoo import ParallelEnv

from tests.tasks import box


class Game(ParallelEnv):
    """Each agent sees a number of its own, and is paid for repeating it."""

    metadata = {}  # noqa: RUF012

    def __init__(self, agents=2, sizes=None, lengths=None, truncates=False):
        self.possible_agents = [f"agent_{i}" for i in range(agents)]
        self.sizes = dict(zip(self.possible_agents, sizes or [(1, 1)] * agents, strict=True))
        self.lengths = dict(zip(self.possible_agents, lengths or [1] * agents, strict=True))
        self.truncates = truncates

    def observation_space(self, agent):
        return box(self.sizes[agent][0])

    def action_space(self, agent):
        return box(self.sizes[agent][1], 1)

    def reset(self, seed=None, options=None):
        self.generator = np.random.default_rng(seed) if seed is not None else self.generator
        self.agents, self.t = list(self.possible_agents), 0
        return self.observe(), {agent: {} for agent in self.agents}

    def observe(self):
        self.seen = {a: self.generator.uniform(-0.7, 0.7, self.sizes[a][0]).astype(np.float32) for a in self.agents}
        return self.seen

    def rewards(self, actions):
        return {agent: -float(np.square(actions[agent] - self.seen[agent][0]).sum()) for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        rewards = self.rewards(actions)
        self.t += 1
        observations, ended = self.observe(), {agent: self.t == self.lengths[agent] for agent in self.agents}
        going, infos = dict.fromkeys(self.agents, False), {agent: {} for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return observations, rewards, *((going, ended) if self.truncates else (ended, going)), infos


class TugOfWar(Game):
    """Zero-sum: one agent gains what the other loses, the sum of their actions."""

    def rewards(self, actions):
        total = float(sum(action.sum() for action in actions.values()))
        return {"agent_0": total, "agent_1": -total}


class Clock(Game):
    """Agent i observes `t + 100 i` and earns `i + 1` a step. The state is `-t`."""

    def observe(self):
        return {a: np.float32([self.t + 100 * self.possible_agents.index(a)]) for a in self.agents}

    def rewards(self, actions):
        return {agent: self.possible_agents.index(agent) + 1.0 for agent in self.agents}

    def state(self):
        return np.float32([-self.t])


def parallel_env(game="Game", **kwargs):
    return globals()[game](**kwargs)
