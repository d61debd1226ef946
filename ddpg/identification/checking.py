"""An ensemble's runs over rows that it was not fitted to, and what they show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg.envs.kinds.twin_model import Stepper, Tap, delayed
from ddpg.identification.members import Member
from ddpg.identification.windows import STATE_ROWS

_SETTING_ROWS = 50  # of a check, that only set the state
_LOOK_BACK = 200  # rows before a check that help to set it, where the log has them
_SHORT_RUNS = 40
_SHORT_RUN = 2  # time scales
_CLEARLY_BETTER = 0.9  # a factor on a constant's error


class Check(NamedTuple):
    """Unbroken rows, scaled."""

    table: np.ndarray  # (row, signal)
    start: int  # the first row that is predicted

    @classmethod
    def of(cls, table: np.ndarray, first: int = 0) -> "Check":
        """Check on the rows from the `first` on, of which some only set the state."""
        return cls(table, first + max(1, min(_SETTING_ROWS, (len(table) - first) // 5)))

    def holding(self, signals: int) -> "Check":
        """With its first so many signals staying as they were before the start."""
        table = self.table.copy()
        table[self.start :, :signals] = table[self.start - 1, :signals]
        return self._replace(table=table)


class Runs(NamedTuple):
    """An ensemble's free runs, one check after another."""

    checks: Sequence[Check]
    outputs: np.ndarray  # (member, row, output)

    @property
    def measured(self) -> np.ndarray:
        """What they should give: (row, output)."""
        return predicted_rows(self.checks)[:, -self.outputs.shape[2] :]

    @property
    def errors(self) -> np.ndarray:
        """Each output's RMSE, for the members' mean."""
        return rms(self.outputs.mean(axis=0) - self.measured)


class Ensemble:
    def __init__(self, members: Sequence[Member], taps: Sequence[Tap]) -> None:
        self._members = members
        self._taps = taps
        self._stepper = Stepper(members[0].sizes)
        self._outputs = members[0].sizes.outputs

    def free_runs(self, checks: Sequence[Check]) -> Runs:
        """From the inputs alone."""
        return Runs(checks, np.concatenate([self._free_run(check) for check in checks], axis=1))

    def is_of_use(self, runs: Runs, inputs: int, time_scale: int) -> np.ndarray:
        """For each output, whether it beats a constant and needs the `inputs`, in its `runs` or in short ones.

        A load that nobody measured takes an integrating plant ever further from a long run, however good the model.
        """
        past = _LOOK_BACK + STATE_ROWS + max(tap.delay for tap in self._taps)
        short = self.free_runs(_cut_up(runs.checks, past, _SHORT_RUN * time_scale))
        return np.asarray(self._beats_its_rivals(runs, inputs) | self._beats_its_rivals(short, inputs))

    def _beats_its_rivals(self, runs: Runs, inputs: int) -> np.ndarray:
        """These are the mean, the last measurement, and its own run with the inputs held."""
        checks = runs.checks
        signals = checks[0].table.shape[1]
        last = predicted_rows([check.holding(signals) for check in checks])[:, -self._outputs :]
        constant = np.fmin(deviation(runs.measured), rms(runs.measured - last))
        without_inputs = self.free_runs([check.holding(inputs) for check in checks]).errors
        return np.asarray(runs.errors < _CLEARLY_BETTER * np.fmin(constant, without_inputs))

    def _free_run(self, check: Check) -> np.ndarray:
        table, start = check
        first = max(min(STATE_ROWS, start), start - _LOOK_BACK)
        drive = delayed(table, self._taps)
        seen = table[:, -self._outputs :].copy()
        seen[start:] = np.nan
        before = slice(max(0, first - _LOOK_BACK), first)
        runs = []
        for member in self._members:
            self._stepper.start(member.weights, member.state_after(drive[before], seen[before]))
            runs.append(self._stepper.follow(drive[first:], seen[first:]).outputs[start - first :])
        return np.array(runs)


def predicted_rows(checks: Sequence[Check]) -> np.ndarray:
    return np.concatenate([table[start:] for table, start in checks])


def rms(errors: np.ndarray) -> np.ndarray:
    """Of each column, over the rows that are known."""
    return np.asarray(np.sqrt(_mean(np.square(errors))))


def deviation(values: np.ndarray) -> np.ndarray:
    return rms(values - _mean(values))


def _mean(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.ma.masked_invalid(values).mean(axis=0).filled(np.nan))


def _cut_up(checks: Sequence[Check], past: int, steps: int) -> list[Check]:
    """Checks of so many steps, each with some rows of its `past`, spread evenly over these."""
    starts = [(table, row) for table, start in checks for row in range(start, max(len(table) - steps, start) + 1)]
    picks = np.unique(np.linspace(0, len(starts) - 1, _SHORT_RUNS).astype(int))
    return [
        Check(table[max(0, row - past) : row + steps], min(row, past))
        for table, row in (starts[pick] for pick in picks)
    ]
