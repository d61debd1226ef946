"""Feed mangled files to every reader for some minutes. Only our own clear errors may come out.

Where the system can cap a process's memory, a file that asks for gigabytes counts as a failure too.
"""

import argparse
import collections
import contextlib
import io
import json
import logging
import pickle
import random
import re
import tempfile
import time
import traceback
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas
import psutil
import torch

import ddpg
from ddpg.config import load_config
from ddpg.data import read
from ddpg.envs.kinds.twin import TwinPlant
from ddpg.envs.kinds.twin_file import read_twin
from ddpg.envs.series import read_series
from ddpg.errors import InputError
from ddpg.identification import fitting
from ddpg.plotting.score_files import read_scores
from ddpg.runs.archives import read_archive

TOKENS = [b"\t", b"\n", b": ", b"- ", b"[", b"{", b"&a ", b"*a", b"!!", b"'", b'"', b"\\", b",", b"1e999", b"\0", b"-1"]
NUMBERS = [b"0", b"-1", b"3", b"0.5", b"1e-320", b"1e300", b"999999", b"10000000000", b"NaN", b"null", b"[]", b'""']
SPARE_BYTES = 2_000_000_000  # of memory, that one file may take
Case = tuple[str, bytes, Callable[[Path], Any]]


def mangle(data: bytes, generator: random.Random) -> bytes:
    """Most changes to a zip file only break a checksum, so half of them go inside a member of a valid one."""
    if zipfile.is_zipfile(io.BytesIO(data)) and generator.random() < 0.5:
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
            victim = generator.choice([old.namelist()[0], generator.choice(old.namelist())])
            for name in old.namelist():
                new.writestr(name, mangle(old.read(name), generator) if name == victim else old.read(name))
        return buffer.getvalue()
    if generator.random() < 0.3:
        return with_another_number(data, generator)
    for _ in range(generator.choice([1, 1, 2, 5])):
        at = generator.randrange(len(data) + 1)
        other = generator.randrange(len(data) + 1)
        piece = generator.choice([generator.randbytes(1), generator.choice(TOKENS), data[other : other + 9], b"", b"9"])
        data = data[:at] + piece + data[at + generator.choice([0, len(piece), len(piece), 9]) :]
    return data[: generator.randrange(len(data) + 1)] if generator.random() < 0.1 else data


def with_another_number(data: bytes, generator: random.Random) -> bytes:
    """This leaves a text well-formed, so that it gets past the parser. Named numbers are as likely as all others."""
    pattern = generator.choice([rb'(?<=":)[ \[]*(-?[\d.]+)', rb"(-?\d[\d.]*)"])
    found = list(re.finditer(pattern, data)) or list(re.finditer(rb"(\Z)", data))
    start, stop = generator.choice(found).span(1)
    return data[:start] + generator.choice(NUMBERS) + data[stop:]


def sac_zip() -> bytes:
    """As Stable-Baselines3 saves one."""
    shapes = {"actor.latent_pi.0": (4, 3), "actor.mu": (1, 4), "critic.qf0.0": (4, 4), "critic.qf0.2": (1, 4)}
    tensors = {f"{name}.weight": torch.ones(shape) for name, shape in shapes.items()}
    torch.save(
        tensors | {f"{name}.bias": torch.ones(shape[0]) for name, shape in shapes.items()}, policy := io.BytesIO()
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data", '{"policy_kwargs": {"net_arch": [4]}, "gamma": 0.99}')
        archive.writestr("policy.pth", policy.getvalue())
    return buffer.getvalue()


class Kept:
    def __init__(self, **values: Any) -> None:
        vars(self).update(values)


def statistics_pickle() -> bytes:
    return pickle.dumps(Kept(norm_obs=True, clip_obs=10.0, epsilon=1e-8, obs_rms=Kept(mean=np.ones(3), var=np.ones(3))))


class FitBegins(Exception):
    """Ends `identify` once it has read, checked and regressed a log, as the fit itself takes seconds."""


def identify_up_to_the_fit(path: Path, inputs: Any = "valve", outputs: Any = "outlet") -> None:
    def stop(*_: object) -> None:
        raise FitBegins

    with contextlib.suppress(FitBegins):
        ddpg.identify(path, inputs, outputs, path.with_name("unused.twin"), on_progress=stop)


def play_twin(path: Path) -> None:
    plant = TwinPlant(read_twin(path))
    plant.reset(seed=0)
    plant.step(plant.action_space.sample())


def small_log(rows: int = 120) -> pandas.DataFrame:
    generator = np.random.default_rng(0)
    valve = generator.uniform(20, 80, rows // 6).repeat(6)
    outlet = 20 + pandas.Series(valve).ewm(alpha=0.3).mean().shift(2).bfill() / 2 + generator.normal(0, 0.1, rows)
    inlet = generator.uniform(18, 22, rows // 10).repeat(10)
    columns = {"time [s]": 2.0 * np.arange(rows), "valve [%]": valve, "outlet [C]": outlet, "inlet": inlet}
    return pandas.DataFrame(columns).round(2)


def log_cases(folder: Path) -> list[Case]:
    """A plant's log as several loggers save it, a series from it, and its twin."""
    log = small_log()
    dated = log.drop(columns="time [s]").set_axis(pandas.date_range("2024-01-30 23:58", periods=len(log), freq="2s"))
    dated.index.name = "time"
    tags = dated.melt(var_name="tag", ignore_index=False).sort_index(kind="stable")
    texts = [
        log.to_csv(index=False),
        "Plant 7\n\n" + dated.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"),
        dated.to_csv(sep="\t", date_format="%Y-%m-%dT%H:%M:%S+01:00"),
        tags.to_csv(),
    ]
    log.to_excel(sheet := io.BytesIO(), index=False)
    bare = log.to_csv(sep=" ", header=False, index=False).encode()
    with mock.patch.object(fitting, "ITERATIONS", 10):
        twin = ddpg.identify(log, "valve", "outlet", folder / "fitted.twin", disturbances="inlet").file
    return [
        *(("log.csv", text.encode(), identify_up_to_the_fit) for text in texts),
        ("log.txt", texts[0].encode("utf-16"), identify_up_to_the_fit),
        ("log.xlsx", sheet.getvalue(), identify_up_to_the_fit),
        ("log.dat", bare, lambda path: identify_up_to_the_fit(path, 1, 2)),
        ("series.csv", dated[:9].to_csv().encode(), lambda path: read_series(str(path), "inlet")),
        *[("plant.twin", twin.read_bytes(), play_twin)] * 3,
    ]


def description_case(actor: Path) -> Case:
    """The JSON inside our weights, which hardly ever survives a change to the bytes around it."""
    state = torch.load(actor, weights_only=True)

    def load(path: Path) -> None:
        state._metadata[""]["ddpg"] = path.read_bytes().decode(errors="replace")
        torch.save(state, path.with_suffix(".pth"))
        ddpg.load(path.with_suffix(".pth"))

    return "description.json", json.dumps(json.loads(state._metadata[""]["ddpg"])).encode(), load


def cap_memory() -> None:
    with contextlib.suppress(AttributeError):  # only Linux and FreeBSD can
        process = psutil.Process()
        _, hard = process.rlimit(psutil.RLIMIT_AS)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + SPARE_BYTES, hard))


def cases(folder: Path) -> list[Case]:
    settings = {"model": {"actor_hidden": [4], "critic_hidden": [4]}, "training": {"steps": 400}}
    run = ddpg.train(settings, out=folder / "run")
    torch.save(dict(torch.load(run.best_actor, weights_only=True)), bare := io.BytesIO())
    np.save(array := io.BytesIO(), np.ones((3, 2)))
    np.savez(arrays := io.BytesIO(), observations=np.ones((3, 2)), actions=np.ones(3), rewards=np.ones(3))
    np.savez(evaluations := io.BytesIO(), timesteps=np.arange(3), results=np.ones((3, 2)))
    auto = ddpg.train({"base": "auto", **settings}, env="Pendulum-v1", out=folder / "auto")
    wrappers = [
        {"name": "ddpg.envs.wrappers:DelayAction", "kwargs": {"steps": 2}},
        {"name": "ddpg.envs.wrappers:RepeatAction", "kwargs": {"steps": 2}},
    ]
    wrapped = ddpg.train({**settings, "env": {"wrappers": wrappers, "frame_stack": 2}}, out=folder / "wrapped")
    (folder / "normalised").mkdir()
    (folder / "normalised" / "sac.zip").write_bytes(sac_zip())
    scores = collections.deque([np.float64(1), np.ones(2), 3.0])
    columns = {"observations": "x", "actions": "u", "rewards": "r", "done": "d"}
    line = b'{"obs": [[1], [2]], "new_obs": [[2], [3]], "actions": [0, 1], "rewards": [1, 1], "eps_id": [4, 4]}\n'
    return [
        ("config.yaml", Path("config.yaml").read_bytes(), load_config),
        ("config.yaml", (run.directory / "config.yaml").read_bytes(), load_config),
        *(("scores.pkl", pickle.dumps(scores, protocol), read_scores) for protocol in (0, 2, 4, 5)),
        ("scores.npy", array.getvalue(), read_scores),
        ("monitor.csv", b'#{"t_start": 1}\nr,l,t\n-1.5,200,0.1\n2.5,200,0.2\n', read_scores),
        ("evaluations.npz", evaluations.getvalue(), read_scores),
        ("progress.csv", b"time/fps,rollout/ep_rew_mean,eval/mean_reward\n9,1,\n,,70\n9,2.5,\n", read_scores),
        ("progress.txt", b"Epoch\tAverageEpRet\tStdEpRet\n0\t1\t9\n1\t2.5\t9\n", read_scores),
        ("scores.json", b'{"returns": [1, 2.5, [5.5, 3]]}', read_scores),
        ("scores.txt", b"1\n2,5\n-5e3\n", read_scores),
        ("sac.zip", sac_zip(), ddpg.load),
        ("normalised/vecnormalize.pkl", statistics_pickle(), lambda path: ddpg.load(path.with_name("sac.zip"))),
        ("auto.pth", auto.best_actor.read_bytes(), ddpg.load),
        ("config.yaml", (auto.directory / "config.yaml").read_bytes(), load_config),
        ("data.csv", b"1,2,3\n4,5,6\n7,8,9\n", lambda path: list(read(path, observations=0, actions=1, rewards=2))),
        ("actor.pth", run.best_actor.read_bytes(), ddpg.load),
        ("actor.pth", bare.getvalue(), ddpg.load),
        ("state.zip", (run.directory / "resume" / "state_1.zip").read_bytes(), read_archive),
        ("data.npz", arrays.getvalue(), lambda path: list(read(path))),
        ("data.json", line * 2, lambda path: list(read(path))),
        ("data.csv", b"x;u;r;d\n1,5;2;3;0\n4;5;6;1\n", lambda path: list(read(path, **columns))),
        description_case(auto.best_actor),
        description_case(wrapped.best_actor),
        *log_cases(folder),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3, help="of CPU time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    generator = random.Random(arguments.seed)
    tries = collections.Counter[str]()
    slowest = (0.0, "")
    escaped = dict[tuple[str, str], str]()
    logging.disable()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        every = cases(Path(folder))
        for name, data, reader in every:  # whole, each must be read
            Path(folder, name).write_bytes(data)
            reader(Path(folder, name))
        cap_memory()
        until = time.process_time() + 60 * arguments.minutes
        while (start := time.process_time()) < until:
            name, data, reader = generator.choice(every)
            (path := Path(folder, name)).write_bytes(mangle(data, generator))
            tries[name] += 1
            try:
                with contextlib.suppress(InputError):
                    reader(path)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                escaped[name, f"{place.filename}:{place.lineno}"] = f"{name}: {traceback.format_exc(limit=-3)}"
            slowest = max(slowest, (time.process_time() - start, name))
    print(*escaped.values(), ", ".join(f"{name} {times:,}" for name, times in sorted(tries.items())), sep="\n")
    print(f"{tries.total():,} mangled files, {len(escaped)} kinds of foreign error")
    print("The slowest took {:.1f} s of CPU: a {}".format(*slowest))
    raise SystemExit(bool(escaped))


if __name__ == "__main__":
    main()
