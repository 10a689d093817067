"""The test clock: while paused, time moves only by `advance`, or when nothing else can."""

from __future__ import annotations

import asyncio
import contextlib
import math
import socket
import sys
from typing import Any

from wsloop._scheduler.thread import current_thread
from wsloop.time._interval import seconds_from

WHILE_OTHERS_WORK_MS = 1
WITH_NO_DEADLINE_MS = 100


class Clock:
    """Stands in for `loop.time`. Changed under the loop lock; any thread reads it."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._real_time = loop.time
        # One field, so that a reader sees both halves: whether it is paused, and then the
        # time, or else how far it is ahead of the real clock.
        self._state = False, 0.0

    def __call__(self) -> float:
        paused, seconds = self._state
        return seconds if paused else seconds + float(self._real_time())

    @property
    def paused(self) -> bool:
        return self._state[0]

    def stop_at(self, now: float) -> None:
        self._state = True, now
        self._loop._turns.skip_ahead = self._when_idle

    def restart(self) -> None:
        self._state = False, self() - self._real_time()
        self._loop._turns.skip_ahead = None

    def _when_idle(self) -> int:
        """The loop has timers and nothing to run. Return how many ms it may sleep."""
        # In this order: a worker has woken by the time that it has read its socket.
        if self._pool_is_busy() or self._a_connection_is_ready() or self._workers_are_busy():
            return WHILE_OTHERS_WORK_MS
        if self._next_deadline() == math.inf:
            return WITH_NO_DEADLINE_MS
        self._loop.call_soon(self._jump)
        return 0

    def _jump(self) -> None:
        """Whatever the poll has just found is queued behind this call, and comes first."""
        deadline = self._next_deadline()
        if not self._loop._home.ready.size and self() < deadline < math.inf:
            self._state = True, deadline

    def _next_deadline(self) -> float:
        return float(self._loop._home.wheel.next_deadline(sys.maxsize))

    def _pool_is_busy(self) -> bool:
        pool = self._loop._pool.gauges()
        at_work = pool["num_blocking_threads"] - pool["num_idle_blocking_threads"]
        return bool(at_work or pool["blocking_queue_depth"] or self._loop._joins_threads)

    def _a_connection_is_ready(self) -> bool:
        """In service mode the workers poll them, and one may be about to wake."""
        if self._loop._driver.service is None:
            return False
        for reference in self._loop._transports.valuerefs():
            transport: Any = reference()
            sock = getattr(transport, "_sock", None)
            with contextlib.suppress(OSError):  # It has nothing, or a worker is closing it.
                if sock is not None and transport.is_reading() and sock.recv(1, socket.MSG_PEEK):
                    return True
        return False

    def _workers_are_busy(self) -> bool:
        runtime = self._loop._runtime
        if runtime is None or not runtime.started:
            return False
        driving = current_thread() is not None  # In whole-app mode, a worker may be asking.
        return (
            runtime.shared.has_work()
            or any(thread.has_pinned_work() for thread in runtime.pool.threads())
            or runtime.shared.idle.parked() + driving < len(runtime.workers)
            or any(thread.task is not None for thread in runtime.pool.threads())
        )


def _clock(caller: str, paused: bool) -> Clock:
    loop: Any = asyncio._get_running_loop()
    if not hasattr(loop, "_turns"):
        raise RuntimeError(
            f"wsloop.time.{caller} needs a running wsloop loop; call it in a coroutine under "
            "wsloop.run"
        )
    loop._home.join()
    clock = loop.time if isinstance(loop.time, Clock) else Clock(loop)
    if clock.paused != paused:
        problem = "is not paused; call wsloop.time.pause() first" if paused else "is paused already"
        raise RuntimeError(f"cannot {caller}: the clock {problem}")
    loop.time = clock
    return clock


def pause() -> None:
    """Stop `loop.time()`. Whenever the loop is idle, it jumps to the next timer."""
    clock = _clock("pause", paused=False)
    # On a binary fraction, so that a test's sums of whole seconds come out exact.
    clock.stop_at(math.ceil(clock() * 1024) / 1024)


def resume() -> None:
    """Let the clock run on from where it stands."""
    _clock("resume", paused=True).restart()


async def advance(seconds: float) -> None:
    """Move the paused clock in one jump, and let the timers that this makes due fire."""
    if seconds_from("advance's argument", seconds) < 0:
        raise ValueError(f"time cannot go back: advance needs 0 seconds or more, got {seconds!r}")
    clock = _clock("advance", paused=True)
    clock.stop_at(clock() + float(seconds))
    loop = asyncio.get_running_loop()
    fired = asyncio.Event()
    loop.call_at(clock(), fired.set)
    await fired.wait()
