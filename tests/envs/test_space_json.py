import json

import numpy as np
import pytest
from gymnasium import spaces
from minari.serialization import deserialize_space

from ddpg.envs.space_json import space_from_json, space_to_json

PARTS = [spaces.Box(-1, 2, (2, 3)), spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]
NESTED = spaces.Dict([("z", spaces.Tuple(PARTS)), ("a", spaces.Box(0, 255, (8, 8), np.uint8))])


def test_we_and_minari_read_a_space_back_equal():
    text = json.dumps(space_to_json(NESTED))
    assert space_from_json(json.loads(text)) == deserialize_space(text) == NESTED


@pytest.mark.parametrize("space", [NESTED, spaces.Dict([(7, PARTS[1]), (2, PARTS[0])])])
def test_without_its_bounds_a_space_still_flattens_alike(space):
    text = json.dumps(space_to_json(space, exact=False))
    space.seed(0)
    value = space.sample()
    assert "low" not in text
    assert spaces.flatten(space_from_json(json.loads(text)), value).tolist() == spaces.flatten(space, value).tolist()
