"""Making updates. The last may go on beside the caller, and only the `Updater` knows whether one is running."""

import math
from typing import Any

import numpy as np

from ddpg.config.frozen import AgentSettings
from ddpg.errors import DivergenceError
from ddpg.learning.learner import Learner, Losses, as_floats
from ddpg.replay.source import BatchSource


class Updater:
    def __init__(self, learner: Learner, batches: BatchSource, settings: AgentSettings, seed: int) -> None:
        self.learner, self.batches, self.settings = learner, batches, settings
        self.generator = np.random.default_rng(seed)  # of the noise on target actions
        self.count = 0
        self._is_running = False
        self._losses: list[Losses[Any]] = []

    def start(self, total: int) -> None:
        """Make updates until there have been `total`. Call `join` before using the networks or the replay."""
        while self.count < total:
            if self.batches.settings.prioritized:  # a draw depends on the errors of the update before
                self.join()
            batch = self.batches.sample()
            shape, smoothed = batch.action.shape, self.settings.target_noise
            noise = self.generator.standard_normal(shape, np.float32) if smoothed else np.zeros(shape, np.float32)
            self.join()
            self.count, self._is_running = self.count + 1, True  # first, so that a Ctrl-C cannot hide an update
            self.learner.start(batch, noise, self.count % self.settings.actor_delay == 0)

    def join(self) -> None:
        if self._is_running:
            self._losses += self.learner.finish(self.count % self.settings.actor_delay == 0)
            if self.batches.settings.prioritized:
                self.batches.prioritize(self.learner.errors())
            self._is_running = False

    def take_losses(self, step: int) -> list[Losses[float]]:
        """Those of the updates that were joined since the last call. Raises if one has diverged."""
        losses, self._losses = as_floats(self._losses), []
        for report in losses:
            if not math.isfinite(report.critic_loss + (report.actor_loss or 0.0)):
                field = "actor_loss" if math.isfinite(report.critic_loss) else "critic_loss"
                raise DivergenceError(
                    f"step {step}: {field} is {getattr(report, field)}; training has diverged. "
                    "Lower the learning rates, set agent.max_grad_norm, or scale the rewards down."
                )
        return losses

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.count, "generator": self.generator.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count, self.generator.bit_generator.state = state["updates"], state["generator"]
