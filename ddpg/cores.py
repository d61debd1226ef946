"""How many cores this process may use, and how much they have to spare."""

import contextlib
import os

import psutil


def usable_cores() -> int:
    with contextlib.suppress(AttributeError):  # macOS has no affinity
        return len(psutil.Process().cpu_affinity())
    return os.cpu_count() or 1


def idle_seconds() -> float:
    """Summed over the machine's cores since it started. It stays at 0 where the system does not tell."""
    try:
        return psutil.cpu_times().idle
    except (OSError, psutil.Error):
        return 0.0
