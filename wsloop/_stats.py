"""The report of `python -m wsloop --stats`: what the workers did, and who held the loop lock."""

from __future__ import annotations

import dis
import functools
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from wsloop import _compat
from wsloop._guard.survey import is_users_own
from wsloop._isolation.census import Census
from wsloop._loop.loop import WSLoop
from wsloop._loop.metrics import Metrics

LINES_SHOWN = 10
RETURNS = "RETURN_VALUE", "RETURN_CONST"


class Ledger:
    """Charges the loop lock's time to source lines. Under the loop lock."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._line: str | None = None
        self._since = 0.0

    def charge_callback(self, callback: Any) -> None:
        task = _compat.stepped_task(callback)
        if task is not None:
            self._charge(_best_line(reversed(list(_awaiting_frames(task.get_coro())))))
            return
        while isinstance(callback, functools.partial):
            callback = callback.func
        code = getattr(callback, "__code__", None)
        name = getattr(callback, "__qualname__", type(callback).__name__)
        self._charge(f"{code.co_filename}:{code.co_firstlineno} in {name}" if code else name)

    def charge_caller(self) -> None:
        frame = sys._getframe(1)
        # What runs after a handler has returned is its framework's time.
        returning = dis.opname[frame.f_code.co_code[frame.f_lasti]] in RETURNS
        self._charge(_best_line(_calling_frames(frame.f_back if returning else frame)))

    def pause(self) -> None:
        if self._line is not None:
            self.seconds[self._line] += time.perf_counter() - self._since  # type: ignore[assignment]
        self._line = None

    def _charge(self, line: str) -> None:
        self.pause()
        self._line = line
        self._since = time.perf_counter()


def _awaiting_frames(coroutine: Any) -> Iterator[FrameType]:
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        yield frame
        coroutine = coroutine.cr_await


def _calling_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


@functools.cache
def _is_users(module: str, filename: str) -> bool:
    return module.partition(".")[0] != "wsloop" and is_users_own(module, filename)


def _best_line(innermost_first: Iterable[FrameType]) -> str:
    """The innermost line of the user's own code, which is the one that they can change."""
    chosen = None
    for frame in innermost_first:
        chosen = chosen or frame
        if _is_users(str(frame.f_globals.get("__name__")), frame.f_code.co_filename):
            chosen = frame
            break
    if chosen is None:
        return "compiled code"
    return f"{chosen.f_code.co_filename}:{chosen.f_lineno} in {chosen.f_code.co_qualname}"


def worker_table(metrics: Metrics) -> list[str]:
    rows = [f"{'worker':>6}{'polls':>10}{'LIFO':>10}{'steals':>10}{'parks':>10}{'busy s':>10}"]
    for index, worker in enumerate(metrics.workers):
        counts = worker.poll_count, worker.lifo_poll_count, worker.steal_count, worker.park_count
        cells = "".join(f"{count:>10}" for count in counts)
        rows.append(f"{index:>6}{cells}{worker.total_busy_duration:>10.3f}")
    return rows


def take_census(loop: WSLoop) -> None:
    lookout = loop._turns.lookout
    if lookout is not None:
        lookout.census = Census(lookout.planner.obstacle)


def stayed_home(loop: WSLoop) -> list[str]:
    lookout = loop._turns.lookout
    tasks = lookout.census.heaviest()[:LINES_SHOWN] if lookout and lookout.census else []
    rows = [f"{each.seconds:10.3f} s  {each.name} ({each.steps}x): {each.reason}" for each in tasks]
    return ["heavy tasks that stayed home:", *rows] if rows else []


def report(loop: WSLoop, ledger: Ledger) -> str:
    metrics = loop.metrics()
    lines = [
        f"wsloop: the loop lock was held for {metrics.loop_lock_share:.0%} of the run "
        f"({metrics.loop_lock_held_duration:.3f} s); threads waited "
        f"{metrics.loop_lock_wait_duration:.3f} s for it",
        *(worker_table(metrics) if metrics.workers else ["no workers: parallel is off"]),
        "held the loop lock longest, from these lines on:",
        *(
            f"{seconds:10.3f} s  {line}"
            for line, seconds in ledger.seconds.most_common(LINES_SHOWN)
        ),
        *stayed_home(loop),
    ]
    return "\n".join(lines)
