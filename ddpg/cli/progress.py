"""The progress bar. Without a terminal it is a line now and then, which suits a log file."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console

if TYPE_CHECKING:
    from ddpg.training import Progress

_SECONDS_BETWEEN_LINES = 10


class Pace:
    """Of the later half of this process's work, by the wall clock: evaluation counts, and a quick warm-up does not."""

    def __init__(self) -> None:
        self._began = 0.0
        self._marks: deque[tuple[float, float]] = deque()  # when, and at which fraction

    def seconds_left(self, now: float, fraction: float) -> float | None:
        marks = self._marks
        if not marks or not fraction or fraction < marks[0][1]:
            self._began = now
            marks.clear()
        if not marks or fraction > marks[-1][1]:
            marks.append((now, fraction))
        while len(marks) > 2 and marks[1][0] <= (self._began + now) / 2:
            marks.popleft()
        then, done_then = marks[0]
        return (now - then) * (1 - fraction) / (fraction - done_then) if fraction > done_then else None


@contextmanager
def fraction_display() -> Iterator[Callable[[float, str], None]]:
    """Gives a function of the fraction done and a text, to which the time left is added."""
    console = Console(stderr=True)
    pace = Pace()

    def with_time_left(fraction: float, text: str) -> str:
        left = pace.seconds_left(time.monotonic(), fraction)
        return text if left is None else f"{text}  {timedelta(seconds=round(min(left, 1e9)))} left"

    if console.is_interactive:
        columns = (bars.BarColumn(bar_width=None), bars.TextColumn("{task.description}", markup=False))
        with bars.Progress(*columns, console=console, auto_refresh=False) as bar:
            task = bar.add_task("", total=1)
            yield lambda done, text: bar.update(
                task, completed=done, description=with_time_left(done, text), refresh=True
            )
        return
    printed_at = time.monotonic()
    unprinted = ""

    def show(fraction: float, text: str) -> None:
        nonlocal printed_at, unprinted
        unprinted = f"{fraction:4.0%}  {with_time_left(fraction, text)}"
        if time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES:
            print(unprinted, file=sys.stderr, flush=True)
            printed_at = time.monotonic()
            unprinted = ""

    yield show
    if unprinted:
        print(unprinted, file=sys.stderr, flush=True)


@contextmanager
def progress_display(start: "Progress") -> Iterator[Callable[["Progress"], None]]:
    with fraction_display() as show:

        def watch(now: "Progress") -> None:
            returns = (("score", now.recent_score), ("best eval", now.best_return))
            parts = [f"{name} {value:z,.1f}" for name, value in returns if value is not None]
            show(now.fraction_done, "  ".join([f"{now.steps:,} steps", f"{now.steps_per_second:,.0f}/s", *parts]))

        watch(start)
        yield watch


@contextmanager
def study_display() -> Iterator[Callable[[str, int, int, int], None]]:
    with fraction_display() as show:
        yield lambda what, done, failed, total: show(done / total, f"{done} of {total} {what}, {failed} failed")
