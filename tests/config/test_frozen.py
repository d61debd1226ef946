import pytest

from ddpg import Config
from ddpg.config import load_config
from ddpg.errors import InputError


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


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Config(training=None), "training is empty, but should be a mapping of names to values"),
        (lambda: Config(agent={"gamma": 2}), "agent.gamma is 2, but should be less than or equal to 1"),
        (lambda: Config(agent={"gama": 0.9}), "agent.gama is not a setting; did you mean agent.gamma?"),
        (lambda: Config(agent={1: 0.9}), "agent.1 is not a setting; did you mean agent?"),
        (lambda: Config(gamma=0.9), "gamma is not a setting; did you mean agent.gamma?"),
        (lambda: Config(trainin={}), "trainin is not a setting; did you mean training?"),
        (lambda: Config(seed="x"), "seed is 'x', but should be a number"),
        (lambda: Config(env={"wrappers": [{}]}), "env.wrappers is [{}], but an entry lacks the key name"),
        (lambda: setattr(Config(), "agent", {"tau": "x"}), "agent.tau is 'x', but should be a number"),
        (lambda: setattr(Config(), "agent", 3), "agent is 3, but should be a mapping of names to values"),
        (lambda: setattr(Config().agent, "tau", "x"), "tau is 'x', but should be a number"),
        (lambda: setattr(Config().agent, "gama", 1), "gama is not a setting; did you mean gamma?"),
    ],
)
def test_a_mistake_in_a_users_config_gets_our_error(mistake, message):
    with pytest.raises(InputError) as caught:
        mistake()
    assert str(caught.value) == message
