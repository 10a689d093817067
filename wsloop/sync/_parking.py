"""One suspension of one task: what the task takes for a future, and any thread may complete.

A real Future belongs to the loop lock, so completing one from a worker would take the lock or a
detour through the home queue. This hands the task's next step straight to the scheduler. It
carries no value: the task asks the primitive again when it runs.
"""

from __future__ import annotations

import asyncio

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._core.home import Home
    from wsloop._native.system import atomic, compare_and_swap, load, publish

UNARMED = 0  # The task has not yet said how to wake it.
ARMED = 1  # Whoever changes this state schedules the callback.
WOKEN = 2
CANCELLED = 3

get_running_loop: Any = asyncio._get_running_loop


class Parking:
    if not cython.compiled:
        state: atomic  # The swap that arms it releases; partners: those in `wake` and `cancel`.
        home: Home | None  # None on another kind of loop. This and the loop never change.
        _loop: Any  # None for a plain thread.
        _asyncio_future_blocking: bool  # The task's own.
        callback: Any  # This and the context are handed over by the state.
        context: Any
        message: Any  # Written by the winning `cancel`, before it schedules.

    def wake(self) -> int:
        """Any thread, any number of times."""
        if compare_and_swap(self.state, UNARMED, WOKEN):
            return 0
        return self.schedule() if compare_and_swap(self.state, ARMED, WOKEN) else 0

    def schedule(self) -> int:
        callback, context, home = self.callback, self.context, self.home
        self.callback = self.context = None
        if home is not None:
            if not home.closed:
                blank = home.blank_handle() if home.lock.held() else None
                if blank is None:
                    home.post(home.new_handle(callback, (self,), context))
                else:
                    home.schedule(home.prepare(blank, callback, (self,), context))
        elif self._loop is None:
            callback()
        elif self._loop is get_running_loop():
            self._loop.call_soon(callback, self, context=context)
        else:
            try:
                self._loop.call_soon_threadsafe(callback, self, context=context)
            except RuntimeError:
                if not self._loop.is_closed():
                    raise
        return 0

    # What a Task asks of the future that it waits for.

    def add_done_callback(self, callback: Any, *, context: Any = None) -> None:
        if load(self.state) == ARMED:
            raise RuntimeError("only the waiting task may add a callback here")
        self.callback = callback
        self.context = context
        if not compare_and_swap(self.state, UNARMED, ARMED):
            self.schedule()

    def cancel(self, msg: Any = None) -> bool:
        if not compare_and_swap(self.state, ARMED, CANCELLED):
            return False
        self.message = msg
        self.schedule()
        return True

    def result(self) -> None:
        if load(self.state) == CANCELLED:
            raise asyncio.CancelledError(*(() if self.message is None else (self.message,)))

    def get_loop(self) -> Any:
        return self._loop

    def done(self) -> bool:
        return load(self.state) >= WOKEN

    def cancelled(self) -> bool:
        return load(self.state) == CANCELLED

    def __repr__(self) -> str:
        return f"<wsloop.sync wait {'done' if self.done() else 'pending'}>"


def new_parking(home: Home | None) -> Parking:
    parking: Parking = Parking.__new__(Parking)
    parking.home = home
    parking._loop = get_running_loop() if home is None else home.loop
    if parking._loop is None:
        raise RuntimeError(
            "this operation has to wait, but no event loop is running on this thread; "
            "await it in a task, or use its try_ form"
        )
    parking._asyncio_future_blocking = True
    return parking


def thread_parking(wake: Any) -> Parking:
    parking: Parking = Parking.__new__(Parking)
    parking.callback = wake
    publish(parking.state, ARMED)
    return parking
