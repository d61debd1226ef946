"""Files that pass a limit. As a script, it reads each under a cap on memory and CPU time, and prints the outcomes."""

import json
import math
import resource
import signal
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas
import psutil
import torch

import ddpg
from ddpg import upgrades
from ddpg.common import limits
from ddpg.config import load_config
from ddpg.data import read
from ddpg.envs.kinds.twin_file import read_twin
from ddpg.envs.series import read_series
from ddpg.errors import InputError
from ddpg.identification.logs import Columns, read_log
from ddpg.plotting.score_files import read_scores
from ddpg.runs.archives import read_archive
from ddpg.utils import pkl_dump

SPARE_BYTES = 700_000_000
CPU_SECONDS = 20  # for each file; none needs a tenth of it
ACTOR = Path(__file__).parents[1] / "release" / "dbc82b8" / "actor.pth"


def text(name, content):
    Path(name).write_text(content)
    return name


def sparse(name, size, start=b"x,u,r\n" + b"1,2,3\n" * 1000):
    """It takes no room on the disk."""
    with Path(name).open("wb") as file:
        file.write(start)
        file.truncate(size)
    return name


def claiming(name, member, size):
    """A zip file whose directory says that a member has this size."""
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr(member, b"0")
        archive.filelist[0].file_size = size
    return name


def described(change):
    state = torch.load(ACTOR, weights_only=True)
    description = json.loads(state._metadata[""]["ddpg"])
    change(description)
    state._metadata[""]["ddpg"] = json.dumps(description)
    torch.save(state, "described.pth")
    return "described.pth"


def network(**fields):
    return described(lambda description: description["network"].update(fields))


def wrapped(**wrapping):
    return described(lambda description: description.update(format=upgrades.WEIGHTS, wrapping=wrapping))


def observing(space):
    return described(lambda description: next(iter(description["agents"].values())).update(observation_space=space))


def nested_space(depth):
    return {"type": "Tuple", "subspaces": [nested_space(depth - 1)]} if depth else {"type": "Discrete", "n": 2}


def repeating():
    torch.save({"fc.weight": torch.zeros(1).expand(10**5, 10**5)}, "repeating.pth")
    return "repeating.pth"


def stray_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = "score"
    book.active["XFD1048576"] = 1
    book.save("stray.xlsx")
    return "stray.xlsx"


def hdf5(name, key, shape):
    with h5py.File(name, "w") as file:
        file.create_dataset(key, shape, np.float32, chunks=(1,))
    return name


def data_set(space):
    Path("set/data").mkdir(parents=True)
    text("set/data/metadata.json", json.dumps(dict.fromkeys(["observation_space", "action_space"], json.dumps(space))))
    return "set"


def repeated_scores():
    pkl_dump([[0.0] * 10**5] * 10**5, "scores.pkl")
    return "scores.pkl"


def resume_state():
    with zipfile.ZipFile("state.zip", "w") as archive:
        archive.writestr("index.json", '{"weights": {"$array": "0.npy"}}')
        with archive.open("0.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (HUGE,)})
    return Path("state.zip")


def steps(file):
    return list(read(file, observations="x", actions="u", rewards="r"))


def log(source, step_seconds=None):
    return read_log([source], Columns(["u"], ["x"]), step_seconds)


def long_line():
    """It comes after the lines in which the header is looked for."""
    if not Path("line.csv").exists():
        text("line.csv", "x,u,r\n" + "1,2,3\n" * 300 + "1," * 50_000_000)
    return "line.csv"


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20))
HUGE = 40 * 10**9
TIMED_LOG = "time [s],x,u\n" + "".join(f"{row},{row % 7},{row % 5}\n" for row in range(30_000))

# Each with the words that its refusal must have.
CASES = {
    "a large config": (lambda: load_config(sparse("large.yaml", HUGE)), "larger than 1 MB, the limit"),
    "a config of aliases": (lambda: load_config(text("aliases.yaml", ALIASES)), "expand past 1 MB, the limit"),
    "a deep config": (lambda: load_config(text("deep.yaml", "a: " + "[" * 100_000)), "over 32 deep, the limit"),
    "a large twin": (lambda: read_twin(sparse("large.twin", HUGE)), "bytes, past the limit of 100,000,000"),
    "a large table": (lambda: steps(sparse("large.csv", HUGE)), "bytes, past the limit of 2,000,000,000"),
    "a large log": (lambda: log("large.csv"), "bytes, past the limit of 2,000,000,000"),
    "a table beyond the memory": (lambda: steps(sparse("zeros.csv", 300_000_000)), "reading it needs 1.2 GB"),
    "large scores": (lambda: read_scores(sparse("large.pkl", HUGE, b"\x80\x04")), "limit of 2,000,000,000"),
    "large weights": (lambda: ddpg.load("large.pkl"), "limit of 2,000,000,000"),
    "a long line of steps": (lambda: steps(long_line()), "row 302: is longer than the limit of 1,000,000"),
    "a long line of a log": (lambda: log(long_line()), "row 302: is longer than the limit of 1,000,000"),
    "a long line of scores": (lambda: read_scores(long_line()), "row 302: is longer than the limit of 1,000,000"),
    "a long line of a series": (lambda: read_series(long_line(), "x"), "is longer than the limit of 1,000,000"),
    "a long header": (lambda: steps(text("wide.csv", "x,u,r" + ",pixel" * 30_000)), "past the limit of 100,000"),
    "a late header": (lambda: log(text("late.csv", "a note\n" * 200 + TIMED_LOG)), "in its first 200 lines"),
    "a long line of JSON": (lambda: list(read(sparse("line.json", HUGE, b"{" * 5000))), "limit of 200,000,000 bytes"),
    "zipped steps": (lambda: list(read(claiming("steps.zip", "a.json", HUGE))), "past the limit of 200,000,000"),
    "zipped arrays": (lambda: list(read(claiming("a.npz", "a.npy", HUGE))), "past the limit of 200,000,000"),
    "zipped scores": (lambda: read_scores("a.npz"), "unpacked, past the limit of 200,000,000"),
    "zipped weights": (lambda: ddpg.load(claiming("a.pth", "a/data.pkl", HUGE)), "past the limit of 200,000,000"),
    "an empty array": (lambda: list(read(hdf5("large.h5", "obs", (HUGE,)))), "past the limit of 200,000,000"),
    "deep groups": (lambda: list(read(hdf5("deep.h5", "a/" * 40 + "b", (1,)))), "groups, past the limit of 32"),
    "a large sheet": (lambda: log(claiming("a.xlsx", "xl/workbook.xml", HUGE)), "past the limit of 500,000,000"),
    "a stray cell": (lambda: read_scores(stray_cell()), "A1 to XFD1048576, past the limit of 20,000,000"),
    "a long log": (lambda: log(text("long.csv", "x,u\n" + "1,2\n" * 2_100_000)), "rows than the limit of 2,000,000"),
    "a long frame": (
        lambda: log(pandas.DataFrame(np.zeros((limits.LOG_ROWS + 1, 2)), columns=["x", "u"])),
        "2,000,001 rows, past the limit of 2,000,000",
    ),
    "a fine step": (lambda: log(text("timed.csv", TIMED_LOG), 0.01), "past the limit of 2,000,000"),
    "many scores": (lambda: read_scores(repeated_scores()), "scores, past the limit of 10,000,000"),
    "many scores in JSON": (lambda: read_scores(text("a.json", f"[{'0,' * 10**7}0]")), "limit of 10,000,000"),
    "a repeated weight": (lambda: ddpg.load(repeating()), "40,000,000,000 bytes in its tensors, past the limit"),
    "wide layers": (lambda: ddpg.load(network(hidden=[10**5, 10**5])), "weights or more, but holds"),
    "a wide output": (lambda: ddpg.load(network(action_size=10**10)), "weights or more, but holds"),
    "a wide input": (lambda: ddpg.load(network(state_size=10**10)), "past the limit of 10,000,000"),
    "a large box": (
        lambda: ddpg.load(observing({"type": "Box", "shape": [10**5, 10**5], "dtype": "float32"})),
        "past the limit of 10,000,000",
    ),
    "a wrapper's input": (
        lambda: ddpg.load(wrapped(notes=[{"name": "Keep", "effect": "keep", "size": HUGE, "indices": [0]}])),
        "numbers before Keep, past the limit of 10,000,000",
    ),
    "half a bare space": (
        lambda: ddpg.load(wrapped(bare={"observation_space": {}, "action_space": {}, "names": [[], []], "bounds": []})),
        "its description is damaged",
    ),
    "a deep space": (lambda: ddpg.load(observing(nested_space(20))), "past the limit of 32 levels"),
    "a resume state": (lambda: read_archive(resume_state()), "does not match its shape"),
    "a data set's space": (lambda: list(read(data_set({"type": "Discrete", "n": HUGE}))), "limit of 10,000,000"),
}


def cap(kind, amount):
    resource.setrlimit(kind, (amount, resource.getrlimit(kind)[1]))


def out_of_time(*_):
    raise SystemExit("a file took too long")  # no reader catches this


if __name__ == "__main__":
    signal.signal(signal.SIGXCPU, out_of_time)
    ddpg.load(ACTOR)  # the caps are not for the imports
    cap(resource.RLIMIT_AS, psutil.Process().memory_info().vms + SPARE_BYTES)
    outcomes = {}
    for name, (attempt, words) in CASES.items():
        cap(resource.RLIMIT_CPU, math.ceil(time.process_time()) + CPU_SECONDS)
        try:
            attempt()
            outcomes[name] = (words, "was read")
        except InputError as error:
            outcomes[name] = (words, str(error))
    print(json.dumps(outcomes))
