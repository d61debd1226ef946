"""How to learn and to explore, by the kind of task that a survey shows. docs/auto.md gives the reasons."""

import math
from typing import Any

import numpy as np

from ddpg.auto.hidden_state import TIME_CONSTANTS
from ddpg.auto.survey import Survey
from ddpg.common.words import two_figures
from ddpg.config import FrozenConfig
from ddpg.config.schema import SHORT_EPISODES, needs_whole_episodes

Values = dict[str, Any]  # by dotted key

_SHORTEST_HORIZON = 25  # steps, on a loop
_LONGEST_HORIZON = 500
_HORIZON_AT_THE_VALUE_LIMIT = 1000  # steps; with a shorter one, the limit on gains is that much lower
_MANY_UPDATES = 2  # for each step
_SHORTEST_EPISODE = 20  # steps, of a short one


def for_a_regulator(config: FrozenConfig, survey: Survey) -> Values:
    """Keep errors small. Quiet episodes show the small ones. The other recipes start from this."""
    return {
        "agent.critics": config.agent.critics,  # those of `agent.algorithm`
        "agent.gamma": _gamma(survey),
        "agent.n_step": 1,
        "agent.smoothness": 0.0,
        "agent.actor_lr": 1e-3,
        "agent.critic_lr": 1e-3,
        "agent.preactivation_penalty": 0.01,
        "agent.relative_penalty": False,
        "model.actor_hidden": [64, 64],
        "model.critic_hidden": [128, 128],
        "model.value_knee": 10.0 if _has_knee(config) else None,
        "model.atoms": 51 if _has_knee(config) else 0,
        "noise.kind": "gaussian",
        "noise.sigma": 0.3,
        "noise.range": 20 if survey.only_costs else 5,
        "replay.recency": 2.0,
        "training.warmup_hold": 100 if survey.is_sparse or max(survey.team.action_sizes) <= 2 else 1,
        "training.short_episode_steps": 0,
    }


def for_gains(config: FrozenConfig, survey: Survey) -> Values:
    """Find what pays. With more actions, the actor is wider, and each action is learnt and shaken more gently."""
    actions = max(survey.team.action_sizes)
    values: Values = {
        "agent.n_step": 3 if survey.is_sparse or survey.can_fall else 1,
        "agent.actor_lr": two_figures(min(3e-3 / actions, 1e-3)),
        "model.atoms": 64 if _has_knee(config) else 0,
        "model.actor_hidden": [min(max(16 * actions, 64), 128)] * 2,
        "noise.sigma": two_figures(min(0.6 / math.sqrt(actions), 0.3)),
        "noise.range": 1 if survey.is_sparse else 3,
        "training.short_episode_steps": _short_episode_steps(config, survey),
    }
    if config.training.updates_per_step >= _MANY_UPDATES:  # they spread rewards quickly, and a critic's errors too
        values |= {"agent.n_step": 1, "agent.critics": 2}
    if _has_relative_penalty(config):
        values |= {"agent.preactivation_penalty": 0.02, "agent.relative_penalty": True}
    return values


def gain_limit(config: FrozenConfig, survey: Survey) -> float | None:
    """Once the rest is decided. In typical rewards, a gain is at most a few horizons, but costs can run away."""
    agent = config.agent
    is_bounded = config.model.atoms and agent.normalize_rewards and agent.gamma < 1
    if survey.is_regulator or config.replay.hindsight or not is_bounded:
        return None
    horizon = max(1 / (1 - agent.gamma), 100)
    return two_figures(config.model.value_limit * horizon / _HORIZON_AT_THE_VALUE_LIMIT)


def for_sparse_goals(survey: Survey) -> Values:
    """A strong penalty, since most relabelled goals are met by touching nothing, and a policy would flee."""
    return {
        "agent.batch_size": 256,
        "agent.preactivation_penalty": 0.5,
        "noise.sigma": 0.5,
        "noise.range": 1,
        "training.warmup_hold": max(min(survey.episode_steps // 10, 100), 1),
    }


def for_a_loop(survey: Survey) -> Values:
    """A plant that answers late: look further ahead."""
    horizon = min(max(_response_steps(survey), _SHORTEST_HORIZON), _LONGEST_HORIZON)
    gamma = round(1 - 1 / horizon, 4)
    return {
        "agent.gamma": gamma if survey.task.loops else max(gamma, _gamma(survey)),
        "agent.n_step": max(round(horizon / 12), 2),
        "agent.smoothness": 0.03 if survey.task.loops else 0.0,
    }


def with_a_history(survey: Survey) -> Values:
    """The filters' time constants are spread out until the last is most of a response."""
    longest = max(0.7 * _response_steps(survey), TIME_CONSTANTS[-1])
    history = [two_figures(steps) for steps in np.geomspace(1, longest, len(TIME_CONSTANTS)).tolist()]
    return {"env.history": history, "replay.hindsight": False}


def after_a_teacher() -> Values:
    """Gentle but steady noise, since quiet episodes hide what an action does. The teacher's steps stay in use."""
    return {"noise.sigma": 0.1, "noise.range": 1, "replay.recency": 1.0}


def _gamma(survey: Survey) -> float:
    return round(min(max(1 - 5 / survey.episode_steps, 0.95), 0.99), 3)


def _response_steps(survey: Survey) -> int:
    return max(survey.rise_steps, 2 * survey.dead_steps)


def _has_knee(config: FrozenConfig) -> bool:
    """A critic of the user's gives plain values."""
    return not config.model.critic and bool("model.value_knee" in config.undecided or config.model.value_knee)


def _has_relative_penalty(config: FrozenConfig) -> bool:
    """A penalty that the user gave is meant as it stands, unless they say otherwise."""
    if "agent.relative_penalty" in config.undecided:
        return "agent.preactivation_penalty" in config.undecided
    return config.agent.relative_penalty


def _short_episode_steps(config: FrozenConfig, survey: Survey) -> int:
    """Half of all steps go to short episodes, where starts are rare and a new one is of use."""
    steps = survey.episode_steps // SHORT_EPISODES
    has_rare_starts = steps >= _SHORTEST_EPISODE and not survey.early_ends
    must_be_whole = survey.is_loop or needs_whole_episodes(config) or config.training.episodes is not None
    return steps if has_rare_starts and survey.has_cheap_new_starts and not must_be_whole else 0
