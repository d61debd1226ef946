"""The JSON that describes weights or a data set. A few bytes of it can state spaces that no memory would hold."""

import json
import math
from typing import Any

import numpy as np

from ddpg.common import limits
from ddpg.errors import InputError

_COUNTS = {"Box": "shape", "MultiBinary": "n", "Discrete": "n", "MultiDiscrete": "nvec"}  # by the type of a space


def parse_description(text: str | bytes, where: object) -> Any:
    """The JSON's content, if its nesting and its spaces are within their limits."""
    too_deep = InputError(f"{where}: its description is nested past the limit of {limits.DEPTH} levels")
    try:
        content = json.loads(text)
    except RecursionError:
        raise too_deep from None
    numbers = 0.0
    level = [content]
    for _ in range(limits.DEPTH + 1):
        mappings = [node for node in level if isinstance(node, dict)]
        lists = [node for node in level if isinstance(node, list)]
        numbers += sum(map(_flat_size, mappings))
        level = [item for node in mappings for item in node.values()] + [item for node in lists for item in node]
    if level:
        raise too_deep
    limits.require_within(limits.SPACE_NUMBERS, numbers, "numbers in the spaces that it states", where)
    return content


def _flat_size(node: dict[str, Any]) -> float:
    """The length of a space's flat vector, or 0 for what is no space."""
    key = _COUNTS.get(str(node.get("type")))
    if key not in node:
        return 0
    counts = np.abs(np.array(node[key], float)).ravel().tolist()
    return sum(counts) if key == "nvec" else math.prod(counts)
