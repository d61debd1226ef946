"""From a log's rows to an ensemble: linear first, and nonlinear where rows that were left out bear that out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ddpg.envs.kinds.twin_model import Stepper, Tap
from ddpg.identification.excitation import is_closed_loop
from ddpg.identification.linear import drive_of, linear_models, timing_of
from ddpg.identification.members import Member, blank, from_regressions, widened
from ddpg.identification.refining import Method, Refiner, Sample
from ddpg.identification.rows import MOST_SAMPLES, Rows
from ddpg.identification.windows import FOLDS, Windows, past_of

Watcher = Callable[[float, str], None]  # of the fraction done, and what is being done

ITERATIONS = 500  # of the shortest fit; the others take multiples of it
_ORDERS = [2, 4, 8]
_WIDTH = 16
_USUAL_STEPS = 128  # of a window; longer ones get fewer iterations
_USUAL_WEIGHTS = 500  # of a member, likewise
_USUAL_ROWS = 5000  # longer logs get more
_FREE_WEIGHTS = 0.05  # for each row; a model with more must fit better
_CLEAR_GAIN = 0.85  # a factor on the error that is worth a nonlinear model
_SOME_GAIN = 0.95
_LOST = 3  # times the best member's error
_SHORT_LOG = 1000  # rows, on which a blank start may have this much more error, as it carries better to new inputs
_BLANK_ALLOWANCE = 0.7


class _Length:
    """Of each member's fits, in `ITERATIONS`."""

    FIRST_LINEAR = 1.0
    FIRST_BENT = 1.5
    FIRST_BLANK = 2.0
    LAST_NONLINEAR = 3.0
    LAST_LINEAR = 4.0
    CORRECTION = 0.4
    USUAL_TOTAL = FIRST_LINEAR + FIRST_BENT + FIRST_BLANK + LAST_LINEAR + 1


class _Regime(NamedTuple):
    """How windows are played. See `Method`."""

    least_steps: int
    corrected: tuple[float, float]
    outlier: float


_OPEN_LOOP = _Regime(least_steps=128, corrected=(-0.5, 0.5), outlier=4)
# Under feedback the inputs answer the loads, and a long free run takes that for their effect.
_CLOSED_LOOP = _Regime(least_steps=64, corrected=(0.3, 0.8), outlier=2)


class Fit(NamedTuple):
    taps: list[Tap]
    members: list[Member]
    linear: list[Member]  # the same list, unless those are nonlinear
    is_closed_loop: bool


class _Candidate(NamedTuple):
    """An ensemble of one kind, each of whose members was kept from one fold."""

    refiner: Refiner
    method: Method
    members: list[Member]
    errors: np.ndarray  # (output,): of free runs in those folds


def fits(rows: Rows, inputs: int, watch: Watcher) -> Iterator[Fit]:
    """The likeliest first, and the linear one last. Each is only finished when it is asked for.

    So many of the rows' `inputs` are no disturbances.
    """
    block, taps = timing_of(rows)
    has_feedback = is_closed_loop(rows)
    fitter = _Fitter(rows, drive_of(rows, taps), block, _CLOSED_LOOP if has_feedback else _OPEN_LOOP, watch)
    linear = fitter.linear()
    nonlinear = [fitter.bent(linear)] if fitter.can_test_a_bend(inputs) else []
    if nonlinear and not has_feedback:
        nonlinear = _in_order(nonlinear[0], fitter.blank(linear), len(rows))
    is_bent = any(_is_clearly_better(one.errors / linear.errors) for one in nonlinear)
    linear_members = fitter.finished(linear, _Length.FIRST_LINEAR if is_bent else _Length.LAST_LINEAR)
    for candidate in nonlinear if is_bent else ():
        yield Fit(taps, fitter.finished(candidate, _Length.LAST_NONLINEAR), linear_members, has_feedback)
    yield Fit(taps, linear_members, linear_members, has_feedback)


def _is_clearly_better(ratios: np.ndarray) -> bool:
    """By each output's error over another model's. An output that is linear has nothing to gain."""
    return bool(ratios.min() < _CLEAR_GAIN and _overall(ratios) < _SOME_GAIN)


def _in_order(bent: _Candidate, from_blank: _Candidate, rows: int) -> list[_Candidate]:
    allowance = 1 + _BLANK_ALLOWANCE * min(1, _SHORT_LOG / rows)
    return [from_blank, bent] if (from_blank.errors <= allowance * bent.errors).all() else [bent, from_blank]


class _Fitter:
    """Makes the candidates for one log. `block` is its time scale, in rows."""

    def __init__(self, rows: Rows, drive: np.ndarray, block: int, regime: _Regime, watch: Watcher) -> None:
        stride = max(1, block // 4)
        steps = min(max(regime.least_steps, 64 * stride), max(rows.longest // 4, 1))
        self._windows = Windows(rows, drive, steps)
        self._block = block
        self._watch = watch
        self._done = 0.0
        self._generator = np.random.default_rng(0)
        self._everything = Sample(np.ones(len(rows), bool), np.arange(len(self._windows.starts)))
        self._without_a_fold = [
            self._everything._replace(is_scored=self._windows.folds != fold) for fold in range(FOLDS)
        ]
        # What moves the state acts again at every step, so it learns more slowly.
        self._predicting = Method(regime.corrected, regime.outlier, motion=0.1 / block, correction=0.3 / block)
        self._running_free = Method((0, 0), outlier=20, motion=0.1 / stride, correction=0, reader=0.5, reader_floor=0.1)
        self._correcting = Method((1, 1), outlier=4, motion=0, correction=3 / stride, sensors=0, reader=0)

    def linear(self) -> _Candidate:
        """With the number of states that fits best, as far as the log can pay for them."""
        windows = self._windows
        orders = sorted({*_ORDERS, max(_ORDERS[-1], 2 * windows.rows.outputs.shape[1])})
        tried = []
        for model in linear_models(windows.rows, windows.drive, self._block, orders):
            refiner = Refiner(windows, model.sizes)
            member = self._refined(refiner, from_regressions(model, windows), self._predicting, self._everything, 1)
            error = _overall(refiner.mean_errors(member, self._everything.is_scored, corrected=0.25))
            price = 1 + 2 * max(model.sizes.weights / len(windows.rows) - _FREE_WEIGHTS, 0)
            tried.append((error * price, refiner, member))
        _, refiner, member = min(tried, key=lambda trial: trial[0])
        return self._candidate(refiner, self._predicting, [member] * FOLDS, _Length.FIRST_LINEAR)

    def can_test_a_bend(self, inputs: int) -> bool:
        """Whether each input moves in most folds. One step fits any bend, and says nothing of other steps."""
        rows = self._windows.rows
        moves = (rows.inputs != rows.previous(rows.inputs)).T[:inputs]
        return all(2 * len(np.unique(self._windows.folds[own])) > FOLDS for own in moves)

    def bent(self, linear: _Candidate) -> _Candidate:
        """Nonlinear, from the linear members."""
        members = [widened(member, _WIDTH, self._generator) for member in linear.members]
        return self._candidate(Refiner(self._windows, members[0].sizes), self._predicting, members, _Length.FIRST_BENT)

    def blank(self, linear: _Candidate) -> _Candidate:
        """Nonlinear, from random weights, and fitted to free runs alone."""
        sizes = linear.members[0].sizes
        sizes = sizes._replace(states=max(4, 2 * sizes.outputs), width=_WIDTH)
        members = [blank(sizes, self._windows, self._running_free.motion, self._generator) for _ in range(FOLDS)]
        return self._candidate(Refiner(self._windows, sizes), self._running_free, members, _Length.FIRST_BLANK)

    def finished(self, candidate: _Candidate, length: float) -> list[Member]:
        """Its members after a fit to all rows, in which each has weighed the log's parts in its own way."""
        refiner, method, members, _ = candidate
        members = [self._refined(refiner, member, method, self._resampled(), length) for member in members]
        if not method.correction:
            members = [
                self._refined(refiner, member, self._correcting, self._everything, _Length.CORRECTION)
                for member in members
            ]
        return _able_to_follow(members, self._windows)

    def _candidate(self, refiner: Refiner, method: Method, starts: list[Member], length: float) -> _Candidate:
        members = []
        errors = []
        for start, sample in zip(starts, self._without_a_fold, strict=True):
            members.append(self._refined(refiner, start, method, sample, length))
            errors.append(refiner.mean_errors(members[-1], ~sample.is_scored, corrected=sum(method.corrected) / 2))
        return _Candidate(refiner, method, members, np.mean(errors, axis=0))

    def _refined(self, refiner: Refiner, member: Member, method: Method, sample: Sample, length: float) -> Member:
        """After a fit of this `length`, in `ITERATIONS`."""
        windows = self._windows
        cost = max(1, windows.steps / _USUAL_STEPS) * max(1, member.sizes.weights / _USUAL_WEIGHTS)
        allowed = np.clip(len(windows.rows) / _USUAL_ROWS, 1, MOST_SAMPLES / _USUAL_ROWS)
        self._watch(min(self._done / (FOLDS * _Length.USUAL_TOTAL), 1), "fitting models")
        self._done += length
        return refiner.refined(member, method, sample, round(length * ITERATIONS * max(allowed / cost, 0.1)))

    def _resampled(self) -> Sample:
        """A Bayesian bootstrap of the parts."""
        windows = self._windows
        shares = self._generator.gamma(2, size=windows.parts.max() + 1)[windows.parts[windows.starts]]
        picks = self._generator.choice(len(shares), MOST_SAMPLES, p=shares / shares.sum())
        return self._everything._replace(picks=picks)


def _able_to_follow(members: list[Member], windows: Windows) -> list[Member]:
    """Those that follow a long stretch about as well as the best. Windows are too short to show a slow runaway."""
    rows = windows.rows
    start = windows.starts[np.argmax(rows.stop[windows.starts] - windows.starts)]
    span = slice(start, min(rows.stop[start], start + _USUAL_ROWS))
    stepper = Stepper(members[0].sizes)
    errors = []
    for member in members:
        stepper.start(member.weights, past_of(rows, windows.drive, np.array([start]))[0] @ member.reader)
        errors.append(
            _overall(np.abs(stepper.follow(windows.drive[span], rows.outputs[span]).innovations).mean(axis=0))
        )
    return [member for member, error in zip(members, errors, strict=True) if error <= _LOST * min(errors)]


def _overall(errors: np.ndarray) -> float:
    """The geometric mean over the outputs."""
    return float(np.exp(np.log(errors + 1e-9).mean()))
