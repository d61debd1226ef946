from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from ddpg.errors import InputError
from ddpg.utils import load_cfg, yaml_dump

text = st.text() | st.sampled_from(["1e-4", "010", "on", "NULL", "nUll", "2024-01-01", "1:30", "<<", "0o7", "~", " a"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text
keys = text | st.integers()
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


@given(st.dictionaries(keys, values, max_size=4))
@example({"<<": "1e-4", "a": "x:\xa0y\r\n\tz", "b": 1e-05})
def test_what_is_dumped_reads_back_equal_here_and_in_pyyaml(data):
    yaml_dump(data, "data.yaml")
    assert load_cfg("data.yaml") == data == yaml.safe_load(Path("data.yaml").read_bytes())


def test_any_mapping_loads_as_plain_data():
    Path("config.yaml").write_text("Base: &base {LR: 1e-4, n: 010}\nOther: {<<: *base, n: 1:30, day: 2024-13-01}\n")
    assert load_cfg() == {"Base": {"LR": 1e-4, "n": 10}, "Other": {"LR": 1e-4, "n": "1:30", "day": "2024-13-01"}}


def test_numpy_values_and_tuples_are_dumped_plain():
    yaml_dump({"a": np.float32(0.5), "b": (1, np.int64(2)), "c": np.arange(2)}, "data.yaml")
    assert load_cfg("data.yaml") == {"a": 0.5, "b": [1, 2], "c": [0, 1]}


def test_a_failed_dump_leaves_the_old_file():
    yaml_dump({"a": 1}, "data.yaml")
    with pytest.raises(InputError, match="holds a object"):
        yaml_dump({"a": object()}, "data.yaml")
    assert load_cfg("data.yaml") == {"a": 1}
