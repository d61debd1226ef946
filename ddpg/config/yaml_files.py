"""YAML as people write it: `1e-4` is a number, duplicates are errors, and only plain data is built."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml

from ddpg.common.files import PathLike, read_text, write_atomically
from ddpg.common.formats import require_format
from ddpg.common.limits import CONFIG_CHARACTERS, DEPTH
from ddpg.errors import InputError

_SIZE_LIMIT = f"{CONFIG_CHARACTERS / 1e6:g} MB, the limit for a config"
_TOO_DEEP = f"is nested over {DEPTH} deep, the limit for a config"

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_BASED_INTEGER = re.compile(r"0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS_IN_VALUES = {"yes": True, "on": True, "no": False, "off": False}
_STANDARD_TAG = "tag:yaml.org,2002:"

KeyPath = tuple[Any, ...]


@dataclass
class Document:
    """A parsed YAML text: its value, the line of each key, and the problems that did not stop the reading."""

    value: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def load_cfg(filepath: PathLike = "./config.yaml") -> dict[Any, Any]:
    """Read a YAML mapping as a plain dict.

    Args:
        filepath: The file. Its keys need not be settings.
    """
    document = read_document(filepath)
    if document.problems:
        raise InputError("\n".join(document.problems))
    return document.value


def yaml_dump(data: Any, fname: PathLike) -> None:
    """Write a YAML file that `load_cfg` reads back equal.

    Args:
        data: A mapping. Tuples and arrays in it become lists, and paths become text.
        fname: The file to write.
    """
    text = yaml.dump(plain(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)
    write_atomically(fname, text.encode(), durable=True)


def plain(value: Any, where: str = "the data", depth: int = 0) -> Any:
    """`value` made of dicts, lists, text, numbers, booleans and None alone."""
    if depth > DEPTH:
        raise InputError(f"{where} is nested over {DEPTH} deep")
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item, where, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, where, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(f"{where} holds a {type(value).__name__}, which cannot be stored in a YAML file")


def read_document(path: PathLike) -> Document:
    """Parse a file that holds one mapping, or nothing."""
    require_format(path, "a config", "text")
    text = read_text(path, 4 * CONFIG_CHARACTERS + 8)  # in UTF-32, a character takes four
    if len(text) > CONFIG_CHARACTERS:
        raise InputError(f"{path}: is larger than {_SIZE_LIMIT}")
    document = parse(text, str(path))
    if document.value is None:
        document.value = {}
    if not isinstance(document.value, dict):
        raise InputError(f"{path}:1: should hold `key: value` lines, with a space after each colon")
    return document


def parse(text: str, name: str) -> Document:
    """Read YAML text; `name` opens each message."""
    text = re.sub(r"\r\n?", "\n", text).rstrip("\x1a")
    # Text pasted from a web page is indented and spaced with no-break spaces.
    text = re.sub(r"(?m)^[ \xa0]*([\w .-]+:[ \xa0]+)?", lambda start: start[0].replace("\xa0", " "), text)
    try:
        try:
            return _Builder(name).document(text)
        except yaml.scanner.ScannerError:
            # PyYAML refuses tabs that YAML allows, so try again with only those that indent.
            text = "\n".join(_without_loose_tabs(line) for line in text.split("\n"))
            return _Builder(name).document(text)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{name}:{_explain(error, text)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{name}:{line}: holds a control character; is this a text file?") from None
    except RecursionError:
        raise InputError(f"{name}: {_TOO_DEEP}") from None
    except InputError:
        raise
    except (ValueError, OverflowError) as error:  # an escape or a number that Python cannot hold
        raise InputError(f"{name}: holds a value that cannot be read: {error}") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    """A syntax error as `line: 'its text': cause`."""
    line = error.problem_mark.line if error.problem_mark else 0
    cause = error.problem
    if "'\\t'" in str(cause):
        cause = "is indented with a tab; YAML needs spaces"
    elif error.context_mark and error.context_mark.line != line:
        cause = f"{cause} ({error.context} from line {error.context_mark.line + 1})"
    shown = "".join(text.split("\n")[line : line + 1]).strip()[:60]
    return f"{line + 1}: {shown!r}: {cause}" if shown else f"{line + 1}: {cause}"


def _without_loose_tabs(line: str) -> str:
    """The line with spaces for its tabs, apart from those that indent its content."""
    content = line.lstrip(" \t")
    if not content or content.startswith("#"):
        return content
    return line[: -len(content)] + content.replace("\t", " ")


def _scalar(text: str, is_key: bool = False) -> Any:
    """What unquoted text means."""
    word = text.lower()
    if word in _WORDS:
        return _WORDS[word]
    if word in _WORDS_IN_VALUES and not is_key:
        return _WORDS_IN_VALUES[word]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _BASED_INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    if word in (".inf", "+.inf", "-.inf", ".nan"):
        return float(word.replace(".", ""))
    return text


class _Composer(yaml.BaseLoader):
    """A loader that leaves a node without a tag unless the text gave it one."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return ""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):  # YAML lets an anchor's name be used again, but PyYAML does not
            self.anchors.pop(self.peek_event().anchor, None)
        return super().compose_node(parent, index)


@lru_cache(maxsize=128)
def _roots(text: str) -> tuple[yaml.Node, ...]:
    """The nodes of each document. PyYAML is slow, and a run's config is read several times."""
    return tuple(yaml.compose_all(text, _Composer))


class _Builder:
    """Builds plain values from PyYAML's nodes, counting size and depth as their aliases expand."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.result = Document()
        self.size = 0

    def document(self, text: str) -> Document:
        for root in _roots(text):
            value = self._build(root, ())
            if value is None:
                continue
            if self.result.value is not None:
                raise InputError(self._at(root, "is in a second YAML document; keep one"))
            self.result.value = value
        return self.result

    def _at(self, node: yaml.Node, problem: str) -> str:
        return f"{self.name}:{node.start_mark.line + 1}: {problem}"

    def _build(self, node: yaml.Node, path: KeyPath, is_key: bool = False) -> Any:
        self.size += 1 + len(node.value)
        if len(path) + isinstance(node, yaml.CollectionNode) > DEPTH:
            raise InputError(self._at(node, f"{_TOO_DEEP}, or refers to itself"))
        if self.size > CONFIG_CHARACTERS:
            raise InputError(self._at(node, f"its aliases expand past {_SIZE_LIMIT}"))
        tag = node.tag.replace(_STANDARD_TAG, "!!")
        if tag not in ("", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map"):
            problem = f"{_dotted(path)} has the tag {tag}; a config holds only plain values"
            self.result.problems.append(self._at(node, problem))
        if isinstance(node, yaml.ScalarNode):
            is_text = tag == "!!str" or (node.style and not tag)
            return node.value if is_text else _scalar(node.value, is_key)
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*path, number)) for number, item in enumerate(node.value)]
        return self._mapping(node, path)

    def _mapping(self, node: yaml.Node, path: KeyPath) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        mapping: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise InputError(self._at(key_node, "a key should be a single word"))
            key = self._build(key_node, (*path, "?"), is_key=True)
            value = self._build(value_node, (*path, key))
            if key == "<<" and not key_node.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise InputError(self._at(key_node, "<< can only merge mappings"))
                    merged = source | merged
            elif key in mapping:
                first = self.result.lines[(*path, key)]
                problem = f"{_dotted((*path, key))} is a duplicate key; it is also set on line {first}"
                self.result.problems.append(self._at(key_node, problem))
            else:
                mapping[key] = value
                self.result.lines[(*path, key)] = key_node.start_mark.line + 1
        return merged | mapping


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path)) or "the file"


class _Dumper(yaml.SafeDumper):
    """A dumper that writes flat lists on one line, and quotes text that `parse` would take for something else."""

    def represent_text(self, text: str) -> yaml.Node:
        # PyYAML quotes what it would misread itself; this adds what our reader would.
        awkward = len(text) > 1000 or not text.isprintable() or not isinstance(_scalar(text), str)
        return self.represent_scalar(f"{_STANDARD_TAG}str", text, style='"' if awkward else None)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        flat = not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence(f"{_STANDARD_TAG}seq", items, flow_style=flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def parse_choices(pair: str) -> tuple[str, list[Any]]:
    """The key and the values of a `--vary KEY=A,B`."""
    key, _, text = pair.partition("=")
    document = parse(f"[{text}]", f"--vary {key}")
    values = document.value
    if document.problems or not isinstance(values, list) or not values or len(set(map(repr, values))) < len(values):
        raise InputError(f"--vary {pair}: should list different plain values, as in KEY=A,B")
    return key, values
