"""Playing without noise, and holding the critic to what followed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import torch

from ddpg.config import Config, ConfigSource
from ddpg.config.schema import EnvConfig
from ddpg.envs.host import Factory
from ddpg.envs.making import is_known_module, module_named_by
from ddpg.envs.sampler import Sampler
from ddpg.envs.vector import open_envs
from ddpg.errors import InputError
from ddpg.experiment.saved import SavedTeam, open_saved
from ddpg.experiment.weights import one_copy
from ddpg.files import PathLike
from ddpg.playing import Actors, trusted_config
from ddpg.team import Role, Status, Step, mapping_of

log = logging.getLogger("ddpg")

STEPS_WITHOUT_LIMIT = 10_000  # where an episode is cut if the environment states no time limit
Act = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class EvaluationResult:
    env: str | None
    returns: list[float]
    mean_return: float
    std_return: float
    mean_q: float | None = None
    mean_discounted_return: float | None = None
    agent_returns: dict[str, float] | None = None  # a team's mean return by agent
    policies: dict[str, str] | None = None  # a team's policy by agent


def play(sampler: Sampler, act: Act, episode: int) -> Iterator[Step]:
    """The steps of one episode in the sampler's only environment; its rollout has the returns."""
    sampler.begin(0, episode)
    for _ in range(sampler.envs.layout.max_episode_steps or STEPS_WITHOUT_LIMIT):
        yield (step := sampler.step(act(sampler.observation)))
        if step.done[0]:
            return
    if not episode:
        log.warning(
            "An evaluation episode was cut after %s steps; set env.max_episode_steps to choose the limit.",
            f"{STEPS_WITHOUT_LIMIT:,}",
        )


def evaluate(
    actor: PathLike | None = None,
    critic: PathLike | None = None,
    *,
    env: str | Factory | None = None,
    config: ConfigSource = None,
    episodes: int = 10,
    seed: int = 0,
) -> EvaluationResult:
    """Play a weights file, or a run's best checkpoint (default: the newest run's).

    Episode `i` starts from `reset(seed=seed + i)`. `env` is an id or a factory; without it, the
    environment is that of `config`, or else the one that the weights were trained on.
    """
    for name, value, least in (("episodes", episodes, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} is {value!r}, but should be a whole number from {least}")
    saved = open_saved(actor, critic)
    trusted = trusted_config(saved, config)
    saved.check_trust(trusted)
    settings = _env_settings(saved, trusted, env)
    with open_envs(settings, None if isinstance(env, str) else env) as envs:
        with_state = bool(saved.critics) and saved.description.central
        sampler = Sampler(envs, lambda _, episode: int(seed) + episode, with_state, "evaluation step")
        team, roles = sampler.team, saved.roles(sampler.team)
        saved.check_fit(roles)
        saved.warn_about_bounds(sampler.codec.spaces)
        actors = Actors(saved, roles)
        audit = CriticAudit(saved, roles, actors) if all(r.name in saved.critics for r in roles) else None
        rollouts = []
        for episode in range(episodes):
            steps = list(play(sampler, actors.act, episode))
            rollouts.append(sampler.rollouts[0])
            if audit:
                audit.add(steps)
    returns = [rollout.score for rollout in rollouts]
    by_agent = np.mean([rollout.returns for rollout in rollouts], axis=0).tolist()
    return EvaluationResult(
        settings.id,
        returns,
        float(np.mean(returns)),
        float(np.std(returns)),
        mean_q=audit.mean_q if audit else None,
        mean_discounted_return=audit.mean_discounted_return if audit else None,
        agent_returns=None if team.solo else dict(zip(team.agents, by_agent, strict=True)),
        policies=None if team.solo else mapping_of(roles),
    )


def _env_settings(saved: SavedTeam, trusted: Config | None, env: str | Factory | None) -> EnvConfig:
    known = one_copy(trusted.env) if trusted else saved.description.env
    if isinstance(env, str):
        # Naming the environment that it was trained on keeps that one's kwargs and time limit.
        same = known and known.id and known.id.rpartition(":")[2] == env.rpartition(":")[2]
        return one_copy(known).model_copy(update={"id": env}) if known and same else EnvConfig(id=env)
    if env is not None:
        return known if known and known.id is None else EnvConfig(id=None)
    if known is None or known.id is None:
        raise InputError(
            f"{saved.first.path}: does not name its environment; give it with --env, or from Python as env="
        )
    if not trusted and (module := module_named_by(known.id)) and not is_known_module(module):
        raise InputError(
            f"{saved.first.path}: was trained on {known.id}, and a weights file alone cannot have the module "
            f"{module} imported. If you trust it, add: --env {known.id}"
        )
    return one_copy(known)


class CriticAudit:
    """The first critic's estimate at every step, beside the discounted return that followed."""

    def __init__(self, saved: SavedTeam, roles: Sequence[Role], actors: Actors) -> None:
        self.actors, self.team = actors, roles[0].team
        self.critics = [saved.critics[role.name].build() for role in roles]
        self.gamma = saved.critics[roles[0].name].description.gamma
        self.estimates: list[np.ndarray] = []
        self.returns: list[np.ndarray] = []

    def add(self, steps: Sequence[Step]) -> None:
        episode = Step(*(np.concatenate(column) for column in zip(*steps, strict=True)))
        present = episode.status != Status.ABSENT
        could_go_on = present & (episode.status != Status.TERMINATED)
        next_action = self.actors.act(episode.next_observation) * could_go_on[:, self.team.action_owners]
        # A return that a time limit cut short is completed with the critic's last estimate.
        rest = self._values(episode.next_observation, next_action) * could_go_on
        returns, following = np.zeros(present.shape), rest[-1]
        for t in reversed(range(len(steps))):
            following = np.where(episode.status[t] == Status.GOING, following, rest[t])
            returns[t] = following = episode.reward[t] + self.gamma * following
        self.estimates.append(self._values(episode.observation, episode.action)[present])
        self.returns.append(returns[present])

    @property
    def mean_q(self) -> float:
        return float(np.concatenate(self.estimates).mean())

    @property
    def mean_discounted_return(self) -> float:
        return float(np.concatenate(self.returns).mean())

    @torch.no_grad()
    def _values(self, observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        values = np.zeros((len(action), len(self.team.agents)))
        for (view, _), critic in zip(self.actors.players, self.critics, strict=True):
            own = view.value(critic, torch.from_numpy(observation), torch.from_numpy(action))
            values[:, view.role.members] = own[..., 0].numpy()
        return values
