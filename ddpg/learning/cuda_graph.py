"""The torch learner's update as a CUDA graph: one launch in place of some hundred."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg.errors import RunError, summarize
from ddpg.learning.actor_critic import ActorCritic
from ddpg.learning.learner import Losses
from ddpg.learning.update import TorchLearner
from ddpg.replay import Batch

PLAIN_UPDATES = 3  # torch asks for a few before a capture, in which its libraries set themselves up


class Graph(NamedTuple):
    """A captured update, and the tensors that each replay writes its findings to."""

    replay: Callable[[], None]
    losses: list[Losses[Tensor]]
    sample_errors: dict[ActorCritic, Tensor]


class GraphLearner:
    """Has a graph for updates with the actor, and one for those without. Both read the same input tensors."""

    name = "torch"

    def __init__(self, learner: TorchLearner) -> None:
        self.learner, self.inputs = learner, list[Tensor]()
        self.graphs: dict[bool, Graph] = {}
        self.plain_updates = Counter[bool]()
        self.finish, self.errors = learner.finish, learner.errors
        self.act, self.observe = learner.act, learner.observe

    def start(self, batch: Batch[Any], noise: np.ndarray, with_actor: bool) -> None:
        learner, given = self.learner, [torch.as_tensor(array) for array in (*batch, noise)]
        self.inputs = self.inputs or [torch.empty_like(tensor, device=learner.device) for tensor in given]
        for own, tensor in zip(self.inputs, given, strict=True):
            own.copy_(tensor, non_blocking=True)

        def work() -> None:
            learner.start(Batch(*self.inputs[:-1]), self.inputs[-1], with_actor)

        if self.plain_updates[with_actor] < PLAIN_UPDATES:
            self.plain_updates[with_actor] += 1
            run_on_side_stream(work, learner.device)
            return
        if with_actor not in self.graphs:
            replay = capture(work, learner.device)
            self.graphs[with_actor] = Graph(replay, learner.losses, dict(learner.sample_errors))
        graph = self.graphs[with_actor]
        graph.replay()
        learner.losses = [Losses(*(value.clone() for value in one if value is not None)) for one in graph.losses]
        learner.sample_errors.update(graph.sample_errors)


def run_on_side_stream(work: Callable[[], None], device: torch.device) -> None:
    side, main = torch.cuda.Stream(device), torch.cuda.current_stream(device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        work()
    main.wait_stream(side)


def capture(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Record what `work` asks of the GPU, without doing it. Returns the function that does it."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream(device)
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
