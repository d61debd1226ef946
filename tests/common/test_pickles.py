import collections
import pickle
from pathlib import Path

import numpy as np
import pytest

from ddpg.errors import InputError
from ddpg.utils import pkl_dump, pkl_load
from tests.helpers import Payload


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_loads_from_every_protocol(protocol):
    data = {
        "scalars": collections.deque([np.float32(1.5), np.int64(2), np.bool_(True), 1j, b"x", bytearray(b"y")], 9),
        "arrays": (np.arange(6.0).reshape(2, 3).T, np.array([1], ">i4"), np.array([[1], "a"], object), np.array(["é"])),
        "containers": [{1}, frozenset([2]), collections.OrderedDict(a=1), collections.defaultdict(list, a=[1])],
    }
    Path("data.pkl").write_bytes(pickle.dumps(data, protocol))
    assert repr(pkl_load("data.pkl")) == repr(pickle.loads(Path("data.pkl").read_bytes()))


@pytest.mark.parametrize("data", [Payload(), np.array([Payload()], object), [Path("x")]])
def test_a_pickle_that_names_anything_else_is_refused(data):
    pkl_dump(data, "data.pkl")
    with pytest.raises(InputError, match=r"data\.pkl: refused"):
        pkl_load("data.pkl")
    assert not Path("ran").exists()


def test_a_trusted_pickle_may_hold_anything():
    pkl_dump(Path("x"), "data.pkl")
    assert pkl_load("data.pkl", trusted=True) == Path("x")
