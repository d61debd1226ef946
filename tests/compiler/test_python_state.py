"""Python that a trace would freeze is noticed, at the user's line, and Python that it would not is let through."""

import inspect
import itertools
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np
import pytest
import torch
from torch import nn

from ddpg.compiler import CannotCompile
from ddpg.compiler.python_state import Watch

SCALE, CALLS, SETTINGS, OUTER = 2.0, 0, {"weight": 1.0}, torch.ones(2)


@dataclass(slots=True)
class Tally:
    count: int = 0


def halving(value=1.0):
    while True:
        yield (value := value / 2)


def new_counter(count=0):
    def counter():
        nonlocal count
        return (count := count + 1)

    return counter


class Loss:
    """In each method that is refused, the last line is at fault."""

    rate = 0.5

    def __init__(self):
        self.steps, self.history, self.tally, self.array = 0, [], Tally(), np.zeros(2)
        self.generator, self.legacy, self.plain = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
        self.schedule, self.turns, self.numbers = halving(), itertools.cycle([1, 2]), itertools.count()
        self.network, self.last, self.counter = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), None, new_counter()

    def counts(self):
        self.steps += 1

    def appends(self):
        self.history.append(1)

    def counts_in_slots(self):
        self.tally.count += 1

    def changes_an_array(self):
        self.array[1] += 1

    def keeps_a_new_tensor(self):
        self.last = torch.ones(1)

    def counts_on_the_class(self):
        Loss.rate = -Loss.rate

    def counts_in_a_global(self):
        global CALLS
        CALLS += 1

    def changes_a_global_dict(self):
        SETTINGS["weight"] += 1

    def draws_from_random(self):
        return random.random()

    def draws_from_numpy(self):
        return np.random.normal()

    def draws_from_a_generator(self):
        return self.generator.normal()

    def draws_from_a_random_state(self):
        return self.legacy.normal()

    def draws_from_its_own_random(self):
        return self.plain.random()

    def draws_without_a_seed(self):
        return np.random.default_rng().normal()

    def follows_a_schedule(self):
        return next(self.schedule)

    def takes_turns(self):
        return next(self.turns)

    def takes_a_number(self):
        return next(self.numbers)

    def reads_the_time(self):
        return time.time()

    def reads_an_imported_clock(self):
        return perf_counter()

    def imports_a_clock(self):
        import datetime  # noqa: F401

    def is_steady(self):
        parts = []

        def add(x):
            parts.append(self.network(x) * SCALE * self.rate * SETTINGS["weight"] * OUTER)

        for x in [torch.randn(2) * weight for weight in np.random.default_rng(0).random(3)]:
            add(x)
        return sum(parts) + next(self.network.parameters()).sum() + Tally(3).count


CAUSES = {
    Loss.counts: "self.steps changes",
    Loss.appends: "self.history changes",
    Loss.counts_in_slots: "self.tally changes",
    Loss.changes_an_array: "self.array changes",
    Loss.keeps_a_new_tensor: "self.last changes",
    Loss.counts_on_the_class: "(Loss|rate) changes",
    Loss.counts_in_a_global: "CALLS changes",
    Loss.changes_a_global_dict: "SETTINGS changes",
    Loss.draws_from_random: "a global random generator changes",
    Loss.draws_from_numpy: "a global random generator changes",
    Loss.draws_from_a_generator: "self.generator changes",
    Loss.draws_from_a_random_state: "self.legacy changes",
    Loss.draws_from_its_own_random: "self.plain changes",
    Loss.draws_without_a_seed: "a generator without a seed",
    Loss.follows_a_schedule: "self.schedule changes",
    Loss.takes_turns: "self.turns changes",
    Loss.takes_a_number: "self.numbers changes",
    Loss.reads_the_time: "time gives something new",
    Loss.reads_an_imported_clock: "perf_counter gives something new",
    Loss.imports_a_clock: "datetime gives something new",
}


def watched(function):
    with (watch := Watch()).watching():
        function()
    return watch


def last_line(function):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + len(lines) - 1}"


@pytest.mark.parametrize("method", CAUSES, ids=lambda method: method.__name__)
def test_what_a_trace_would_freeze_is_named_with_its_line(method):
    with pytest.raises(CannotCompile, match=CAUSES[method]) as refusal:
        watched(method.__get__(Loss()))
    assert refusal.value.line == last_line(method)


def test_a_counter_in_a_closure_is_noticed():
    with pytest.raises(CannotCompile, match="count changes"):
        watched(Loss().counter)


def test_local_state_and_torchs_random_numbers_are_let_through():
    assert watched(Loss().is_steady).changed_since() is None


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("SCALE", lambda patch: patch.setitem(globals(), "SCALE", 3.0)),
        ("SETTINGS", lambda patch: patch.setitem(SETTINGS, "weight", -1.0)),
        ("rate", lambda patch: patch.setattr(Loss, "rate", 0.25)),
        ("OUTER", lambda patch: OUTER.mul_(2)),
    ],
)
def test_an_outer_value_that_changes_later_is_named(name, change, monkeypatch):
    watch = watched(Loss().is_steady)
    change(monkeypatch)
    assert watch.changed_since() == name


def test_the_global_generators_and_a_debugger_are_left_as_they_were():
    def state():
        return random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2:], sys.gettrace()

    before, loss = state(), Loss()
    with pytest.raises(CannotCompile):
        watched(lambda: (loss.draws_from_random(), loss.draws_from_numpy()))
    assert state() == before


def test_another_threads_draws_are_not_put_down_to_the_function():
    with ThreadPoolExecutor(1) as other:
        draw = partial(other.submit, random.random)
        draw().result()
        assert watched(lambda: draw().result()).changed_since() is None
        for function in (Loss().draws_from_random, Loss().draws_from_numpy, lambda draw=random.uniform: draw(0, 1)):
            with pytest.raises(CannotCompile, match="global random generator"):
                watched(function)
