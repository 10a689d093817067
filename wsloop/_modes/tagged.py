"""asgiref's `Local`, which holds Django's language and time zone, hides a value from every thread
but the one that stored it. Where wsloop itself takes a context to another thread, it tags the
values anew, as asgiref does when it crosses threads.
"""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from typing import Any

ASGIREF = "asgiref.local"


def _tagged(owner: int) -> list[tuple[contextvars.ContextVar[Any], Any]]:
    storage = getattr(sys.modules.get(ASGIREF), "_Storage", None)  # Older versions tag nothing.
    items = contextvars.copy_context().items() if storage else ()
    return [item for item in items if type(item[1]) is storage and item[1].thread_id == owner]


class Tagged:
    """The values that the present context has for the present thread."""

    def __init__(self) -> None:
        self._owner = threading.get_ident()

    def __bool__(self) -> bool:
        return bool(_tagged(self._owner))

    def arrive(self) -> None:
        """In that context or a copy, on its new thread."""
        for variable, value in _tagged(self._owner):
            variable.set(sys.modules[ASGIREF]._rehome(value))

    def send(self, context: contextvars.Context, ident: int) -> None:
        """For a new task that will start on another thread, unless it shares a context in use."""
        for variable, value in _tagged(self._owner):
            retagged = type(value)(ident, value.data)
            if context.get(variable) is value:
                with contextlib.suppress(RuntimeError):
                    context.run(variable.set, retagged)

    def hand_to(self, thread: Any, context: contextvars.Context) -> bool:
        """Before a new task's first step. Return True, as it must stay on this thread."""
        try:
            context.run(self.arrive)
        except RuntimeError:
            pass  # Another task is running in it, on the thread that its values are for.
        return True
