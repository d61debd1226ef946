"""List the presets, or print one to edit."""

import argparse

from ddpg import presets
from ddpg.errors import InputError, suggestion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the preset to print")


def run(arguments: argparse.Namespace) -> str:
    texts = {name: presets.path(name).read_text("utf-8") for name in presets.names()}
    if arguments.name is None:
        width = max(map(len, texts))
        return "\n".join(f"{name:{width}}  {text.splitlines()[0].lstrip('# ')}" for name, text in texts.items())
    name = arguments.name.lower().replace("_", "-")
    if name not in texts:
        hint = suggestion(name, texts) or f"; the presets are {', '.join(texts)}"
        raise InputError(f"{arguments.name} is not a preset{hint}")
    return texts[name].rstrip()


def summary(text: str, arguments: argparse.Namespace) -> str:
    return text
