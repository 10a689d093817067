"""A signal to stop, with a tree of descendants."""

from __future__ import annotations

import cython

from wsloop.sync._branches import run_until_cancelled
from wsloop.sync._exports import export
from wsloop.sync._select import select

if not cython.compiled:
    from typing import Any

    from wsloop._native.system import atomic, load, store
    from wsloop.sync._select import WITHOUT_RESULT, start_selection
    from wsloop.sync._wait import READY, Resource, Wait


class Flag(Resource):
    if not cython.compiled:
        is_set: atomic  # Stored under the mutex; partner: the load in `is_cancelled`.

    def attempt(self, wait: Wait) -> int:
        return READY if load(self.is_set) else self.waiting.add(wait)


class CancellationToken:
    """A signal to stop, which any thread may give. It interrupts nothing by itself.

    A token knows only its parent, so children that are no longer used cost nothing.
    """

    if not cython.compiled:
        flag: Flag
        parent: CancellationToken | None  # Set before the token is handed out.

    def __cinit__(self) -> None:
        self.flag = Flag.__new__(Flag)

    def cancel(self) -> None:
        """Cancel this token and all its descendants."""
        flag = self.flag
        flag.note_change()
        flag.hold()
        store(flag.is_set, 1)
        flag.signal_all(flag.waiting)
        flag.let_go()

    def is_cancelled(self) -> bool:
        token: CancellationToken | None = self
        while token is not None and not load(token.flag.is_set):
            token = token.parent
        if token is not None:
            token.flag.note_reading()
        return token is not None

    def cancelled(self) -> Any:
        """Wait until it is cancelled."""
        name = "CancellationToken.cancelled"
        wait = self.flag.start(0, name)
        token = self.parent
        if token is not None:
            entrants = [wait]
            while token is not None:
                entrants.append(token.flag.start(0, name))
                token = token.parent
            wait = start_selection(entrants, 0, WITHOUT_RESULT, name)
        wait.free = True
        return wait

    def child_token(self) -> Any:
        """A token that is cancelled with this one, and can also be cancelled alone."""
        child = cython.cast(CancellationToken, CancellationToken.__new__(CancellationToken))
        child.parent = self
        return child

    def run_until_cancelled(self, work: Any) -> Any:
        """Await `work` and return its result; or cancel it and return None."""
        return run_until_cancelled(self, work, select)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.cancel()

    def __repr__(self) -> str:
        return f"<CancellationToken {'cancelled' if self.is_cancelled() else 'active'}>"


export(CancellationToken, "wsloop")
