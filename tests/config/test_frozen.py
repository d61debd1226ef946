import pytest

from ddpg import Config
from ddpg.config import load_config


def test_a_config_that_was_read_cannot_be_changed_and_shares_nothing_with_the_users():
    mine = Config(env={"wrappers": ["a:B"], "kwargs": {"deep": {"g": 1}}})
    config = load_config(mine)
    for owner, name in ((config, "seed"), (config.agent, "tau"), (config.env.wrappers[0], "name")):
        with pytest.raises(TypeError, match=f"{name} is frozen"):
            setattr(owner, name, getattr(owner, name))
    mine.env.kwargs["deep"]["g"] = config.thawed().env.kwargs["deep"]["g"] = 2
    assert config.env.kwargs == {"deep": {"g": 1}}
    assert mine.agent.critics is None
    assert Config().noise.model_copy(update={"sigma": 1}).sigma == 1


def test_a_changed_copy_is_frozen_too_and_remembers_what_was_stated():
    config = load_config({"env": {"kwargs": {"g": 1}}})
    copy = config.changed({"agent.tau": 0.5})
    assert (config.agent.tau, copy.agent.tau, copy.env.model_fields_set) == (0.005, 0.5, {"kwargs"})
    with pytest.raises(TypeError):
        copy.noise.sigma = 0


def test_changes_from_python_keep_their_types_and_displace_as_set_does():
    changes = {"env.kwargs.name": "1e-4", "training": {"minutes": 1}}
    config = load_config({"training": {"steps": 5}}, changes=changes)
    assert (config.env.kwargs, config.training.steps, config.training.minutes) == ({"name": "1e-4"}, None, 1)
