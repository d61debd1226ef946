"""What a plant's name says, before the plant is opened: which files and modules it stands for."""

from pathlib import Path

from ddpg.common.files import as_path, is_fmu, is_twin
from ddpg.config.schema import EnvConfig
from ddpg.envs.kinds.registered import KNOWN_PACKAGES, module_named_by
from ddpg.errors import InputError

_MAKE_A_TWIN = (
    "If it is a plant's log, first make a twin of it with:\n"
    "  python -m ddpg identify {} --inputs COLUMN --outputs COLUMN --out plant.twin"
)
# By their suffixes, what other files are, and what to do with them.
_OTHER_FILES = {
    (".csv", ".tsv", ".txt", ".dat", ".log", ".xlsx", ".xls", ".ods"): ("a table", _MAKE_A_TWIN),
    (".mat", ".parquet"): ("data", "If it is a plant's log, save it as CSV, from which `identify` makes a twin."),
    (".npz", ".h5", ".hdf5", ".json", ".jsonl"): ("data", "To train on recorded steps, give --set data.input={}"),
    (".yaml", ".yml"): ("a config", "Give it as --config {}"),
    (".pth", ".pt"): ("weights", "Give them as --actor {}"),
    (".slx", ".mdl", ".mo"): ("a model's source", "Export it as an FMU for co-simulation, and give that."),
}


def refuse_other_files(name: str) -> None:
    """Refuse the name of a file that is no plant, which would otherwise be imported as a module."""
    for suffixes, (kind, way_out) in _OTHER_FILES.items():
        if name.lower().endswith(suffixes):
            typed = f'"{name}"' if " " in name else name
            raise InputError(f"{name} names {kind}, not a plant. {way_out.format(typed)}")


def plant_file(settings: EnvConfig) -> str | None:
    """The file that is the plant, if one is."""
    return settings.id if _is_a_file(settings.id) else None


def anchored_name(settings: EnvConfig) -> str | None:
    """The plant's name in a form that holds from any working directory."""
    file = plant_file(settings)
    return str(as_path(file).absolute()) if file else settings.id


def users_program(settings: EnvConfig) -> str | None:
    """The file or module that opening the plant would run, unless it is a well-known package's."""
    if is_twin(settings.id):
        return None
    if not settings.id or is_fmu(settings.id):
        return settings.id
    module = module_named_by(settings.id)
    parts = (module or "").split(".")
    is_known = parts[0] in KNOWN_PACKAGES and not any(part.startswith("_") or "test" in part for part in parts)
    return None if is_known else module


def series_files(settings: EnvConfig) -> dict[str, str]:
    """By a disturbance's name, the file that opening the plant would read."""
    return {name: source for name, source in settings.disturbances.items() if isinstance(source, str)}


def is_same_plant(name: str, other: str) -> bool:
    """Whether two names differ only in the folder or the module that they lead through."""

    def last_part(text: str) -> str:
        return Path(text).name if _is_a_file(text) else text.rpartition(":")[2]

    return last_part(name) == last_part(other)


def users_modules(settings: EnvConfig) -> list[str]:
    """The modules that opening the plant may import: its own and its wrappers'."""
    named = [wrapper.name for wrapper in settings.wrappers]
    if not plant_file(settings) and (module := users_program(settings)):
        named.append(module)
    return [name.partition(":")[0] for name in named]


def _is_a_file(name: str | None) -> bool:
    return is_fmu(name) or is_twin(name)
