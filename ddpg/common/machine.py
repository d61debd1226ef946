"""The cores and the memory that this process may use."""

import contextlib
import gc
import os
from pathlib import Path

import psutil

from ddpg.errors import InputError


def total_memory() -> int:
    """The machine's bytes, or the container's if that has a lower limit."""
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def require_memory(size: int, what: str) -> None:
    if size > (total := total_memory()):
        raise InputError(f"{what} needs {size / 1e9:,.1f} GB, more than this machine's {total / 1e9:,.1f} GB of memory")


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


def collect_garbage_seldom() -> None:
    """For a process of our own. Searching the libraries' objects again and again would cost it seconds."""
    gc.set_threshold(50_000)
