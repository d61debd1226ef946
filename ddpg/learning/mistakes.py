"""Finding the mistakes in a user's own `Update` before a run begins."""

import contextlib
import difflib
import inspect
import logging

import numpy as np
import torch
from torch import Tensor, nn

from ddpg.compiler import CannotCompile
from ddpg.errors import InputError, RunError
from ddpg.learning import trials
from ddpg.learning.learner import TorchLearner
from ddpg.learning.team_update import TeamUpdate
from ddpg.learning.update import Update
from ddpg.replay import Batch

log = logging.getLogger("ddpg")

_METHODS = ("target", "critic_loss", "actor_loss")


def warn_of_idle_parts(update: Update) -> None:
    kind, own = type(update), [base for base in type(update).__mro__ if base not in Update.__mro__]
    methods = (inspect.unwrap(x) for base in own for x in vars(base).values() if inspect.isfunction(x))
    used = {name for method in methods for name in method.__code__.co_names}
    for name in update.settings.update_kwargs:
        if name not in used and not hasattr(kind, name):
            log.warning("agent.update_kwargs: %s does not seem to use self.%s; is it misspelt?", kind.__name__, name)
    for name in {name for base in own for name in vars(base)} - used - {*_METHODS}:
        for meant in difflib.get_close_matches(name, _METHODS, 1, 0.85) if not hasattr(Update, name) else ():
            log.warning("Nothing calls %s.%s; is it meant to be %s?", kind.__name__, name, meant)
    for name, value in (vars(update) | {k: v for base in own for k, v in vars(base).items()}).items():
        tensors = value.parameters() if isinstance(value, nn.Module) else [value]
        if any(isinstance(tensor, Tensor) and tensor.requires_grad for tensor in tensors):
            log.warning("%s.%s is not trained: Adam steps only the actor and the critic.", kind.__name__, name)


def try_out(update: TeamUpdate, example: Batch[np.ndarray]) -> None:
    """So that a mistake in a user's own shows before a folder is made."""
    generator = np.random.default_rng(0)
    batch = trials.randomize(example, update.team, generator)
    cuda = [update.device] if update.device.type == "cuda" else []
    try:
        with contextlib.suppress(CannotCompile), torch.random.fork_rng(devices=cuda), trials.new_watch().watching():
            TorchLearner(trials.scratch_copy(update, update.parts, generator)).start(batch, batch.action, True)
    except RunError as error:
        raise InputError(f"agent.update: {error}") from error.__cause__
