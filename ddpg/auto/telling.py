"""What `auto` tells its user: what it saw, what it chose, and what it cannot decide."""

import logging
from collections.abc import Iterator

from ddpg.auto.survey import Survey
from ddpg.config import FrozenConfig
from ddpg.config.schema import SHORT_EPISODES
from ddpg.envs.ends import End
from ddpg.envs.task import Loop
from ddpg.errors import InputError

log = logging.getLogger("ddpg")

_EARLY_ENDS = {End.FAILURE: "failures", End.SUCCESS: "goals that end an episode", End.UNKNOWN: "early ends"}


def require_known_ends(found: Survey) -> None:
    """Refuse to guess, since a policy would learn either to crash or to shun its goal."""
    evidence = found.knowledge and found.knowledge.evidence
    if End.UNKNOWN in found.early_ends and evidence and evidence.failing_pays and not found.has_few_ends:
        raise InputError(
            "some episodes end early, and nothing shows whether that is a goal or a failure: every step costs about "
            "the same. Say which with --set env.done_means=failure or env.done_means=success, or have the plant "
            'put "is_success" in its info'
        )


def tell_survey(found: Survey, has_teacher: bool) -> None:
    log.info("%s shows %s.", "The teacher's play" if has_teacher else "Random play", ", ".join(_features(found)))


def tell_choices(config: FrozenConfig, found: Survey) -> None:
    """`config` has the choices, and whatever its user gave in their place."""
    for loop in found.task.loops:
        log.info("%s", _of_the_loop(loop, config.control.integral_action))
    for line in (_of_the_horizon(config, found), *_of_the_past(config, found), *_of_the_rest(config, found)):
        log.info("%s", line)
    log.info("The run's config.yaml has every setting that follows from this.")


def _of_the_loop(loop: Loop, has_integral_action: bool) -> str:
    unit = f" {loop.output.unit}".rstrip()
    target = "its set-point"
    if loop.fixed is not None:
        target = f"{loop.fixed:g}{unit}"
    elif loop.setpoints:
        target = f"set-points from {loop.setpoints[0]:g} to {loop.setpoints[1]:g}{unit}"
    text = f"{loop.output.name} should follow {target}, and counts as settled within {loop.tolerance:g}{unit}."
    if not loop.is_closed:
        return f"{text} It is not observed, so it gets no integral action."
    return f"{text} Integral action removes any lasting offset." if has_integral_action else text


def _of_the_horizon(config: FrozenConfig, found: Survey) -> str:
    seen = f"Episodes have up to {found.episode_steps:,} steps"
    if found.dead_steps:
        seen = f"An action takes {found.dead_steps + 1:,} steps to show"
    elif found.rise_steps:
        seen = f"The plant responds in about {found.rise_steps:,} steps"
    gamma = config.agent.gamma
    return f"{seen}, so the policy plans {f'about {1 / (1 - gamma):,.0f} steps' if gamma < 1 else 'all the way'} ahead."


def _of_the_past(config: FrozenConfig, found: Survey) -> Iterator[str]:
    if config.env.history:
        seen = "The observation hides a part of the state" if found.has_hidden_state else "A load may be hidden"
        yield f"{seen}, so the policy also sees a summary of about the last {sum(config.env.history):,.0f} steps."
    elif found.team.images and config.env.frame_stack > 1:
        yield f"One picture shows no speed, so the policy sees the last {config.env.frame_stack}."


def _of_the_rest(config: FrozenConfig, found: Survey) -> Iterator[str]:
    if found.failing_pays and config.training.lasting_failures:
        yield "A failure would save costs, so training charges for it as if the worst of them went on for ever."
    if config.replay.hindsight:
        yield "Goals are seldom reached by chance, so training also learns from those that it reached by accident."
    elif config.training.warmup_changes:
        yield "The reward seldom changes, so random play goes on until it has."
    if steps := config.training.short_episode_steps:
        yield f"To meet more starts, {SHORT_EPISODES} unscored episodes of {steps:,} steps follow each whole one."
    if found.is_rig:
        yield f"It is a rig, so the updates wait until an episode is over: {config.training.updates_per_step:g} a step."
    elif found.slow_seconds:
        yield f"Steps are slow, so each gets {config.training.updates_per_step:g} update(s)."
    elif config.training.updates_per_step > 1:
        yield f"The steps are few, so each gets {config.training.updates_per_step:g} updates."
    if config.agent.critics > 1:
        yield f"It trains {config.agent.critics} critics, and believes the most cautious."


def _features(found: Survey) -> list[str]:
    team = found.team
    features = {
        f"{len(team.agents)} agents": not team.solo,
        f"{sum(team.observation_sizes) // team.frames:,} number(s) observed and {team.action_size:,} to choose": True,
        "images": team.images,
        f"episodes of up to {found.episode_steps:,} steps": found.time_limit,
        f"no sign of a time limit (episodes will be cut at {found.episode_steps:,} steps)": not found.time_limit,
        **{words: end in found.early_ends for end, words in _EARLY_ENDS.items()},
        "a reward that seldom changes": found.is_sparse,
        "goals": found.has_goals,
        f"steps of about {found.slow_seconds:g} s": found.slow_seconds,
    }
    return [text for text, holds in features.items() if holds]
