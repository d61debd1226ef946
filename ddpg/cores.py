"""How many cores this process may use, and how much they have to spare."""

import contextlib
import os

import psutil


def _usable() -> set[int]:
    with contextlib.suppress(AttributeError):  # macOS has no affinity
        return set(psutil.Process().cpu_affinity())
    return set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(_usable())


def idle_seconds() -> float:
    """Summed over the usable cores since the machine started. It stays at 0 where the system does not tell."""
    try:
        usable = _usable()
        return sum(times.idle for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in usable)
    except (OSError, psutil.Error):
        return 0.0
