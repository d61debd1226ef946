"""Refusing what cannot fit in memory before any of it is allocated."""

import contextlib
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
