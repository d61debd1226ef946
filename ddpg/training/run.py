"""A run's parts, and what the loop has them do: report, evaluate and save."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.agent.team_agent import TeamAgent
from ddpg.envs.sampler import Rollout
from ddpg.networks.blueprint import KINDS
from ddpg.playing.evaluation import success_rate
from ddpg.playing.policy import play
from ddpg.runs.checkpoints import Checkpoints
from ddpg.runs.metrics import AGENT_PREFIX, Metrics, Row
from ddpg.runs.resume_store import ResumeStore
from ddpg.training.feeds import Ended
from ddpg.training.history import Clock, History
from ddpg.training.results import Callback, Progress, TrainResult
from ddpg.training.signals import StopRequest
from ddpg.training.sources import Sources
from ddpg.training.torch_state import get_torch_generators, set_torch_generators

log = logging.getLogger("ddpg")

SAVE_EVERY_SECONDS = 20.0
SAVE_EVERY_BYTES = 4_000_000  # of new replay rows, which keeps any one save short
_PARTS = ("agent", "history", "clock", "checkpoints", "metrics")


class Run:
    """`setup` is stored in every state: it holds what is needed to build the run again."""

    def __init__(self, agent: TeamAgent, sources: Sources, resume_store: ResumeStore, setup: dict[str, Any]) -> None:
        self.agent, self.feed, self.evaluation_sampler = agent, sources.feed_for(agent), sources.evaluation_sampler
        self.sampler = sources.sampler if sources.is_live else None
        self.resume_store, self.setup, self.config = resume_store, setup, agent.config
        self.folder: Path = resume_store.folder.parent
        self.history, self.clock = History([policy.role for policy in agent.policies]), Clock()
        self.checkpoints = Checkpoints(self.folder, agent.policies, self.config.checkpoint.keep)
        self.metrics = Metrics(self.folder, () if agent.team.solo else agent.team.agents)
        self.row_listeners: list[Callable[[Row], None]] = [self.metrics.add]
        self.episode_listeners: list[Callable[[int, Rollout], None]] = []
        self._evaluation_player: Any = self.evaluation_sampler and agent.new_player()
        self.stop = StopRequest()
        self._saved_at = time.monotonic()

    def report(self, ended: Ended) -> None:
        """Write a row of metrics for each episode that has ended."""
        if self.agent.updater.count and not self.clock.first_update:
            self.clock.note_first_update(self.agent.steps)
        for rollout in ended:
            if rollout:
                self._end_episode(rollout)
            else:
                self._write_row(self.agent.updater.take_means())

    def _end_episode(self, rollout: Rollout) -> None:
        history, team = self.history, self.agent.team
        history.add_episode(rollout)
        for listener in self.episode_listeners:
            listener(len(history.scores), rollout)
        row: Row = {"score": rollout.score, "episode_steps": rollout.steps, "success": rollout.success}
        if not team.solo:
            row |= {AGENT_PREFIX + name: value for name, value in zip(team.agents, rollout.returns, strict=True)}
        self._write_row(row | self.agent.updater.take_means() | {"noise_sigma": self.agent.sigma})
        every = self.config.checkpoint.every_episodes
        if every and len(history.scores) % every == 0:
            self._checkpoint()

    def _checkpoint(self) -> None:
        self.agent.check_weights()
        self.checkpoints.save_episode(self.history.scores, self.history.policy_scores)

    def call_back(self, callback: Callback, ended: Ended) -> bool:
        """Returns whether the callback asks to stop."""
        last, episodes = len(self.history.scores), sum(map(bool, ended))
        try:
            answers = [callback(self.progress(n)) for n in range(last - episodes + 1, last + 1) or [last]]
        except BaseException:
            self.save()
            raise
        return any(answer is True or answer is np.True_ for answer in answers)

    def evaluate_if_due(self) -> None:
        every = self.config.evaluation.every_steps
        if every and self.agent.steps // every > self.history.evaluation_step // every:
            self._evaluate()

    def _evaluate(self) -> None:
        """On the same episodes every time. If a signal cuts it short, it is still due after a resume."""
        if not (sampler := self.evaluation_sampler):
            return
        rollouts, player = [], self._evaluation_player
        sampler.count_anew(f"step {self.agent.steps}, evaluation step")
        with self.clock.running(False):
            for episode in range(self.config.evaluation.episodes):
                for _ in play(sampler, player, episode):
                    if self.stop.signal_number:
                        return
                rollouts.append(sampler.rollouts[0])
            returns = [rollout.score for rollout in rollouts]
            mean = float(np.mean(returns))
            if self.history.add_evaluation(self.agent.steps, mean):
                self.agent.check_weights()
                self.checkpoints.save_best()
            row: Row = {"evaluation_return": mean, "evaluation_std": float(np.std(returns))}
            self._write_row(row | {"evaluation_success_rate": success_rate(rollouts)})

    def _write_row(self, row: Row) -> None:
        counts: Row = {
            "step": self.agent.steps,
            "episode": len(self.history.scores),
            "updates": self.agent.updater.count,
        }
        for listener in self.row_listeners:
            listener(counts | row | {"seconds": round(self.clock.seconds, 3)})

    def fraction_done(self) -> float:
        limits = self.config.training
        done = (self.agent.steps, len(self.history.scores), self.clock.seconds / 60)
        pairs = zip(done, (limits.steps, limits.episodes, limits.minutes), strict=True)
        return max(count / limit if count < limit else 1.0 for count, limit in pairs if limit is not None)

    def reached_target(self) -> bool:
        target, best = self.config.training.target_return, self.history.best_return
        return target is not None and best is not None and best >= target

    def is_finished(self) -> bool:
        limits = self.config.training
        return (
            (limits.steps is not None and self.agent.steps >= limits.steps)
            or (limits.episodes is not None and len(self.history.scores) >= limits.episodes)
            or (limits.minutes is not None and self.clock.seconds / 60 >= limits.minutes)
            or self.reached_target()
        )

    def progress(self, episode: int | None = None) -> Progress:
        history, steps = self.history, self.agent.steps
        episode = len(history.scores) if episode is None else episode
        counts = (steps, episode, self.agent.updater.count)
        scores = (history.scores[episode - 1] if episode else None, history.recent_score)
        returns = (history.evaluation_return, history.best_return)
        pace = (self.clock.seconds, self.clock.steps_per_second(steps), self.fraction_done())
        return Progress(self.folder, *counts, *scores, *returns, *pace, self.metrics.newest)

    def result(self) -> TrainResult:
        now = {name: value for name, value in vars(self.progress()).items() if name in TrainResult.__annotations__}
        files: dict[str, Any] = {
            f"{which}_{kind}": self.checkpoints.path(kind, which) for which in ("best", "last") for kind in KINDS
        }
        return TrainResult(**now, backend=self.agent.learner.name, **files)

    def conclude(self) -> None:
        """The last checkpoint and evaluation. They are not saved, so that an extended run equals a longer one."""
        episodes = len(self.history.scores)
        if episodes and episodes not in self.checkpoints.episodes:
            self._checkpoint()
        if self.history.evaluation_step < self.agent.steps:
            self._evaluate()

    def save_if_due(self) -> None:
        is_late = time.monotonic() - self._saved_at >= SAVE_EVERY_SECONDS
        if is_late or self.resume_store.unsaved_bytes(self.agent.replay) >= SAVE_EVERY_BYTES:
            self.save()

    def save(self) -> None:
        self.agent.check_weights()
        self.resume_store.save(self.state_dict(), self.agent.replay)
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
        self.resume_store.fill(self.agent.replay)
        for name in _PARTS:
            getattr(self, name).load_state_dict(state[name])
        if not self.evaluation_sampler:  # evaluation has been turned off, so from here the newest weights are the best
            self.history.forget_best()
            self.checkpoints.forget_best()
        if lost := self.sampler and self.sampler.load_state_dict(state["sampler"]):
            log.warning(
                "The environment could not be restored: from the same seed and actions it did not repeat "
                "itself. Going on from a fresh episode with everything else intact, so the run will not "
                "be bit-identical to an unbroken one."
            )
            for env in lost:
                self.agent.begin_episode(env)
        set_torch_generators(self.agent.device, state["torch"])
