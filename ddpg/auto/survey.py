"""A little random play before a run, to see what kind of task it is."""

import logging
import math
from dataclasses import dataclass, field, replace

import numpy as np

from ddpg.auto.hidden_state import has_hidden_state
from ddpg.auto.step_tests import step_tests
from ddpg.auto.task_settings import rise_steps
from ddpg.common.seeds import Stream, derive_seed
from ddpg.common.team import Status, Step, Team, join_steps
from ddpg.envs.end_study import Played, knowledge_from
from ddpg.envs.ends import End, Judge, Knowledge
from ddpg.envs.goals import GoalRules
from ddpg.envs.offset import needed_offset
from ddpg.envs.plant import Plant
from ddpg.envs.task import EPISODE_STEPS, Task
from ddpg.envs.trials import Trials, random_actions
from ddpg.errors import InputError, RunError

log = logging.getLogger("ddpg")

EPISODE_CUT = 1000  # for a plant that has no time limit
_STEPS = 500  # are enough, once it is known how episodes end
_MOST_STEPS = 10_000
_MOST_SECONDS = 3.0  # on a plant that is slow to step or to reset, or has ended too few episodes
_SLOW_RESET_SECONDS = 0.02
_RIGS_SHARE = 0.25  # of a run's commands, at most
_RIGS_ENDS = 3  # that show a time limit


@dataclass(frozen=True)
class Survey:
    """What random play showed. The defaults are for a task that cannot be played."""

    team: Team
    time_limit: int | None = EPISODE_CUT  # stated or met
    disguised_time_limit: int | None = None  # one that the plant reports as a true end
    longest: int = 0  # of the episodes that ended
    early_ends: frozenset[End] = frozenset()  # the kinds that it met
    failing_pays: bool = False  # it met failures that escape costs
    only_costs: bool = True  # no reward was positive
    change_share: float = 1.0  # of the steps at which the reward changed or an episode terminated
    has_goals: bool = False
    slow_seconds: float = 0.0  # that a step takes, to a power of two; 0 on a quick plant
    mean_seconds: float = 0.0  # of a step with its share of the resets, to a power of two
    has_cheap_new_starts: bool = False  # an episode can be restarted quickly, and from elsewhere
    offset: tuple[float, ...] = ()
    knowledge: Knowledge | None = None  # of the plant's ends
    task: Task = field(default_factory=Task)
    has_hidden_state: bool = False  # the recent past says more of what comes next than the observation does
    dead_steps: int = 0
    rise_steps: int = 0  # of the slowest tracked output, with its dead time
    is_rig: bool = False
    has_few_ends: bool = False  # a rig's survey stopped before they could show a time limit
    starts_trained: bool = False  # a rig's run starts from weights, so nothing was played

    @property
    def episode_steps(self) -> int:
        if self.is_rig and self.task.loops and not self.time_limit:  # its set-points' changes are spread over these
            return EPISODE_STEPS
        return self.time_limit or max(EPISODE_CUT, 4 * self.longest)

    @property
    def is_sparse(self) -> bool:
        return self.change_share < 0.2

    @property
    def can_fall(self) -> bool:
        """Whether early ends forfeit gains, as a walker's falls do."""
        return bool(self.early_ends) and not self.failing_pays

    @property
    def is_loop(self) -> bool:
        """Whether it has a control task, or answers late and shows only a part of its state."""
        return bool(self.has_hidden_state or self.task.loops or self.task.max_change)

    @property
    def is_regulator(self) -> bool:
        """Whether the task is to keep errors small. Any other is to find gains."""
        if self.task.loops:
            return True
        return (self.only_costs or self.is_loop) and not (self.is_sparse or self.can_fall)


def steps_for_a_rig(budget: int | None) -> int:
    """The most that a survey may take of a run's `budget` of commands."""
    return _MOST_STEPS if budget is None else min(int(_RIGS_SHARE * budget), _MOST_STEPS)


def survey(plant: Plant, seed: int, is_timed: bool, most_steps: int | None = None) -> Survey:
    """Play about 500 steps, at random or by the plant's teacher.

    On a quick plant, the clock cuts it short only for a run that `is_timed`.
    """
    first = [] if plant.has_goals else plant.first_observation(seed)
    centred = plant.with_settings(plant.settings.model_copy(update={"observation_offset": first}))
    with centred.trials(seed, is_training=True) as trials:
        _play(centred, trials, seed, is_timed, most_steps or _MOST_STEPS)
        trials.sampler.rest()
        steps = join_steps([trial.steps for trial in trials.played])
        can_relabel = plant.has_goals and plant.settings.frame_stack == 1 and _can_relabel(trials, steps)
    step_seconds = float(np.median(trials.step_seconds))
    found = Survey(
        trials.sampler.team,
        longest=max((ending.steps for ending in trials.endings), default=0),
        only_costs=bool(steps.reward.max() <= 0),
        change_share=_change_share(steps),
        has_goals=can_relabel,
        slow_seconds=_coarse(step_seconds) if trials.is_slow else 0.0,
        mean_seconds=_coarse(step_seconds + sum(trials.reset_seconds) / len(steps.done)),
        has_cheap_new_starts=_has_cheap_new_starts(plant, trials),
        offset=_offset(first, steps),
        task=plant.task,
        is_rig=plant.settings.exclusive,
        has_few_ends=plant.settings.exclusive and len(trials.endings) < _RIGS_ENDS,
    )
    return _with_ends(found, plant, trials)


def with_dynamics(found: Survey, plant: Plant, seed: int, spare_steps: float) -> Survey:
    """With how slowly the plant responds, and whether its observation is enough, if `spare_steps` can tell."""
    centred = plant.with_settings(plant.settings.model_copy(update={"observation_offset": list(found.offset)}))
    is_plain = found.team.solo and not (found.team.images or plant.has_goals)
    is_hidden = is_plain and not plant.settings.exclusive and has_hidden_state(centred, seed, spare_steps)
    if not (is_hidden or plant.task.loops):
        return found
    tests = step_tests(centred)
    return replace(
        found, has_hidden_state=is_hidden, dead_steps=tests.dead_steps, rise_steps=rise_steps(plant.task, tests)
    )


def _play(plant: Plant, trials: Trials, seed: int, is_timed: bool, most_steps: int) -> None:
    sampler = trials.sampler
    generator = np.random.default_rng(derive_seed(seed, Stream.SURVEY))
    actions = plant.teachers_actions(sampler) or random_actions(sampler.team.action_size, generator)
    steps_wanted = _steps_wanted(plant, trials)

    def is_enough() -> bool:
        resets_take_long = len(trials.played) > 1 and sum(trials.reset_seconds) > _MOST_SECONDS
        takes_long = sampler.steps > 2 * _STEPS or resets_take_long
        is_out_of_time = trials.seconds > _MOST_SECONDS and (trials.is_slow or (is_timed and takes_long))
        return sampler.steps >= min(steps_wanted, most_steps) or is_out_of_time

    while not is_enough():
        trials.play(actions, is_enough)
        steps_wanted = _steps_wanted(plant, trials)


def _steps_wanted(plant: Plant, trials: Trials) -> int:
    """In all, given the episodes so far. A rig plays on only while its early ends may be a time limit."""
    if not plant.settings.exclusive:
        return _STEPS if _show_how_episodes_end(trials) else _MOST_STEPS
    endings = trials.endings
    is_open = any(ending.is_terminated for ending in endings) if endings else not plant.task.loops
    return _MOST_STEPS if is_open and len(endings) < _RIGS_ENDS else EPISODE_STEPS


def _show_how_episodes_end(trials: Trials) -> bool:
    """Whether enough have ended. One or two may last by luck."""
    endings = trials.endings
    return len(endings) >= (2 if any(ending.is_terminated for ending in endings) else 3)


def _with_ends(found: Survey, plant: Plant, trials: Trials) -> Survey:
    """With what the judge makes of the episodes that were played."""
    endings = trials.endings
    knowledge = None
    if plant.settings.exclusive:
        knowledge = knowledge_from(Played(trials.played, is_teachers=bool(plant.teacher)))
    elif any(ending.is_terminated for ending in endings):
        knowledge = plant.studied_ends
    judge = Judge(plant.settings.done_means, plant.time_limit, knowledge)
    outcomes = [judge.outcome_of(ending) for ending in endings]
    met = [outcome.steps for outcome in outcomes if outcome.end is End.TIME_LIMIT]
    is_disguised = any(outcome.end is End.TIME_LIMIT and outcome.is_terminal for outcome in outcomes)
    is_finite = judge.knowledge.evidence and judge.knowledge.evidence.is_finite_horizon
    return replace(
        found,
        time_limit=max(met, default=None) or plant.time_limit or judge.knowledge.lengths.time_limit,
        disguised_time_limit=judge.knowledge.lengths.time_limit if is_disguised and not is_finite else None,
        early_ends=frozenset(outcome.end for outcome in outcomes) - {End.TIME_LIMIT},
        failing_pays=any(outcome.is_severe for outcome in outcomes),
        knowledge=knowledge,
    )


def _has_cheap_new_starts(plant: Plant, trials: Trials) -> bool:
    """The copies of a batched simulator cannot be reset one by one."""
    starts = {trial.steps.observation[0].tobytes() for trial in trials.played}
    return len(starts) > 1 and min(trials.reset_seconds) < _SLOW_RESET_SECONDS and not plant.batch_size


def _change_share(steps: Step) -> float:
    has_changed = np.r_[False, (steps.reward[1:] != steps.reward[:-1]).any(axis=1)]
    return float((has_changed | (steps.status == Status.TERMINATED).any(axis=1)).mean())


def _offset(first: list[float], steps: Step) -> tuple[float, ...]:
    """The steps' observations are less the `first`, so their sizes are its spread."""
    if not first:
        return ()
    return tuple(needed_offset(first, np.abs(steps.next_observation[:, -len(first) :]).max(axis=0)))


def _coarse(seconds: float) -> float:
    """The nearest power of two of milliseconds."""
    return 2.0 ** round(math.log2(1000 * seconds)) / 1000


def _can_relabel(trials: Trials, steps: Step) -> bool:
    try:
        rules = GoalRules(trials.sampler.envs.adapters[0].adapter)
        if not trials.sampler.team.images:
            rules.check(Step(*(column[:_STEPS] for column in steps)))
    except (InputError, RunError) as error:
        log.warning("Training without hindsight: %s.", error)
        return False
    return True
