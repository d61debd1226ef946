"""Turning SIGINT and SIGTERM into a request to stop between steps."""

import signal
import threading
import time
from types import FrameType
from typing import Any

from ddpg.errors import Interrupted


class StopRequest:
    """While it is entered, the first signal only sets `signal_number`; a later Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal_number, self._time = 0, 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            hangup = getattr(signal, "SIGHUP", None)  # a closed terminal, unless nohup has it ignored
            extra = [hangup] if hangup and signal.getsignal(hangup) is signal.SIG_DFL else []
            for number in (signal.SIGINT, signal.SIGTERM, *extra):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, number: int, _: FrameType | None) -> None:
        # Wrappers such as make and timeout pass one Ctrl-C on twice within moments.
        if number == signal.SIGINT and self.signal_number and time.monotonic() - self._time > 0.5:
            raise Interrupted(number)
        if not self.signal_number:
            self.signal_number, self._time = number, time.monotonic()
