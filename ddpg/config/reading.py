"""From a file, preset, dict or `--set` pairs to a checked, frozen config, with every mistake listed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ddpg import presets, upgrades
from ddpg.common.files import PathLike, as_path, check_format
from ddpg.common.imports import name_object
from ddpg.config.conflicts import conflicts
from ddpg.config.frozen import FrozenConfig, freeze, nest, stated_values
from ddpg.config.problems import SettingsError, not_a_setting, not_taken
from ddpg.config.schema import (
    ADAPTABLE,
    ALGORITHMS,
    AUTO,
    BY_NAME,
    LIMITS,
    TAKE_OBJECTS,
    Config,
    Section,
    fold,
    settings,
)
from ddpg.config.yaml_files import Document, KeyPath, parse, plain, read_document
from ddpg.errors import InputError, MissingFileError, suggestion

ConfigSource = Config | Mapping[str, Any] | PathLike | None

_DEFAULTS = settings(Config())
_SECTIONS = {key.partition(".")[0] for key in _DEFAULTS if "." in key}
_TOP_KEYS = {"base", "format", *Config.model_fields}
_LIMIT_KEYS = [f"training.{limit}" for limit in LIMITS]
_MOST_PROBLEMS = 50


def load_config(
    source: ConfigSource = None,
    overrides: Sequence[str] = (),
    changes: Mapping[str, Any] = {},
    origin: str = "config",
    continuing: FrozenConfig | None = None,
) -> FrozenConfig:
    """Read and check the settings.

    Args:
        source: A file, a run's folder, a preset's name, a dict or a `Config`. None is all the defaults.
        overrides: The `KEY=VALUE` texts of --set, which are applied next.
        changes: Values by key, which are applied last.
        origin: Where messages say that the `changes` come from.
        continuing: A run's settings, which stand wherever all of those give no value, or `auto`.
    """
    draft = _read(source)
    for pair in overrides:
        draft.read_pair(pair)
    for key, value in _as_tree(changes).items():
        draft.override(str(key), value, origin)
    draft.move_an_fmus_task()
    if continuing:
        draft.fill_from(continuing)
    return draft.check()


def _read(source: ConfigSource) -> "_Draft":
    """The values of one source, over those of the preset that it names as its `base`."""
    if isinstance(source, Config | Mapping | None):
        path = None
        document = Document(_as_tree(source or {}))
    else:
        path = _config_file(source)
        document = read_document(path)
        _refuse_if_foreign(path, document.value)

    def origin(keys: KeyPath) -> str:
        return "config" if path is None else f"{path}:{_line(document.lines, keys)}"

    tree = dict(document.value)
    version = tree.pop("format", upgrades.config_version(as_path(path)) if path else upgrades.CONFIG)
    base_key = next((key for key in tree if fold(str(key)) == "base"), None)
    base = tree.pop(base_key, None)
    draft = _Draft(document.problems)
    draft.add_tree(tree, origin)
    check_format(origin(("format",)), version, upgrades.CONFIG)
    draft.close_source(version, origin(()))
    return draft if base is None else _over_preset(draft, base, origin((base_key,)))


def _over_preset(own: "_Draft", base: object, where: str) -> "_Draft":
    name = _preset_name(base)
    if name not in presets.names():
        raise InputError(f"{where}: base is {base}, but should be one of {', '.join(presets.names())}")
    draft = _read(presets.path(name))
    for key, value in own.values.items():
        draft.override(key, value, own.origins[key])
    draft.problems = own.problems
    draft.from_source = set(draft.values)
    return draft


def _refuse_if_foreign(path: PathLike, tree: dict[Any, Any]) -> None:
    """Another trainer's config gets one message. Ours with a few mistakes gets a hint for each."""
    unknown = [key for key in tree if fold(str(key)).partition(".")[0] not in _TOP_KEYS]
    if len(unknown) <= len(tree) / 2:
        return
    inner = [key for name in unknown if isinstance(tree[name], dict) for key in tree[name]]
    ours = {key.rpartition(".")[2] for key in _DEFAULTS} | _SECTIONS
    strange = [key for key in (*unknown, *inner) if not suggestion(fold(str(key)), ours, cutoff=0.8)]
    if len(strange) >= 4:
        raise InputError(
            f"{path}: looks like another trainer's config, as {', '.join(map(str, unknown[:4])):.200} are not our "
            "settings. Train with --env, or start from a preset; docs/configuration.md lists the settings"
        )


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and fold(value) == AUTO


def _preset_name(text: object) -> str:
    return fold(str(text)).replace("_", "-")


def _as_tree(source: Any) -> dict[Any, Any]:
    """Dicts down to the settings, whose values are made plain one by one."""
    if isinstance(source, FrozenConfig):
        return source.stated()
    if isinstance(source, Config):
        return stated_values(source)
    tree = source.model_dump() if isinstance(source, Section) else dict(source)
    for key, value in tree.items():
        if fold(str(key)) in _SECTIONS and isinstance(value, Mapping | Section):
            tree[key] = _as_tree(value)
    return tree


def _with_names(value: Any) -> Any:
    """Names in place of the classes and functions that a user passed as objects."""
    if isinstance(value, Section):
        value = value.model_dump()
    if isinstance(value, list | tuple):
        return list(map(_with_names, value))
    if isinstance(value, Mapping):
        return {key: name_object(item) if callable(item) else item for key, item in value.items()}
    return name_object(value) if callable(value) else value


def _config_file(source: PathLike) -> PathLike:
    path = as_path(source)
    name = _preset_name(source)
    if path.exists() and not path.is_dir():
        return source
    if name in presets.names():
        return presets.path(name)
    if (path / "config.yaml").is_file():
        return path / "config.yaml"
    hint = suggestion(name, presets.names()) or f"; the presets are {', '.join(presets.names())}"
    raise MissingFileError(f"{source}: no such config file or preset{hint}")


def _line(lines: dict[KeyPath, int], keys: KeyPath) -> int:
    """The line of a key. One that was merged in has none of its own, and takes its section's."""
    return next((lines[keys[:length]] for length in range(len(keys), 0, -1) if keys[:length] in lines), 1)


class _Draft:
    """Values by dotted key, each with where it was given."""

    def __init__(self, problems: Sequence[str]) -> None:
        self.values: dict[str, Any] = {}
        self.origins: dict[str, str] = {}
        self.problems = list(problems)
        self.from_source: set[str] | None = None  # once the source is read: its keys that nothing has overridden

    def add_tree(self, tree: dict[Any, Any], origin: Callable[[KeyPath], str], path: KeyPath = ()) -> None:
        is_in_source = self.from_source is None
        for name, value in tree.items():
            keys = (*path, name)
            key = fold(".".join(map(str, keys)))
            where = origin(keys)
            if key in _SECTIONS and isinstance(value, dict):
                self.add_tree(value, origin, keys)
            elif key in _SECTIONS and value is not None:
                example = next(known for known in _DEFAULTS if known.startswith(f"{key}."))
                self.problems.append(
                    f"{where}: {key} is a section and takes no value of its own; "
                    f"give a setting in it, such as {example}"
                )
            elif key in self.values and is_in_source:
                self.problems.append(f"{where}: {key} is a duplicate key; also set at {self.origins[key]}")
            elif key in _DEFAULTS or (is_in_source and key in upgrades.MOVED_KEYS):
                self._set(key, value, where)
            elif key not in _SECTIONS:
                self.problems.append(f"{where}: {not_a_setting(key, _DEFAULTS)}")

    def close_source(self, version: int, where: str) -> None:
        """The source has been read. What comes next overrides it."""
        self.values = upgrades.settings(self.values, version, _DEFAULTS)
        self.origins = {key: self.origins.get(key, where) for key in self.values}
        self.from_source = set(self.values)

    def move_an_fmus_task(self) -> None:
        """Only after the overrides is it known whether the plant is an FMU."""
        overridden = self.values.keys() - (self.from_source or set())
        self.values = upgrades.with_task_moved(self.values, overridden)
        self.origins = {key: self.origins.get(key) or self.origins["env.kwargs"] for key in self.values}

    def read_pair(self, pair: str) -> None:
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
        self.override(name, document.value, "--set")

    def override(self, name: str, value: Any, where: str) -> None:
        parts = name.strip().split(".")
        key = fold(".".join(parts[:2]))
        inner_key = ".".join(parts[2:])
        if inner_key and isinstance(_DEFAULTS.get(key), dict):
            before = self.values[key] if isinstance(self.values.get(key), dict) else {}
            self._set(key, before | {inner_key: value} if key in BY_NAME else nest({inner_key: value}, before), where)
        elif inner_key and isinstance(_DEFAULTS.get(key), list):
            self.problems.append(f"{where}: {name[:100]} is inside the list {key}; give the whole list, as {key}=[...]")
        else:
            self.add_tree({name: value}, lambda _: where)

    def fill_from(self, config: FrozenConfig) -> None:
        """Take its value for each setting that is missing or `auto`. One limit stands in for all of its limits."""
        has_limit = any(self.values.get(key) is not None for key in _LIMIT_KEYS)
        for key, value in config.values().items():
            is_open = key not in self.values or (key in ADAPTABLE and _is_auto(self.values[key]))
            if is_open and not (has_limit and key in _LIMIT_KEYS):
                self.values[key] = value
                self.origins[key] = "the run"

    def _set(self, key: str, value: Any, where: str) -> None:
        if self.from_source is not None:
            for stale in self.from_source.intersection(self._displaced_by(key, value)):
                del self.values[stale]
            self.from_source = (self.from_source & self.values.keys()) - {key}
        if key in TAKE_OBJECTS:
            value = _with_names(value)
        elif key == "env.kwargs" and isinstance(value, Mapping) and callable(value.get("reward")):
            value = {**value, "reward": name_object(value["reward"])}
        self.values[key] = plain(value, f"{where}: {key}")
        self.origins[key] = where

    def _displaced_by(self, key: str, value: Any) -> list[str]:
        """The file's settings that would otherwise defeat a `--set` of `key`."""
        if key in _LIMIT_KEYS and value is not None:
            return (
                [*_LIMIT_KEYS, "training.patience"] if _is_auto(self.values.get("training.patience")) else _LIMIT_KEYS
            )
        if key == "agent.algorithm":  # a run's config.yaml spells out what its algorithm implied
            implied = ALGORITHMS.get(fold(str(self.values.get(key, "ddpg"))), {})
            return [f"agent.{name}" for name in implied if self.values.get(f"agent.{name}") == implied[name]]
        if key == "model.activation" and self.values.get("model.critic_activation") == self.values.get(key):
            return ["model.critic_activation"]
        return []

    def check(self) -> FrozenConfig:
        """The config, or an error that lists every problem."""
        undecided = tuple(key for key in ADAPTABLE if _is_auto(self.values.get(key)))
        values = {key: value for key, value in self.values.items() if key not in undecided}
        invalid = _invalid(values)
        for key, causes in invalid.items():
            self.problems.append(f"{self.origins[key]}: {not_taken(key, values[key], causes)}")
        config = Config(**nest({key: value for key, value in values.items() if key not in invalid}, {}))
        for keys, problem in conflicts(config, undecided):
            if not invalid.keys() & keys:
                where = next((self.origins[key] for key in keys if key in self.values), "config")
                self.problems.append(f"{where}: {problem}")
        if self.problems:
            raise InputError("\n".join(self.problems[:_MOST_PROBLEMS]))
        return freeze(config, undecided)


def _invalid(values: dict[str, Any]) -> dict[str, list[str]]:
    """What is wrong with each value that its setting does not take."""
    try:
        Config(**nest(values, {}))
    except SettingsError as error:
        return error.causes
    return {}
