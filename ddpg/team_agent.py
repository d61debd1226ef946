"""The agent behind every run: it explores, remembers and learns, for any team in any number of environments."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg.compiling import announcing_compilation
from ddpg.config import Config
from ddpg.errors import RunError
from ddpg.exploration import make_exploration, scheduled_sigma
from ddpg.learning.choice import choose_device, choose_learner
from ddpg.learning.policy import Losses, build_policies
from ddpg.replay import Replay
from ddpg.seeds import Stream, derive_seed
from ddpg.team import Role, Step


class TeamAgent:
    def __init__(self, roles: Sequence[Role], config: Config) -> None:
        self.config, self.team = config, roles[0].team
        self.device = choose_device(config)
        seed, envs, settings = config.seed, config.env.num_envs, config.agent
        self.replay = Replay(
            self.team,
            config.replay.size,
            envs,
            settings.n_step,
            settings.gamma,
            derive_seed(seed, Stream.REPLAY),
        )
        self.policies = build_policies(roles, config, self.device, derive_seed(seed, Stream.NETWORKS))
        with announcing_compilation():
            self.replay.compile()
            self.learner = choose_learner(self.policies, config)
        self.exploration = make_exploration(config.noise, self.policies, envs, derive_seed(seed, Stream.EXPLORATION))
        self.generator = np.random.default_rng(derive_seed(seed, Stream.TARGET_NOISE))
        self._noise = np.zeros((settings.batch_size, self.team.action_size), np.float32)
        self.steps = self.updates = 0
        self.pretrained = False  # a pretrained actor also acts during the warm-up

    @property
    def sigma(self) -> float:
        return scheduled_sigma(self.config.noise, self.steps)

    def explore(self, observation: np.ndarray) -> np.ndarray:
        """(env, joint observation) to (env, joint action), with noise."""
        if self.steps < self.config.training.warmup_steps and not self.pretrained:
            return self.exploration.random_action()
        return self.exploration.action(self.learner, observation, self.sigma)

    def remember(self, step: Step) -> None:
        self.replay.add(step)
        self.learner.observe(step.observation, step.status)
        self.steps += len(step.done)

    def begin_episode(self, env: int) -> None:
        self.replay.cut(env)
        self.exploration.reset(env)

    def learn(self) -> list[Losses]:
        """Make the updates that the steps so far have earned."""
        training, settings = self.config.training, self.config.agent
        due = int((self.steps - training.warmup_steps) * training.updates_per_step + 1e-9)
        losses: list[Losses] = []
        while self.updates < due:
            self.updates += 1
            if settings.target_noise:
                self.generator.standard_normal(dtype=np.float32, out=self._noise)
            batch = self.replay.sample(settings.batch_size)
            losses += self.learner.update(batch, self._noise, self.updates % (settings.actor_delay or 1) == 0)
        for report in losses:
            if not math.isfinite(report.critic_loss + (report.actor_loss or 0.0)):
                field = "actor_loss" if math.isfinite(report.critic_loss) else "critic_loss"
                raise RunError(
                    f"step {self.steps}: {field} is {getattr(report, field)}; training has diverged. "
                    "Lower the learning rates, set agent.max_grad_norm, or scale the rewards down."
                )
        return losses

    def check_weights(self) -> None:
        """Call it before saving, so that broken weights never replace good ones."""
        for policy in self.policies:
            for kind, part in policy.parts.items():
                if not np.isfinite(part.weights.cpu().numpy()).all():
                    raise RunError(f"step {self.steps}: the {kind}'s weights hold NaN or inf; training has diverged")

    def state_dict(self) -> dict[str, Any]:
        """All but the replay's rows."""
        return {
            "steps": self.steps,
            "updates": self.updates,
            "pretrained": self.pretrained,
            "generator": self.generator.bit_generator.state,
            "exploration": self.exploration.state_dict(),
            "replay": self.replay.state_dict(),
            "policies": [{kind: part.state_dict() for kind, part in p.parts.items()} for p in self.policies],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, self.pretrained = state["steps"], state["updates"], state["pretrained"]
        self.generator.bit_generator.state = state["generator"]
        self.exploration.load_state_dict(state["exploration"])
        self.replay.load_state_dict(state["replay"])
        for policy, saved in zip(self.policies, state["policies"], strict=True):
            for kind, part in policy.parts.items():
                part.load_state_dict(saved[kind])
