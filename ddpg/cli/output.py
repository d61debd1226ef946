"""Standard output is for results; everything else goes to standard error."""

import contextlib
import ctypes
import io
import json
import logging
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

C_LIBRARY = "ucrtbase" if os.name == "nt" else None  # elsewhere, the process itself has its functions


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: the progress bar replaces the stream, to keep messages above itself.
        print(("note: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def messages_to_stderr() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no crash
    log = logging.getLogger("ddpg")
    handler = _Stderr()
    level = log.level
    propagate = log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Environments print, some from C, and that must not end up in the JSON."""
    stdout = sys.stdout
    stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        ctypes.CDLL(C_LIBRARY).fflush(None)  # C's own buffer
        os.dup2(original, 1)
        os.close(original)


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(fields, default=os.fspath))


def command_line(command: str, arguments: Sequence[Any], as_script: bool) -> str:
    """A command to paste, which starts the way this one was started."""
    python = _python()
    script = Path(sys.argv[0]).with_name(f"{command}.py")
    if as_script and script.exists():
        words = [python, str(script)]
    else:
        words = (
            ["ddpg", command]
            if Path(sys.argv[0]).stem == "ddpg" and shutil.which("ddpg")
            else [python, "-m", "ddpg", command]
        )
    words += map(str, arguments)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _python() -> str:
    """`python` if that is this interpreter; `make train` uses one that is not on the PATH."""
    interpreter = Path(sys.executable)
    on_path = shutil.which("python")
    if on_path and Path(on_path).absolute().parent == interpreter.parent:
        return "python"
    return str(interpreter.relative_to(Path.cwd()) if interpreter.is_relative_to(Path.cwd()) else interpreter)


def count(text: str) -> int:
    """For argparse: a whole number, also as 1e3."""
    if not (number := float(text)).is_integer():
        raise ValueError(text)
    return int(number)
