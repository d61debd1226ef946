"""From a file, preset, dict or `--set` pairs to a checked `Config`, with every mistake listed."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from ddpg import presets
from ddpg.config.conflicts import conflicts
from ddpg.config.schema import ALGORITHMS, LIMITS, Config, fold, resolve, settings
from ddpg.config.yaml_files import KeyPath, parse, plain, read_document, to_yaml
from ddpg.errors import InputError, MissingFileError, suggestion
from ddpg.files import PathLike, as_path

ConfigSource = Config | Mapping[str, Any] | PathLike | None

_KEYS = tuple(settings(Config()))
_SECTIONS = {key.partition(".")[0] for key in _KEYS if "." in key}
_MOST_PROBLEMS = 50


def load_config(source: ConfigSource = None, overrides: Sequence[str] = ()) -> Config:
    """The checked, resolved settings of `source`, after the `KEY=VALUE` pairs in `overrides`."""
    draft = _Draft()
    if isinstance(source, Config | Mapping):
        draft.add_tree(plain(source, "the config"), lambda _: "config")
    elif source is not None:
        path = _config_file(source)
        document = read_document(path)
        draft.problems += document.problems
        draft.add_tree(document.value, lambda keys: f"{path}:{_line(document.lines, keys)}")
    for pair in overrides:
        draft.override(pair)
    return draft.check()


def as_overrides(changes: Mapping[str, Any]) -> list[str]:
    """A dict of some settings as the `KEY=VALUE` pairs that make the same changes."""
    return [f"{key}={to_yaml(value)}" for key, value in changes.items()]


def _config_file(source: PathLike) -> PathLike:
    path, name = as_path(source), fold(str(source)).replace("_", "-")
    if path.exists() and not path.is_dir():
        return source
    if name in presets.names():
        return presets.path(name)
    if (path / "config.yaml").is_file():
        return path / "config.yaml"
    hint = suggestion(name, presets.names()) or f"; the presets are {', '.join(presets.names())}"
    raise MissingFileError(f"{source}: no such config file or preset{hint}")


def _line(lines: dict[KeyPath, int], keys: KeyPath) -> int:
    """A key that came through an alias has no line of its own, so take its section's."""
    return next((lines[keys[:length]] for length in range(len(keys), 0, -1) if keys[:length] in lines), 1)


class _Draft:
    """Values by dotted key, each with where it was given."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.origins: dict[str, str] = {}
        self.problems: list[str] = []

    def add_tree(self, tree: dict[Any, Any], origin: Callable[[KeyPath], str], path: KeyPath = ()) -> None:
        for name, value in tree.items():
            keys = (*path, name)
            key, where = fold(".".join(map(str, keys))), origin(keys)
            if key in _SECTIONS and isinstance(value, dict):
                self.add_tree(value, origin, keys)
            elif key in _SECTIONS and value is not None:
                example = next(known for known in _KEYS if known.startswith(f"{key}."))
                self.problems.append(
                    f"{where}: {key} is a section and takes no value of its own; "
                    f"give a setting in it, such as {example}"
                )
            elif key in self.values and where != "--set":
                self.problems.append(f"{where}: {key} is a duplicate key; also set at {self.origins[key]}")
            elif key in _KEYS:
                self._set(key, value, where)
            elif key not in _SECTIONS:
                self.problems.append(f"{where}: {key[:100]} is not a setting{_nearest(key)}")

    def override(self, pair: str) -> None:
        name, equals, text = pair.partition("=")
        if not equals:
            self.problems.append(f"--set {pair}: should have the form KEY=VALUE, as in agent.gamma=0.98")
            return
        try:
            document = parse(text, f"--set {name}")
        except InputError as error:
            self.problems.append(str(error))
            return
        self.problems += document.problems
        parts = name.strip().split(".")
        key = fold(".".join(parts[:2]))
        if len(parts) > 2 and isinstance(settings(Config()).get(key), dict):
            self._set(key, _with_item(self.values.get(key), parts[2:], document.value), "--set")
        else:
            self.add_tree({name: document.value}, lambda _: "--set")

    def _set(self, key: str, value: Any, where: str) -> None:
        if where == "--set":
            for stale in self._displaced_by(key, value):
                if self.origins.get(stale, "--set") != "--set":
                    del self.values[stale], self.origins[stale]
        self.values[key], self.origins[key] = value, where

    def _displaced_by(self, key: str, value: Any) -> list[str]:
        """The file's settings that would otherwise defeat a `--set` of `key`."""
        limits = [f"training.{limit}" for limit in LIMITS]
        if key in limits and value is not None:
            return limits
        if key == "agent.algorithm":  # a run's config.yaml spells out what its algorithm implied
            implied = ALGORITHMS.get(fold(str(self.values.get(key, "ddpg"))), {})
            return [f"agent.{name}" for name in implied if self.values.get(f"agent.{name}") == implied[name]]
        if key == "model.activation" and self.values.get("model.critic_activation") == self.values.get(key):
            return ["model.critic_activation"]
        return []

    def check(self) -> Config:
        invalid: dict[str, list[str]] = {}
        try:
            config = Config(**_nest(self.values))
        except ValidationError as error:
            for mistake in error.errors():
                place = [str(part) for part in mistake["loc"]]
                key = ".".join(place[:2]) if place[0] in _SECTIONS else place[0]
                invalid.setdefault(key, []).append(_cause(mistake))
            config = Config(**_nest({key: value for key, value in self.values.items() if key not in invalid}))
        for key, causes in invalid.items():
            shown = reprlib.repr(self.values[key]) if self.values[key] is not None else "empty"
            cause = ", or ".join(dict.fromkeys(causes))
            self.problems.append(f"{self.origins[key]}: {key} is {shown}, but {cause}")
        for keys, problem in conflicts(config):
            if not invalid.keys() & keys:
                where = next((self.origins[key] for key in keys if key in self.origins), "config")
                self.problems.append(f"{where}: {problem}")
        if self.problems:
            raise InputError("\n".join(self.problems[:_MOST_PROBLEMS]))
        return resolve(config)


def _cause(mistake: Mapping[str, Any]) -> str:
    if mistake["type"] in ("missing", "extra_forbidden"):
        return f"an entry {'lacks the' if mistake['type'] == 'missing' else 'has the unknown'} key {mistake['loc'][-1]}"
    if mistake["type"] == "int_from_float":
        return "should be a whole number"
    return str(mistake["msg"]).removeprefix("Value error, ").removeprefix("Input ")


def _nearest(key: str) -> str:
    name = key.rpartition(".")[2]
    elsewhere = [known for known in _KEYS if known.rpartition(".")[2] == name]
    if elsewhere:
        return f"; did you mean {' or '.join(elsewhere)}?"
    return suggestion(key, [*_KEYS, *_SECTIONS]) or "; docs/configuration.md lists them all"


def _with_item(tree: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    tree = tree if isinstance(tree, dict) else {}
    return tree | {keys[0]: _with_item(tree.get(keys[0]), keys[1:], value)}


def _nest(values: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        tree = _with_item(tree, key.split("."), value)
    return tree
