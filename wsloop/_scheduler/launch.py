"""Start one of wsloop's own threads."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable


class Launch(threading.Thread):
    """A thread that does not hold up the interpreter's exit and inherits no context variables."""

    def __init__(self, name: str, body: Callable[[], None]) -> None:
        self._body: Callable[[], None] | None = body
        self._verdict = threading.Lock()  # Taken by the thread as it starts, or by `call_off`.
        self._creator_is_daemon = threading.current_thread().daemon
        self._serves: int | None = None
        super().__init__(name=name, daemon=True)

    def begin(self) -> None:
        contextvars.Context().run(self.start)

    def call_off(self) -> bool:
        """Return True if the body will never run. Ctrl-C in `begin` leaves that open."""
        return self._verdict.acquire(blocking=False)

    def run(self) -> None:
        body, self._body = self._body, None
        if body is not None and self._verdict.acquire(blocking=False):
            self._serves = threading.get_ident()
            body()

    @property
    def daemon(self) -> bool:  # type: ignore[override]
        """Threads that the user's code starts here copy this, and must not be lost at exit."""
        return self._creator_is_daemon if threading.get_ident() == self._serves else True
