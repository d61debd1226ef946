"""Checking what a user's `target`, losses and `explore` give, so that a wrong shape is named and never broadcast."""

from typing import Any

import torch
from torch import Tensor

from ddpg.compiler.python_state import Unwatched
from ddpg.errors import InputError
from ddpg.learning.rows import Batch
from ddpg.learning.update import Update


class CheckedTarget(Unwatched):
    """Stands in front of an update's `target`: it has no gradient and a row for each step, and priorities reuse it."""

    def __init__(self, update: Update) -> None:
        self.update = update

    @torch.no_grad()
    def __call__(self, batch: Batch, *args: Any, **kwargs: Any) -> Tensor:
        kind = type(self.update)
        target = kind.target(self.update, batch, *args, **kwargs)
        rows = len(batch.reward)
        is_by_row = isinstance(target, Tensor) and target.ndim == 2 and len(target) == rows
        if not is_by_row or _is_square_by_mistake(target, self.update, rows):
            raise InputError(
                f"{kind.__name__}.target gives {_shape_of(target)}, but should give {_shape_of(batch.reward)}, "
                "or more columns for a critic with several outputs"
            )
        self.update._rows.target = target.detach()
        return self.update._rows.target


def check_actions(action: object, update: Update, rows: int) -> None:
    """Refuse what `explore` gave, unless it is an action for each row."""
    wanted = (rows, update.actor.action_size)
    if not isinstance(action, Tensor) or action.shape != wanted:
        where = f"{type(update).__name__}.explore"
        raise InputError(f"{where} gives {_shape_of(action)}, but should give the shape {wanted}")


def check_loss(loss: object, update: Update, name: str, batch: Batch) -> None:
    """Refuse what the loss with this name gave, unless it has a gradient and a value for each row."""
    rows = update._rows
    where = f"{type(update).__name__}.{name}"
    may_be_a_mean = rows.mask is None
    if not isinstance(loss, Tensor) or not (loss.shape[:1] == (rows.size,) or (may_be_a_mean and not loss.ndim)):
        reason = "" if may_be_a_mean else ", since with a team or memory some of them do not count"
        raise InputError(
            f"{where} gives {_shape_of(loss)}, but should give a loss for each of the {rows.size} rows{reason}"
        )
    is_learned = not hasattr(Update, name)  # and so of any width
    if not is_learned and _is_square_by_mistake(loss, update, rows.size) and rows.size != batch.action.shape[1]:
        raise InputError(f"{where} gives {_shape_of(loss)}, as when (row,) values meet (row, 1) ones; use keepdim=True")
    if not loss.requires_grad:
        trained = "the module that it trains" if is_learned else f"self.{name.removesuffix('_loss')}"
        raise InputError(f"{where} has no gradient; does it call {trained}?")


def _is_square_by_mistake(values: Tensor, update: Update, rows: int) -> bool:
    """Whether it has as many columns as rows, and no network explains that."""
    is_explained = rows in (1, update.settings.critics) or update.critic.module.values_each > 1
    return values.shape == (rows, rows) and not is_explained


def _shape_of(value: object) -> str:
    if isinstance(value, Tensor):
        return f"the shape {tuple(value.shape)}"
    return f"a {type(value).__name__}"
