"""The kind of batch that a config asks for, from the sources that it names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg.config import Config
from ddpg.replay.batches import Batch, Batcher
from ddpg.replay.buffer import single_step
from ddpg.replay.hindsight import Goals, relabelled
from ddpg.replay.shifting import shift_images
from ddpg.replay.store import Replay
from ddpg.team import Team


class Server:
    def __init__(self, replay: Replay, config: Config, goals: Goals | None, seed: int) -> None:
        self.batcher = Batcher(replay, config.agent.n_step, config.agent.gamma)
        self.config, self.goals, self.team = config, goals, replay.team
        self.generator = np.random.default_rng(seed)

    def compile(self) -> None:
        """Run the kernels once on a scratch replay, so that the first real step does not wait for them."""
        scratch = Replay(Team.of_one(1, 1), size=2)
        scratch.add(single_step(scratch.team, 0, 0, 0, 0, False, False))
        Batcher(scratch, 1, 1).transitions(rows := scratch.draw(1))
        scratch.observations(rows)
        if self.goals or self.config.model.memory != "none":
            scratch.extent(rows)

    def sample(self, shares: Sequence[float]) -> Batch[np.ndarray]:
        """`shares` weigh the live steps and then each recording."""
        config, settings = self.config, self.config.replay
        rows = self.batcher.draw(config.agent.batch_size, shares)
        if config.model.memory != "none":
            batch = self.batcher.sequences(rows, settings.sequence_steps, settings.burn_in_steps, self.generator)
            pictures = [batch.observation.observation]
        elif self.goals:
            batch = relabelled(self.batcher, self.goals, rows, settings.hindsight == "final", self.generator)
            pictures = [batch.observation, batch.next_observation]
        else:
            batch = self.batcher.transitions(rows)
            pictures = [batch.observation, batch.next_observation]
        for observation in pictures if self.team.images else ():
            shift_images(observation, self.team, self.generator)
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"generator": self.generator.bit_generator.state, "goals": self.goals and self.goals.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]
        if self.goals:
            self.goals.load_state_dict(state["goals"])
