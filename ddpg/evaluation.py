"""Playing without noise, and holding the critic to what followed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ddpg.audit import CriticAudit
from ddpg.config import ConfigSource
from ddpg.envs.host import Factory
from ddpg.envs.sampler import Rollout
from ddpg.experiment.saved import open_saved
from ddpg.files import PathLike, figure_format, write_output
from ddpg.stage import Stage, require_count
from ddpg.team import mapping_of
from ddpg.video import Camera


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
    require_count("episodes", episodes, 1)
    with Stage(open_saved(actor, critic), env, config, seed) as stage:
        return examine(stage, episodes)


def examine(
    stage: Stage, episodes: int, camera: Camera | None = None, plot: PathLike | None = None
) -> EvaluationResult:
    """`camera` films the first episode, and `plot` gets its figure."""
    saved, roles, team = stage.saved, stage.roles, stage.sampler.team
    audit = CriticAudit(saved, roles, stage.actors) if all(role.name in saved.critics for role in roles) else None
    rollouts = []
    for episode in range(episodes):
        steps = []
        for step in stage.play(episode):
            steps.append(step)
            if camera and not episode:
                camera.film(stage.envs)
        rollouts.append(stage.sampler.rollouts[0])
        if audit:
            audit.add(steps)
        if plot and not episode:
            from ddpg.episode_plot import draw_episode  # matplotlib takes a while to import

            title = f"{stage.settings.id}: the first episode, with a return of {rollouts[0].score:,.1f}"
            write_output(plot, draw_episode(steps, stage.sampler.codec, audit, title, figure_format(plot)))
    if camera:
        camera.save()
    returns = [rollout.score for rollout in rollouts]
    by_agent = np.mean([rollout.returns for rollout in rollouts], axis=0).tolist()
    return EvaluationResult(
        stage.settings.id,
        returns,
        float(np.mean(returns)),
        float(np.std(returns)),
        mean_q=audit.mean_q if audit else None,
        mean_discounted_return=audit.mean_discounted_return if audit else None,
        success_rate=success_rate(rollouts),
        agent_returns=None if team.solo else dict(zip(team.agents, by_agent, strict=True)),
        policies=None if team.solo else mapping_of(roles),
    )
