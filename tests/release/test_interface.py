"""A program written against release c2a06b8 keeps working: this uses all that its docs offer, and only that."""

import importlib
import inspect
import json
import logging
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from distributed import LocalCluster
from PIL import Image

import ddpg
from ddpg import sequences, utils
from tests.helpers import ROOT, cli, finish, metric_rows, spawn
from tests.release import plants
from tests.release.make_files import CART, PLANTS, SMALL

FILES = Path(__file__).parent / "c2a06b8"
# A later release may add optional arguments. `=...` stands for a default that is not a plain value.
SIGNATURES = {
    "train": "config=None, *, env=None, out=None, resume=None, callback=None",
    "evaluate": "actor=None, critic=None, *, env=None, config=None, episodes=10, seed=0",
    "load": "path, *, env=None, config=None",
    "Agent": "state_size, action_size, random_seed=0, cfg=None, *, low=None, high=None",
    "Agent.act": "self, state, add_noise=True",
    "Agent.step": "self, state, action, reward, next_state, terminated, truncated=False",
    "Actor": "state_size, action_size, *, hidden=(64, 64), activation='relu', normalize_observations=True",
    "Critic": "state_size, action_size, *, hidden=(64, 64), activation='relu', normalize_observations=True, "
    "layer_norm=True, action_layer=0, critics=1, outputs=1",
    "ReplayBuffer": "state_size, action_size, *, size=1000000, n_step=1, gamma=0.99, seed=0",
    "ReplayBuffer.add": "self, state, action, reward, next_state, terminated, truncated=False",
    "ReplayBuffer.sample": "self, batch_size",
    "OUNoise": "size, *, seed=0, mu=0.0, theta=0.15, sigma=0.2",
    "envs.make_vec": "id, num_envs=1, vectorization_mode=None, vector_kwargs=None, **kwargs",
    "envs.wrappers.KeepObservations": "env, indices",
    "envs.wrappers.Pixels": "env, size=64, grayscale=False",
    "data.Episode": "observations, actions, rewards, terminated=False, truncated=False, agents=(), states=None, "
    "starts=..., origin=''",
    "data.IOContext": "log_dir=None, config=None, worker_index=0, worker=None",
    "data.read": "path, **input_config",
    "data.as_batch": "episodes",
    "utils.load_cfg": "filepath='./config.yaml'",
    "utils.yaml_dump": "data, fname",
    "utils.pkl_dump": "data, fname",
    "utils.pkl_load": "fname, trusted=False",
    "utils.get_state_action_sizes": "env",
    "utils.get_model_parameters": "model_list",
    "utils.setup_experiment": "cfg",
    "utils.persist_experiment": "t_experiment, i_episode, agent, scores",
    "utils.load_pretrained": "agent, fname_actor, fname_critic=None",
    "utils.find_checkpoint_dir": "search_dir",
    "utils.get_policy_mapping_fn": "checkpoint_dir, num_agents",
    "sequences.batched_agents": "agents, batch_dict",
    "sequences.switch_two_leading_dims": "x",
    "sequences.merge_batch_and_agent_dim_of_time_major_sequence": "x",
    "sequences.expand_batch_and_agent_dim_of_time_major_sequence": "x, B, N",
    "sequences.merge_time_batch_and_agent_dim": "x",
    "sequences.expand_time_batch_and_agent_dim_of_time_major_sequence": "x, T, B, N",
    "sequences.concat_agent_id_to_obs": "obs, agent_id, N",
    "sequences.batch_concat_agent_id_to_obs": "obs",
    "sequences.unroll_rnn": "rnn, inputs, resets",
    "sequences.gather": "values, indices, axis=-1, keepdims=False",
}
# Each setting's default, and then other values that it takes.
SETTINGS = {
    "seed": [0, 5],
    "device": ["auto", "cpu", "cuda", "cuda:1"],
    "backend": ["auto", "fused", "torch"],
    "threads": ["auto", 3],
    "cuda_graph": [False, True],
    "tensorboard": [False, True],
    "env.id": ["Pendulum-v1", "module:Id-v0", None],
    "env.kwargs": [{}, {"g": 1}],
    "env.wrappers": [[], [{"name": "module:Class", "kwargs": {"a": 1}}]],
    "env.frame_stack": [1, 3],
    "env.num_envs": [1, 4],
    "env.vectorization": ["sync", "async"],
    "env.max_episode_steps": [None, 7],
    "agent.algorithm": ["ddpg", "td3"],
    "agent.critics": [None, 1, 2],
    "agent.actor_delay": [None, 3],
    "agent.target_noise": [None, 0.1],
    "agent.target_noise_clip": [0.5, 1],
    "agent.gamma": [0.99, 1],
    "agent.tau": [0.005, 1],
    "agent.actor_lr": [1e-3, 0],
    "agent.critic_lr": [1e-3, 0],
    "agent.batch_size": [128, 1],
    "agent.n_step": [1, 5],
    "agent.normalize_observations": [True, False],
    "agent.preactivation_penalty": [1e-3, 0],
    "agent.weight_decay": [0, 0.01],
    "agent.max_grad_norm": [None, 1],
    "agent.bc_weight": [0, 0.4],
    "model.actor_hidden": [[64, 64], [], [1, 2, 3]],
    "model.critic_hidden": [[64, 64], [], [1, 2, 3]],
    "model.activation": ["relu", "leaky_relu", "tanh"],
    "model.critic_activation": [None, "relu", "leaky_relu", "tanh"],
    "model.action_layer": [0, 1],
    "model.layer_norm": [True, False],
    "model.actor_norms": [[], ["none", "before", "after"]],
    "model.critic_norms": [[], ["none", "before", "after"]],
    "model.memory": ["none", "gru", "lstm"],
    "model.actor": [None, "module:Class"],
    "model.critic": [None, "module:Class"],
    "noise.kind": ["gaussian", "ou", "pink", "parameter"],
    "noise.sigma": [0.1, 0],
    "noise.theta": [0.15, 1],
    "noise.final_sigma": [None, 0],
    "noise.decay_steps": [None, 100],
    "replay.size": [1_000_000, 50],
    "replay.prioritized": [False, True],
    "replay.hindsight": [False, True, "future", "final"],
    "replay.sequence_steps": [32, 1],
    "replay.burn_in_steps": [8, 0],
    "training.steps": [None, 0],
    "training.episodes": [None, 3],
    "training.minutes": [None, 0.5],
    "training.target_return": [None, -200],
    "training.warmup_steps": [1000, 0],
    "training.updates_per_step": [1, 0.25],
    "training.offline_updates": [0, 10],
    "evaluation.every_steps": [1000, 0],
    "evaluation.episodes": [10, 1],
    "checkpoint.every_episodes": [1, 0],
    "checkpoint.keep": [100, 1],
    "multi_agent.critic": ["central", "independent"],
    "multi_agent.policies": ["shared", "separate", 2],
    "data.input": ["sampler", "file.csv", "module:Class", [{"source": "sampler", "share": 0.5}]],
    "data.input_config": [{}, {"decimal": ","}],
    "data.output": [None, "folder", "module:Class"],
    "data.output_config": [{}, {"author": "me"}],
    "data.actions_in_input_normalized": ["auto", True, False],
}
PRESETS = """ant bipedalwalker ddpg-paper fetch-reach halfcheetah halfcheetah-2x3 hopper lunarlander mountaincar
pendulum pendulum-memory pendulum-offline point-maze simple-spread speaker-listener td3-paper walker2d"""
TRAIN_FIELDS = """directory steps episodes updates train_seconds steps_per_second backend best_actor best_critic
last_actor last_critic best_return"""
PROGRESS_FIELDS = """directory steps episodes updates score recent_score evaluation_return best_return train_seconds
steps_per_second fraction_done"""
COLUMNS = """step episode score episode_steps success evaluation_return evaluation_std evaluation_success_rate updates
critic_loss mean_q actor_loss saturated_share noise_sigma seconds"""


def assert_fields(found, names):
    assert set(names.split()) <= set(found)


@pytest.fixture
def small():
    utils.yaml_dump(SMALL | {"training.steps": 80}, "config.yaml")


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_places_and_defaults(name):
    importlib.import_module("ddpg.envs.wrappers")
    old = inspect.signature(eval(f"lambda {SIGNATURES[name]}: None")).parameters
    new = inspect.signature(eval(f"ddpg.{name}")).parameters
    for place, parameter in enumerate(old.values()):
        kept = new[parameter.name]
        assert kept.kind == parameter.kind
        assert kept.kind != kept.POSITIONAL_OR_KEYWORD or list(new).index(kept.name) == place
        assert parameter.default in (..., kept.empty, kept.default)
    assert all(new[added].default is not inspect.Parameter.empty for added in new.keys() - old.keys())


def test_import_paths_work_in_a_fresh_process():
    imports = """
from ddpg.agent import Agent
from ddpg.networks import Actor, Critic
from ddpg.replay import ReplayBuffer
from ddpg.noise import OUNoise
from ddpg.envs import make_vec
from ddpg.envs.wrappers import KeepObservations, Pixels
from ddpg.errors import InputError, RunError
from ddpg.data import DatasetWriter, Episode, InputReader, IOContext, OutputWriter, as_batch, read
import ddpg, ddpg.sequences, ddpg.utils
print(*(getattr(ddpg, own.__name__) is own for own in (Agent, Actor, Critic, ReplayBuffer, OUNoise)))
"""
    assert finish(spawn("-c", imports))[0].split() == ["True"] * 5


@pytest.mark.parametrize("key", SETTINGS)
def test_a_setting_keeps_its_default_and_its_values_and_a_config_stays_changeable(key):
    *section, name = key.split(".")
    config = ddpg.Config()
    owner = getattr(config, section[0]) if section else config
    assert getattr(owner, name) == SETTINGS[key][0]
    for value in SETTINGS[key]:
        setattr(owner, name, value)
        assert owner.model_dump()[name] == value
        assert ddpg.Config(**({section[0]: {name: value}} if section else {name: value})) == config


def test_a_config_is_trained_on_changed_and_trained_on_again():
    config = ddpg.Config(training={"steps": 3}, evaluation={"every_steps": 0})
    assert ddpg.train(config).steps == 3
    config.training.steps, config.agent.algorithm = 4, "td3"
    config.model.actor_hidden.append(5)
    stored = utils.load_cfg(ddpg.train(config).directory / "config.yaml")
    assert (stored["training"]["steps"], stored["agent"]["critics"]) == (4, 2)
    assert stored["model"]["actor_hidden"] == [64, 64, 5]
    assert ddpg.Config().model.actor_hidden == [64, 64]
    assert all(key.split(".")[-1] in (stored[key.split(".")[0]] if "." in key else stored) for key in SETTINGS)


@pytest.mark.parametrize("name", PRESETS.split())
def test_a_preset_is_printed_and_learns_on_its_own_task(capsys, name):
    assert name in cli(capsys, "presets").out.split()
    Path("printed.yaml").write_text(cli(capsys, "presets", name).out)
    if name == "pendulum-offline":
        ddpg.train(SMALL | {"data.output": "recordings/pendulum-v0", "training.steps": 20})
    short = "env.max_episode_steps=4", "training={steps: 12, warmup_steps: 4}", "evaluation.episodes=1"
    result = cli(capsys, "train", "--config", name, "--set", *short, "replay.size=100", "device=cpu", "--json")
    assert result["updates"] > 0
    assert np.isfinite(result["best_return"])
    stored = utils.load_cfg(Path(result["directory"], "config.yaml"))
    assert stored["env"]["id"] == utils.load_cfg("printed.yaml")["env"]["id"]


def test_train_evaluate_and_load_from_python(caplog):
    seen = []
    run = ddpg.train(SMALL, env=plants.Cart, out="run", callback=lambda now: seen.append(now) or now.episodes == 4)
    assert all(getattr(run, name) is not None for name in TRAIN_FIELDS.split())
    assert all(getattr(seen[-1], name) is not None for name in PROGRESS_FIELDS.split())
    assert list(metric_rows("run")[0])[: len(COLUMNS.split())] == COLUMNS.split()
    assert ddpg.train({"training": {"steps": 100}}, env=plants.Cart, resume="run").steps == 100
    short = {"env": {"id": CART, "max_episode_steps": 5}}
    played = ddpg.evaluate(run.best_actor, run.best_critic, env=CART, config=short, episodes=3, seed=4)
    assert (played.env, played.mean_return) == (CART, pytest.approx(np.mean(played.returns)))
    assert np.isfinite([played.std_return, played.mean_q, played.mean_discounted_return]).all()
    assert played.success_rate is played.agent_returns is played.policies is None
    policy = ddpg.load(run.best_actor, env=CART, config=short)
    policy.reset()
    assert plants.Cart.action_space.contains(policy([0.5, 0.0]))
    assert any(record.name == "ddpg" and record.levelno == logging.INFO for record in caplog.records)
    with pytest.raises(ddpg.errors.InputError) as caught:
        ddpg.train({"agent": {"gamma": 2}})
    assert isinstance(caught.value, ValueError)
    with pytest.raises(ddpg.errors.RunError):
        ddpg.train(env=lambda: gymnasium.wrappers.TransformReward(plants.Cart(), lambda reward: np.nan))


def test_a_loop_of_ones_own(small, monkeypatch):
    monkeypatch.setenv("PYTORCH_ALLOC_CONF", "")
    utils.set_growing_gpu_memory()
    assert utils.device == torch.device("cuda:0" if utils.can_use_gpu() else "cpu")
    env, cfg = plants.Cart(), utils.load_cfg()
    agent = ddpg.Agent(*utils.get_state_action_sizes(env), 1, cfg, low=-1, high=3)
    buffer, noise = ddpg.ReplayBuffer(2, 1, size=99, n_step=2, gamma=0.5, seed=1), ddpg.OUNoise(1, mu=3.0, sigma=0.0)
    state, _ = env.reset(seed=0)
    agent.reset()
    for _ in range(70):
        next_state, reward, terminated, truncated, _ = env.step(action := agent.act(state))
        for remember in (agent.step, buffer.add):
            remember(state, action, reward, next_state, terminated, truncated)
        state = next_state
    batch = buffer.sample(5)
    fields = (batch.observation, batch.action, batch.reward, batch.discount, batch.next_observation)
    assert [field.shape for field in fields] == [(5, 2), (5, 1), (5, 1), (5, 1), (5, 2)]
    noise.reset()
    assert noise.sample().tolist() == [3]
    observation, action = torch.tensor(batch.observation), agent.actor_target(torch.tensor(batch.observation))
    assert not torch.equal(agent.critic_local(observation, action), agent.critic_target(observation, action))
    assert len(utils.get_model_parameters([agent.actor_local, agent.critic_local])) == 10

    folder = utils.setup_experiment(cfg)
    utils.persist_experiment(folder, 1, agent, [-3])
    assert utils.find_checkpoint_dir("experiments") == Path(folder)
    utils.pkl_dump(utils.pkl_load(Path(folder, "scores_1.pkl")), "copy.pkl")
    assert utils.pkl_load("copy.pkl", trusted=True) == [-3]
    files = (Path(folder, f"checkpoint_{kind}_1.pth") for kind in ("actor", "critic"))
    twin = utils.load_pretrained(ddpg.Agent(2, 1, low=-1, high=3), *files)
    assert twin.act(state, add_noise=False) == pytest.approx(agent.act(state, add_noise=False))
    assert utils.get_policy_mapping_fn(FILES / "team", 3)(2) == "policy_0"


def test_networks_sequences_vectors_and_wrappers():
    shared = {"hidden": [4], "activation": "tanh", "normalize_observations": False}
    action = ddpg.Actor(3, 2, **shared)(torch.ones(5, 3))
    critic = ddpg.Critic(3, 2, **shared, layer_norm=False, action_layer=1, critics=2, outputs=3)
    assert critic(torch.ones(5, 3), action).shape == (5, 6)

    names = ("observations", "actions", "rewards", "terminals", "truncations")
    batch = sequences.batched_agents("ab", {name: dict.fromkeys("ab", torch.ones(3, 4, 1)) for name in names})
    x = sequences.switch_two_leading_dims(sequences.batch_concat_agent_id_to_obs(batch["observations"]))
    assert x[0, 0, 1].tolist() == sequences.concat_agent_id_to_obs(torch.ones(1), 1, 2).tolist() == [0, 1, 1]
    merged = sequences.merge_batch_and_agent_dim_of_time_major_sequence(x)
    assert torch.equal(sequences.expand_batch_and_agent_dim_of_time_major_sequence(merged, 3, 2), x)
    flat = sequences.merge_time_batch_and_agent_dim(x)
    assert torch.equal(sequences.expand_time_batch_and_agent_dim_of_time_major_sequence(flat, 4, 3, 2), x)
    assert sequences.gather(flat[:2], torch.tensor([1, 1])).tolist() == [0, 1]

    def total(x, state):
        return x + state, x + state

    total.initial_state = torch.zeros
    assert sequences.unroll_rnn(total, torch.ones(3, 1), torch.tensor([[0], [1], [0]])).tolist() == [[1], [2], [1]]

    options = {"autoreset_mode": "SameStep", "copy": True, "shared_memory": True, "context": None, "daemon": True}
    envs = ddpg.envs.make_vec("Pendulum-v1", 2, "sync", options, g=3.0)
    assert ddpg.envs.make_vec(envs.spec).reset(seed=0)[0].tolist() == envs.reset(seed=0)[0].tolist()
    wrappers = importlib.import_module("ddpg.envs.wrappers")
    env = gymnasium.make("Pendulum-v1", render_mode="rgb_array")
    assert wrappers.KeepObservations(env, indices=[2]).reset(seed=0)[0].shape == (1,)
    assert wrappers.Pixels(env, size=9, grayscale=True).reset(seed=0)[0].shape == (9, 9, 1)


class Reader(ddpg.data.InputReader):
    observation_space, action_space = plants.line(2), plants.line(1, 4)
    actions_normalized, ends_are_ambiguous = False, True

    def __iter__(self):
        context = self.ioctx
        assert Path(context.log_dir).is_dir() and context.worker and context.worker_index == 0
        assert context.default_sampler_input() is None
        context.config.seed += 1
        context.input_config["length"] += 1
        steps = context.input_config["length"]
        yield ddpg.data.Episode(np.zeros((steps + 1, 2)), np.ones((steps, 1)), np.ones(steps), True, origin="mine")


class Writer(ddpg.data.OutputWriter):
    def write(self, episode):
        self.last = episode

    def close(self):
        np.save(Path(self.ioctx.log_dir, self.ioctx.output_config["name"]), self.last.rewards)


def test_readers_and_writers_of_ones_own(caplog):
    source = {"env.id": None, "data.input": f"{__name__}:Reader", "data.input_config": {"length": 6}}
    assert ddpg.train(SMALL | source | {"training.steps": 2}).updates == 2
    assert "1 episode(s), 7 steps" in caplog.text
    sink = {"data.output": f"{__name__}:Writer", "data.output_config": {"name": "last.npy"}, "training.steps": 20}
    assert np.load(ddpg.train(SMALL | sink).directory / "last.npy").shape == (20,)


def test_every_option_of_the_built_in_readers():
    Path("log.csv").write_text("x;u;r;y;fell;late;over;run\n1,250;1;2;3;0;0;0;a\n3;1;2;4;0;1;1;a\n")
    columns = {"observations": "x", "actions": "u", "rewards": "r", "next_observations": "y", "episode": "run"}
    columns |= {"terminated": "fell", "truncated": "late", "done": "over", "decimal": ",", "done_means": "truncated"}
    limits = {"action_low": -2, "action_high": 2, "max_episode_steps": 2, "max_expanded_bytes": 1000}
    (episode,) = ddpg.data.read("log.csv", **columns, **limits)
    assert (episode.observations.tolist(), episode.terminated, episode.truncated) == ([[1.25], [3], [4]], False, True)
    assert ddpg.data.as_batch([episode])["mask"].tolist() == [[1, 1]]


def test_the_flags_and_fields_of_train_and_plot(small, capsys):
    first = cli(capsys, "train", "--config", "config.yaml", "--set", "seed=1", "--out", "run", "--json")
    assert_fields(first, TRAIN_FIELDS)
    assert cli(capsys, "train", "--resume", "run", "--set", "training.steps=100", "--json")["steps"] == 100
    cli(capsys, "train", "--actor", first["last_actor"], "--critic", first["last_critic"])
    assert cli(capsys, "train", "--resume", "--set", "training.episodes=6", "--json")["episodes"] == 6
    drawn = cli(capsys, "plot", "run", "run/metrics.csv", "--out", "both.svg", "--json")
    assert drawn["figure"] == "both.svg"
    assert_fields(drawn["series"][1], "name episodes final_mean")


def test_the_flags_and_fields_of_evaluate_record_and_export(small, capsys, monkeypatch):
    for kind, inputs in (("actor", 3), ("critic", 4)):
        torch.save(torch.nn.Sequential(torch.nn.Linear(inputs, 5), torch.nn.Linear(5, 1)).state_dict(), kind)
    actor, critic = ("--actor", "actor", "--activation", "tanh"), ("--critic", "critic", "--critic-scale", "env")
    critic += ("--critic-activation", "leaky_relu")
    assert cli(capsys, "train", *actor, *critic, "--json")["updates"] == 10
    actor += ("--actor-scale", "raw", "--env", "Pendulum-v1", "--config", "config.yaml")
    episodes = ("--episodes", 2, "--seed", 3)
    played = cli(capsys, "evaluate", *actor, *critic, *episodes, "--video", "a.gif", "--plot", "a.png", "--json")
    assert_fields(played, "env returns mean_return std_return mean_q mean_discounted_return")
    assert (Image.open("a.gif").format, Image.open("a.png").format) == ("GIF", "PNG")
    monkeypatch.setenv("DISPLAY", ":none")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert cli(capsys, "evaluate", *actor, *episodes, "--render", "--json")["returns"] == played["returns"]
    recorded = cli(capsys, "record", *actor, *episodes, "--noise", 0, "--out", "set", "--json")
    assert recorded.items() >= {"directory": "set", "episodes": 2, "steps": 40}.items()
    assert recorded["mean_return"] == pytest.approx(played["mean_return"])
    (file,) = cli(capsys, "export", *actor, "--out", "a.onnx", "--json")["files"]
    assert_fields(file, "path agents inputs outputs largest_difference")
    assert (list(file["inputs"]), list(file["outputs"])) == (["observation"], ["action"])

    assert_fields(cli(capsys, "evaluate", FILES / "team", "--env", PLANTS, "--json"), "agent_returns policies")
    ddpg.train(SMALL | {"env.id": "tests.tasks:Reach-v0", "training.steps": 1}, out="goals")
    assert 0 <= cli(capsys, "evaluate", "goals", "--json")["success_rate"] <= 1


def test_the_flags_and_fields_of_study(small, capsys, monkeypatch):
    """test_files.py has `--search`, `--workers` and `best_config`."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    flags = ("--config", "config.yaml", "--set", "seed=4", "--seeds", 1, "--target", -1, "--out", "study", "--json")
    with LocalCluster(n_workers=1, host="127.0.0.1", processes=True, dashboard_address=None) as cluster:
        vary = ("--vary", "env.kwargs={},{colour: red}", "--cluster", cluster.scheduler_address)
        study = cli(capsys, "study", *flags, *vary, status=1).out
    study = json.loads(study)
    assert Path(study["report"]).parent == Path(study["directory"]) == Path("study")
    assert_fields(study["runs"][0], f"{TRAIN_FIELDS} seed variant status unseen_return")
    assert (study["runs"][1]["status"], "colour" in study["runs"][1]["error"]) == ("failed", True)
