"""Makes a step wait for its turn before certain instructions, by way of sys.monitoring."""

from __future__ import annotations

import sys
import threading
from types import CodeType
from typing import Any

from wsloop._cpython.tool_ids import claim_tool, find_tool, tool_names
from wsloop._isolation import step
from wsloop._native.host import register_at_fork

AVAILABLE = sys.version_info >= (3, 12)

_NAME = "wsloop gates"
_monitoring: Any = getattr(sys, "monitoring", None)


class _Gates:
    """Events belong to the code, not the loop, so only one batch in the process has gates."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Guards _holder, which owns the rest.
        self._holder: object = None
        # Never replaced: CPython keeps no reference to a callback that another thread is in.
        self._keeper = step.Gatekeeper(_monitoring and _monitoring.DISABLE)
        self._codes: list[CodeType] = []

    def arm(self, holder: object, places: list[tuple[CodeType, int]]) -> bool:
        with self._lock:
            if self._holder is not None:
                return False
            self._holder = holder
        # The other numbers are reserved for debuggers, coverage and profilers.
        tool = claim_tool(_NAME, (3, 4, 5))
        if tool < 0:
            self._holder = None
            return False
        event = _monitoring.events.INSTRUCTION
        self._keeper.places.clear()
        self._keeper.places.update((id(code), at) for code, at in places)
        _monitoring.register_callback(tool, event, self._keeper)
        self._codes = list({id(code): code for code, _ in places}.values())
        for code in self._codes:
            _monitoring.set_local_events(tool, code, event)
        return True

    def disarm(self, holder: object) -> None:
        if self._holder is holder is not None:
            if (tool := find_tool(_NAME)) >= 0:
                while self._codes:
                    _monitoring.set_local_events(tool, self._codes.pop(), 0)
                _monitoring.register_callback(tool, _monitoring.events.INSTRUCTION, None)
                _monitoring.free_tool_id(tool)
            self._holder = None

    def forget(self) -> None:
        """In a forked child."""
        self._lock = threading.Lock()
        self.disarm(self._holder)


_gates = _Gates()
arm, disarm = _gates.arm, _gates.disarm
register_at_fork(after_in_child=_gates.forget)


def foreign_tool() -> str | None:
    """A debugger, profiler or coverage tool, whose callbacks must run at home and in order."""
    return next((name for name in tool_names() if name and not name.startswith("wsloop")), None)
