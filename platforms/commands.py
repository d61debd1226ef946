"""The README's commands, on tiny budgets."""

import re
import shutil

from platforms import host
from platforms.budget import SHORT
from platforms.system import Failure, System

RUN = "experiments/pendulum"
SELF_TEST = '#include "{name}.h"\nint main(void) {{ return {name}_self_test(); }}\n'


def task(system: System) -> None:
    """Train on a Gymnasium task, play the result and plot it."""
    for script in ("train.py", "evaluate.py", "plot.py"):
        shutil.copy(system.checkout / script, system.folder)
    system.run(f"python train.py --env Pendulum-v1 --out {RUN} --set {SHORT} backend=fused")
    system.run(f"python evaluate.py --actor {RUN}/best_actor.pth --critic {RUN}/best_critic.pth --episodes 2")
    system.run("python plot.py --out scores.png")
    _require_text(system, "scores.png", "PNG")


def loop(system: System) -> None:
    """From a plant's class to a report beside a PID, and to C."""
    system.run(f"ddpg train --env examples.exchanger:Exchanger --track outlet=50..70 --set {SHORT}")
    system.run("ddpg evaluate --against pid --report report.html --episodes 2")
    _require_text(system, "report.html", "Stability margins")
    _export_and_try(system, "valve")


def log(system: System) -> None:
    """From a log to a twin, and to a network in C."""
    shutil.copy(system.checkout / "examples" / "exchanger_log.csv", system.folder / "log.csv")
    system.run("ddpg identify log.csv --inputs valve --outputs outlet --out plant.twin")
    system.run(f"ddpg train --env plant.twin --track outlet=50..70 --set {SHORT} control.pid_fallback=false")
    _export_and_try(system, "network")


def study(system: System) -> None:
    """Compare the README's own loss with the built-in one, in worker processes."""
    readme = (system.checkout / "README.md").read_text("utf-8")
    (system.folder / "idea.py").write_text(re.findall(r"(?s)# idea.py\n(.*?)```", readme)[0])
    system.run(
        f"ddpg study --config pendulum --seeds 1 --vary agent.update=null,idea:Absolute --out study --set {SHORT}"
    )
    _require_text(system, "study/summary.csv", "idea:Absolute")


def _export_and_try(system: System, name: str) -> None:
    """Export the newest run, and run the C file's self-test on the platform."""
    system.run(f"ddpg export --out {name}.c")
    main = system.folder / "main.c"
    main.write_text(SELF_TEST.format(name=name))
    program = system.folder / "self_test.exe"
    host.call(system.c_compiler, "-std=c99", "-O2", main, system.folder / f"{name}.c", "-o", program, "-lm")
    system.run_words([*system.emulator, program])


def _require_text(system: System, name: str, text: str) -> None:
    file = system.folder / name
    if not file.exists() or text.encode() not in file.read_bytes():
        raise Failure(f"{name} should hold {text!r}")
