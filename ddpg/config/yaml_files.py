"""YAML as people write it: `1e-4` is a number, duplicates are errors, and only plain data is built."""

import codecs
import copy
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import yaml

from ddpg.errors import InputError
from ddpg.files import PathLike, read_bytes, write_atomically

MAX_BYTES = 1_000_000
MAX_DEPTH = 32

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
    """What a text holds, the line of each key, and the mistakes that did not stop the reading."""

    value: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def load_cfg(filepath: PathLike = "./config.yaml") -> dict[Any, Any]:
    """Any YAML mapping as a plain dict."""
    document = read_document(filepath)
    if document.problems:
        raise InputError("\n".join(document.problems))
    return document.value


def yaml_dump(data: Any, fname: PathLike) -> None:
    """Write what `load_cfg` reads back equal. Tuples and arrays become lists, and paths text."""
    write_atomically(fname, to_yaml(data).encode(), durable=True)


def to_yaml(data: Any) -> str:
    return yaml.dump(plain(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def plain(value: Any, where: str = "the data", depth: int = 0) -> Any:
    """`value` made of dicts, lists, text, numbers, booleans and None alone."""
    if depth > MAX_DEPTH:
        raise InputError(f"{where} is nested over {MAX_DEPTH} deep")
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if isinstance(value, np.ndarray | np.generic):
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
    """A file that holds one mapping, or nothing."""
    data = read_bytes(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: is larger than 1 MB, the limit for a config")
    document = parse(decode(data), str(path))
    if document.value is None:
        document.value = {}
    if not isinstance(document.value, dict):
        raise InputError(f"{path}:1: should hold `key: value` lines, with a space after each colon")
    return document


def encoding_of(start: bytes) -> str:
    """The Unicode encoding that a file's first bytes point to."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start[:2]:
        return "utf-16-le" if start[0] else "utf-16-be"
    return "utf-8-sig"


def decode(data: bytes) -> str:
    """Text in the encodings that editors save."""
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def parse(text: str, name: str) -> Document:
    """Read YAML text; `name` opens each message."""
    text = re.sub(r"\r\n?", "\n", text).rstrip("\x1a")
    # Text pasted from a web page is indented and spaced with no-break spaces.
    text = re.sub(r"(?m)^[ \xa0]*([\w .-]+:[ \xa0]+)?", lambda start: start[0].replace("\xa0", " "), text)
    try:
        try:
            return _Builder(text, name).document()
        except yaml.scanner.ScannerError:
            # PyYAML refuses tabs that YAML allows, so try again with only those that indent.
            text = "\n".join(_without_loose_tabs(line) for line in text.split("\n"))
            return _Builder(text, name).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = error.problem
        if "'\\t'" in str(cause):
            cause = "is indented with a tab; YAML needs spaces"
        elif error.context_mark and error.context_mark.line != line:
            cause = f"{cause} ({error.context} from line {error.context_mark.line + 1})"
        shown = "".join(text.split("\n")[line : line + 1]).strip()[:60]
        raise InputError(f"{name}:{line + 1}: {f'{shown!r}: ' if shown else ''}{cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{name}:{line}: holds a control character; is this a text file?") from None
    except InputError:
        raise
    except (ValueError, OverflowError) as error:  # an escape or a number that Python cannot hold
        raise InputError(f"{name}: holds a value that cannot be read: {error}") from None


def _without_loose_tabs(line: str) -> str:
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


class _Builder:
    """Builds values from the parser's events, counting size and depth as it goes."""

    def __init__(self, text: str, name: str) -> None:
        self.events: Iterator[Any] = yaml.parse(text, yaml.SafeLoader)
        self.name = name
        self.result = Document()
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.size = 0

    def document(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._build(next(self.events), ())
                if value is not None and self.result.value is not None:
                    raise InputError(self._at(event, "starts a second YAML document; keep one"))
                if value is not None:
                    self.result.value = value
        return self.result

    def _at(self, event: Any, problem: str) -> str:
        return f"{self.name}:{event.start_mark.line + 1}: {problem}"

    def _check_limits(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(self._at(event, f"is nested over {MAX_DEPTH} deep, the limit for a config"))
        if self.size > MAX_BYTES:
            raise InputError(self._at(event, "its aliases expand past 1 MB, the limit for a config"))

    def _build(self, event: Any, path: KeyPath, is_key: bool = False) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, path)
        size_before = self.size
        self.size += 1 + len(getattr(event, "value", ""))
        self._check_limits(event, len(path) + isinstance(event, yaml.CollectionStartEvent))
        tag = (event.tag or "").replace(_STANDARD_TAG, "!!")
        if tag not in ("", "!", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map"):
            problem = f"{_dotted(path)} has the tag {tag}; a config holds only plain values"
            self.result.problems.append(self._at(event, problem))
        if isinstance(event, yaml.MappingStartEvent):
            value: Any = self._mapping(path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self._build(item, (*path, len(value))))
        elif tag in ("!", "!!str") or (event.style and not tag):
            value = event.value
        else:
            value = _scalar(event.value, is_key)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size_before
        return value

    def _alias(self, event: Any, path: KeyPath) -> Any:
        if event.anchor not in self.anchors:
            raise InputError(self._at(event, f"*{event.anchor} refers to itself or to no earlier anchor"))
        value, size = self.anchors[event.anchor]
        self.size += size
        self._check_limits(event, len(path) + _depth(value))
        return copy.deepcopy(value)

    def _mapping(self, path: KeyPath) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        mapping: dict[Any, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self._build(event, (*path, "?"), is_key=True)
            if isinstance(key, dict | list):
                raise InputError(self._at(event, "a key should be a single word"))
            value = self._build(next(self.events), (*path, key))
            if key == "<<" and not getattr(event, "style", None):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise InputError(self._at(event, "<< can only merge mappings"))
                    merged = source | merged
            elif key in mapping:
                first = self.result.lines[(*path, key)]
                problem = f"{_dotted((*path, key))} is a duplicate key; it is also set on line {first}"
                self.result.problems.append(self._at(event, problem))
            else:
                mapping[key] = value
                self.result.lines[(*path, key)] = event.start_mark.line + 1
        return merged | mapping


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path)) or "the file"


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        # PyYAML quotes what it would misread itself; this adds what our reader would.
        awkward = len(text) > 1000 or not text.isprintable() or not isinstance(_scalar(text), str)
        return self.represent_scalar(f"{_STANDARD_TAG}str", text, style='"' if awkward else None)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        flat = not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence(f"{_STANDARD_TAG}seq", items, flow_style=flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
