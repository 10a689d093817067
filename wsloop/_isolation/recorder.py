"""The running loop, as asyncio's sleep and timeout see it on a worker: home sets their timers."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from wsloop._isolation.step import current_step


class Clock:
    """One batch's. It keeps equal timeouts in the order of their steps."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.began = loop.time()
        self._deadlines: dict[float, float] = {}  # Home's. The latest, by delay.

    def call_after(self, delay: float, spent: float, *call: Any) -> asyncio.TimerHandle:
        now = self.loop.time()
        when = max(now + delay - spent, now, self.began + delay)  # A test's clock may stand still.
        key = round(delay, 6)
        when = self._deadlines[key] = max(when, self._deadlines.get(key, when - 1) + 1e-7)
        return self.loop.call_at(when, *call)


class Recorder:
    """One step's."""

    def __init__(self, loop: asyncio.AbstractEventLoop, clock: Clock | None) -> None:
        self._loop = loop
        self._clock: Any = clock

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self._loop)

    def create_task(self, coro: Any) -> Any:
        return current_step().call_at_home(self._loop.create_task, (coro,))

    def time(self) -> float:
        """It stands still, so that a deadline gives back its delay."""
        return self._clock.began  # type: ignore[no-any-return]

    def call_soon(self, *call: Any) -> Timer:
        return Timer().defer(lambda: self._loop.call_soon(*call))

    def call_later(self, delay: float, *call: Any) -> Timer:
        delay + 0.0  # An int too large for the clock fails here, as it does on the loop.
        return Timer().defer(lambda: self._loop.call_later(delay, *call))

    def call_at(self, when: float, *call: Any) -> Timer:
        """A timeout runs down while its step computes, but not while it waits for its turn."""
        step, delay, began = current_step(), when - self.time(), time.monotonic_ns()
        return Timer().defer(
            lambda: self._clock.call_after(delay, (step.paused_ns - began) / 1e9, *call)
        )


class Timer:
    """Stands for a handle. It belongs to one coroutine, and so to one thread at a time."""

    def __init__(self, handle: Any = None) -> None:
        self._handle = handle

    def defer(self, schedule: Callable[[], object]) -> Timer:
        current_step().defer(self._start, (schedule,))
        return self

    def _start(self, schedule: Callable[[], object]) -> None:
        self._handle = schedule()

    def cancel(self) -> None:
        step = current_step()
        if step is not None:
            step.defer(self.cancel, ())
        elif self._handle is not None:
            self._handle.cancel()
