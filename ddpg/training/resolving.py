"""Resolving a run's settings, once: from the plant, from any weights that it starts from, and from a survey."""

import logging
from collections.abc import Callable
from dataclasses import replace

from ddpg.auto.choices import choose, steps_to_test_the_observation, with_schedule
from ddpg.auto.step_tests import step_tests
from ddpg.auto.survey import Survey, steps_for_a_rig, survey, with_dynamics
from ddpg.auto.task_settings import completed, require_effects, require_tolerances
from ddpg.auto.telling import require_known_ends, tell_choices, tell_survey
from ddpg.common.team import Role, Team, assign_policies, make_roles, mapping_of
from ddpg.config import FrozenConfig
from ddpg.config.schema import PID, SCHEDULE
from ddpg.envs.effects import check_attributes
from ddpg.envs.plant import Plant, open_plant
from ddpg.envs.stepping.adapter import Factory
from ddpg.envs.task_checks import check_task
from ddpg.errors import InputError
from ddpg.evaluation.probing import import_foreign, probe_sampler
from ddpg.training.rig.resolving import assumed_survey
from ddpg.training.sources import Sources
from ddpg.weights.permissions import check_own_networks
from ddpg.weights.saved import SavedPolicies
from ddpg.weights.transfer import fitted_to

log = logging.getLogger("ddpg")

OFFLINE_BC_WEIGHT = 0.4  # TD3+BC's. Without any, values run away on recorded data

Rehearse = Callable[[FrozenConfig, Plant], None]


def as_the_weights_saw_it(config: FrozenConfig, saved: SavedPolicies | None) -> FrozenConfig:
    """With the settings of the plant that our own weights depend on. The plant is opened with these."""
    if not (saved and saved.actors):
        return config
    values = {f"env.{name}": value for name, value in saved.plant_settings().items()}
    frames = {"env.frame_stack": values.pop("env.frame_stack")}
    return config.chosen(frames).changed(values)


def for_the_task(config: FrozenConfig, factory: Factory | None) -> FrozenConfig:
    """With what a control task leaves open. Every copy is made with that, so the step tests have one of their own."""
    if config.env.exclusive:
        return config
    teacher = config.training.teacher
    with open_plant(config.env, factory, may_try=teacher in (None, PID), control=config.control) as opened:
        plant = replace(opened, teacher=teacher)
        check_task(plant)  # first, as it names a mistake better than a step test would
        tests = step_tests(plant)
        require_effects(plant, tests)
        return completed(config, plant, tests)


def for_the_plant(
    config: FrozenConfig,
    plant: Plant | None,
    is_new: bool,
    saved: SavedPolicies | None = None,
    rehearse: Rehearse = lambda config, plant: None,
) -> tuple[FrozenConfig, Plant | None]:
    """With all that is `auto` chosen, and the settings that only the open plant can tell. The plant follows them.

    Args:
        config: The settings so far.
        plant: None for a run on recorded data alone.
        is_new: False for a resume.
        saved: The weights that the run starts from. A rig is fitted to them, and is not surveyed.
        rehearse: It is called with provisional settings before a rig's survey, to refuse whatever it can.
    """
    if plant is None:
        return choose(config, Survey(Team.of_one(1, 1))), None
    if saved and plant.rig:
        plant = fitted_to(plant, saved)
    if is_new:
        check_task(plant)
        require_tolerances(plant.task)
    if is_new and config.env.observation_offset is None and "env.observation_offset" not in config.undecided:
        offset = [] if config.replay.hindsight else plant.offset_from_one_reset(config.seed)
        config = config.changed({"env.observation_offset": offset or None})
    if set(config.undecided) - set(SCHEDULE):
        found = _survey_a_rig(config, plant, saved, rehearse) if plant.rig else _survey(config, plant)
        config = choose(config, found)
        tell_choices(config, found)
        plant = replace(plant, knowledge=found.knowledge)
    if is_new:
        check_attributes(plant)
    if plant.batch_size:
        if config.training.short_episode_steps:
            raise InputError("training.short_episode_steps cannot restart the copies of a batched simulator")
        config = config.changed({"env.num_envs": plant.batch_size})
    for key in plant.layout.normalizers:
        log.info("Weights could not take a wrapper's running statistics along, so %s stands in for them.", key)
        config = config.changed({key: True})
    return with_schedule(config), plant.with_settings(config.env)


def _survey(config: FrozenConfig, plant: Plant, most_steps: int | None = None) -> Survey:
    found = survey(plant, config.seed, config.training.minutes is not None, most_steps)
    found = with_dynamics(found, plant, config.seed, steps_to_test_the_observation(config, found))
    tell_survey(found, has_teacher=bool(config.training.teacher))
    require_known_ends(found)
    return found


def _survey_a_rig(config: FrozenConfig, plant: Plant, saved: SavedPolicies | None, rehearse: Rehearse) -> Survey:
    assumed = assumed_survey(plant, saved)
    most_steps = steps_for_a_rig(config.training.steps)
    if assumed.starts_trained or not most_steps:
        return assumed
    provisional = choose(config, assumed)
    rehearse(provisional, plant.with_settings(provisional.env))
    return _survey(config, plant, most_steps)


def for_the_networks(sources: Sources, saved: SavedPolicies | None) -> tuple[FrozenConfig, list[Role]]:
    """The final settings, and who plays which agents. Weights to start from decide the architecture."""
    config = sources.config
    team = sources.codec.team
    if not sources.is_live:
        config = config.with_defaults({"agent.bc_weight": OFFLINE_BC_WEIGHT})
    is_central = config.multi_agent.critic == "central"
    if saved is None:
        return config, make_roles(team, assign_policies(team, config.multi_agent.policies), is_central)
    check_own_networks(saved, config)
    if saved.foreign:
        saved.take_hints(config)
        sampler = probe_sampler(sources.plant) if sources.plant else None
        import_foreign(saved, next(iter(sources.codec.spaces.values())), sampler)
    roles = [replace(role, central=is_central and not team.solo) for role in saved.roles(team)]
    saved.check_fit(roles)
    saved.warn_about_bounds(sources.codec.spaces)
    has_critics = all(role.name in saved.critics for role in roles)
    log.info("Starting from %s%s.", saved.path, "" if has_critics else ", with a fresh critic")
    return _with_policies_of(saved.adopt_architecture(config, roles), roles), roles


def _with_policies_of(config: FrozenConfig, roles: list[Role]) -> FrozenConfig:
    """Have `multi_agent.policies` say how these roles were assigned, where any value of it can."""
    team = roles[0].team
    stated = config.multi_agent.policies
    for policies in (stated, "shared", len(roles)):
        is_possible = isinstance(policies, str) or policies <= len(team.agents)
        if is_possible and assign_policies(team, policies) == mapping_of(roles):
            if policies != stated:
                log.warning("Taking multi_agent.policies = %s from the weights.", policies)
            return config.changed({"multi_agent.policies": policies})
    return config
