"""Trying the update and acting before they are compiled.

A trial runs the very objects that `backend: torch` would, on arbitrary weights and batches. A snapshot then puts
everything back, so that the run never notices.
"""

import contextlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddpg.common.team import Team, Window
from ddpg.compiler import CannotCompile, Executable, compile_graph, trace
from ddpg.compiler.checking import first_difference
from ddpg.compiler.program import Program
from ddpg.compiler.python_state import Watch
from ddpg.compiler.snapshot import Snapshot, keeping_generators, storage_key, whole_storage
from ddpg.errors import summarize
from ddpg.learning.adam import Adam
from ddpg.learning.attributes import snapshot_of
from ddpg.learning.extras import Learned
from ddpg.learning.stored_values import LABELS
from ddpg.learning.trainable import Trainable
from ddpg.replay import Batch

_EDITABLE = (Path(__file__).with_name("update.py"), Path(__file__).parents[1] / "networks")
_TRIES = 3  # rounding can put a unit on either side of ReLU's corner, so one unlucky batch is no verdict
_TRIALS_KEPT = 256


class Function(NamedTuple):
    """Something to compile, with all that it works on."""

    variants: list[Callable[[], None]]  # each becomes a program, and they may run in this order
    objects: dict[str, object]  # from which its Python state can be reached, by what a message calls them
    shared: list[tuple[str, Tensor]]  # the tensors that may change between calls, likewise
    batched: list[Tensor]  # those that hold sample after sample
    samples: int
    refill: Callable[[np.random.Generator], None]  # gives it arbitrary inputs
    parts: Sequence[Trainable]
    learned: Sequence[Learned]
    description: str | None  # of all that its programs depend on besides our code; None if it runs a user's code

    def call_all(self) -> None:
        for variant in self.variants:
            variant()


class Compiled(NamedTuple):
    """Programs that have passed their trial, and the tensors that they run on."""

    programs: list[Program]
    tensors: list[Tensor]


class _Passed(NamedTuple):
    programs: list[Program]
    code: list[object]  # kept, so that the ids in its key are not used again


_passed: dict[tuple[object, ...], _Passed] = {}


def new_watch() -> Watch:
    return Watch(_EDITABLE)


def compile_checked(function: Function, watch: Watch, live: Collection[int] = ()) -> Compiled:
    """Compile each variant, and hold it to eager torch. `live` are storages that other compiled code writes to.

    Our own code is tried once in a process for each description. A user's is tried every time.
    """
    shared = _by_storage(function.shared)
    code = _our_code()
    key = (function.description, function.samples, *(tensor.shape for tensor in function.batched), *map(id, code))
    if key in _passed:
        return Compiled(_passed[key].programs, [*shared.values(), *function.batched])
    try:
        if function.description is None:
            shared = _by_storage([*function.shared, *_other_changing_tensors(function, live)])
        programs = [_checked_program(function, variant, shared, watch) for variant in function.variants]
    except CannotCompile:
        raise
    except Exception as error:  # if the fault is the user's, running eagerly will say so
        raise CannotCompile(f"tracing it failed with {summarize(error):.200}") from None
    if function.description is not None and not watch.saw_users_code:
        _passed[key] = _Passed(programs, code)
        if len(_passed) > _TRIALS_KEPT:
            del _passed[next(iter(_passed))]
    return Compiled(programs, [*shared.values(), *function.batched])


@contextlib.contextmanager
def trial(function: Function) -> Iterator[Snapshot]:
    """Within it the function may be called at will, on arbitrary weights and inputs. Gives the state before."""
    tensors = [(part.weights, part.target_weights, part.statistics, part.adam) for part in function.parts]
    snapshot = snapshot_of(function.objects | {"a tensor": [function.shared, function.batched, tensors]})
    if snapshot.irreversible:
        raise CannotCompile(f"{snapshot.irreversible} has a state that could not be put back after a trial")
    generator = np.random.default_rng(0)
    try:
        with keeping_generators(function.parts[0].weights.device):
            for part in function.parts:
                _disturb(part.adam, [part.weights, part.target_weights], generator)
                part.statistics.copy_(torch.from_numpy(generator.uniform(0.5, 2, len(part.statistics))))
            for learned in function.learned:
                _disturb(learned.adam, [learned.flat.values], generator)
            function.refill(generator)
            yield snapshot
    finally:
        snapshot.restore()


def require_steady(snapshot: Snapshot, live: Collection[int]) -> None:
    """Raise if anything has changed but the numbers in the `live` storages."""
    for name in snapshot.changes(live):
        raise CannotCompile(f"{name} changes in Python, which compiled code would not repeat")


def side_effect(function: Function, live: Collection[int]) -> str | None:
    """The name of something that the function changes, besides its own inputs and the `live` storages."""
    with contextlib.suppress(Exception), trial(function) as snapshot:  # a real failure shows when it runs eagerly
        expected = {*live, *snapshot.written_storages(), *map(storage_key, function.batched)}
        function.call_all()
        return next(snapshot.changes(expected), None)
    return None


def _other_changing_tensors(function: Function, live: Collection[int]) -> list[tuple[str, Tensor]]:
    """The tensors in a user's lists, objects and closures that are no constants."""
    reached = snapshot_of(function.objects).tensors
    changing = set(live)
    with trial(function) as snapshot:
        versions = {key: tensor._version for key, (_, tensor) in reached.items()}
        function.call_all()
        changing.update(snapshot.written_storages())
        changing.update(key for key, (_, tensor) in reached.items() if tensor._version != versions[key])
    return [named for key, named in reached.items() if key in changing]


def _checked_program(function: Function, call: Callable[[], None], shared: dict[str, Tensor], watch: Watch) -> Program:
    tensors = [*shared.values(), *function.batched]
    names = [*shared, *["a result"] * len(function.batched), "the random numbers"]
    generator = np.random.default_rng(1)
    with trial(function) as snapshot:
        live = {*snapshot.written_storages(), *map(storage_key, tensors)}
        with watch.watching():
            graph = trace(call, [*shared.values()], function.batched, function.samples)
        require_steady(snapshot, live)
        program = compile_graph(graph)
        compiled = Executable(program, tensors)
        for _ in range(_TRIES):
            function.refill(generator)
            differing = first_difference(call, compiled, tensors)
            require_steady(snapshot, live)
            if differing is None:
                return program
    raise CannotCompile(f"compiled code and eager torch disagree on {names[differing or 0]}")


def _by_storage(named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Each storage as a flat tensor, by the name of the first tensor on it."""
    found: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in named:
        if tensor.numel() and storage_key(tensor) not in found:
            found[storage_key(tensor)] = (name, whole_storage(tensor, tensor.dtype))
    flat: dict[str, Tensor] = {}
    for name, tensor in found.values():
        flat[f"{name} ({len(flat)})" if name in flat else name] = tensor  # the items of a list have one name
    return flat


def _disturb(adam: Adam, buffers: list[Tensor], generator: np.random.Generator) -> None:
    """Move weights off their first values, at which many mistakes would not show."""
    for weights in buffers:
        weights += torch.from_numpy(generator.standard_normal(len(weights), np.float32) / 20).to(weights.device)
    # A first step of Adam would magnify rounding.
    adam.moments[0] = 0
    adam.moments[1] = 1e-2
    adam.steps[0] = 100


def _our_code() -> list[object]:
    """All that the modules of the update and the networks define, since a notebook may replace any of it."""
    modules = [one for name, one in [*sys.modules.items()] if name.startswith(("ddpg.learning.", "ddpg.networks."))]
    members = [member for module in modules for name, member in vars(module).items() if not name.startswith("__")]
    classes = [member for member in members if isinstance(member, type)]
    members += [member for kind in classes for name, member in vars(kind).items() if name != "__slotnames__"]
    members += [
        *nn.modules.module._global_forward_hooks.values(),
        *nn.modules.module._global_forward_pre_hooks.values(),
    ]
    return members + [member.__code__ for member in members if isinstance(member, FunctionType)]


def describe_network(network: nn.Module) -> str:
    """Its layers, with their settings, modes and hooks, and the shapes of their parameters."""
    layers = []
    for layer in network.modules():
        names = [name for name in vars(layer) if not name.startswith("_") or name.endswith("hooks")]
        layers.append((type(layer), {name: vars(layer)[name] for name in names if name not in LABELS}))
    parameters = [(one.shape, one.requires_grad, one._backward_hooks) for one in network.parameters()]
    return repr((layers, parameters, [(name, buffer.shape) for name, buffer in network.named_buffers()]))


def tensors_of(name: str, module: nn.Module) -> list[tuple[str, Tensor]]:
    """A module's parameters and stored buffers, with their names."""
    return [(f"{name} {key}", value) for key, value in module.state_dict().items() if isinstance(value, Tensor)]


def randomize(batch: Batch[Any], team: Team, generator: np.random.Generator) -> Batch[np.ndarray]:
    """Fill a batch with arbitrary experience, whose errors are large enough to tell one loss from another."""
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
