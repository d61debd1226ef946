"""The agent behind every run: it explores, remembers and learns, for any team in any number of environments."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg.compiling import announcing_compilation
from ddpg.config import Config
from ddpg.errors import DivergenceError
from ddpg.exploration import make_exploration, scheduled_sigma
from ddpg.learning.acting import Player, make_player
from ddpg.learning.choice import choose_device, choose_learner, choose_threads
from ddpg.learning.policy import Losses, build_policies
from ddpg.replay import Replay
from ddpg.replay.hindsight import Goals
from ddpg.replay.serving import Server
from ddpg.replay.store import Rows
from ddpg.seeds import Stream, derive_seed
from ddpg.team import Role, Step

_FLOATS_AT_ONCE = 250_000
_PARTS = ("exploration", "player", "replay", "server")


class TeamAgent:
    """`shares` weigh the live steps and then each of the `recordings`, whose lists of episodes are used up."""

    def __init__(
        self,
        roles: Sequence[Role],
        config: Config,
        goals: Goals | None = None,
        recordings: Sequence[list[Rows]] = (),
        shares: Sequence[float] = (1.0,),
        is_live: bool = True,
        threads: int | None = None,
    ) -> None:
        self.config, self.team, self.goals = config, roles[0].team, goals
        self.device, self.shares, self.is_live = choose_device(config, self.team), shares, is_live
        seed, envs = config.seed, config.env.num_envs
        recorded_rows = sum(len(rows.status) for episodes in recordings for rows in episodes)
        lanes, replay_seed = envs if is_live else 0, derive_seed(seed, Stream.REPLAY)
        self.replay = Replay(
            self.team, config.replay.size, lanes, replay_seed, recorded_rows, config.replay.prioritized
        )
        for episodes in recordings:
            self.replay.add_recording(episodes)
        self.server = Server(self.replay, config, goals, derive_seed(seed, Stream.BATCHES), self.device)
        self.policies = build_policies(roles, config, self.device, derive_seed(seed, Stream.NETWORKS))
        with announcing_compilation():
            self.server.compile()
            self.learner = choose_learner(self.policies, config, threads or choose_threads(config, self.team).fused)
            exploration_seed = derive_seed(seed, Stream.EXPLORATION)
            self.exploration = make_exploration(config.noise, self.policies, envs, exploration_seed)
        self.player = self.new_player(envs)
        self.generator = np.random.default_rng(derive_seed(seed, Stream.TARGET_NOISE))
        self.steps = self.updates = 0
        self.offline_updates = 0  # those that no live step earned
        self.pretrained = False  # a pretrained actor also acts during the warm-up
        self._is_updating = False
        self._losses: list[Losses[float]] = []

    @property
    def sigma(self) -> float:
        return scheduled_sigma(self.config.noise, self.steps)

    def new_player(self, envs: int = 1) -> Player:
        """The current actors, with a memory of their own."""
        return make_player([(policy.view, policy.actor.local) for policy in self.policies], envs, self.learner.act)

    def explore(self, observation: np.ndarray) -> np.ndarray:
        """(env, joint observation) to (env, joint action), with noise."""
        if self.steps >= self.config.training.warmup_steps or self.pretrained:
            return self.exploration.action(self.player, observation, self.sigma)
        if self.config.model.memory != "none":  # the warm-up may end in this episode
            self.player.act(observation)
        return self.exploration.random_action()

    def remember(self, step: Step) -> None:
        self.finish_updates()
        self.player.took(step.action)
        self.replay.add(step)
        self.observe(step.observation, step.status)
        if self.goals:
            self.goals.notice(step.reward, step.status)
        self.steps += len(step.done)

    def observe(self, observation: np.ndarray, present: np.ndarray) -> None:
        if not self.config.agent.normalize_observations:
            return
        self.learner.observe(observation, present)
        if self.goals:  # relabelled goals need statistics too, and the real goal may never vary
            observation = observation.copy()
            observation[:, self.goals.desired] = observation[:, self.goals.achieved]
            self.learner.observe(observation, present)

    def observe_recordings(self) -> None:
        """Take the statistics of the recorded steps; call it once, when a run begins."""
        at_once = max(1, _FLOATS_AT_ONCE // self.team.observation_size)
        for recording in self.replay.recordings:
            for start in recording[::at_once]:
                rows = np.arange(start, min(start + at_once, recording.stop))
                rows = rows[self.replay.status[rows].any(axis=1)]
                self.observe(self.replay.observations(rows), self.replay.status[rows])
                if self.goals:
                    self.goals.notice(self.replay.reward[rows], self.replay.status[rows])

    def begin_episode(self, env: int) -> None:
        self.replay.cut(env)
        self.exploration.reset(env)
        self.player.reset(env)

    def start_learning(self, coming_steps: int) -> None:
        """Start on the updates that the coming steps earn, so that they can run beside the environment."""
        if len(self.replay):
            self._update(self.steps + coming_steps)

    def learn(self) -> list[Losses[float]]:
        """Complete the updates that the steps so far have earned."""
        self._update(self.steps)
        self.finish_updates()
        losses, self._losses = self._losses, []
        for report in losses:
            if not math.isfinite(report.critic_loss + (report.actor_loss or 0.0)):
                field = "actor_loss" if math.isfinite(report.critic_loss) else "critic_loss"
                raise DivergenceError(
                    f"step {self.steps}: {field} is {getattr(report, field)}; training has diverged. "
                    "Lower the learning rates, set agent.max_grad_norm, or scale the rewards down."
                )
        return losses

    def _update(self, steps: int) -> None:
        training, settings = self.config.training, self.config.agent
        earned = int((steps - training.warmup_steps) * training.updates_per_step + 1e-9) if self.is_live else 0
        while self.updates < self.offline_updates + max(earned, 0):
            shares = self.shares
            if not len(self.replay):  # before the first live step, even a recording with no share is all there is
                shares = [0, *(shares[1:] if any(shares[1:]) else [1] * len(shares[1:]))]
            if self.config.replay.prioritized:  # a draw depends on the errors of the update before
                self.finish_updates()
            self.updates += 1
            batch = self.server.sample(shares)
            shape, smoothed = batch.action.shape, settings.target_noise
            noise = self.generator.standard_normal(shape, np.float32) if smoothed else np.zeros(shape, np.float32)
            self._is_updating = True
            self.learner.update(batch, noise, self.updates % (settings.actor_delay or 1) == 0)

    def finish_updates(self) -> None:
        """Wait for an update that is still running."""
        if self._is_updating:
            self._losses += self.learner.take_losses()
            if self.config.replay.prioritized:
                self.server.prioritize(self.learner.errors())
            self._is_updating = False

    def check_weights(self) -> None:
        """Call it before saving, so that broken weights never replace good ones."""
        for policy in self.policies:
            for kind, part in policy.parts.items():
                if not np.isfinite(part.weights.cpu().numpy()).all():
                    raise DivergenceError(
                        f"step {self.steps}: the {kind}'s weights hold NaN or inf; training has diverged"
                    )

    def state_dict(self) -> dict[str, Any]:
        """All but the replay's rows."""
        return {
            "steps": self.steps,
            "updates": self.updates,
            "offline_updates": self.offline_updates,
            "pretrained": self.pretrained,
            "generator": self.generator.bit_generator.state,
            **{name: getattr(self, name).state_dict() for name in _PARTS},
            "policies": [{kind: part.state_dict() for kind, part in p.parts.items()} for p in self.policies],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, self.pretrained = state["steps"], state["updates"], state["pretrained"]
        self.offline_updates = state["offline_updates"]
        self.generator.bit_generator.state = state["generator"]
        for name in _PARTS:
            getattr(self, name).load_state_dict(state[name])
        for policy, saved in zip(self.policies, state["policies"], strict=True):
            for kind, part in policy.parts.items():
                part.load_state_dict(saved[kind])
