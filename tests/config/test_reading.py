import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg import Config
from ddpg.config import load_config
from ddpg.config.schema import settings
from ddpg.errors import InputError
from tests.helpers import ROOT

CLEAN = """\
seed: 3
env:
  id: Pendulum-v1
  kwargs: {g: 9.5}
agent:
  algorithm: td3
  batch_size: 32
  actor_lr: 0.0001
replay:
  size: 1000000
"""


def read(content, *overrides):
    Path("c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config("c.yaml", overrides)


def problems(content, *overrides):
    with pytest.raises(InputError) as caught:
        read(content, *overrides)
    return str(caught.value)


@pytest.mark.parametrize(
    "variant",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(("# café für\n" + CLEAN).encode(name) for name in ("cp1252", "cp850")),
        CLEAN.replace("3\n", "&x 3\n", 1).replace("32", "&x 32").replace("&x td3", "td3"),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\t\n", " \t # note\n", "\n\t\n")),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace("  ", "\xa0\xa0"),
        *(CLEAN.replace("batch_size", key) for key in ("Batch_size", "batch-size", "BATCH SIZE")),
        CLEAN.replace("td3", "TD3").replace("agent:", "Agent:"),
        *(CLEAN.replace("1000000", number) for number in ("1e6", "1.0e6", "1_000_000", "1E+6", "'1e6'", "01000000")),
        *(CLEAN.replace("0.0001", number) for number in ("1e-4", ".0001", '"1e-4"')),
        CLEAN + "noise:\nmodel: {}\n",
        CLEAN + "model:\n  actor_hidden: 64, 64\n  actor: None\n  layer_norm: Yes\n",
        f"---\n{CLEAN}...\n",
        CLEAN.replace("replay:\n  size", "replay.size"),
    ],
)
def test_ordinary_spellings_give_the_same_config(variant):
    assert read(variant) == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("agent:\n  gama: 0.9", r"c.yaml:2: agent.gama is not a setting; did you mean agent.gamma\?"),
        ("gamma: 0.9", r"c.yaml:1: gamma is not a setting; did you mean agent.gamma\?"),
        ("agent:\n  tau: 0.1\n  tau: 0.2", "c.yaml:3: agent.tau is a duplicate key.*line 2"),
        ("agent:\n  n_step: 1\n  N-step: 2", "c.yaml:3: agent.n_step is a duplicate key.*c.yaml:2"),
        ("agent:\n\tgamma: 0.9", "c.yaml:2: .*gamma.*tab"),
        ("agent:\n  gamma: 1.5", "c.yaml:2: agent.gamma is 1.5, but should be less than or equal to 1"),
        ("agent:\n  gamma: 0,99", "c.yaml:2: agent.gamma is '0,99'.*0.99"),
        ("agent:\n  gamma: .nan", "c.yaml:2: agent.gamma is nan"),
        ("agent:\n  batch_size: 1.5", "c.yaml:2: agent.batch_size.*whole number"),
        ("agent:\n  batch_size: yes", "c.yaml:2: agent.batch_size.*number"),
        ("agent:\n  algorithm: sac", "c.yaml:2: agent.algorithm.*'ddpg' or 'td3'"),
        ("agent: td3", "c.yaml:1: agent is a section"),
        ("seed: !!python/object/apply:os.mkdir [made]", "c.yaml:1: seed has the tag !!python"),
        ("seed:1", "c.yaml:1: .*space after each colon"),
        ("seed: 1\n---\nseed: 2", "c.yaml:3: .*second YAML document"),
        ("a: &a [*a]", "c.yaml:1: .*refers to itself"),
        ("noise: {final_sigma: 0}", "c.yaml:1: .*both or neither"),
        ("model: {action_layer: 3}", "c.yaml:1: model.action_layer is 3"),
        ("model: {memory: gru}\nreplay: {hindsight: yes}", "c.yaml:2: replay.hindsight.*cannot be combined.*memory"),
        ("agent: {final_lr_share: 0.1}", "c.yaml:1: .*lr_decay_steps"),
        ("env: {wrappers: [{nmae: 'a:B'}]}", "c.yaml:1: env.wrappers.*unknown key nmae"),
        ("data: {input: x.csv}\ntraining: {episodes: 5}", "c.yaml:2: training.episodes needs live episodes"),
        ("backend: fused\ndevice: cuda", "c.yaml:1: .*only on a CPU"),
        pytest.param("# " + "x" * 1_000_000, "larger than 1 MB", id="large"),
        pytest.param("a: " + "[" * 100_000, "nested over 32 deep", id="deep"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 40)), "32 deep", id="deep aliases"
        ),
        pytest.param(
            "a0: &a0 [xx]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 12)),
            "aliases expand past 1 MB",
            id="alias bomb",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file_line_key_and_cause(content, message):
    assert re.search(message, problems(content))
    assert not Path("made").exists()


def test_all_mistakes_are_listed_at_once():
    text = problems("sede: 1\nagent:\n  gamma: 2\n  tau: 1\n  tau: 1\nnoise:\n  decay_steps: 5\n", "threads=-1", "oops")
    assert len(text.splitlines()) == 6


def test_the_algorithm_sets_three_settings_unless_they_are_given():
    agent = read("agent: {algorithm: td3, actor_delay: 3}").agent
    assert (agent.critics, agent.actor_delay, agent.target_noise) == (2, 3, 0.2)
    assert read("agent: {algorithm: ddpg, critics: 1}", "agent.algorithm=td3").agent.critics == 2


def test_setting_one_limit_drops_the_files_others():
    limits = read("training: {steps: 5, episodes: 6}", "training.minutes=60").training
    assert (limits.steps, limits.episodes, limits.minutes) == (None, None, 60)
    limits = read("training: {minutes: 1}", "training.steps=5", "training.episodes=6").training
    assert (limits.steps, limits.episodes, limits.minutes) == (5, 6, None)
    assert read("").training.steps == 10_000


def test_keys_inside_kwargs_stay_as_typed():
    config = read("ENV:\n  KWARGS: {Max-Speed: 1e3, on: off}", "Env.Kwargs.Deep.Key-2=a=b")
    assert config.env.kwargs == {"Max-Speed": 1000.0, "on": False, "Deep": {"Key-2": "a=b"}}


def test_a_missing_config_names_the_nearest_preset():
    with pytest.raises(InputError, match="did you mean pendulum"):
        load_config("pendulm")


def test_the_docs_list_every_setting():
    documented = re.findall(r"(?m)^\| `([a-z_.]+)` \|", (ROOT / "docs" / "configuration.md").read_text())
    assert sorted(documented) == sorted(settings(Config()))


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.sampled_from(list("\t\n :-[]{}&*!|>'\"#,?%@\\0e.\0é")))))
def test_any_edit_gives_a_config_or_our_own_error(edits):
    text = CLEAN
    for place, character in edits:
        text = text[:place] + character + text[place:]
    try:
        config = read(text)
    except InputError as error:
        assert str(error).startswith("c.yaml:")
    else:
        assert load_config(config) == config
