"""Tell the user when a thread has waited suspiciously long for one of wsloop's locks."""

from __future__ import annotations

import os
import threading
import time
import traceback

from wsloop._cpython.compat import current_frames

REPORT_AFTER_SECONDS = 10.0
LOOP_LOCK = "the loop lock"
REMEDY = "do not log or call asyncio or an async library while you hold a thread lock"


class Watchdog:
    """Any waiter calls it. Two that race may both report, which does no harm."""

    def __init__(self) -> None:
        self._reported_at = float("-inf")
        self._reported_a_cycle = False

    def __call__(self, holder: int, seconds: float, lock: str = LOOP_LOCK) -> None:
        now = time.monotonic()
        if seconds < REPORT_AFTER_SECONDS or self._reported_at > now - seconds:
            return
        self._reported_at = now
        _report(
            f"a thread has waited {seconds:.0f} s for {lock}. Either its holder is "
            f"blocking, or the two have deadlocked; {REMEDY} or a transaction, or do all of that "
            "under @wsloop.serial.",
            holder,
            lock,
        )

    def cycle_found(self, holder: int) -> None:
        if not self._reported_a_cycle:
            self._reported_a_cycle = True
            _report(
                "the holder of the loop lock waits for a thread lock, whose owner waits for the "
                "loop lock. The owner goes ahead, in the middle of the holder's step. To keep "
                f"steps whole, {REMEDY}.",
                holder,
                LOOP_LOCK,
            )


def _report(problem: str, holder: int, lock: str) -> None:
    frames = current_frames()
    lines = [f"wsloop: {problem}\n"]
    for role, ident in (("holding", holder), ("waiting for", threading.get_ident())):
        lines.append(f"Thread {ident}, {role} {lock}:\n")
        if ident in frames:
            lines += traceback.format_stack(frames[ident])
    # Not through logging or sys.stderr: their locks may be part of the deadlock.
    os.write(2, "".join(lines).encode(errors="replace"))
