"""The training loop."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.envs.sampler import Rollout
from ddpg.errors import Interrupted
from ddpg.evaluation import success_rate
from ddpg.experiment.checkpoints import Checkpoints
from ddpg.experiment.metrics import AGENT_PREFIX, Metrics, Row
from ddpg.experiment.vault import Vault
from ddpg.playing import play
from ddpg.team_agent import TeamAgent
from ddpg.training.assembly import Assembly
from ddpg.training.feeds import Feed
from ddpg.training.history import Clock, History
from ddpg.training.records import Callback, Progress, TrainResult
from ddpg.training.signals import StopRequest
from ddpg.training.torch_state import get_torch_generators, set_torch_generators

log = logging.getLogger("ddpg")

SAVE_EVERY_SECONDS = 20.0
SAVE_EVERY_BYTES = 4_000_000  # of new replay rows, which keeps any one save short
WATCH_EVERY_SECONDS = 0.1
_PARTS = ("agent", "history", "clock", "checkpoints", "metrics")


class Run:
    """Drives an agent and its environments, and reports to the run's folder and to whoever listens.

    `setup` is stored in every state: it holds what is needed to build the run again.
    """

    def __init__(self, agent: TeamAgent, feed: Feed, parts: Assembly, vault: Vault, setup: dict[str, Any]) -> None:
        self.agent, self.feed, self.examiner = agent, feed, parts.examiner
        self.sampler = parts.sampler if parts.is_live else None
        self.vault, self.setup, self.config = vault, setup, agent.config
        self.folder: Path = vault.folder.parent
        self.history, self.clock = History([policy.role for policy in agent.policies]), Clock()
        self.checkpoints = Checkpoints(self.folder, agent.policies, self.config.checkpoint.keep)
        self.metrics = Metrics(self.folder, () if agent.team.solo else agent.team.agents)
        self.row_listeners: list[Callable[[Row], None]] = [self.metrics.add]
        self.episode_listeners: list[Callable[[int, Rollout], None]] = []
        self.stop = StopRequest()
        self._saved_at = self._watched_at = time.monotonic()

    def train(self, callback: Callback | None = None, watch: Callable[[Progress], None] | None = None) -> None:
        """Train to the first limit. `watch` is called several times a second."""
        with self.clock.running():
            stopped = False
            while True:
                if self._evaluation_is_due():
                    self._evaluate()
                if stopped or self.stop.signal_number or self.is_finished():
                    break
                ended = self._step()
                if callback and ended:
                    stopped = self._call_back(callback, ended)
                self._keep_up(watch)
            self.save()
        # What follows is left out of the saved state, so that an extended run equals a longer one.
        episodes = len(self.history.scores)
        if episodes and episodes not in self.checkpoints.episodes:
            self._checkpoint()
        if self.examiner and self.history.evaluation_step < self.agent.steps:
            self._evaluate()
        if watch:
            watch(self.progress())
        if self.stop.signal_number:
            raise Interrupted(self.stop.signal_number, self.folder)

    def _step(self) -> list[int]:
        """New experience, and the updates that are due. Returns the episode count after each row of metrics."""
        agent, history, counts = self.agent, self.history, []
        ended = self.feed.advance()
        history.add_losses(agent.learn())
        if agent.updates and not self.clock.first_update:
            self.clock.first_update = (agent.steps, self.clock.seconds)
        for rollout in ended:
            if rollout:
                self._end_episode(rollout)
            else:
                self._report(history.take_losses())
            counts.append(len(history.scores))
        return counts

    def _end_episode(self, rollout: Rollout) -> None:
        history, team = self.history, self.agent.team
        history.add_episode(rollout)
        for listener in self.episode_listeners:
            listener(len(history.scores), rollout)
        row: Row = {"score": rollout.score, "episode_steps": rollout.steps, "success": rollout.success}
        if not team.solo:
            row |= {AGENT_PREFIX + name: value for name, value in zip(team.agents, rollout.returns, strict=True)}
        self._report(row | history.take_losses() | {"noise_sigma": self.agent.sigma})
        every = self.config.checkpoint.every_episodes
        if every and len(history.scores) % every == 0:
            self._checkpoint()

    def _checkpoint(self) -> None:
        self.agent.check_weights()
        self.checkpoints.save_episode(self.history.scores, self.history.policy_scores)

    def _call_back(self, callback: Callback, ended: list[int]) -> bool:
        try:
            answers = [callback(self.progress(episode)) for episode in ended]
        except BaseException:
            self.save()
            raise
        return any(answer is True or answer is np.True_ for answer in answers)

    def _keep_up(self, watch: Callable[[Progress], None] | None) -> None:
        now = time.monotonic()
        unsaved = self.vault.unsaved_bytes(self.agent.replay)
        if now - self._saved_at >= SAVE_EVERY_SECONDS or unsaved >= SAVE_EVERY_BYTES:
            self.save()
        if watch and now - self._watched_at >= WATCH_EVERY_SECONDS:
            self._watched_at = now
            watch(self.progress())

    def _evaluation_is_due(self) -> bool:
        every = self.config.evaluation.every_steps
        return every > 0 and self.agent.steps // every > self.history.evaluation_step // every

    def _evaluate(self) -> None:
        """On the same episodes every time. If a signal cuts it short, it is still due after a resume."""
        assert self.examiner
        rollouts, player = [], self.agent.new_player()
        self.examiner.steps, self.examiner.activity = 0, f"step {self.agent.steps}, evaluation step"
        with self.clock.running(False):
            for episode in range(self.config.evaluation.episodes):
                for _ in play(self.examiner, player, episode):
                    if self.stop.signal_number:
                        return
                rollouts.append(self.examiner.rollouts[0])
            returns = [rollout.score for rollout in rollouts]
            mean = float(np.mean(returns))
            if self.history.add_evaluation(self.agent.steps, mean):
                self.agent.check_weights()
                self.checkpoints.save_best()
            row: Row = {"evaluation_return": mean, "evaluation_std": float(np.std(returns))}
            self._report(row | {"evaluation_success_rate": success_rate(rollouts)})

    def _report(self, row: Row) -> None:
        counts: Row = {
            "step": self.agent.steps,
            "episode": len(self.history.scores),
            "updates": self.agent.updates,
        }
        for listener in self.row_listeners:
            listener(counts | row | {"seconds": round(self.clock.seconds, 3)})

    def fraction_done(self) -> float:
        limits = self.config.training
        fraction = 0.0
        for done, limit in (
            (self.agent.steps, limits.steps),
            (len(self.history.scores), limits.episodes),
            (self.clock.seconds / 60, limits.minutes),
        ):
            if limit is not None:
                fraction = 1.0 if done >= limit else max(fraction, done / limit)
        return fraction

    def reached_target(self) -> bool:
        target, best = self.config.training.target_return, self.history.best_return
        return target is not None and best is not None and best >= target

    def is_finished(self) -> bool:
        return self.fraction_done() >= 1 or self.reached_target()

    def progress(self, episode: int | None = None) -> Progress:
        history, steps = self.history, self.agent.steps
        episode = len(history.scores) if episode is None else episode
        return Progress(
            self.folder,
            steps,
            episode,
            self.agent.updates,
            history.scores[episode - 1] if episode else None,
            history.recent_score,
            history.evaluation_return,
            history.best_return,
            self.clock.seconds,
            self.clock.steps_per_second(steps),
            self.fraction_done(),
        )

    def result(self) -> TrainResult:
        now = self.progress()
        files = [self.checkpoints.path(kind, which) for which in ("best", "last") for kind in ("actor", "critic")]
        return TrainResult(
            self.folder,
            now.steps,
            now.episodes,
            now.updates,
            now.train_seconds,
            now.steps_per_second,
            self.agent.learner.name,
            files[0],
            files[1],
            files[2],
            files[3],
            now.best_return,
        )

    def save(self) -> None:
        self.agent.check_weights()
        self.vault.save(self.state_dict(), self.agent.replay)
        self.checkpoints.save_last()
        self._saved_at = time.monotonic()

    def begin(self) -> None:
        """What a new run does in place of `load_state_dict`."""
        self.agent.observe_recordings()
        if self.sampler:
            for env in range(self.config.env.num_envs):
                self.sampler.begin(env)

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in _PARTS}
        parts["sampler"] = self.sampler and self.sampler.state_dict()
        return {"setup": self.setup, "torch": get_torch_generators(self.agent.device), **parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.vault.fill(self.agent.replay)
        for name in _PARTS:
            getattr(self, name).load_state_dict(state[name])
        if not self.examiner:  # evaluation has been turned off, so from here the newest weights are the best
            self.history.best_return, self.checkpoints.best = None, []
        if lost := self.sampler and self.sampler.load_state_dict(state["sampler"]):
            log.warning(
                "The environment could not be restored: from the same seed and actions it did not repeat "
                "itself. Going on from a fresh episode with everything else intact, so the run will not "
                "be bit-identical to an unbroken one."
            )
            for env in lost:
                self.agent.begin_episode(env)
        set_torch_generators(self.agent.device, state["torch"])
