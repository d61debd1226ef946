"""An FMU's `env.kwargs`: their defaults, all that is wrong with them, and an introduction where they are missing."""

import json
import math
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ValidationError

from ddpg.config.schema import ControlConfig, EnvConfig, Positive, Range, Real
from ddpg.envs.kinds.fmu_model import FmuModel
from ddpg.envs.kinds.steps import step_mismatch
from ddpg.envs.task import EPISODE_STEPS, index_of
from ddpg.errors import InputError, suggestion

_MOST_LISTED = 40


class Options(BaseModel):
    actions: dict[str, Range]
    step_seconds: Positive
    observations: Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
    parameters: dict[str, bool | Real] = {}


def options_of(model: FmuModel, settings: EnvConfig, control: ControlConfig) -> Options:
    """Those that are given, over the FMU's own. Raises with every mistake."""
    given = {name: value for name, value in settings.kwargs.items() if value not in (None, [])}
    values = _defaults(model, settings, control) | given
    has_reward = bool(control.track or control.reward)
    if not given and not (has_reward and {"actions", "step_seconds"} <= values.keys()):
        raise InputError(_introduction(model, settings, control))
    problems = [*_unknown_options(given), *_wrong_names(model, values, settings, control)]
    if not has_reward:
        problems.append("control.track: is missing; give it, as with --track, or a control.reward of your own")
    try:
        options = Options(**values)
    except ValidationError as error:
        problems += _invalid_options(error)
    if not problems:
        problems += _action_problems(model, options, settings)
        problems += _step_problems(model, options.step_seconds, control)
    if problems:
        raise InputError("\n".join(f"{model.path.name}: {problem}" for problem in problems))
    return options


def _defaults(model: FmuModel, settings: EnvConfig, control: ControlConfig) -> dict[str, Any]:
    """The options that the FMU itself can tell."""
    ranges = _free_inputs(model, settings)
    defaults = {
        "actions": ranges if all(map(_is_bounded, ranges.values())) else None,
        "step_seconds": model.experiment("stepSize") or control.step_seconds or model.internal_step,
        "observations": model.named("output"),
    }
    return {name: value for name, value in defaults.items() if value}


def _free_inputs(model: FmuModel, settings: EnvConfig) -> dict[str, tuple[float, float]]:
    """The range of each input that no other setting gives a value."""
    parameters = _names_in(settings.kwargs.get("parameters"))
    taken = {*settings.disturbances, *settings.attributes, *settings.randomize, *parameters}
    return {name: model.range_of(name) for name in model.named("input") if name not in taken}


def _is_bounded(ends: tuple[float, float]) -> bool:
    return all(map(math.isfinite, ends))


def _names_in(option: object) -> list[str]:
    if isinstance(option, str):
        return [option]
    return list(map(str, option)) if isinstance(option, dict | list) else []


def _unknown_options(given: dict[str, Any]) -> Iterator[str]:
    known = [*Options.model_fields, *(f"control.{name}" for name in ControlConfig.model_fields)]
    for name in (name for name in given if name not in Options.model_fields):
        hint = suggestion(name, Options.model_fields, cutoff=0.7) or suggestion(f"control.{name}", known, cutoff=0.85)
        yield f"env.kwargs.{name} is not one of an FMU's options{hint}"


def _invalid_options(error: ValidationError) -> list[str]:
    causes = {".".join(map(str, one["loc"][:2])): one["msg"].removeprefix("Value error, ") for one in error.errors()}
    return [f"env.kwargs.{place}: {cause.replace('Field required', 'is missing')}" for place, cause in causes.items()]


def _wrong_names(model: FmuModel, values: dict[str, Any], settings: EnvConfig, control: ControlConfig) -> Iterator[str]:
    observed = _names_in(values.get("observations"))
    labels = [model.label(name) for name in observed if name in model.variables]
    checks = {
        "env.kwargs.actions": (_names_in(values.get("actions")), model.problem_with_driving),
        "env.kwargs.observations": (observed, model.problem_with_reading),
        "env.kwargs.parameters": (_names_in(values.get("parameters")), model.problem_with_setting),
        "env.disturbances": (list(settings.disturbances), model.problem_with_driving),
        "control.track": ([x for x in control.track if index_of(x, labels) is None], model.problem_with_reading),
        "control.limits": ([x for x in control.limits if index_of(x, labels) is None], model.problem_with_reading),
    }
    for setting, (names, problem_with) in checks.items():
        yield from (f"{setting}: {problem}" for problem in map(problem_with, names) if problem)


def _action_problems(model: FmuModel, options: Options, settings: EnvConfig) -> Iterator[str]:
    if not options.actions:
        yield "env.kwargs.actions: names no input"
    for name, (low, high) in options.actions.items():
        if name in settings.disturbances:
            yield f"env.disturbances: {name} is one of the actions too"
        if problem := model.problem_with_values(name, low, high):
            yield f"env.kwargs.actions: {problem}"


def _step_problems(model: FmuModel, seconds: float, control: ControlConfig) -> Iterator[str]:
    if problem := step_mismatch(control, seconds, "FMU", "set env.kwargs.step_seconds"):
        yield problem
    internal = model.internal_step
    if internal and not math.isclose(seconds / internal, round(seconds / internal), rel_tol=1e-6):
        below = max(math.floor(seconds / internal), 1) * internal
        yield (
            f"env.kwargs.step_seconds is {seconds:g}, but the FMU computes in fixed steps of {internal:g} s; "
            f"take a multiple of that, such as {below:g} or {below + internal:g}"
        )


def _introduction(model: FmuModel, settings: EnvConfig, control: ControlConfig) -> str:
    lines = [f"{model.path.name}: say what to control, within which bounds and at which step. It has:"]
    for causality in ("input", "output", "parameter", "local"):
        lines += _listing(model, causality)
    if model.arrays:
        lines.append(f"Its arrays are not supported: {', '.join(model.arrays[:_MOST_LISTED])}.")
    if not any(model.problem_with_driving(name) is None for name in model.variables):
        return "\n".join([*lines, "It has no input that holds a single number; export it again with such inputs."])
    lines.append("Save this as plant.yaml, put in your own numbers, and train with --config plant.yaml:")
    return "\n".join([*lines, "", *_example(model, settings, control)])


def _listing(model: FmuModel, causality: str) -> Iterator[str]:
    names = model.named(causality)
    for name in names[:_MOST_LISTED]:
        facts = [f"{fact} {value}" for fact in ("start", "min", "max") if (value := model.fact(name, fact))]
        said = ", ".join([*facts, *filter(None, [model.variables[name].description])])
        yield f"  {causality:9} {name:16} {model.fact(name, 'unit') or '':8} {said}".rstrip()
    if len(names) > _MOST_LISTED:
        yield f"  and {len(names) - _MOST_LISTED} more"


def _example(model: FmuModel, settings: EnvConfig, control: ControlConfig) -> list[str]:
    """A config's lines."""
    actions = {name: _some_range(*ends) for name, ends in _free_inputs(model, settings).items()}
    outputs = model.named("output")[:_MOST_LISTED]
    step = _defaults(model, settings, control).get("step_seconds", 0.1)
    track = control.track or dict.fromkeys(outputs[:1], 0.0)
    return [
        "base: auto",
        "env:",
        f"  id: {json.dumps(str(model.path))}",
        f"  max_episode_steps: {EPISODE_STEPS}",
        "  kwargs:",
        f"    actions: {json.dumps(actions)}  # [low, high]",
        f"    observations: {json.dumps(outputs)}",
        f"    step_seconds: {step}  # between two actions, so an episode lasts {EPISODE_STEPS * step:g} s",
        "    parameters: {}",
        f"  disturbances: {json.dumps(settings.disturbances)}  # another input: [low, high], or a CSV file",
        "control:",
        f"  track: {json.dumps(track)}  # a set-point, or [low, high] to draw set-points from",
        f"  limits: {json.dumps(control.limits)}  # name: [low, high]; passing one is a failure",
    ]


def _some_range(low: float, high: float) -> list[float]:
    """With a stand-in for each side that is open."""
    if not math.isfinite(low):
        low = min(-1, high - 1)
    if not math.isfinite(high):
        high = max(1, low + 1)
    return [low, high]
