"""The C file and the numpy file, each closing the loop."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import ddpg
from ddpg.config import load_config
from ddpg.envs.plant import open_plant
from ddpg.export.manual import quoted
from tests import tasks
from tests.control.forms import STRICT, CPolicy, episode_return, needs_compiler, stirred
from tests.helpers import ROOT, cli, shared_file, task, train

PENDULUM = "env.max_episode_steps=30"
KINDS = {
    "plain": [PENDULUM],
    "no layers or statistics": [PENDULUM, "model.actor_hidden=[]", "agent.normalize_observations=false"],
    "norms and frames": [
        PENDULUM,
        "model={actor_norms: [after, before, after], activation: leaky_relu}",
        "env.frame_stack=3",
    ],
    "gru": [PENDULUM, "model={memory: gru, activation: tanh}", "env.frame_stack=2"],
    "lstm": [PENDULUM, "model.memory=lstm"],
    "offset": [task("Line"), "env.kwargs={shift: 2e9, unit: 20, dtype: float64}"],
    "nested actions": ["env.id=tests.plants:Nested"],
    "goals": [task("Reach")],
}


@needs_compiler
@pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)
def test_both_earn_the_policys_return_and_stay_in_bounds(settings, capsys):
    stirred(*settings)
    for name in ("policy.c", "policy.py"):
        cli(capsys, "export", "run", "--out", name)
    assert "recorded on the environment" in Path("policy.h").read_text()
    config, in_c, in_numpy = load_config("run"), CPolicy(), runpy.run_path("policy.py")["Policy"]()
    offset = np.array(config.env.observation_offset or 0.0)
    assert ("POLICY_OBSERVATION_OFFSET {2000000" in Path("policy.h").read_text()) == offset.any()
    with open_plant(config.env) as plant:
        envs = plant.copies.first
        env = envs.adapters[0].adapter.env
        seen, sent = env.observation_space, env.action_space

        def through_c(observation):
            return spaces.unflatten(sent, in_c(spaces.flatten(seen, observation)))

        expected = ddpg.evaluate("run", episodes=1).mean_return
        assert [episode_return(env, through_c), episode_return(env, in_numpy)] == pytest.approx(
            [expected] * 2, rel=1e-3
        )
    for wild in (np.nan, np.inf, -np.inf, 3e38, 0):
        flat = np.full(spaces.flatdim(seen), wild)
        assert sent.contains(spaces.unflatten(sent, in_c(flat)))
        assert sent.contains(in_numpy(spaces.unflatten(seen, flat)))


@needs_compiler
def test_a_team(capsys):
    stirred("env={id: mpe2.simple_spread_v4, kwargs: {continuous_actions: true}}", "multi_agent.policies=2")
    files = cli(capsys, "export", "run", "--out", "team.c", "--json")["files"]
    cli(capsys, "export", "run", "--out", "team.py")
    seen = {f"agent_{number}": np.full(18, number / 9) for number in range(3)}
    expected, in_numpy = ddpg.load("run")(seen), runpy.run_path("team.py")["Policy"]()(seen)
    for file in files:
        for number, agent in enumerate(file["agents"]):
            assert CPolicy(Path(file["path"]).stem, number)(seen[agent]) == pytest.approx(expected[agent], abs=1e-5)
            assert in_numpy[agent] == pytest.approx(expected[agent], abs=1e-5)


@needs_compiler
def test_a_logs_column_names_and_units_reach_the_header(capsys):
    rows = "".join(f"{row % 7},{row % 3},{row % 5},1\n" for row in range(40))
    Path("log.csv").write_text(f"Level,outlet [\xb0C],valve,r\nm,,%,\n{rows}", "utf-8")
    columns = "data.input_config={observations: [level, 'outlet [\xb0C]'], actions: valve, rewards: r}"
    train("env.id=null", "data.input=log.csv", columns, "training.steps=1", "backend=torch")
    cli(capsys, "export", "run", "--out", "policy.c")
    names = re.findall(r'\]: "(.*?)"', Path("policy.h").read_text("utf-8"))
    assert names == ["Level [m]", "outlet [\xb0C]", "valve [%]"]
    subprocess.run(["cc", *STRICT, "-c", "policy.c"], check=True)


def test_quoted_text_has_no_character_that_breaks_or_turns_a_line():
    assert quoted("\xb5m\n\u2028\u202e\ud800*/") == '"\xb5m' + r'\n\u2028\u202e\ud800\x2a/"'


def test_names_stay_text_the_sizes_are_true_and_a_changed_weight_fails_the_self_test(capsys):
    train("training.steps=90", "backend=torch", env=lambda: tasks.Line(observation_names=["*/ x /*", "??/\n#error é"]))
    sizes = cli(capsys, "export", "run", "--out", "my-pump.c", "--json")["files"][0]["sizes"]
    code = Path("my-pump.c").read_text().partition("NO_SELF_TEST")[0]
    constants = sum(map(int, re.findall(r"static const \w+ \w+\[(\d+)\]", code)))
    work = max(map(int, re.findall(r"float work\[(\d+)\]", code)))
    state = 1 + int(re.search(r"float values\[(\d+)\]", Path("my-pump.h").read_text())[1])
    assert sizes == {"flash_bytes": 4 * constants, "ram_bytes": 4 * (state + work), "multiply_adds": 32 + 256 + 16}
    assert constants <= 48 + 272 + 17 + 16  # the layers, and a few numbers for each input
    assert work <= 2 * 16 + 10  # two layers' outputs, and a few flags
    Path("main.c").write_text('#include "my-pump.h"\nint main(void) { return my_pump_self_test(); }\n')
    for status in (False, True):
        subprocess.run(["cc", *STRICT, "main.c", "my-pump.c", "-o", "test", "-lm"], check=True)
        assert bool(subprocess.run(["./test"]).returncode) == status
        Path("my-pump.c").write_text(Path("my-pump.c").read_text().replace("bias_2[1] = {", "bias_2[1] = {1 +"))


@pytest.mark.parametrize(
    ("settings", "out", "words"),
    [
        ([task("Lamp")], "policy.c", "images"),
        ([], "mine.py", "was not written by export"),
        ([], "3.c", "begin with a letter"),
    ],
)
def test_what_they_cannot_hold_is_refused_by_name(settings, out, words, capsys):
    train(*settings, "training.steps=1", "backend=torch")
    Path("mine.py").write_text("mine")
    assert words in cli(capsys, "export", "run", "--out", out, status=2).err
    assert Path("mine.py").read_text() == "mine"


@needs_compiler
def test_imported_weights(capsys):
    file = next(shared_file("weights/sb3-sac-pendulum").glob("*.zip"))
    cli(capsys, "export", "--actor", file, "--env", "Pendulum-v1", "--out", "policy.c")
    assert CPolicy()([0.6, 0.8, -1]) == pytest.approx(ddpg.load(file, env="Pendulum-v1")([0.6, 0.8, -1]), abs=1e-4)


@pytest.mark.skipif(
    not all(map(shutil.which, ("arm-none-eabi-gcc", "qemu-system-arm"))), reason="needs ARM's gcc and QEMU"
)
def test_on_an_emulated_cortex_m4(capsys):
    stirred(*KINDS["gru"])
    cli(capsys, "export", "run", "--out", "policy.c")
    cpu = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "--specs=rdimon.specs"]
    sources = [ROOT / "tests/export/cortex_m4.c", "policy.c", "-I.", "-Wl,--section-start=.vectors=0"]
    subprocess.run(["arm-none-eabi-gcc", *cpu, *STRICT, *sources, "-lm", "-o", "test.elf"], check=True)
    board = ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-kernel", "test.elf"]
    assert subprocess.run(board, stdin=subprocess.DEVNULL, timeout=60).returncode == 42
