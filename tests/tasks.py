"""Tiny tasks whose right answers are known."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from ddpg.cli.output import C_LIBRARY


def box(size=1, bound=np.inf):
    return Box(-bound, bound, (size,), np.float32)


class Task(gymnasium.Env):
    observation_space, action_space = box(), box(1, 1)
    length, terminates = 5, False

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = self.reward(action)
        self.t += 1
        over = self.t == self.length
        return self.observe(), reward, over and self.terminates, over and not self.terminates, {}

    def observe(self):
        return np.ones(1, np.float32)

    def reward(self, action):
        return 1.0


class Counter(Task):
    """Observes its step count, always in the same array."""

    array = None

    def observe(self):
        self.array = np.zeros(1, np.float32) if self.array is None else self.array
        self.array[0] = self.t
        return self.array


class Lopsided(Task):
    action_space = Box(np.float32([0, -0.785]), np.float32([5, 0.785]))
    length, terminates = 1, True

    def reward(self, action):
        return -float(np.square((action - [1, 0.5]) / [2.5, 0.785]).sum())


class Offset(Task):
    length, terminates, offset = 1, True, 1e4

    def observe(self):
        return np.float32([self.offset + self.np_random.normal()])

    def reward(self, action):
        return -float((action[0] - 0.3) ** 2)


class AnySpaces(Task):
    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Faulty(Task):
    """Goes wrong at step `at` of its life, for as long as no file named `mended` exists."""

    fault, at, lived = "exception", 130, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.lived += 1
        if self.lived == self.at and not Path("mended").exists():
            if self.fault == "exception":
                raise ZeroDivisionError("the motor is on fire")
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "hang":
                Path("hanging").touch()
                time.sleep(600)
            observation = {"observation": np.float32([np.nan]), "shape": np.ones(2)}.get(self.fault, observation)
            reward = {"reward": np.inf, "loss": 3e38}.get(self.fault, reward)
        return observation, reward, *rest


class Unrepeatable(Task):
    """Starts alike every time, and then ignores its seed."""

    def observe(self):
        return np.float32([np.random.default_rng().normal() if self.t else 0])


class Chatty(Task):
    def reward(self, action):
        print("from Python")
        os.write(1, b"from C\n")
        ctypes.CDLL(C_LIBRARY).puts(b"from C's buffer")
        return 1.0


class Recall(Task):
    """Shows a sign on the first step only, and pays for repeating it on the last."""

    observation_space, length, terminates = box(2), 3, True

    def observe(self):
        if self.t == 0:
            self.sign = self.np_random.choice([-1, 1])
        return np.float32([self.sign * (self.t == 0), self.t])

    def reward(self, action):
        return float(self.sign * action[0]) if self.t == self.length - 1 else 0.0


class Lamp(Task):
    """A lamp shines on the left or the right of a picture; the action should point at it."""

    observation_space = Dict(picture=Box(0, 255, (12, 12, 3), np.uint8), gain=box())
    length, terminates = 2, True

    def observe(self):
        self.sign, picture = self.np_random.choice([-1, 1]), np.zeros((12, 12, 3), np.uint8)
        picture[4:8, 4 + 3 * self.sign : 8 + 3 * self.sign] = 255
        return {"picture": picture, "gain": np.float32([self.t])}

    def reward(self, action):
        return float(self.sign * action[0])


class Reach(Task):
    """A point on a line is paid 1 within `radius` of its goal, which ends the episode if `ends` is set."""

    observation_space = Dict(achieved_goal=box(), desired_goal=box(), observation=box())
    length, ends, radius = 10, True, 0.1

    def observe(self):
        if self.t == 0:
            self.position, self.goal = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        return {"observation": np.float32([self.t]), "achieved_goal": self.position, "desired_goal": self.goal}

    def step(self, action):
        self.position = np.clip(self.position + 0.3 * action, -1, 1)
        observation, _, _, truncated, _ = super().step(action)
        reward = float(self.compute_reward(self.position, self.goal, {}))
        return observation, reward, self.ends and reward > 0, truncated, {"success": reward > 0}

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < self.radius).astype(float)


class ReachWithRule(Reach):
    def compute_terminated(self, achieved, desired, info):
        return bool(self.ends and np.linalg.norm(achieved - desired) < self.radius)  # one answer, even for a batch


class Slow(Task):
    """Tells which process runs it, and takes its time for as long as the file `hold` exists."""

    folder = "."

    def reward(self, action):
        if self.t == 0 and Path(self.folder, "hold").exists():
            Path(self.folder, f"pid_{os.getpid()}").touch()
            time.sleep(0.2)
        return float(action[0])


class Line(Task):
    """x starts in [-1, 1] and should go to 0, which earns -0.5 at best. It ends beyond `limit`, and has any units."""

    length, reward_unit, unit, shift, dtype, limit = 25, 1.0, 1.0, 0.0, "float32", np.inf

    @property
    def observation_space(self):
        return Box(-9e18, 9e18, (2,), np.dtype(self.dtype).type)

    def observe(self):
        if self.t == 0:
            self.x = self.np_random.uniform(-1, 1)
        return np.array([self.shift + self.unit * self.x, 7]).astype(self.dtype)

    def reward(self, action):
        self.x += 0.2 * float(action[0])
        return -self.reward_unit * self.x**2

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, abs(self.x) > self.limit, truncated, info


class Cliff(Line):
    """Each step costs about 1, so the best return is to leave at once."""

    limit = 1.2

    def reward(self, action):
        return super().reward(action) / 10 - 1


for _task in (Line, Cliff):
    gymnasium.register(f"{_task.__name__}-v0", f"tests.tasks:{_task.__name__}")
for _task in (Task, Counter, Lopsided, Offset, Faulty, Unrepeatable, Chatty, Recall, Lamp, Reach, ReachWithRule, Slow):
    gymnasium.register(f"{_task.__name__}-v0", f"tests.tasks:{_task.__name__}")
