"""Tell the user when a thread has waited suspiciously long for the loop lock."""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback

REPORT_AFTER_SECONDS = 10.0


class Watchdog:
    """Any waiter calls it. Two that race may both report, which does no harm."""

    def __init__(self) -> None:
        self._reported_at = float("-inf")

    def __call__(self, holder: int, seconds: float) -> None:
        now = time.monotonic()
        if seconds < REPORT_AFTER_SECONDS or self._reported_at > now - seconds:
            return
        self._reported_at = now
        frames = sys._current_frames()
        lines = [
            f"wsloop: a thread has waited {seconds:.0f} s for the loop lock. Either its holder is "
            "blocking, or the two have deadlocked over a thread lock; do not call asyncio or an "
            "async library while holding one.\n"
        ]
        for role, ident in (("holding", holder), ("waiting for", threading.get_ident())):
            lines.append(f"Thread {ident}, {role} the loop lock:\n")
            if ident in frames:
                lines += traceback.format_stack(frames[ident])
        # Not through logging or sys.stderr: their locks may be part of the deadlock.
        os.write(2, "".join(lines).encode(errors="replace"))
