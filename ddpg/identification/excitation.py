"""Whether a log can tell what each input does, and what test to run if it cannot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from ddpg.errors import InputError
from ddpg.identification.rows import Rows, residuals, widening_edges

_OWN_SHARE = 0.002  # of an input's variance, that the other inputs must leave unexplained
_REACH = 60  # rows, before and after a move
_FOLLOWS = 0.5  # the share of an input's surprise that the outputs explain, if a controller sets it
_LEAST_FREE = 0.0004  # and the share that is more than rounding
_SIGNIFICANT = 4.5  # standard errors
_FEEDBACK = 0.2  # a rank correlation


class _Surprises(NamedTuple):
    """Of one input, in the rows that were sampled."""

    alone: np.ndarray  # what the inputs' past leaves unexplained
    free: np.ndarray  # what the outputs and the other inputs leave of that
    later_outputs: np.ndarray  # (row, block * output), less what those explain


def require_excitation(rows: Rows, names: Sequence[str], inputs: int) -> None:
    """Refuse these rows, unless each input moved by itself. `names` are the signals', with so many inputs first."""
    signals = np.column_stack([rows.inputs, rows.outputs])
    has_moved = (signals != rows.previous(signals)).any(axis=0)
    for column, name in enumerate(names):
        if not has_moved[column]:
            raise InputError(_never_moved(name, column < inputs, column >= rows.inputs.shape[1]))
    for column in range(inputs):
        others = [name for other, name in enumerate(names[: rows.inputs.shape[1]]) if other != column]
        if others and _own_share(rows, column) < _OWN_SHARE:
            raise InputError(
                f"{names[column]} only moved together with {' or '.join(others)}, so the log cannot tell their effects "
                f"apart. Hold the others still, and {_step_test(names[column])}."
            )
    for column in range(inputs):
        surprises = _surprises(rows, column)
        if _only_follows(surprises):
            raise InputError(
                f"{names[column]} only followed the outputs, as in a loop that held one set-point. Such a log shows "
                "the controller, and cannot tell what the input does to the plant. Step the set-point up and down a "
                f"few times, over the range that you need. Or put the loop in manual, and {_step_test(names[column])}."
            )
        if _is_jitter(rows, column) and not _has_an_effect(surprises):
            raise InputError(
                f"{names[column]} only jittered, with no effect that stands out from the noise, so the log cannot tell "
                f"what it does. Put the loop in manual, and {_step_test(names[column])}."
            )


def is_closed_loop(rows: Rows) -> bool:
    """Whether an input answers the surprises of an output."""
    sampled = rows.sample(before=_reach(rows), after=1)
    past = rows.means(np.column_stack([rows.inputs, rows.outputs]), sampled, widening_edges(_reach(rows)))
    least = max(_FEEDBACK, _SIGNIFICANT / math.sqrt(len(sampled)))
    return any(
        abs(spearmanr(move, surprise).statistic) > least
        for move in residuals(past, rows.inputs[sampled]).T
        for surprise in residuals(past, rows.outputs[sampled]).T
        if np.ptp(move) and np.ptp(surprise)
    )


def _step_test(name: str) -> str:
    return f"step {name} up and down a few times, waiting each time until the outputs have mostly settled"


def _never_moved(name: str, is_input: bool, is_output: bool) -> str:
    if is_input:
        return (
            f"{name} never moved, so the log cannot tell what it does. Put the loop in manual, and {_step_test(name)}."
        )
    if is_output:
        return f"{name} never moved. Check its sensor, or make larger steps of the inputs."
    return f"{name} never moved, so the log cannot tell what it does. Leave it out, or give a log in which it changes."


def _own_share(rows: Rows, column: int) -> float:
    sampled = rows.sample(before=0, after=1)
    own = rows.inputs[sampled, column]
    left = residuals(np.delete(rows.inputs[sampled], column, axis=1), own)
    return float((left.var() + 1e-12) / (own.var() + 1e-12))


def _reach(rows: Rows) -> int:
    return max(2, min(_REACH, rows.longest // 20))


def _surprises(rows: Rows, column: int) -> _Surprises:
    reach = _reach(rows)
    sampled = rows.sample(before=reach, after=reach + 1)
    edges = widening_edges(reach)
    past_inputs = rows.means(rows.inputs, sampled, edges).reshape(len(sampled), -1)
    others = np.column_stack([past_inputs, np.delete(rows.inputs[sampled], column, axis=1)])
    past_outputs = rows.means(rows.outputs, sampled, edges).reshape(len(sampled), -1)
    known = np.column_stack([others, past_outputs, rows.outputs[sampled]])
    later = rows.means(rows.outputs, sampled, -1 - widening_edges(reach, growth=2)[::-1]).reshape(len(sampled), -1)
    own = rows.inputs[sampled, column]
    return _Surprises(residuals(others, own), residuals(known, own), residuals(known, later))


def _only_follows(surprises: _Surprises) -> bool:
    """Whether the outputs explain its moves, and what is left of these has no clear effect on them."""
    alone, free, _ = surprises
    if free.var() >= (1 - _FOLLOWS) * alone.var() or alone.var() < 1e-10:
        return False
    return bool(free.var() < _LEAST_FREE * alone.var()) or not _has_an_effect(surprises)


def _is_jitter(rows: Rows, column: int) -> bool:
    """Whether it changes from row to row about as much as over the whole log."""
    values = rows.inputs[:, column]
    return bool((values - rows.previous(values)).var() > values.var())


def _has_an_effect(surprises: _Surprises) -> bool:
    _, free, later = surprises
    standard_errors = free @ later / (free.std() * later.std(axis=0) * math.sqrt(len(free)) + 1e-30)
    return bool(np.abs(standard_errors).max() > _SIGNIFICANT)
