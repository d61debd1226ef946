"""What a run says of itself when it ends, in plain words. docs/troubleshooting.md explains each finding."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ddpg.agent.failures import is_charged
from ddpg.agent.team_agent import TeamAgent
from ddpg.common.team import Status, Step, join_steps
from ddpg.common.words import number
from ddpg.envs.ends import End, Outcome
from ddpg.envs.spaces import AgentSpaces
from ddpg.evaluation import ranking
from ddpg.evaluation.critic_check import CriticCheck
from ddpg.evaluation.playing import Actors, Series
from ddpg.training.history import CLEAR_GAIN, History
from ddpg.training.selection import Final

_CHECKED_NUMBERS = 1_000_000  # of the observations that the critic is held to
_PLAIN_REWARDS = (1e-3, 1e3)  # the sizes at which a critic learns without agent.normalize_rewards
_RUNAWAY = 1000  # times the best cost. Beside such random play, any policy keeps nearly all of the gain
_RESTLESS = 0.2  # of an action's range in a step
_MOST_NAMES = 5
_AUTO = "train with --env, which chooses its settings"


class Facts(NamedTuple):
    """What the findings are drawn from."""

    agent: TeamAgent
    history: History
    final: Final | None
    spaces: Mapping[str, AgentSpaces]
    has_goals: bool
    errors: int  # that the plant raised in training


def findings(facts: Facts) -> list[str]:
    agent = facts.agent
    final = facts.final
    rewards = _rewards(agent)
    said: list[str] = []
    if final:
        said += _of_the_returns(facts, final)
        said += _of_the_ends(agent, final)
    said += _of_the_task(facts, rewards)
    if not agent.updater.count:
        return [*said, "Nothing was learnt yet: the run ended within training.warmup_steps."]
    said += _of_constant_inputs(facts)
    if final:
        newest = final.last or final.best
        said += of_stuck_actions(newest.series, is_poor(facts.history, newest.outcomes))
        said += of_restless_actions(final.best.series, facts.spaces)
        said += _of_the_critic(agent, newest.series.steps, rewards)
    return said


def _of_the_returns(facts: Facts, final: Final) -> Iterator[str]:
    history = facts.history
    best = final.best.outcomes
    last = (final.last or final.best).outcomes
    yield _summary(history, final)
    advice = "give it model.memory=gru" if facts.agent.config.agent.robust_statistics else _AUTO
    advice = f"Train for longer, check that the observation holds all that the reward depends on, or {advice}."
    if is_poor(history, best):
        yield f"Even the best policy is no better than random play. {advice}"
    elif has_collapsed(history, best, last):
        yield (
            "The run has collapsed: it ended far below its best. Use best_actor.pth; for a steadier run, lower "
            "agent.actor_lr or set agent.critics=2."
        )
    else:
        if is_poor(history, last):
            yield f"The last policy is no better than random play. {advice}"
        yield from trend(history)
    if final.teacher:
        yield _beside_the_teacher(best, final.teacher.outcomes)


def _summary(history: History, final: Final) -> str:
    best = final.best.outcomes
    returns = number(ranking.mean_return(best))
    if final.last:
        returns += f" and the last {number(ranking.mean_return(final.last.outcomes))}"
    text = f"The best policy returns {returns}, over {len(best):,} unseen episode(s)"
    if _is_cut_short(best, history.longest):
        text += f", in an episode's first {best[0].steps:,} steps"
    if history.random_return is not None:
        text += f"; random play returns {number(history.random_return)}"
        if failures := sum(outcome.is_severe for outcome in history.random):
            text += f", and fails in {failures / len(history.random):.0%} of its episodes"
    return f"{text}."


def _is_cut_short(outcomes: Sequence[Outcome], full_steps: float) -> bool:
    """Whether all these episodes were cut off at one length, before `full_steps`."""
    return all(one.end is End.TIME_LIMIT and one.steps == outcomes[0].steps < full_steps for one in outcomes)


def is_poor(history: History, outcomes: Sequence[Outcome]) -> bool:
    """Whether these episodes are no better than random play's."""
    if not history.random:
        return False
    own = history.standing(outcomes)
    safe_share, floor = history.standing(history.random)
    random_steps = float(np.mean([outcome.steps for outcome in history.random]))
    if _is_cut_short(outcomes, random_steps):
        floor *= outcomes[0].steps / random_steps
    return own <= (safe_share, floor + CLEAR_GAIN * abs(floor))


def has_collapsed(history: History, best: Sequence[Outcome], last: Sequence[Outcome]) -> bool:
    """Whether the last weights have lost much of what the best had gained, on the same episodes."""
    top = history.standing(best)
    now = history.standing(last)
    if top.safe_share - now.safe_share >= 0.5:
        return True
    starts = [history.standing(one.outcomes).merit for one in history.evaluations[:1]]
    if history.random:
        starts.append(history.standing(history.random).merit)
    gain = top.merit - min([top.merit, *starts])
    bearable = max(gain / 2 if history.random else gain, 0.2 * abs(top.merit))
    if top.merit < 0 and gain > _RUNAWAY * -top.merit:
        bearable = 2 * -top.merit
    return top.merit - now.merit > bearable


def trend(history: History) -> Iterator[str]:
    """Whether it was still improving: the last third of its evaluations is held against all before."""
    standings = [history.standing(evaluation.outcomes) for evaluation in history.evaluations]
    if len(standings) < 2:
        yield "One evaluation cannot tell whether it is still improving."
        return
    late = max(len(standings) // 3, 1)
    before = max(standings[:-late])
    starts = [standings[0], history.standing(history.random)] if history.random else standings[:1]
    gain = max(standing.merit for standing in standings) - min(start.merit for start in starts)
    if max(standings[-late:]) > (before.safe_share, before.merit + 2.5 * CLEAR_GAIN * min(abs(before.merit), gain)):
        yield "It was still improving at the end, so a longer run should do better."
    elif len(standings) < 4:
        count = len(standings)
        yield f"Its last evaluation was no better, but {count} are too few to tell whether it is still improving."
    else:
        yield "It has stopped improving."


def _beside_the_teacher(best: Sequence[Outcome], teacher: Sequence[Outcome]) -> str:
    theirs = f"which returns {number(ranking.mean_return(teacher))} on the same episodes"
    full_steps = ranking.longest(best, teacher)
    if ranking.verdict(best, teacher) is ranking.Verdict.BETTER:
        return f"It is better than its teacher, {theirs}."
    if ranking.standing(best, full_steps) < ranking.standing(teacher, full_steps):
        return f"It is worse than its teacher, {theirs}. Keep the teacher, or train for longer."
    return f"It is not clearly better than its teacher, {theirs}."


def _of_the_ends(agent: TeamAgent, final: Final) -> Iterator[str]:
    best = final.best.outcomes
    if failures := ranking.count_failures(best):
        text = f"Even the best policy fails in {failures} of {len(best)} episode(s)."
        is_usual = sum(outcome.is_severe for outcome in best) > len(best) / 2
        yield f"{text} Check that the action bounds can prevent that, or train for longer." if is_usual else text
    if unknown := sum(outcome.end is End.UNKNOWN and outcome.score < 0 for outcome in best):
        yield (
            f"The best policy ends {unknown} of {len(best)} episode(s) early, and nothing shows whether those are "
            "goals or failures. They were learnt as goals; if they are failures, set env.done_means=failure."
        )
    if agent.failures_charged:
        yield f"So that failing would not pay, training charged extra for {agent.failures_charged:,} failure(s)."
    elif not agent.charges_for_failures and any(map(is_charged, (final.last or final.best).outcomes)):
        yield (
            "The reward favours failing early: an episode that fails escapes the costs of the steps that would have "
            "followed. Add a penalty for it, or train with training.lasting_failures and without hindsight."
        )


def _rewards(agent: TeamAgent) -> np.ndarray:
    replay = agent.replay
    rows = np.flatnonzero(replay.status.any(axis=1))
    return replay.reward[rows][replay.status[rows] > 0]


def _of_the_task(facts: Facts, rewards: np.ndarray) -> Iterator[str]:
    agent = facts.agent
    scores = facts.history.scores
    if agent.is_live and not scores and agent.steps:
        yield "No episode of training has ended, so there are no scores. If none ever does, set env.max_episode_steps."
    ends_early = (agent.replay.status == Status.TERMINATED).any() and len(set(scores)) > 1
    if len(rewards) > 1 and rewards.min() == rewards.max() and not (agent.goals or ends_early):
        yield (
            f"The reward never varies: it was {number(rewards[0])} at every step, so there was nothing to learn from. "
            "Check it; if it is sparse, reward getting closer too, or explore more with noise.kind=pink."
        )
    elif not agent.config.agent.normalize_rewards and rewards.any():
        sizes = np.abs(rewards)
        if np.median(sizes) > _PLAIN_REWARDS[1] or sizes.max() < _PLAIN_REWARDS[0]:
            yield (
                f"Rewards are typically of the size {sizes.mean(dtype=float):.0e}, far from the scale that the critic "
                f"learns at. Set agent.normalize_rewards=true, or {_AUTO}."
            )
    successes = ranking.success_rate((final.last or final.best).outcomes) if (final := facts.final) else None
    if facts.has_goals and not agent.goals and not (successes or 0) > 0.9:
        yield "This is a goal task, trained without hindsight. Set replay.hindsight=future."
    if facts.errors:
        errors = f"{facts.errors:,} error(s)"
        yield f"The plant raised {errors}, which cut episodes off. The policy is not taught to avoid them."


def _of_constant_inputs(facts: Facts) -> Iterator[str]:
    constants = [
        f"{name} ({low + offset:g})"
        for spaces, ranges in zip(facts.spaces.values(), facts.agent.seen_ranges(), strict=True)
        for name, offset, (low, high) in zip(
            spaces.observation_names, spaces.offset or [0] * len(ranges), ranges, strict=False
        )
        if low == high
    ]
    if constants:
        yield f"These inputs never varied in training, so they have no effect on the policy: {_some(constants)}."


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest


def of_stuck_actions(series: Series, is_poor: bool) -> Iterator[str]:
    """Bang-bang control can be the best there is, so actions at their bounds matter only in a poor policy."""
    actions = np.concatenate([step.action for steps in series.steps for step in steps])
    if len(actions) < 2:
        return
    is_still = np.ptp(actions, axis=0).max() < 0.02
    if (np.abs(actions) > 0.99).mean() > 0.9 and (is_poor or is_still):
        yield (
            "The actions are saturated: they sit at their bounds. Unless that is the best there is, raise "
            "agent.preactivation_penalty, lower agent.actor_lr, or check the bounds."
        )
    elif is_poor and is_still:
        yield "The actions are constant, whatever is observed. Check that the observation varies, and agent.actor_lr."


def of_restless_actions(series: Series, spaces: Mapping[str, AgentSpaces]) -> Iterator[str]:
    names = [name for own in spaces.values() for name in own.action_names]
    changes = zip(names, series.changes_by_action.tolist(), strict=True)
    if restless := [f"{name} by {change:.0%}" for name, change in changes if change > _RESTLESS]:
        yield (
            f"The actions chatter: in an average step they move by much of their range ({_some(restless)}). "
            "If that would wear an actuator, raise agent.smoothness, to 0.1 at first."
        )


def _of_the_critic(agent: TeamAgent, episodes: Sequence[Sequence[Step]], rewards: np.ndarray) -> Iterator[str]:
    """It learns from noisy play, so it is far off only beyond what the replay's rewards could add up to."""
    actors = [copy.deepcopy(policy.actor.local).cpu().eval() for policy in agent.policies]
    critics = [copy.deepcopy(policy.critic.local).cpu().eval() for policy in agent.policies]
    gamma = agent.config.agent.gamma
    check = CriticCheck(Actors([policy.role for policy in agent.policies], actors), critics, gamma)
    room = max(_CHECKED_NUMBERS // agent.team.observation_size, 1)
    for steps in episodes:
        if room > 0:
            check.add(steps[:room])
            room -= len(steps)
    played = np.abs(np.concatenate([join_steps(steps).reward for steps in episodes])).mean()
    plausible = max(played, np.abs(rewards).mean(dtype=float)) / max(1 - gamma, 1e-4)
    estimate = check.mean_q
    followed = check.mean_discounted_return
    if plausible and max(abs(estimate - followed), abs(estimate) - plausible) > 1.5 * plausible:
        yield (
            f"The critic is far from the real returns: it expects {number(estimate)} where {number(followed)} "
            "followed. Lower agent.gamma or agent.critic_lr, or set agent.critics=2."
        )
