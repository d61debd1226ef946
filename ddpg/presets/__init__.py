"""Tuned configs that ship with the package. Each file's first line says what it is."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.yaml"))


def path(name: str) -> Path:
    return _FOLDER / f"{name}.yaml"
