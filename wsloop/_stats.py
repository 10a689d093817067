"""The report of the `stats` option: what the workers did, and who held the loop lock."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
from collections import Counter
from types import FrameType
from typing import TYPE_CHECKING

from wsloop import _notices
from wsloop._isolation.report import HomeReport
from wsloop._lock_times import LockTimes
from wsloop._native.host import register_at_fork

if TYPE_CHECKING:
    from wsloop._loop.loop import BaseLoop
    from wsloop._loop.metrics import Metrics

LINES_SHOWN = 10
OWN = "(keeping these figures)"
UNCHARGED = "(the loop itself, and the protocols that it calls)"

_watched: dict[int, BaseLoop] = {}  # By id, until their last report. The dict locks for itself.


def watch(loop: BaseLoop) -> None:
    loop._home.lock_times = LockTimes()
    sampler = loop._turns.sampler
    if sampler is not None:
        sampler.report = HomeReport(sampler.planner.obstacle)
    _watched[id(loop)] = loop
    listen_for_signals()


def listen_for_signals() -> None:
    """Only where the signal would end the process: the program's own handlers stay."""
    if threading.current_thread() is threading.main_thread():
        for name, handler in ("SIGTERM", _report_and_end), ("SIGUSR2", _report_now):
            number = getattr(signal, name, None)  # Windows has only the first.
            if number is not None and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, handler)


def finish(loop: BaseLoop) -> None:
    if _watched.pop(id(loop), None) is not None:
        print(report(loop), file=sys.stderr)


def finish_all() -> None:
    for loop in _watched.copy().values():
        finish(loop)


def _report_now(number: int, frame: FrameType | None) -> None:
    # The signal may have come in the middle of a write to sys.stderr.
    with open(2, "w", errors="backslashreplace", closefd=False) as stream:
        stream.writelines(f"{report(loop)}\n" for loop in _watched.copy().values())


def _report_and_end(number: int, frame: FrameType | None) -> None:
    """uvicorn shuts down first, then puts this handler back and raises the signal again."""
    try:
        _report_now(number, frame)
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def report(loop: BaseLoop) -> str:
    metrics, times = loop.metrics(), loop._home.lock_times
    packages = dict(metrics.loop_lock_held_by_package)
    packages[OWN] = times.own_seconds
    packages[UNCHARGED] = max(metrics.loop_lock_held_duration - sum(packages.values()), 0.0)
    lines = [
        f"wsloop: the loop lock was held for {metrics.loop_lock_share:.0%} of the run "
        f"({metrics.loop_lock_held_duration:.3f} s); threads waited "
        f"{metrics.loop_lock_wait_duration:.3f} s for it",
        f"process {os.getpid()}: {_notices.settings(loop)}",
        *(_worker_table(metrics) if metrics.workers else ["no workers: parallel is off"]),
        "held the loop lock longest, from these lines on:",
        *_longest(times.by_line.copy()),
        "held the loop lock, by package:",
        *_longest(packages),
        *_stayed_home(loop),
        *(f"warning: {problem}" for problem in _notices.idle_settings(loop)),
    ]
    return "\n".join(lines)


def _longest(times: dict[str, float]) -> list[str]:
    return [
        f"{seconds:10.3f} s  {name}" for name, seconds in Counter(times).most_common(LINES_SHOWN)
    ]


def _worker_table(metrics: Metrics) -> list[str]:
    rows = [f"{'worker':>6}{'polls':>10}{'LIFO':>10}{'steals':>10}{'parks':>10}{'busy s':>10}"]
    for index, worker in enumerate(metrics.workers):
        counts = worker.poll_count, worker.lifo_poll_count, worker.steal_count, worker.park_count
        cells = "".join(f"{count:>10}" for count in counts)
        rows.append(f"{index:>6}{cells}{worker.total_busy_duration:>10.3f}")
    return rows


def _stayed_home(loop: BaseLoop) -> list[str]:
    sampler = loop._turns.sampler
    tasks = sampler.report.heaviest()[:LINES_SHOWN] if sampler and sampler.report else []
    rows = [f"{each.seconds:10.3f} s  {each.name} ({each.steps}x): {each.reason}" for each in tasks]
    return ["heavy tasks that stayed home:", *rows] if rows else []


atexit.register(finish_all)
register_at_fork(after_in_child=_watched.clear)
