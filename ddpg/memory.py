"""Refusing what cannot fit in memory before it is allocated, and giving back what is only needed for a while."""

import contextlib
import mmap
from pathlib import Path

import numpy as np
import psutil

from ddpg.errors import InputError


class Slabs:
    """Keeps many small arrays in a few mapped blocks, each of which returns to the system when its arrays are gone.

    The heap would hold on to their memory, and a large data set would be resident twice once it is in the replay.
    """

    BYTES = 4_000_000

    def __init__(self) -> None:
        self._free = np.zeros(0, np.uint8)

    def keep(self, array: np.ndarray) -> np.ndarray:
        if array.nbytes > len(self._free):
            self._free = np.frombuffer(mmap.mmap(-1, max(self.BYTES, array.nbytes)), np.uint8)
        kept = self._free[: array.nbytes].view(array.dtype).reshape(array.shape)
        kept[...], self._free = array, self._free[-(-array.nbytes // 8) * 8 :]
        return kept


def total_memory() -> int:
    """The machine's bytes, or the container's if that has a lower limit."""
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def require_memory(size: int, what: str) -> None:
    if size > (total := total_memory()):
        raise InputError(f"{what} needs {size / 1e9:,.1f} GB, more than this machine's {total / 1e9:,.1f} GB of memory")
