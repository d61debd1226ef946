"""The torch learner's update as a CUDA graph: one launch in place of some hundred."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ddpg.compiler.snapshot import Snapshot
from ddpg.errors import RunError, summarize
from ddpg.learning.attributes import snapshot_of
from ddpg.learning.learner import TorchLearner
from ddpg.learning.team_update import TeamUpdate
from ddpg.replay import Batch

PLAIN_UPDATES = 3  # torch asks for a few before a capture, in which its libraries set themselves up
_LOOK_EVERY = 256  # updates, at the Python values that the graphs took for constants


class GraphLearner(TorchLearner):
    """Replays a graph for each variant of the update, such as that with the actor's step. All read the same inputs."""

    def __init__(self, update: TeamUpdate) -> None:
        super().__init__(update)
        self.inputs = list[Tensor]()
        self.graphs: dict[int, tuple[Callable[[], None], Tensor | None]] = {}  # each with the errors that it writes
        self.plain_updates = Counter[int]()
        self._snapshot: Snapshot | None = None  # of the user's objects, as they were captured
        self._until_look = _LOOK_EVERY

    def look_again(self) -> None:
        self._until_look = 0

    def start(self, batch: Batch[Any], noise: Any, number: int) -> None:
        self._until_look -= 1
        if self._until_look < 0 or self.update.variant_of(number) not in self.graphs:
            self._drop_stale_graphs()
        variant = self.update.variant_of(number)
        given = [torch.as_tensor(array) for array in (*batch, noise)]
        self.inputs = self.inputs or [torch.empty_like(tensor, device=self.device) for tensor in given]
        for own, tensor in zip(self.inputs, given, strict=True):
            own.copy_(tensor, non_blocking=True)
        work = partial(super().start, Batch(*self.inputs[:-1]), self.inputs[-1], variant)
        if self.plain_updates[variant] < PLAIN_UPDATES:
            self.plain_updates[variant] += 1
            run_on_side_stream(work, self.device)
            return
        if variant not in self.graphs:
            self.graphs[variant] = capture(work, self.device), self._errors
            self._snapshot = snapshot_of({"self": self.update.updates}) if self.update.has_own_code else None
        replay, self._errors = self.graphs[variant]
        replay()

    def _drop_stale_graphs(self) -> None:
        """A graph holds the Python values that it met. If a callback has changed one, they are captured anew."""
        self._until_look = _LOOK_EVERY
        if not self._snapshot:
            return
        live = {key for key, (_, tensor) in self._snapshot.tensors.items() if tensor.device.type == self.device.type}
        if next(self._snapshot.changes(live), None):
            self.graphs.clear()
            self.plain_updates.clear()
            self._snapshot = None


def run_on_side_stream(work: Callable[[], None], device: torch.device) -> None:
    side = torch.cuda.Stream(device)
    main = torch.cuda.current_stream(device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        work()
    main.wait_stream(side)


def capture(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Record what `work` asks of the GPU, without doing it. Returns the function that does it."""
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.current_stream(device)
    try:
        with torch.cuda.device(device), torch.cuda.graph(graph, stream=torch.cuda.Stream(device)):
            work()
    except RuntimeError as error:
        torch.cuda.set_stream(stream)  # a spoilt capture fails again as it ends, before torch has put this back
        cause = error.__context__ or error
        raise RunError(
            f"the update cannot be captured as a CUDA graph ({summarize(cause)}); resume with cuda_graph=false"
        ) from error
    return graph.replay
