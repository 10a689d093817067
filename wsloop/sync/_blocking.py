"""How a plain thread sleeps until its wait may go on."""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from types import FrameType
from typing import Any

from wsloop._tasks import block_in_place


class Sleeper:
    """For one blocking call."""

    def __init__(self, name: str, timeout: Any) -> None:
        if asyncio._get_running_loop() is not None and not _is_blocking_in_place():
            raise RuntimeError(
                f"blocking_{name}() would stall the event loop that runs on this thread; it is "
                f"for plain threads. In a task, await {name}() instead"
            )
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            error = ValueError if isinstance(timeout, int | float) else TypeError
            raise error(f"timeout must be 0 or more seconds, or None for no limit; got {timeout!r}")
        self._name, self._timeout = name, timeout
        self._deadline = float("inf") if timeout is None else time.monotonic() + timeout
        self._gate = threading.Lock()  # Unlocked by one wake-up at a time.
        self._gate.acquire()
        self.wake = self._gate.release

    def sleep(self) -> None:
        left = max(self._deadline - time.monotonic(), 0)
        if not self._gate.acquire(timeout=left if left < threading.TIMEOUT_MAX else -1):
            raise TimeoutError(f"blocking_{self._name}() gave up after {self._timeout} s")


def _is_blocking_in_place() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not block_in_place.__code__:
        frame = frame.f_back
    return frame is not None
