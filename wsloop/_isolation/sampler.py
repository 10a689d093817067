"""Finds the heavy steps in the home queue, at next to no cost for a program that has none.

The loop calls `look` before some of its handles: before each one after a task is created or a
heavy step is seen, then more and more rarely. A look times the step, and calls the planner only
for code that is new or has been heavy.
"""

from __future__ import annotations

import sys
import types
from time import thread_time_ns

import cython

from wsloop._cpython import compat
from wsloop._isolation import step

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import Handle
    from wsloop._core.home import Home
    from wsloop._cpython.compat import must_cancel, stepped_task, task_coroutine
    from wsloop._cpython.objects import address, is_unshared
    from wsloop._cpython.steps import headroom, reference_count
    from wsloop._native.system import monotonic_ns

# Moving a step costs tens of microseconds, so a step has to take several times that.
HEAVY_NS = 200_000
MAX_STRIDE = 40
MAX_RECORDS = 4096

CoroutineType: Any = types.CoroutineType
Future: Any = compat.Future
Task: Any = compat.Task
Step: Any = step.Step


class StepHistory:
    """What is known of the first steps, or of the later steps, of one coroutine function."""

    if not cython.compiled:
        code: object  # Keeps the address in the key from being reused.
        key: int
        wall_ns: int  # Of the latest step that was timed.
        cpu_ns: int  # The same step's; 0 if only the wall clock was read.
        streak: int  # Heavy steps in a row.
        not_before_ns: int  # The planner wants no call until then.
        is_new: bool  # No step has been timed.
        total_ns: int  # Of all the heavy steps that were timed at home.
        # The planner's.
        analysis: object  # That of the latest batch which such a step led.
        reason: str | None  # Why the latest attempt came to nothing.
        home_ns: int  # Of the latest heavy step that was timed at home.
        suspected_ns: int  # A step took longer than this on a worker. -1 once that is explained.

    def __init__(self, code: object, key: int) -> None:
        self.code = code
        self.key = key
        self.is_new = True


class Sampler:
    """Under the loop lock."""

    if not cython.compiled:
        home: Home
        planner: Any
        report: Any  # None, or what wants to hear of every step.
        heavy_ns: int
        records: dict[int, StepHistory]
        latest: StepHistory | None  # That of the step just before the next one, if it was timed.
        # Handles until the next look. Creating a task, on any thread, zeroes it.
        countdown: int
        calm: int  # Looks since there was a reason to look often.
        looked_ns: int
        headroom: int  # For recursion, as a step run at home would have it.

    def __init__(self, home: Home) -> None:
        self.home = home
        self.heavy_ns = HEAVY_NS
        self.records = {}

    def look(self) -> bool:
        """Return True if this ran the next handle, False if the caller must."""
        home = self.home
        self.calm = 0 if self.countdown < 0 else self.calm + 1
        self.countdown = 1 if self.report is not None else min(1 + (self.calm >> 3), MAX_STRIDE)
        has_neighbour = home.remaining > 1
        task = None
        if has_neighbour or self.report is not None:
            handle = home.ready.item(0)
            task = stepped_task(handle.callback)
        if task is not None and has_neighbour:
            handle = home.ready.item(1)
            has_neighbour = stepped_task(handle.callback) is not None
        if task is None or not (has_neighbour or self.report is not None):
            self.latest = None
            return False
        coroutine = task_coroutine(task)
        task = handle = None
        if type(coroutine) is not CoroutineType:
            if type(coroutine) is Step:
                self.stay_alert()
            return False

        record = self.record_of(coroutine)
        now = monotonic_ns()
        if now - self.looked_ns >= self.heavy_ns:
            self.stay_alert()  # Something slow may have gone by unseen.
        self.looked_ns = now
        is_new = record.is_new
        if has_neighbour and (is_new or record.streak) and now >= record.not_before_ns:
            self.headroom = headroom()
            if self.planner.plan(record):
                self.stay_alert()
                return False
        if self.report is not None:
            self.report.before_step(coroutine, record, has_neighbour)
        coroutine = None
        self.run_timed(record, is_new or record.streak > 0)
        return True

    def stay_alert(self) -> None:
        self.calm = 0
        self.countdown = 1

    def record_of(self, coroutine: Any) -> StepHistory:
        code = coroutine.cr_code
        key = address(code) + (coroutine.cr_suspended is True)
        if self.latest is not None and self.latest.key == key:
            return self.latest
        record = self.records.get(key)
        if record is None:
            if len(self.records) >= MAX_RECORDS:
                self.records.clear()
                self.latest = None
            record = self.records[key] = StepHistory(code, key)
        return record

    def run_timed(self, record: StepHistory, precisely: bool) -> int:
        """CPU time tells work from being descheduled, but reading it takes a system call."""
        cpu_began = thread_time_ns() if precisely else 0
        began = monotonic_ns() if precisely or self.report is not None else self.looked_ns
        self.home.remaining -= 1
        handle = self.home.ready.pop()
        self.home.run(handle)
        if is_unshared(handle):
            self.home.recycle(handle)
        wall_ns = monotonic_ns() - began
        record.is_new = False
        record.wall_ns = wall_ns
        self.latest = record
        if wall_ns < self.heavy_ns:
            record.streak = record.cpu_ns = 0
        else:
            record.streak += 1
            record.total_ns += wall_ns
            record.cpu_ns = thread_time_ns() - cpu_began if precisely else 0
            record.home_ns = record.cpu_ns or wall_ns
            self.stay_alert()
        if self.report is not None:
            self.report.after_step(wall_ns)
        return 0

    def handle_at(self, position: int) -> Any:
        return self.home.ready.item(position)

    def turn_length(self) -> int:
        return self.home.remaining

    def movable_task(self, position: int) -> Any:
        """The task whose plain step is at this place in the present turn, or None."""
        if position >= self.home.remaining:
            return None
        handle: Handle = self.home.ready.item(position)
        task = stepped_task(handle.callback)
        if handle._cancelled or type(task) is not Task or must_cancel(task) or task.done():
            return None
        holders = reference_count(task) - 2  # Less this variable and the callback.
        if handle.call[0]:
            future = handle.first
            if not isinstance(future, Future) or Future.cancelled(future):
                return None
            if future._exception is not None:
                return None
            holders -= sys.version_info >= (3, 14)  # The future lists the tasks that await it.
        # A task that nothing holds dies with its last step, which can run the program's code.
        return task if holders > 0 and type(task_coroutine(task)) is CoroutineType else None
