"""What pydantic finds wrong with settings, in our words."""

import reprlib
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from ddpg.errors import InputError, suggestion


class SettingsError(InputError):
    """Values that their settings do not take. `causes` has what is wrong with each, by its dotted key."""

    causes: dict[str, list[str]]


def settings_error(error: ValidationError, given: Mapping[str, Any], known: Collection[str]) -> SettingsError:
    """Our error for pydantic's, about values that were `given` by section or by name. `known` are the dotted keys."""
    causes: dict[str, list[str]] = {}
    lines = {}
    for mistake in error.errors():
        place = mistake["loc"][: 1 if mistake["loc"][0] in known else 2]
        key = ".".join(map(str, place))
        causes.setdefault(key, []).append(_cause(mistake))
        if key not in known and mistake["type"] != "model_type":
            lines[key] = not_a_setting(key, known)
            continue
        value = given[key] if key in given else given[str(place[0])][place[1]]
        lines[key] = not_taken(key, value, causes[key])
    ours = SettingsError("\n".join(lines.values()))
    ours.causes = causes
    return ours


def not_taken(key: str, value: object, causes: list[str]) -> str:
    shown = "empty" if value is None else reprlib.repr(value)
    return f"{key} is {shown}, but {', or '.join(dict.fromkeys(causes))}"


def not_a_setting(key: str, known: Collection[str]) -> str:
    name = key.rpartition(".")[2]
    sections = {one.partition(".")[0] for one in known}
    hint = suggestion(key, [*known, *sections]) or "; docs/configuration.md lists them all"
    if elsewhere := [one for one in known if one.rpartition(".")[2] == name]:
        hint = f"; did you mean {' or '.join(elsewhere)}?"
    return f"{key[:100]} is not a setting{hint}"


def _cause(mistake: Mapping[str, Any]) -> str:
    if mistake["type"] == "missing":
        return f"an entry lacks the key {mistake['loc'][-1]}"
    if mistake["type"] == "extra_forbidden":
        return f"an entry has the unknown key {mistake['loc'][-1]}"
    if mistake["type"] == "int_from_float":
        return "should be a whole number"
    if mistake["type"] == "model_type":
        return "should be a mapping of names to values"
    return str(mistake["msg"]).removeprefix("Value error, ").removeprefix("Input ")
