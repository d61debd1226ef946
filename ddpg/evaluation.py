"""Playing without noise, and holding the critic to what followed."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ddpg.audit import CriticAudit
from ddpg.config import Config, ConfigSource
from ddpg.config.schema import EnvConfig
from ddpg.envs.host import Factory
from ddpg.envs.making import OWN_WRAPPERS, is_known_module, module_named_by
from ddpg.envs.sampler import Rollout, Sampler
from ddpg.envs.vector import open_envs
from ddpg.errors import InputError
from ddpg.experiment.saved import SavedTeam, open_saved
from ddpg.experiment.weights import one_copy
from ddpg.files import PathLike
from ddpg.learning.acting import Player
from ddpg.playing import Actors, trusted_config
from ddpg.team import Step, mapping_of

log = logging.getLogger("ddpg")

STEPS_WITHOUT_LIMIT = 10_000  # where an episode is cut if the environment states no time limit


@dataclass(frozen=True)
class EvaluationResult:
    env: str | None
    returns: list[float]
    mean_return: float
    std_return: float
    mean_q: float | None = None
    mean_discounted_return: float | None = None
    success_rate: float | None = None
    agent_returns: dict[str, float] | None = None  # a team's mean return by agent
    policies: dict[str, str] | None = None  # a team's policy by agent


def play(sampler: Sampler, player: Player, episode: int) -> Iterator[Step]:
    """The steps of one episode in the sampler's only environment; its rollout has the returns."""
    sampler.begin(0, episode)
    player.reset(0)
    for _ in range(sampler.envs.layout.max_episode_steps or STEPS_WITHOUT_LIMIT):
        step = sampler.step(player.act(sampler.observation))
        player.took(step.action)
        yield step
        if step.done[0]:
            return
    if not episode:
        log.warning(
            "An evaluation episode was cut after %s steps; set env.max_episode_steps to choose the limit.",
            f"{STEPS_WITHOUT_LIMIT:,}",
        )


def success_rate(rollouts: Sequence[Rollout]) -> float | None:
    said = [rollout.success for rollout in rollouts]
    return None if all(success is None for success in said) else sum(success or 0.0 for success in said) / len(said)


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
        with_state = bool(saved.critics) and saved.description.sees_state
        frames = saved.description.network.frames
        sampler = Sampler(envs, lambda _, episode: int(seed) + episode, with_state, frames, "evaluation step")
        team, roles = sampler.team, saved.roles(sampler.team)
        saved.check_fit(roles)
        saved.warn_about_bounds(sampler.codec.spaces)
        actors = Actors(saved, roles)
        audit = CriticAudit(saved, roles, actors) if all(r.name in saved.critics for r in roles) else None
        rollouts = []
        for episode in range(episodes):
            steps = list(play(sampler, actors.new_player(), episode))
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
        success_rate=success_rate(rollouts),
        agent_returns=None if team.solo else dict(zip(team.agents, by_agent, strict=True)),
        policies=None if team.solo else mapping_of(roles),
    )


def _env_settings(saved: SavedTeam, trusted: Config | None, env: str | Factory | None) -> EnvConfig:
    known = one_copy(trusted.env) if trusted else saved.description.env
    for wrapper in known.wrappers if known and not trusted else ():
        if wrapper.name not in OWN_WRAPPERS:
            raise InputError(
                f"{saved.first.path}: was trained with the wrapper {wrapper.name}, and a weights file alone cannot "
                "have it imported. If you trust it, name the run's config.yaml with --config"
            )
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
