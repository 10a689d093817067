"""Who has cancelled a task during its stretches, and whether they have taken it back.

`Task.uncancel` only counts. If the task was already being cancelled, the count cannot tell a scope
that takes back the earlier cancellation from one that takes back the new one.
"""

from __future__ import annotations

import asyncio
import sys
from types import FrameType

from wsloop._compat import Future


class StandInWaiter(Future):  # type: ignore[misc]
    """The finished future that a task seems to have waited for. Under the loop lock."""

    def __init__(self, loop: object) -> None:
        super().__init__(loop=loop)
        self.set_result(None)
        self.senders: set[int] = set()

    def cancel(self, msg: object = None) -> bool:
        """`Task.cancel` asks the waiter first."""
        self.senders.add(_owner(sys._getframe().f_back))
        return False

    def frame_ending(self, outcome: object) -> None:
        """The caller's frame is about to return, yield or raise `outcome`."""
        frame = sys._getframe(1)
        if "uncancel" not in frame.f_code.co_names:
            return
        suppresses_nothing = outcome is None or outcome is False
        if suppresses_nothing and isinstance(sys.exception(), asyncio.CancelledError):
            self.senders.clear()  # The earlier CancelledError goes on, and now stands for all.
        else:
            self.senders.discard(_owner(frame))


def _owner(frame: FrameType | None) -> int:
    """The id of the object whose method this is: a timeout, a task group or a cancel scope."""
    if frame is None or frame.f_code.co_varnames[:1] != ("self",):
        return 0
    return id(frame.f_locals.get("self"))
