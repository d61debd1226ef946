"""`tasks.Line` as engineers would write it: each class is untidy in its own way."""

import os
import random
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from tests import tasks


class Old:
    """No base, spaces or seed, the global generators, a list for an observation, and four values from a step."""

    gain = 0.2

    def reset(self):
        self.x, self.t = np.random.uniform(-1, 1), 0
        return [self.x]

    def step(self, action):
        self.x, self.t = self.x + self.gain * action[0] + random.gauss(0, 0.01), self.t + 1
        return [self.x], -(self.x**2), self.t == 25, {"TimeLimit.truncated": self.t == 25, "cost": self.x**2}


class Scalar(Old):
    """Bare numbers in a dict, its own generator behind a `seed` method, and flags as integers."""

    def seed(self, seed):
        self.generator = np.random.default_rng(seed)

    def reset(self, **_):
        self.x, self.t = self.generator.uniform(-1, 1), 0
        return {"x": self.x}

    def step(self, action):
        (x,), reward, done, _ = super().step(action)
        return {"x": x}, reward, 0, int(done)


class Clockwork(Old):
    def step(self, action):
        return *super().step(action)[:3], {}


class Fallible(Clockwork):
    """It can also fail, and `done` does not say which it was."""

    risk = 0.03

    def step(self, action):
        observation, reward, done, info = super().step(action)
        return observation, reward, done or random.random() < self.risk, info


class Doomed(Fallible):
    risk = 0.5


class Pendulum(Old):
    """Gymnasium has one of this name."""


class Broken:
    def reset(self):
        return [np.nan, 0.0]

    def step(self, action):
        return [0.0], "high", False, {}


class Wandering(Old):
    def reset(self):
        if Path.cwd().name != "work":
            Path("work").mkdir(exist_ok=True)
            os.chdir("work")
        return super().reset()

    def step(self, action):
        assert Path.cwd().name == "work"
        return super().step(action)


class Fragile(Old):
    def step(self, action):
        if self.x > 1.1:
            raise ArithmeticError("the solver gave up")
        return super().step(action)


class Rig(Old):
    """Notes all that it is sent. A second copy cannot be made."""

    open_copies = 0
    sent: ClassVar[list] = []

    def __init__(self):
        if Rig.open_copies:
            raise OSError("the port is busy")
        Rig.open_copies += 1

    def step(self, action):
        Rig.sent.append((self.t, float(action[0])))
        return super().step(action)

    def close(self):
        Rig.open_copies -= 1


class Hanging(Old):
    def __init__(self, deaf=False):
        self.deaf, self.lived = deaf, 0

    def step(self, action):
        self.lived += 1
        if self.lived == 150 and not Path("hanging").exists():
            Path("hanging").touch()
            while True:
                try:
                    time.sleep(600)
                except BaseException:
                    if not self.deaf:
                        raise
        return super().step(action)

    def close(self):
        Path(f"closed_{self.lived}").touch()


class Shared(Old):
    simulator: ClassVar[dict] = {}

    def __init__(self):
        self.__dict__ = Shared.simulator


class Ageing(tasks.Line):
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        self.reward_unit = self.episodes
        return super().reset(seed=seed)


class Nested(tasks.Line):
    action_space = spaces.Dict(push=tasks.box(1, 1), rest=spaces.Tuple([spaces.Box(2, 3, (2, 2))]))

    def reward(self, action):
        return super().reward(action["push"])


class Unbounded(tasks.Line):
    action_space = tasks.box()


class NeedsInfo(tasks.Reach):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - float(action[0] ** 2), *rest


def normalized():
    env = wrappers.TransformObservation(
        wrappers.NormalizeObservation(tasks.Line(shift=100)), lambda x: x.clip(-10, 10), None
    )
    return wrappers.ClipReward(wrappers.NormalizeReward(env), -0.1, 0.1)


class Uneven(tasks.Counter):
    """Its episodes differ in length."""

    def observe(self):
        return super().observe().copy()  # Gymnasium keeps `final_obs` as it is

    def reset(self, *, seed=None, options=None):
        returned = super().reset(seed=seed)
        self.length, self.terminates = self.np_random.integers(3, 7), True
        return returned


def batch(mode="NextStep", num_envs=3, kind=tasks.Line):
    return gymnasium.vector.SyncVectorEnv([kind] * num_envs, autoreset_mode=mode)


def pd(observation):
    return np.clip([-2.0 * observation[0]], -1, 1)


gymnasium.register("Batch-v0", vector_entry_point=batch)
