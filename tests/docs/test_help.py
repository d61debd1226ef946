"""`help()` on a public name explains each of its arguments."""

import inspect
import re

import pytest

import ddpg
from ddpg import data, envs, sequences, utils
from ddpg.envs import wrappers
from ddpg.evaluation.policy import Policy

# Torch's and Gymnasium's own methods, and the saving that only a run calls.
UNLISTED = {"forward", "output", "model_post_init", "state_dict", "load_state_dict"}
# The class explains their one argument, so that the three equations stay on one screen.
EQUATIONS = {ddpg.Update.target, ddpg.Update.critic_loss, ddpg.Update.actor_loss}


def defined_in(owner):
    functions = {name: value for name, value in vars(owner).items() if inspect.isfunction(value)}
    return {name: value for name, value in functions.items() if name == "__call__" or not name.startswith("_")}


def public_names():
    found = {name: getattr(module, name) for module in (ddpg, data, envs, utils, wrappers) for name in module.__all__}
    found |= {name: value for name, value in defined_in(sequences).items() if value.__module__ == sequences.__name__}
    found["Policy"] = Policy  # which `load` returns
    for name, value in list(found.items()):
        if inspect.isclass(value) and name not in wrappers.__all__:
            found |= {f"{name}.{key}": method for key, method in defined_in(value).items() if key not in UNLISTED}
    return {name: value for name, value in found.items() if callable(value)}


PUBLIC = public_names()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_lists_the_arguments_in_order(name):
    value = PUBLIC[name]
    assert value.__doc__
    parameters = [parameter for parameter in inspect.signature(value).parameters if parameter != "self"]
    if value in EQUATIONS:
        assert all(f"`{parameter}`" in ddpg.Update.__doc__ for parameter in parameters)
    else:
        section = inspect.getdoc(value).partition("\nArgs:\n")[2].partition("\n\n")[0]
        assert re.findall(r"(?m)^    \**(\w+): \S", section) == parameters
