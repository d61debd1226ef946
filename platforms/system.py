"""A platform that is ready to run commands."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# Users' folders have spaces, and letters outside both ASCII and Windows' Western code page.
FOLDER_NAME = "Wärme łódź"
Words = Sequence[str | Path]


class Failure(Exception):
    """A command did not do what the docs promise."""


@dataclass(frozen=True)
class System:
    """How to start programs on a platform."""

    folder: Path  # where commands run
    environment: Mapping[str, str]
    python: Words
    ddpg: Words
    checkout: Path  # which has the scripts, the examples and the tests
    c_compiler: str = "cc"  # runs on the host, and builds for this platform
    emulator: Words = ()  # runs what that built

    @property
    def transcript(self) -> Path:
        """The file with each command and all that it printed."""
        return self.folder / "transcript.txt"

    def words(self, line: str) -> Words:
        """The command for a line that begins with `python` or `ddpg`."""
        program, *arguments = shlex.split(line)
        return [*{"python": self.python, "ddpg": self.ddpg}[program], *arguments]

    def run(self, line: str) -> None:
        self.run_words(self.words(line))

    def run_words(self, words: Words) -> None:
        with self.start(words) as process:
            if status := process.wait():
                raise Failure(f"a command exited with status {status}")

    @contextlib.contextmanager
    def start(self, words: Words) -> Iterator["subprocess.Popen[bytes]"]:
        """Begin a command in a process group of its own, which does not outlive the block."""
        with self.transcript.open("a", encoding="utf-8") as transcript:
            print("$", shlex.join(map(str, words)), file=transcript, flush=True)
            # Python under Wine cannot start with a file as its output, so a pipe goes between.
            relay = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=transcript)
        assert relay.stdin
        with relay.stdin as pipe:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                process_group=0,
            )
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
