"""Other threads' CPU clocks, which Linux lets any thread read."""

from __future__ import annotations

import sys
import threading

# Workers run only proven steps and tasks that the program has vouched for.
_OURS = ("wsloop-worker", "wsloop-monitor", "wsloop-poller")


def clock_of(thread: threading.Thread) -> int | None:
    """pthread_getcpuclockid can crash for a thread that has ended. Reading this one only fails."""
    return ~thread.native_id << 3 | 6 if sys.platform == "linux" and thread.native_id else None


def clocks() -> list[int | None]:
    """Those of the program's other threads."""
    others = [each for each in threading.enumerate() if each is not threading.current_thread()]
    return [clock_of(each) for each in others if not each.name.startswith(_OURS)]
