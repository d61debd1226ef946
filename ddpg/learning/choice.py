"""Choosing the learner, and holding the fused one to the torch one."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from ddpg.common.team import Role, Team
from ddpg.config import FrozenConfig
from ddpg.config.conflicts import fused_obstacle
from ddpg.errors import InputError
from ddpg.learning.actor_critic import ActorCritic, build_policies
from ddpg.learning.cuda_graph import GraphLearner
from ddpg.learning.fused.learner import FusedLearner
from ddpg.learning.fused.network import LayoutError
from ddpg.learning.learner import Learner
from ddpg.learning.update import TorchLearner
from ddpg.replay import Batch
from ddpg.replay.batches import empty_batch

log = logging.getLogger("ddpg")

_TOLERANCE = 1e-4
_TRIAL_BATCH = 37  # reaches two shapes of tile and leaves padding


def choose_learner(policies: Sequence[ActorCritic], config: FrozenConfig, threads: int) -> Learner:
    """The fastest learner that computes what the torch one does."""
    on_cpu = policies[0].actor.weights.device.type == "cpu"
    if config.cuda_graph and on_cpu:
        log.warning("cuda_graph has no effect, as device: auto chose the CPU; device: cuda asks for a GPU.")
    if config.backend != "torch":
        roles = [policy.role for policy in policies]
        obstacle = fused_obstacle(config) if on_cpu else "the fused learner runs only on a CPU"
        obstacle = obstacle or ("only the torch learner has convolutions for images" if roles[0].team.images else None)
        obstacle = obstacle or disagreement(roles, config)
        if not obstacle:
            return FusedLearner(policies, config, threads)
        if config.backend == "fused":
            raise InputError(f"backend is fused, but {obstacle}; use backend: auto")
        log.warning("Using the torch learner: %s.", obstacle)
    learner = TorchLearner(policies, config)
    return GraphLearner(learner) if config.cuda_graph and not on_cpu else learner


def disagreement(roles: Sequence[Role], config: FrozenConfig) -> str | None:
    """How the two learners differ on one update of scratch networks, if they do."""
    config = config.changed({"agent.batch_size": _TRIAL_BATCH})
    # Rounding can put a unit on either side of ReLU's corner, so one unlucky batch is no verdict.
    for seed in range(3):
        try:
            expected, actual = (_trial(roles, config, seed, fused) for fused in (False, True))
        except LayoutError as error:
            return str(error)
        differing = [name for name in expected if not _close(expected[name], actual[name])]
        if not differing:
            return None
    return f"the fused learner's {differing[0]} differs from the torch learner's, as it will after an edit"


def random_batch(team: Team, size: int, generator: np.random.Generator) -> Batch[np.ndarray]:
    """Arbitrary experience, with errors large enough to tell one loss from another."""
    batch = empty_batch(team, size)
    for array, scale in ((batch.observation, 2), (batch.next_observation, 2), (batch.reward, 10)):
        array[:] = generator.normal(0.5, scale, array.shape)
    batch.action[:] = generator.uniform(-1, 1, batch.action.shape)
    batch.present[:] = team.solo or generator.random(batch.present.shape) < 0.8
    batch.next_present[:] = batch.present * (generator.random(batch.present.shape) < 0.8)
    batch.discount[:] = batch.next_present * generator.uniform(0.8, 1, batch.discount.shape)
    return batch


def _trial(roles: Sequence[Role], config: FrozenConfig, seed: int, fused: bool) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(seed)
    policies = build_policies(roles, config, torch.device("cpu"), seed)
    parts = {f"{name} ({p.role.name})": part for p in policies for name, part in reversed(p.parts.items())}
    for part in parts.values():
        for weights in (part.weights, part.target_weights):
            weights += torch.from_numpy(generator.normal(0, 0.05, len(weights)))
        part.moments[1], part.steps[0] = 1e-2, 100  # a first step would magnify rounding in tiny gradients
    learner: Learner = (FusedLearner if fused else TorchLearner)(policies, config)
    batch = random_batch(roles[0].team, _TRIAL_BATCH, generator)
    learner.observe(batch.observation, batch.present.astype(np.uint8))
    results = {"action": learner.act(batch.observation)}
    learner.start(batch, generator.standard_normal(batch.action.shape, np.float32), True)
    learner.finish(True)
    if config.replay.prioritized:
        results["error of each sample"] = learner.errors()
    for name, part in parts.items():
        results[f"gradient of the {name}"] = part.gradient.numpy()
        results[f"Adam step of the {name}"] = part.weights.numpy()
        results[f"target of the {name}"] = part.target_weights.numpy()
    return results


def _close(expected: np.ndarray, actual: np.ndarray) -> bool:
    return bool(np.abs(expected - actual).max() <= _TOLERANCE * np.abs(expected).max() + 1e-9)
