"""The running loop, as asyncio.sleep sees it on a worker: timers are noted for home to set."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from wsloop._isolation.hush import Effects, effects_by_thread


class Recorder:
    def __init__(self, loop: asyncio.AbstractEventLoop, effects: Effects) -> None:
        self._loop = loop
        self._effects = effects

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self._loop)

    def call_later(self, delay: float, callback: Callable[..., object], *args: object) -> Timer:
        delay + 0.0  # An int too large for the clock fails here, as it does on the loop.
        timer = Timer()
        self._effects.append((timer.start, self._loop, delay, callback, *args))
        return timer


class Timer:
    """Belongs to the coroutine that is sleeping, and so to one thread at a time."""

    def __init__(self) -> None:
        self._handle: asyncio.TimerHandle | None = None

    def start(self, loop: asyncio.AbstractEventLoop, delay: float, *call: Any) -> None:
        self._handle = loop.call_later(delay, *call)

    def cancel(self) -> None:
        effects = effects_by_thread.get(threading.get_ident())
        if effects is not None:
            effects.append((self.cancel,))
        elif self._handle is not None:
            self._handle.cancel()
