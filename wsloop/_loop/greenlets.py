"""A greenlet cannot change threads, so a task that is suspended inside one must not either."""

from __future__ import annotations

import sys
import weakref
from typing import Any

MODULE = "greenlet._greenlet"


class _Unknown:
    """Stands for greenlets that a step may have started before it could be watched."""


_UNKNOWN = _Unknown()


class GreenletWatch:
    """Belongs to one worker thread. `entered` collects the greenlets that a step switches to."""

    def __init__(self, entered: list[weakref.ref[Any]]) -> None:
        self._entered = entered
        self._other_tracer: Any = None

    def start(self, in_mid_step: bool) -> bool:
        """Return False if greenlet has not been imported far enough yet."""
        settrace = getattr(sys.modules.get(MODULE), "settrace", None)
        if settrace is None:
            return False
        self._other_tracer = settrace(self._on_switch)
        if in_mid_step:
            self._entered.append(weakref.ref(_UNKNOWN))
        return True

    def _on_switch(self, event: str, greenlets: tuple[Any, Any]) -> None:
        if greenlets[1].parent is not None:
            self._entered.append(weakref.ref(greenlets[1]))
        if self._other_tracer is not None:
            self._other_tracer(event, greenlets)


def still_suspended(greenlets: list[weakref.ref[Any]]) -> list[weakref.ref[Any]]:
    """A greenlet is true from its start to its end."""
    return list({id(ref): ref for ref in greenlets if ref()}.values())
