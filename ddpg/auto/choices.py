"""What `auto` stands for: a recipe, and the settings that follow from the inputs and the budget.

docs/auto.md gives the reasons.
"""

import logging
import math

from ddpg.auto import recipes
from ddpg.auto.recipes import Values
from ddpg.auto.survey import EPISODE_CUT, Survey
from ddpg.common.words import two_figures
from ddpg.config import FrozenConfig
from ddpg.config.schema import has_only_the_sampler
from ddpg.envs.trials import SLOW_SECONDS

log = logging.getLogger("ddpg")

HOLD_SHARE = 1 / 3  # of a run, before its rates and noise begin to fall
EVALUATION_SHARE = 0.15  # evaluations' steps for each step of training, which costs more than one of theirs
_TESTING_SHARE = 0.01
_QUICK_PACE = 2000  # steps a second, roughly
_UPDATE_SECONDS = 0.0003
_INPUTS_PER_UPDATE = 150  # numbers observed, which cost as much again
_HEAVY_UPDATE_SECONDS = 0.032  # on images, or on windows for a memory
_LEAST_UPDATING_SECONDS = 40  # of a run whose steps are limited
_MOST_UPDATES = 16
_RIGS_UPDATES = 8  # times as many as a quick plant gets
_RIGS_TRAINING_SHARE = 2 / 3  # of its commands, roughly
_REPLAY_BYTES = 2e9


def choose(config: FrozenConfig, survey: Survey) -> FrozenConfig:
    """Decide all that is `auto`, but for a schedule whose length a limit in minutes or episodes leaves open."""
    if not config.undecided:
        return config
    config = config.chosen({"training.updates_per_step": _updates_per_step(config, survey)})
    config = config.chosen(_for_the_task(config, survey))
    config = config.chosen(_for_the_budget(config, survey))
    config = config.chosen({"model.gain_limit": recipes.gain_limit(config, survey)})
    warmup_updates = config.training.warmup_steps * config.training.updates_per_step
    imitates = _is_taught(config, survey)
    config = config.chosen({"agent.imitation_updates": round(12 * warmup_updates) if imitates else 0})
    return with_schedule(config)


def with_schedule(config: FrozenConfig) -> FrozenConfig:
    """Decide the schedule, if the run's length is known or the user gave a part of it."""
    steps = _training_steps(config)
    users_steps = config.agent.lr_decay_steps or config.noise.decay_steps
    if users_steps and "training.hold_steps" in config.undecided:  # the user's own schedule counts from the start
        return config.chosen(_schedule(config, 0, steps or users_steps))
    if steps is None:
        return config
    return config.chosen(_schedule(config, int(steps * HOLD_SHARE), steps))


def schedule_from_now(config: FrozenConfig, steps: int, fraction_done: float, steps_per_second: float) -> FrozenConfig:
    """The settings under which rates and noise hold until now, and fall over the steps that are likely to be left."""
    limits = config.training
    left = steps * (1 / fraction_done - 1)
    if limits.minutes is not None and limits.episodes is None:
        left = steps_per_second * 60 * limits.minutes * (1 - fraction_done)
    log.info("Step %s: the learning rates and noise now fall for %s steps.", f"{steps:,}", f"{_two_figures(left):,}")
    return config.chosen(_schedule(config, steps, steps + _two_figures(left)))


def _training_steps(config: FrozenConfig) -> int | None:
    """What is left of `training.steps`, which on a rig are for the survey and the evaluations too."""
    steps = config.training.steps
    return round(_RIGS_TRAINING_SHARE * steps) if steps and config.env.exclusive else steps


def _is_taught(config: FrozenConfig, survey: Survey) -> bool:
    """Whether a controller plays the warm-up: a teacher, or on a rig the weights that the run starts from."""
    return bool(config.training.teacher) or survey.starts_trained


def _schedule(config: FrozenConfig, hold_steps: int, steps: int) -> Values:
    """The settings under which rates and noise hold for `hold_steps`, and then fall until `steps`."""
    falling = max(steps - hold_steps, 1)
    return {
        "training.hold_steps": hold_steps,
        "agent.lr_decay_steps": None if config.agent.final_lr_share is None else falling,
        "noise.decay_steps": None if config.noise.final_sigma is None else falling,
    }


def _two_figures(count: float) -> int:
    """Rounded to two figures, and at least 1."""
    return max(int(two_figures(count)), 1)


def _for_the_task(config: FrozenConfig, survey: Survey) -> Values:
    """Each later part overrides the earlier ones."""
    values = _for_the_inputs(config, survey) | recipes.for_a_regulator(config, survey)
    uses_hindsight = values["replay.hindsight"] if "replay.hindsight" in config.undecided else config.replay.hindsight
    if uses_hindsight and survey.is_sparse and not survey.team.images:
        values |= recipes.for_sparse_goals(survey)
    elif not survey.is_regulator:
        values |= recipes.for_gains(config, survey)
    if survey.is_loop:
        values |= recipes.for_a_loop(survey)
    if survey.is_loop and _may_remember(config) and not survey.team.images:
        values |= recipes.with_a_history(survey)
    if _is_taught(config, survey):
        values |= recipes.after_a_teacher()
    return values


def _for_the_inputs(config: FrozenConfig, survey: Survey) -> Values:
    """What follows from the observations."""
    team = survey.team
    has_memory = config.model.memory != "none"
    pixels = sum(image.stop - image.start for image in team.images)
    sees_only_pixels = pixels and max(team.observation_sizes) == team.frames * pixels
    is_shifted = any(config.env.observation_offset or ())
    hindsight = survey.has_goals and not has_memory and team.frames == 1 and not is_shifted
    row_bytes = pixels + 4 * (team.observation_size // team.frames - pixels + team.action_size)
    return {
        "env.frame_stack": 3 if sees_only_pixels and not (has_memory or config.replay.hindsight) else 1,
        "env.history": [],
        "env.max_episode_steps": _time_limit(config, survey),
        "env.observation_offset": [] if hindsight or config.replay.hindsight else list(survey.offset),
        "agent.batch_size": 32 if pixels else 8 if has_memory else 128,
        "replay.size": min(2_000_000, _two_figures(_REPLAY_BYTES / row_bytes)),
        "replay.hindsight": "future" if hindsight else False,
    }


def _time_limit(config: FrozenConfig, survey: Survey) -> int | None:
    """Stating a disguised one has it taken for what it is. A wrapper may count steps otherwise than the plant."""
    if not survey.time_limit:
        return survey.episode_steps
    return None if config.env.wrappers else survey.disguised_time_limit


def steps_to_test_the_observation(config: FrozenConfig, survey: Survey) -> float:
    """0 if no history could follow. On a plant that is slow to step or to reset, a small share of the run."""
    if not _may_remember(config):
        return 0
    if survey.mean_seconds <= SLOW_SECONDS:
        return math.inf
    affordable = 60 * (config.training.minutes or math.inf) / survey.mean_seconds
    return _TESTING_SHARE * min(_likely_steps(config, survey), affordable)


def _may_remember(config: FrozenConfig) -> bool:
    """Whether `env.history` is open, and nothing else shows the past or rules a history out."""
    has_other = config.model.memory != "none" or config.env.frame_stack > 1 or bool(config.replay.hindsight)
    return "env.history" in config.undecided and has_only_the_sampler(config) and not has_other


def _for_the_budget(config: FrozenConfig, survey: Survey) -> Values:
    """What follows from the steps that the run is likely to have."""
    steps = _likely_steps(config, survey)
    length = survey.episode_steps
    minutes = config.training.minutes
    random_steps = 60 * minutes / survey.mean_seconds if minutes and survey.mean_seconds else steps
    waits_for_rewards = survey.is_sparse and not (config.replay.hindsight or _is_taught(config, survey))
    return _for_evaluations(config, steps, length) | {
        "noise.final_sigma": _final_sigma(config, survey),
        "training.warmup_steps": _two_figures(min(max(10 * length, 1000), 10_000, steps / 6, random_steps / 6)),
        "training.warmup_changes": 20 if waits_for_rewards else 0,
        "checkpoint.every_episodes": _two_figures(steps / 100 / (survey.longest or length)),
    }


def _updates_per_step(config: FrozenConfig, survey: Survey) -> float:
    """Updates get about as much time as the plant takes, and more where the steps are few."""
    is_heavy = survey.team.images or config.model.memory != "none"
    fewest = 0.25 if is_heavy else 0.5
    if survey.is_rig:  # its step waits for a tick, which says nothing of what an update may cost
        return _RIGS_UPDATES * fewest
    limits = config.training
    if limits.steps is None and limits.episodes is None:
        seconds = survey.mean_seconds
    else:  # on a quick plant the clock then decides nothing, so that a run depends on its seed alone
        in_all = min(_LEAST_UPDATING_SECONDS, 30 * (limits.minutes or math.inf))
        seconds = max(survey.slow_seconds, in_all / max(_likely_steps(config, survey), 1))
    light_seconds = _UPDATE_SECONDS * (1 + survey.team.observation_size / _INPUTS_PER_UPDATE)
    updates = seconds / (_HEAVY_UPDATE_SECONDS if is_heavy else light_seconds)
    return two_figures(min(max(updates, fewest), _MOST_UPDATES))


def _likely_steps(config: FrozenConfig, survey: Survey) -> float:
    pace = _QUICK_PACE / 40 if survey.team.images else _QUICK_PACE
    if survey.slow_seconds:
        pace = 0.5 / survey.slow_seconds
    limits = config.training
    steps_per_unit = (
        (_training_steps(config), 1),
        (limits.episodes, survey.episode_steps),
        (limits.minutes, 60 * pace),
    )
    return min(limit * steps for limit, steps in steps_per_unit if limit is not None)


def _for_evaluations(config: FrozenConfig, steps: float, length: int) -> Values:
    if "evaluation.every_steps" not in config.undecided:
        return {"training.patience": 5 if config.evaluation.every_steps else None, "evaluation.max_steps": None}
    for_ten_episodes = min(max(10 * length / EVALUATION_SHARE, 4000), steps / 6)
    for_one_episode = min(length / EVALUATION_SHARE, steps)
    every = _two_figures(max(for_ten_episodes, for_one_episode))
    return {
        "training.patience": 5,
        "evaluation.every_steps": every,
        "evaluation.max_steps": max(int(every * EVALUATION_SHARE), min(length, EPISODE_CUT)),
    }


def _final_sigma(config: FrozenConfig, survey: Survey) -> float | None:
    if not (config.noise.decay_steps or "noise.decay_steps" in config.undecided):
        return None
    share = 2 / 3 if config.replay.hindsight else 1 / 4 if survey.is_regulator else 1 / 2
    return round(config.noise.sigma * share, 6)
