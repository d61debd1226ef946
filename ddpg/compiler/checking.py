"""Holding compiled code to eager torch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_TOLERANCE = 1e-3  # of the size of what a run changes
_ROUNDING = 1e-6  # of the size of what it changes it in


def first_difference(
    eager: Callable[[], object], compiled: Callable[[], object], tensors: Sequence[Tensor]
) -> int | None:
    """Run both from the same state and random numbers. Returns the number of a tensor that they leave differently."""
    before, generator, results = [tensor.detach().clone() for tensor in tensors], torch.get_rng_state(), []
    for run in (eager, compiled):
        torch.set_rng_state(generator)
        for tensor, start in zip(tensors, before, strict=True):
            tensor.detach().copy_(start)
        run()
        results.append([tensor.detach().to(torch.float64, copy=True) for tensor in tensors])
    for number, (start, expected, found) in enumerate(zip(before, *results, strict=True)):
        finite = expected.isfinite()
        allowed = (
            _TOLERANCE * (expected - start.double())[finite].nan_to_num(0, 0, 0).norm()
            + _ROUNDING * expected[finite].norm()
        )
        is_alike = torch.allclose(found[~finite], expected[~finite], equal_nan=True)
        if not (is_alike and (found - expected)[finite].norm() <= allowed + 1e-30):
            return number
    return None
