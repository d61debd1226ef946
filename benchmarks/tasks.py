"""The tasks on which `auto` is judged, and what counts as good on each."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium

from benchmarks.plants import LINEAR, Fenced, Mass
from benchmarks.rivals import motor, reactor


class Task(NamedTuple):
    make: Callable[[], gymnasium.Env[Any, Any]]
    minutes: float


class Held(gymnasium.Wrapper[Any, Any, Any, Any]):
    """`RepeatAction(2)`, for trainers that lack it."""

    def step(self, action: Any) -> Any:
        first = self.env.step(action)[1]
        (observation, second, *rest) = self.env.step(action)
        return observation, float(first) + float(second), *rest


def deepmind(name: str) -> gymnasium.Env[Any, Any]:
    os.environ.setdefault("MUJOCO_GL", "disable")
    return Held(gymnasium.make(f"shimmy:dm_control/{name}-v0", disable_env_checker=True))


def weak_car() -> gymnasium.Env[Any, Any]:
    """MountainCar with a third of the power, and no reward but 1 at the flag, which random play seldom reaches."""
    env: Any = gymnasium.make("MountainCarContinuous-v0", disable_env_checker=True)
    env.unwrapped.power /= 3
    return gymnasium.wrappers.TransformReward(env, lambda reward: float(float(reward) > 0))


def _named(name: str, minutes: float) -> Task:
    is_deepmind = name[0].islower() and ":" not in name
    return Task(
        partial(deepmind, name) if is_deepmind else partial(gymnasium.make, name, disable_env_checker=True), minutes
    )


_MUJOCO = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5", "Humanoid-v5")
EIGHT = (*_MUJOCO, "finger-spin", "reacher-hard", "walker-run")
NARROW = ("finger-turn_easy", "acrobot-swingup", "hopper-hop")  # they pay in few states, and are tuned on too
HELD_OUT = (  # never tuned on
    *("fish-swim", "finger-turn_hard", "quadruped-run"),
    *("cheetah-run", "ball_in_cup-catch", "cartpole-swingup_sparse", "quadruped-walk", "InvertedDoublePendulum-v5"),
)
TASKS = {
    name: _named(name, 3) for name in (*EIGHT, *NARROW, *HELD_OUT, "LunarLanderContinuous-v3", "BipedalWalker-v3")
} | {
    "Pendulum-v1": _named("Pendulum-v1", 0.5),
    "MountainCarContinuous-v0": _named("MountainCarContinuous-v0", 0.5),
    "FetchReach-v4": _named("gymnasium_robotics:FetchReach-v4", 1),
    "FetchPush-v4": _named("gymnasium_robotics:FetchPush-v4", 10),
    **{name: Task(make, 1) for name, make in LINEAR.items()},
    "motor": Task(motor, 2),
    "reactor": Task(reactor, 2),
    "mass": Task(Mass, 0.5),
    "weak-car": Task(weak_car, 0.5),
    "fenced": Task(Fenced, 0.5),
}
