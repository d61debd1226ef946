import signal
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from minari.data_collector import EpisodeBuffer

import ddpg
from ddpg import Config
from ddpg.common.team import Status
from ddpg.data import DatasetWriter, Episode, IOContext, as_batch, read
from ddpg.errors import InputError
from ddpg.training.launch import Launch
from ddpg.training.loop import train_run
from ddpg.weights.saved import open_saved
from tests import tasks
from tests.helpers import LEARN, QUICK, cli, config_of, finish, posix_only, shared_file, spawn, task, train, wait_until
from tests.tasks import AnySpaces, box

SHORT = "env.max_episode_steps=10"


def started(*settings):
    with Launch() as launch:
        return launch.start(config_of(*settings), None).agent


def save_log(actions, ends, name="log.npz"):
    count = len(ends)
    seen = np.zeros((count, 3))
    np.savez(
        name,
        observations=seen,
        next_observations=seen,
        actions=np.resize(actions, (count, 1)),
        rewards=np.ones(count),
        dones=ends,
    )


def test_an_io_context_has_its_documented_defaults():
    alone = IOContext()
    assert (alone.log_dir, alone.worker_index, alone.worker) == (str(Path.cwd()), 0, None)
    assert alone.input_config == alone.output_config == {}
    assert alone.default_sampler_input() is None
    assert alone.config.data.actions_in_input_normalized is True
    assert IOContext(worker=object()).config.data.actions_in_input_normalized is False
    given = IOContext("logs", {"data": {"input_config": {"any": 2}, "output_config": {"A-b": 1}}}, 3)
    assert isinstance(given.config, Config)
    assert (given.input_config, given.output_config) == ({"any": 2}, {"A-b": 1})


def test_a_misspelt_option_of_a_built_in_reader_is_refused():
    with pytest.raises(InputError, match="did you mean actions"):
        started("data={input: x.csv, input_config: {action: u}}")


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_data_that_minari_wrote_reads_back_equal(monkeypatch, tmp_path, data_format):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    generator = np.random.default_rng(0)
    buffers = [
        EpisodeBuffer(
            observations={
                "a": generator.normal(size=(n + 1, 2)).astype(np.float32),
                "b": generator.integers(3, size=n + 1),
            },
            actions=generator.uniform(-2, 2, (n, 1)).astype(np.float32),
            rewards=[float(n)] * n,
            terminations=[False] * (n - 1) + [n % 2 == 0],
            truncations=[False] * (n - 1) + [n % 2 == 1],
            infos={},
        )
        for n in range(2, 14)
    ]
    space = gymnasium.spaces.Dict(a=box(2), b=gymnasium.spaces.Discrete(3))
    minari.create_dataset_from_buffers(
        "lab/rig-v0", buffers, observation_space=space, action_space=box(1, 2), data_format=data_format
    )
    for source in ("lab/rig-v0", "minari/lab/rig-v0"):
        for ours, theirs in zip(read(source), buffers, strict=True):
            assert data_equivalence(
                (ours.observations, ours.actions), (theirs.observations, theirs.actions), exact=True
            )
            assert (list(ours.rewards), ours.terminated) == (theirs.rewards, theirs.terminations[-1])
    train("env.id=null", "data.input=lab/rig-v0", "training.steps=5")
    assert abs(ddpg.load("run")({"a": [0, 0], "b": 2})) <= 2


def test_a_recording_opens_with_minari_and_replays_exactly(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    train(SHORT, "training.steps=1")
    cli(capsys, "record", "--actor", "run/best_actor.pth", "--episodes", 3, "--noise", 0.5, "--out", "mine-v0")
    dataset = minari.load_dataset("mine-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (3, 30)
    env, episode = dataset.recover_environment(), dataset[2]
    seen = [env.reset(seed=2)[0], *(env.step(action)[0] for action in episode.actions)]
    assert np.array_equal(seen, episode.observations)
    assert episode.truncations.tolist() == [False] * 9 + [True]
    assert np.ptp(episode.actions) > 1
    assert sorted(file.name for file in Path("mine-v0/data").iterdir()) == ["main_data.hdf5", "metadata.json"]
    assert "already holds" in cli(capsys, "record", "run", "--out", "mine-v0", status=2).err


def test_any_observation_space_is_recorded_and_trained_on():
    picture = gymnasium.spaces.Box(0, 255, (32, 32), np.uint8)
    space = gymnasium.spaces.Tuple([picture, gymnasium.spaces.Dict(k=gymnasium.spaces.MultiDiscrete([2, 3]))])
    with Launch(lambda: AnySpaces(observation_space=space)) as launch:
        train_run(run := launch.start(config_of("training.steps=5", "data.output=set"), "run"))
        live = run.agent.replay.observations(np.arange(6))
    assert minari.MinariDataset("set/data")[0].observations[0].shape == (6, 32, 32)
    assert np.array_equal(started("env.id=null", "data.input=set").replay.observations(np.arange(6)), live)


def test_a_team_records_and_reads_back_by_batch_time_and_agent():
    train("env={id: tests.games, kwargs: {game: Clock, lengths: [1, 2]}}", "training.steps=6", "data.output=set")
    batch = as_batch(list(read("set")))
    assert batch["observations"].tolist() == [[[[0], [100]], [[0], [101]]]] * 3
    assert batch["rewards"][0].tolist() == [[1, 2], [0, 2]]
    assert batch["state"][0].tolist() == [[0], [-1]]
    assert started("env.id=null", "data.input=set").team.state_size == 1


def test_workers_write_separate_files():
    for index in (0, 1, 2):
        writer = DatasetWriter(IOContext(config={"data": {"output": "set"}}, worker_index=index))
        writer.write(Episode(np.zeros((2, 1)), np.zeros((1, 1)), [index]))
        writer.close()
    assert len(list(Path("set").rglob("*.hdf5"))) == 3
    assert [episode.rewards[0] for episode in read("set")] == [0, 1, 2]


@posix_only
def test_a_crash_keeps_the_finished_episodes_and_a_resume_records_none_twice():
    settings = (*QUICK, SHORT, "data.output=set", "training.steps=1e9")
    process = spawn("-m", "ddpg", "train", "--config", "pendulum", "--out", "run", "--set", *settings)
    wait_until(lambda: Path("run/scores_20.pkl").exists(), process)
    process.send_signal(signal.SIGKILL)
    finish(process, -9)
    count = len(list(minari.MinariDataset("set/data")))
    assert count >= 20
    ddpg.train({"training": {"steps": 10 * count + 15}}, resume="run")
    ddpg.train({"training": {"steps": 10 * count + 30}}, resume="run")
    scores = ddpg.utils.pkl_load(f"run/scores_{count + 3}.pkl")
    assert [episode.rewards.sum() for episode in minari.MinariDataset("set/data")] == pytest.approx(scores)


def test_a_users_writer_gets_each_episode_once():
    train(SHORT, "data.output=tests.data.own_io:Lines", "training.steps=25")
    Path("run/resume/state_1.zip").unlink()
    ddpg.train({"training": {"steps": 40}}, resume="run")
    assert np.loadtxt("run/worker_0.txt") == pytest.approx(ddpg.utils.pkl_load("run/scores_4.pkl"))


def test_a_users_endless_reader_is_read_up_to_the_replays_size():
    agent = started("data={input: 'tests.data.own_io:Endless', input_config: {Torque: 1.5}}", "replay.size=10")
    assert agent.replay.action[:, 0].tolist() == [0.75, 0.75, 0] * 5


def test_a_users_reader_can_wrap_the_live_sampler():
    with Launch() as launch:
        config = config_of(task("Task"), "data.input=tests.data.own_io:Doubled", "training.steps=120")
        result = train_run(run := launch.start(config, "run"))
    assert (result.episodes, result.updates) == (24, 20)
    assert set(run.agent.batches.sample().reward.flat) == {2}


@pytest.mark.parametrize(
    ("actions", "setting", "stored"),
    [
        ([-1.5, 1], "auto", [-0.75, 0.5]),
        ([-0.5, 1], "true", [-0.5, 1]),
        ([-0.5, 1], "false", [-0.25, 0.5]),
        ([-9, 1], "true", [-1, 1]),
    ],
)
def test_the_action_scale(actions, setting, stored):
    save_log(actions, [0, 0])
    agent = started("data.input=log.npz", f"data.actions_in_input_normalized={setting}")
    assert agent.replay.action[:2, 0].tolist() == stored


@pytest.mark.parametrize("actions", [[-0.5, 1], [-9, 1]])
def test_an_ambiguous_action_scale_is_asked_for(actions):
    save_log(actions, [0, 0])
    with pytest.raises(InputError, match="actions_in_input_normalized"):
        started("data.input=log.npz")
    assert not Path("experiments").exists()


@pytest.mark.parametrize(
    ("settings", "true_ends"),
    [(["env.max_episode_steps=5"], 1), (["env.id=null"], 1), ([], 3), (["data.input_config.done_means=truncated"], 0)],
)
def test_time_limits_are_told_from_true_ends(caplog, settings, true_ends):
    save_log([-2, 2], [0, 1, *[0, 0, 0, 0, 1] * 2])
    assert (started("data.input=log.npz", *settings).replay.status == Status.TERMINATED).sum() == true_ends
    assert "3 episode(s), 12 steps, mean return 4.0 (from 2.0 to 5.0), actions from -2 to 2" in caplog.text


def test_a_time_limit_without_a_next_observation_makes_none_up():
    np.savez("log.npz", observations=np.arange(6.0), actions=[-2, 2] * 3, rewards=np.ones(6), dones=[0, 0, 1] * 2)
    batch = started("env.id=null", "data.input=log.npz", "agent.batch_size=200").batches.sample()
    assert set(zip(batch.observation.flat, batch.next_observation.flat, strict=True)) == {
        (0, 1),
        (1, 2),
        (3, 4),
        (4, 5),
    }
    assert batch.discount.all()


def test_an_overshoot_of_stated_bounds_is_not_taken_for_another_scale():
    save_log([0, 0.8], [0, 0])
    with pytest.raises(InputError, match="actions_in_input_normalized"):
        started("env.id=null", "data={input: log.npz, input_config: {action_low: 0, action_high: 0.5}}")


def test_data_of_other_sizes_is_refused():
    save_log([2], [0, 0])
    with pytest.raises(InputError, match=r"log.npz, row 0: has observation size 3.* have 2"):
        started("data.input=log.npz", "env.id=MountainCarContinuous-v0")


def test_rllibs_large_sample_does_not_train_silently(caplog):
    source = f"data.input={shared_file('offline/large.json')}"
    with pytest.raises(InputError, match=r"does not fit .* and does not fit"):
        started(source)
    started(source, "data.actions_in_input_normalized=true")
    assert "outside the space's bounds" in caplog.text
    assert "are clipped" in caplog.text


def test_a_mix_draws_each_source_by_its_share():
    save_log([2], [0] * 9)
    with Launch() as launch:
        sources = "data.input=[{source: sampler}, {source: log.npz, share: 0.25}]"
        result = train_run(run := launch.start(config_of(sources, "training={steps: 110, offline_updates: 7}"), "run"))
    assert result.updates == 17
    assert (run.agent.batches.sample().reward == 1).sum() == 4


def test_data_may_move_but_not_change_in_mid_run():
    save_log([-2, 2], [0] * 9)
    train("data.input=log.npz", "training.steps=5")
    Path("log.npz").rename("moved.npz")
    assert ddpg.train({"data": {"input": "moved.npz"}, "training": {"steps": 9}}, resume="run").updates == 9
    save_log([-2, 1], [0] * 9, "moved.npz")
    with pytest.raises(InputError, match=r"data\.input cannot change"):
        ddpg.train(resume="run")


@pytest.mark.learning
@pytest.mark.parametrize(
    ("env", "pupil"),
    [
        ([task("Lopsided")], []),
        (["env.id=tests.games"], []),
        ([task("Recall")], ["model.memory=gru", "agent.batch_size=16"]),
    ],
    ids=["one agent", "team", "memory"],
)
def test_recorded_experience_teaches_offline_without_an_environment(env, pupil):
    train(*env, "training={steps: 300, warmup_steps: 300}", "data.output=set", base=LEARN, out="random")
    steps = f"training.steps={400 if pupil else 2000}"
    settings = ("env.id=null", "data.input=set", "agent={bc_weight: 0.01, n_step: 3, critic_lr: 1e-2}", steps)
    train(*settings, *pupil, base=LEARN)
    random = np.mean(ddpg.utils.pkl_load(max(Path("random").glob("scores_*"))))
    assert ddpg.evaluate("run", config="random/config.yaml", episodes=30).mean_return > random + 0.35


def test_a_run_without_an_environment_passes_the_step_of_an_evaluation():
    save_log([-2, 2], [0] * 9)
    assert train("env.id=null", "data.input=log.npz", "training.steps=9", "evaluation.every_steps=4").updates == 9


def test_a_data_set_keeps_its_plants_names_for_a_run_without_the_plant():
    names = {"observation_names": ["level [m]", "goal"], "action_names": ["pump"]}
    train("training.steps=30", "data.output=recorded", "backend=torch", env=lambda: tasks.Line(**names))
    train("env.id=null", "data.input=recorded", "training.steps=1", "backend=torch", out="offline")
    (agent,) = open_saved("offline").description.agents.values()
    assert agent.names == (("level [m]", "goal"), ("pump",))
