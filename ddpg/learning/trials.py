"""Trying the update and acting on scratch copies, so that a run's own networks and generators never notice."""

import copy
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ddpg.common.team import Team, Window
from ddpg.compiler import CannotCompile, Executable, compile_graph, trace
from ddpg.compiler.checking import first_difference
from ddpg.compiler.program import Program
from ddpg.compiler.python_state import Watch
from ddpg.errors import summarize
from ddpg.learning.trainable import Trainable
from ddpg.replay import Batch

Subject = TypeVar("Subject")
_EDITABLE = (Path(__file__).with_name("update.py"), Path(__file__).parents[1] / "networks")
_TRIES = 3  # rounding can put a unit on either side of ReLU's corner, so one unlucky batch is no verdict


class Function(NamedTuple):
    """Something to compile, on its own tensors."""

    call: Callable[[], Any]
    shared: dict[str, Tensor]  # by what a message calls them
    batched: list[Tensor]
    samples: int

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.shared.values(), *self.batched]


def new_watch() -> Watch:
    return Watch(_EDITABLE)


def by_storage(named: Iterable[tuple[str, Any]]) -> dict[str, Tensor]:
    """One tensor for each storage."""
    first = {
        x.untyped_storage().data_ptr(): (name, x) for name, x in [*named][::-1] if isinstance(x, Tensor) and x.numel()
    }
    return dict([*first.values()][::-1])


def scratch_copy(subject: Subject, parts: Sequence[Trainable], generator: np.random.Generator) -> Subject:
    """With its `parts` moved off their first values, at which many mistakes would not show."""
    try:
        subject, parts = copy.deepcopy((subject, parts))
    except Exception as error:
        raise CannotCompile(f"it keeps something that cannot be copied for a trial ({summarize(error):.100})") from None
    for part in parts:
        part.reattach()
        for weights in (part.weights, part.target_weights):
            weights += torch.from_numpy(generator.standard_normal(len(weights), np.float32) / 20).to(weights.device)
        part.statistics.copy_(torch.from_numpy(generator.uniform(0.5, 2, len(part.statistics))))
        part.moments[0], part.moments[1], part.steps[0] = 0, 1e-2, 100  # a first step would magnify rounding
    return subject


def checked_program(function: Function, refill: Callable[[], None], watch: Watch) -> Program:
    """Compiled from a scratch `function`, and found to do what eager torch does. `refill` gives it new inputs."""
    try:
        with torch.random.fork_rng(devices=[]):
            refill()
            with watch.watching():
                graph = trace(function.call, list(function.shared.values()), function.batched, function.samples)
            compiled = Executable(program := compile_graph(graph), function.tensors)
            for _ in range(_TRIES):
                refill()
                if (differing := first_difference(function.call, compiled, function.tensors)) is None:
                    return program
    except CannotCompile:
        raise
    except Exception as error:  # if the fault is the user's, running eagerly will say so
        raise CannotCompile(f"tracing it failed with {summarize(error):.200}") from None
    name = [*function.shared, *["a result"] * len(function.batched)][differing or 0]
    raise CannotCompile(f"compiled code and eager torch disagree on {name}")


def tensors_of(name: str, module: nn.Module) -> Iterable[tuple[str, Tensor]]:
    return ((f"{name} {key}", tensor) for key, tensor in module.state_dict().items())


def randomize(batch: Batch[Any], team: Team, generator: np.random.Generator) -> Batch[np.ndarray]:
    """Fill it with arbitrary experience, whose errors are large enough to tell one loss from another."""
    for seen in (batch.observation, batch.next_observation):
        if isinstance(seen, Window):
            seen.previous_action[:] = generator.uniform(-1, 1, seen.previous_action.shape)
            seen.shift[:] = generator.integers(seen.reach + 1, size=seen.shift.shape)
            seen = seen.observation
        seen[:] = generator.normal(0.5, 2, seen.shape)
    batch.reward[:] = generator.normal(0.5, 10, batch.reward.shape)
    batch.action[:] = generator.uniform(-1, 1, batch.action.shape)
    is_plain = team.solo and not isinstance(batch.observation, Window)
    batch.present[:] = is_plain or generator.random(batch.present.shape) < 0.8
    batch.next_present[:] = batch.present * (generator.random(batch.present.shape) < 0.8)
    batch.discount[:] = batch.next_present * generator.uniform(0.8, 1, batch.discount.shape)
    return batch
