"""The progress bar. Without a terminal it is a line now and then, which suits a log file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from ddpg.training import Progress

_SECONDS_BETWEEN_LINES = 10


class _Status:
    """Time left goes by the wall clock since this process began to train, so evaluation counts."""

    def __init__(self, start: Progress) -> None:
        self.since, self.start = time.monotonic(), start.fraction_done

    def __call__(self, now: Progress) -> str:
        parts = [f"{now.steps:,} steps", f"{now.steps_per_second:,.0f}/s"]
        for name, value in (("score", now.recent_score), ("best", now.best_return)):
            if value is not None:
                parts.append(f"{name} {value:,.1f}")
        if now.fraction_done > self.start:
            left = (time.monotonic() - self.since) * (1 - now.fraction_done) / (now.fraction_done - self.start)
            parts.append(f"{timedelta(seconds=round(min(left, 1e9)))} left")
        return "  ".join(parts)


@contextmanager
def progress_display(start: Progress) -> Iterator[Callable[[Progress], None]]:
    console, status = Console(stderr=True), _Status(start)
    if console.is_interactive:
        columns = (bars.BarColumn(bar_width=None), bars.TextColumn("{task.description}", markup=False))
        with bars.Progress(*columns, console=console, auto_refresh=False) as bar:
            task = bar.add_task("", total=1)
            yield lambda now: bar.update(task, completed=now.fraction_done, description=status(now), refresh=True)
        return
    printed_at, latest = time.monotonic(), start

    def print_line() -> None:
        print(f"{latest.fraction_done:4.0%}  {status(latest)}", file=sys.stderr, flush=True)

    def watch(now: Progress) -> None:
        nonlocal printed_at, latest
        latest = now
        if time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES:
            printed_at = time.monotonic()
            print_line()

    yield watch
    print_line()
