"""Random networks, losses and shapes, against eager torch. `COMPILER_EXAMPLES=300` runs many more of them."""

import math
import os

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compiler.networks import BLOCKS, recipes

EXAMPLES = int(os.environ.get("COMPILER_EXAMPLES", "8"))
SURE_AT_INFINITY = [name for name in BLOCKS if name != "GELU"]  # torch's own gives inf or NaN, by the processor


@settings(max_examples=EXAMPLES)
@given(recipes())
def test_values_and_gradients(recipe):
    recipe.case().check()


@settings(max_examples=EXAMPLES)
@given(
    recipes(SURE_AT_INFINITY),
    st.sampled_from([math.nan, math.inf, -math.inf]),
    st.sampled_from([0, 0, 1]),
    st.integers(0, 9999),
)
def test_nan_and_inf_spread_just_as_far(recipe, special, which, place):
    entries = (case := recipe.case()).inputs[which].view(-1)
    entries[place % len(entries)] = special
    case.check()
