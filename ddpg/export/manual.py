"""What a C header and a numpy file tell their reader about a policy."""

import json
from dataclasses import replace

import numpy as np

from ddpg.config.schema import PID
from ddpg.control.deployment import Agent, Deployment
from ddpg.control.inputs import DEVIATIONS
from ddpg.evaluation.pid_telling import gain_lines, usual_form


def manual_of(deployment: Deployment) -> list[str]:
    """Lines of printable text: the wrappers, the step, the rule for bad inputs, and each input and action."""
    boundary = deployment.boundary
    lines = ["Observations and actions are in the plant's units, and no input takes an action out of bounds."]
    lines += [quoted(sentence)[1:-1] for sentence in boundary.sentences()]
    if boundary.step_seconds:
        lines.append(f"Call it every {boundary.step_seconds:g} s.")
    lines += _pid_lines(deployment)
    lines += _bad_input_lines(deployment)
    tables = {agent.name: _table(agent) for agent in deployment.agents}
    first = next(iter(tables.values()))
    if all(table == first for table in tables.values()):
        return [*lines, "", *first]
    for name, table in tables.items():
        lines += ["", f"For {quoted(name)}:", *table]
    return lines


def quoted(text: str) -> str:
    """A user's text within quotes. It can neither end a comment, nor begin one, nor form a trigraph."""
    escaped = json.dumps(text, ensure_ascii=False).replace("*", r"\x2a").replace("?", r"\x3f")
    return "".join(character if character.isprintable() else json.dumps(character)[1:-1] for character in escaped)


def _pid_lines(deployment: Deployment) -> list[str]:
    description = deployment.weights.description
    if description.controller != PID or description.pid is None:
        return []
    spaces = next(iter(description.agents.values())).spaces()
    step_seconds = replace(deployment.boundary, is_wrapped=True).step_seconds
    lines = gain_lines(usual_form(description.pid, description.wrapping.task, spaces, step_seconds))
    return ["It is a PID, which the trained network did not beat:", *(f"  {quoted(line)[1:-1]}" for line in lines)]


def _bad_input_lines(deployment: Deployment) -> list[str]:
    control = deployment.boundary.control
    lines = ["On a NaN or an infinity it repeats its last action, and keeps that input out of its state."]
    if control.safe_action is None:
        return [*lines, "With no last action, it sends the action nearest to 0."]
    safe = ", ".join(f"{value:g}" for value in control.safe_action)
    return [*lines, f"With no last action, or after {control.hold_steps} bad steps in a row, it sends [{safe}]."]


def _table(agent: Agent) -> list[str]:
    names = agent.spaces.observation_names
    rows = [f"observation[{index}]: {quoted(name)}{_about(agent, index)}" for index, name in enumerate(names)]
    low = np.ravel(agent.spaces.action.low)
    high = np.ravel(agent.spaces.action.high)
    for index, name in enumerate(agent.spaces.action_names):
        rows.append(f"action[{index}]: {quoted(name)}, in [{low[index]:g}, {high[index]:g}]")
    return rows


def _about(agent: Agent, index: int) -> str:
    """An input's bounds, its offset, and what training saw of it once that offset was taken."""
    inputs = agent.inputs
    if not inputs.is_read[index]:
        return "; not read"
    text = ""
    if agent.bounds:
        text += ", in [{:g}, {:g}]".format(*agent.bounds[index])
    if inputs.offset[index]:
        text += f", less {float(inputs.offset[index])!r}"
    low = inputs.low[index]
    high = inputs.high[index]
    if inputs.is_constant[index]:
        return f"{text}; never varied in training, where it was {low:g}, so it has no effect"
    if not np.isfinite(high - low):
        return text
    if inputs.is_estimate:
        return f"{text}; in training about {(low + high) / 2:.4g} +- {(high - low) / (2 * DEVIATIONS):.3g}"
    return f"{text}; in training from {low:g} to {high:g}"
