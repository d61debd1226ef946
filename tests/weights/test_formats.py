"""Files of other programs: read rightly, or named for what they are."""

import gzip
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
import torch
from torch import nn

import ddpg
from ddpg import data
from ddpg.errors import InputError
from tests.helpers import Payload, cli, shared_file

ENV = "Pendulum-v1"
SEEN = np.float32([[0.6, 0.8, -1], [-1, 0, 7], [0, 1, 0.3]])


def zipped(*names):
    with zipfile.ZipFile("file", "w") as archive:
        for name in names:
            archive.writestr(name, "{}")


def event_file():
    from torch.utils.tensorboard import SummaryWriter

    SummaryWriter("board").close()
    next(Path("board").iterdir()).rename("file")


HEALTHY = {
    "Keras model": lambda: zipped("config.json", "model.weights.h5"),
    "Stable-Baselines 2": lambda: zipped("data", "parameters", "parameter_list"),
    "HDF5": lambda: h5py.File("file", "w").close(),
    "safetensors": lambda: Path("file").write_bytes((8).to_bytes(8, "little") + b'{"a": 1}'),
    "TensorBoard": event_file,
    "compressed": lambda: Path("file").write_bytes(gzip.compress(b"1\n2\n")),
    "git lfs pull": lambda: Path("file").write_text("version https://git-lfs.github.com/spec/v1\n"),
}


@pytest.mark.parametrize("words", HEALTHY)
def test_a_healthy_file_of_another_kind_is_named_and_not_called_damaged(words, capsys):
    HEALTHY[words]()
    for command in (["evaluate", "--env", ENV, "--actor"], ["plot"], ["train", "--config"]):
        said = cli(capsys, *command, "file", status=2).err
        assert words in said and "damaged" not in said


def test_another_trainers_config(capsys):
    Path("zoo.yml").write_text(
        f"{ENV}:\n  n_timesteps: 20000\n  policy: MlpPolicy\n  buffer_size: 9\n  learning_starts: 9\n"
    )
    said = cli(capsys, "train", "--config", "zoo.yml", status=2).err
    assert "another trainer's config" in said and "did you mean" not in said


@pytest.mark.parametrize(
    "text",
    [
        "[1, 2.5, 5.5]",
        '{"returns": [1, 2.5, 5.5]}',
        "1\n2.5\n5.5\n",
        "reward\r\n1\r\n2,5\r\n5,5\r\n\r\n",
        "time/fps,rollout/ep_rew_mean,eval/mean_reward\n9,1,\n,,70\n9,2.5,\n9,5.5,\n",
        "time/fps,rollout/ep_rew_mean,eval/mean_reward\n9,,1\n9,,2.5\n9,,\n9,,5.5\n",
        "Epoch\tAverageEpRet\tStdEpRet\n0\t1\t9\n1\t2.5\t9\n2\t5.5\t9\n",
        '#{"t_start": 1}\nr,l,t\npoints,steps,s\n1,9,1\n2.5,9,2\n5.5,9,3\n',
    ],
)
def test_scores_in_text(text, capsys):
    Path("scores.txt").write_text(text)
    (series,) = cli(capsys, "plot", "scores.txt", "--json")["series"]
    assert (series["episodes"], series["final_mean"]) == (3, 3)


@pytest.mark.parametrize(
    ("name", "points", "mean"), [("one_row.npy", 10_000, 4.062), ("evaluations.npz", 40, 2728.698)]
)
def test_published_scores(name, points, mean, capsys):
    (series,) = cli(capsys, "plot", shared_file(f"scores/{name}"), "--out", "out.svg", "--json")["series"]
    assert (series["episodes"], series["final_mean"]) == (points, pytest.approx(mean, abs=1e-3))


ROWS = "".join(f"{t},{t / 8},-{t}.5,False\n" for t in range(1, 8))


def labelled(word):
    return "".join(f"{word},{t},{t / 8},-{t}.5\n" for t in range(1, 8))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (f"x,u,r,end\n{ROWS}", "x u r"),
        (f"x,u,r,end\n{ROWS}28,3.5,-31.5,\n", "x u r"),
        (f"x,u,r,end\n{ROWS}Total,,-31.5,\n\n", "x u r"),
        (f"n,x,u,r\n{labelled('a')}Min,1,.125,-7.5\nMax,7,.875,-1.5\n\nStd. dev.,2,.2,2\n", "x u r"),
        (f"n,x,u,r\n{labelled('a')}".replace("a,4", "Subtotal,6,.75,-7.5\na,4"), "x u r"),
        (f"n,x,u,r\n{labelled('avg')}", "x u r"),
        (f"n,x,u,r\n{labelled('total')}", "x u r"),
        (f"n,x,u,r\n{labelled('max')}".replace("max,6", "min,6").replace("max,4", "min,4"), "x u r"),
        (ROWS, (0, 1, 2)),
        (ROWS.replace(",", ";").replace(".", ","), (0, 1, 2)),
    ],
)
def test_a_log_with_totals_or_without_a_header(text, names):
    Path("log.csv").write_text(text)
    columns = dict(
        zip(("observations", "actions", "rewards"), names.split() if isinstance(names, str) else names, strict=True)
    )
    (episode,) = data.read("log.csv", **columns)
    assert episode.observations.ravel().tolist() == [1, 2, 3, 4, 5, 6, 7] and episode.rewards.sum() == -24


@pytest.mark.parametrize("marks", [",.", ";,"])
def test_a_comment_changes_nothing_among_labels_quotes_and_a_row_of_means(marks):
    rows = "".join(f'"run {t // 5}"|1.2.2024|{t}~25|{t}e-1|-{t}~5|{str(t == 2).upper()}\n' for t in range(1, 8))
    found = []
    for comment in ("", "# paused\n"):
        text = f"run|day|x|u|r|end\n{rows}{comment}run 1||4~25|0~4|-4~5|0\n"
        Path("log.csv").write_text(text.translate(str.maketrans("|~", marks)))
        episodes = data.read("log.csv", observations="x", actions="u", rewards="r", terminated="end", episode="run")
        found.append([one.observations.ravel().tolist() for one in episodes])
    assert found[0] == found[1] and found[0][-1] == [5.25, 6.25, 7.25] and len(found[0]) == 3


def test_a_poor_policy_that_scores_more_when_misread(caplog):
    file = shared_file("weights/aimless-hopper/TD3_Hopper-v3_0_actor")
    assert ddpg.evaluate(file, env="Hopper-v5", episodes=5).mean_return == pytest.approx(196.7, rel=0.05)
    assert "Read with relu, by assumption" in caplog.text


def test_finite_weights_that_overflow_are_refused_by_their_files_name():
    actor = nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1))
    actor[0].bias.data[:] = 1e30
    actor[2].weight.data[:] = 1e30
    actor[4].weight.data[:] = torch.tensor([1, -1])
    torch.save(actor.state_dict(), "huge.pth")
    with pytest.raises(InputError, match=r"huge\.pth: gives NaN"):
        ddpg.load("huge.pth", env=ENV)


def test_fixed_scales_and_norms_in_unclear_places_are_refused_by_name():
    with pytest.raises(InputError, match="nl is diagonal"):
        ddpg.load(shared_file("weights/yong-reactor/Actor_ddpg.pkl"))
    layers = [nn.Linear(3, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 6), nn.ReLU(), nn.LayerNorm(6), nn.Linear(6, 1)]
    torch.save(nn.Sequential(*layers).state_dict(), "mixed.pth")
    with pytest.raises(InputError, match="and some after"):
        ddpg.load("mixed.pth", env=ENV)


def test_the_published_sac():
    file = shared_file("weights/sb3-sac-pendulum/Pendulum-v1.zip")
    first = gymnasium.make(ENV).reset(seed=0)[0]
    assert ddpg.load(file, env=ENV)(first) == pytest.approx(2 * -0.71298, abs=1e-4)
    assert ddpg.evaluate(file, file, env=ENV, episodes=5).mean_return == pytest.approx(-145.3, abs=0.2)


@pytest.mark.parametrize("use_sde", [False, True])
def test_sac_with_its_vecnormalize_statistics_and_three_critics(use_sde, caplog):
    from stable_baselines3 import SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(make_vec_env(ENV, seed=0))
    model = SAC(
        "MlpPolicy", env, use_sde=use_sde, buffer_size=99, policy_kwargs={"net_arch": [8, 8], "n_critics": 3}
    ).learn(50)
    for parameter in model.actor.mu.parameters():
        parameter.data *= 9
    model.save("sac.zip")
    env.hook = Payload()
    env.save("vecnormalize.pkl")
    expected = model.predict(env.normalize_obs(SEEN), deterministic=True)[0]
    assert np.array([ddpg.load("sac.zip", env=ENV)(seen) for seen in SEEN]) == pytest.approx(expected, abs=1e-4)
    ddpg.evaluate("sac.zip", "sac.zip", env=ENV, episodes=1)
    assert "holds 3 critics" in caplog.text and not Path("ran").exists()
    assert "another step or another run" not in caplog.text
    Path("vecnormalize.pkl").rename("stats.pkl")
    env.obs_rms.mean += 1
    env.save("other.pkl")
    assert ddpg.load("sac.zip", env=ENV)(SEEN[0]) == pytest.approx(expected[0], abs=1e-4)
    Path("stats.pkl").unlink()
    ddpg.load("sac.zip", env=ENV)
    assert "another step or another run" in caplog.text
    Path("vecnormalize.pkl").write_bytes(pickle.dumps([1]))
    with pytest.raises(InputError, match="statistics cannot be read"):
        ddpg.load("sac.zip", env=ENV)


def test_ppo_and_a_feature_extractor_are_refused_as_what_they_are():
    from stable_baselines3 import PPO, TD3

    PPO("MlpPolicy", ENV).save("ppo.zip")
    with pytest.raises(InputError, match="zip of PPO"):
        ddpg.load("ppo.zip", env=ENV)
    TD3("MlpPolicy", ENV, buffer_size=9, policy_kwargs={"net_arch": [4]}).save("td3.zip")
    with zipfile.ZipFile("td3.zip") as plain, zipfile.ZipFile("own.zip", "w") as own:
        own.writestr("policy.pth", plain.read("policy.pth"))
        own.writestr("data", json.dumps({"policy_kwargs": {"features_extractor_class": "<class 'mine.Scaled'>"}}))
    with pytest.raises(InputError, match="extractor of its own, Scaled"):
        ddpg.load("own.zip", env=ENV)
