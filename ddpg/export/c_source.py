"""A policy as C99 with its header, filled into the two templates beside this file."""

import logging
import math
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np

from ddpg.common.files import write_output
from ddpg.control.controller import BAD_INPUT, OUT_OF_RANGE
from ddpg.control.deployment import Deployment
from ddpg.errors import InputError, RunError
from ddpg.export import python_source
from ddpg.export.arrays import Program
from ddpg.export.c_code import Function, constant, helpers_for
from ddpg.export.files import ExportedFile, Sizes, path_for, refuse_to_replace
from ddpg.export.manual import manual_of, quoted
from ddpg.export.operations import program_of
from ddpg.export.trials import TOLERANCE, Trial, half_range

log = logging.getLogger("ddpg")

_FIRST_WORDS = "/* A policy that ddpg trained"
_STANDARD_HEADERS = {"assert", "errno", "float", "limits", "math", "signal"}
_STANDARD_HEADERS |= {"stddef", "stdint", "stdio", "stdlib", "string", "time"}
_WRITTEN = {"reset": {"state"}, "start": {"state"}, "applied": {"state"}, "act": {"state", "action", "status"}}
_PASSED_AS = {"state": "state->values", "agent": "&state->agent"}
_FLOAT_BYTES = 4
_COMPILER_SECONDS = 120

Fields = dict[str, str | int]  # of the templates


class _Pair(NamedTuple):
    file: ExportedFile
    source: str
    header: str


def export(trials: list[Trial], out: Path) -> list[ExportedFile]:
    """Write a source file and a header for each policy, named after `out`."""
    pairs = []
    for trial in trials:
        path = path_for(out, trial.deployment.weights.description.policy, len(trials), "_")
        _check_name(path)
        pairs.append(_pair(trial, path))
    for pair in pairs:
        write_output(pair.file.path, pair.source.encode())
        write_output(pair.file.path.with_suffix(".h"), pair.header.encode())
    return [pair.file for pair in pairs]


def _check_name(path: Path) -> None:
    if not re.fullmatch(r"[A-Za-z][\w .-]*", path.stem, re.ASCII):
        raise InputError(
            f"{path}: its name prefixes the functions', so begin with a letter, and keep to A-Z, 0-9 and _"
        )
    if path.stem.lower() in _STANDARD_HEADERS:
        raise InputError(f"{path}: its header would hide C's own {path.stem.lower()}.h; choose another name")
    refuse_to_replace(path, _FIRST_WORDS)
    refuse_to_replace(path.with_suffix(".h"), _FIRST_WORDS)


def _pair(trial: Trial, path: Path) -> _Pair:
    deployment = trial.deployment
    program = program_of(deployment)
    difference = python_source.check(trial, program)
    functions = {name: Function(operations) for name, operations in program.routines.items()}
    sizes = _sizes(deployment, program, functions)
    prefix = re.sub(r"\W", "_", path.stem)
    fields: Fields = {"name": prefix, "NAME": prefix.upper(), "header": path.with_suffix(".h").name}
    fields |= vars(sizes) | _code(program, functions) | _self_test(trial) | _header(deployment, prefix.upper())
    controller = deployment.controller
    file = ExportedFile(
        path=path,
        agents=[agent.name for agent in deployment.agents],
        inputs={"observation": [controller.observation_size]},
        outputs={"action": [controller.action_size]},
        largest_difference=difference,
        checked_on_plant=trial.is_recorded,
        notes=deployment.boundary.sentences(),
        sizes=sizes,
    )
    pair = _Pair(file, _filled("policy.c.txt", fields), _filled("policy.h.txt", fields))
    if _fails_self_test(pair, prefix):
        raise RunError(f"the C form of {deployment.weights.path} differs from it in its self-test; nothing was written")
    return pair


def _filled(template: str, fields: Fields) -> str:
    return Template(Path(__file__).with_name(template).read_text()).substitute(fields)


def _state_bytes(deployment: Deployment) -> int:
    return _FLOAT_BYTES * (1 + deployment.controller.state_size)


def _sizes(deployment: Deployment, program: Program, functions: dict[str, Function]) -> Sizes:
    work_size = max(function.work_size for function in functions.values())
    products = [operation for operation in program.routines["act"] if operation.name == "product"]
    return Sizes(
        flash_bytes=_FLOAT_BYTES * sum(array.size for array in program.constants),
        ram_bytes=_state_bytes(deployment) + _FLOAT_BYTES * work_size,
        multiply_adds=sum(math.prod(product.shape) for product in products),
    )


def _code(program: Program, functions: dict[str, Function]) -> Fields:
    """The constants, a static function for each routine, and the call of each."""
    fields: Fields = {}
    definitions = []
    for name, function in functions.items():
        parameters = [f"{'' if one in _WRITTEN[name] else 'const '}float *{one}" for one in function.arguments]
        definitions.append(f"static void {name}({', '.join(parameters)})\n{{\n{function.body()}\n}}")
        fields[name] = f"{name}({', '.join(_PASSED_AS.get(one, one) for one in function.arguments)})"
    code = "\n\n".join(definitions)
    constants = [constant(array.name, array.values) for array in program.constants if array.values is not None]
    return fields | {
        "constants": "\n".join(constants),
        "functions": helpers_for(code) + code,
        "start_unused": "" if "observation" in functions["start"].arguments else "    (void)observation;\n",
    }


def _self_test(trial: Trial) -> Fields:
    episode = trial.self_test(0)
    arrays = {
        "test_observations": episode.observations,
        "test_actions": episode.actions,
        "test_tolerances": 2 * TOLERANCE * half_range(trial.deployment.agents[0]),
    }
    return {
        "test_constants": "\n".join(constant(name, values) for name, values in arrays.items()),
        "test_origin": "recorded on the environment" if episode.is_recorded else "drawn from the ranges of training",
        "test_steps": len(episode.observations),
        "test_bytes": _FLOAT_BYTES * sum(values.size for values in arrays.values()),
    }


def _header(deployment: Deployment, prefix: str) -> Fields:
    env = deployment.weights.description.env
    controller = deployment.controller
    names = [f"{number} for {quoted(agent.name)}" for number, agent in enumerate(deployment.agents)]
    return {
        "trained_on": f" on {quoted(Path(env.id).name)}" if env and env.id else "",
        "manual": "\n".join(f" * {line}".rstrip() for line in manual_of(deployment)),
        "definitions": _definitions(deployment, prefix),
        "observation_size": controller.observation_size,
        "action_size": controller.action_size,
        "state_size": controller.state_size,
        "state_bytes": _state_bytes(deployment),
        "agents": len(names),
        "agent_names": ", ".join(names),
        "bad_input": BAD_INPUT,
        "out_of_range": OUT_OF_RANGE,
    }


def _definitions(deployment: Deployment, prefix: str) -> str:
    """The macros that only some policies have."""
    text = ""
    if seconds := deployment.boundary.step_seconds:
        text += f"#define {prefix}_STEP_SECONDS {seconds!r}\n"
    offset = deployment.controller.offset
    if np.any(offset):
        text += "\n/* A float cannot resolve some observations. Subtract these doubles from them first. */\n"
        text += f"#define {prefix}_OBSERVATION_OFFSET {{{', '.join(map(repr, offset.tolist()))}}}\n"
    return text


def _fails_self_test(pair: _Pair, prefix: str) -> bool:
    """On this machine's C compiler. Without one that works, the check of its operations in numpy has to do."""
    if not (compiler := shutil.which("cc")):
        return False
    header = pair.file.path.with_suffix(".h").name
    main = f"{pair.source}\nint main(void) {{ return {prefix}_self_test() != 0; }}\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, header).write_bytes(pair.header.encode())
        Path(folder, "main.c").write_bytes(main.encode())
        try:
            command = [compiler, "-std=c99", "main.c", "-o", "self_test", "-lm"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=_COMPILER_SECONDS)
            return subprocess.run([Path(folder, "self_test")], timeout=_COMPILER_SECONDS).returncode != 0
        except (OSError, subprocess.SubprocessError) as error:
            log.warning("%s could not be tried with cc (%s); call its self-test yourself.", pair.file.path, error)
            return False
