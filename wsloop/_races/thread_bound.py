"""Objects that belong to one thread, while a parallel task may change threads at any await."""

from __future__ import annotations

import sys
import threading
from typing import Any

from wsloop._races import report

# By the connection's address: where it was opened, and whether it minds which thread uses it.
# An address is used again only by a connection that replaces the entry. Under STATE.
_opened: dict[int, tuple[Any, str]] = {}
_is_bound: dict[int, bool] = {}


def on_audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "sqlite3.connect/handle":
        from wsloop._races.callbacks import current_span

        frame = sys._getframe(1)
        _opened[id(args[0])] = current_span(), f"{frame.f_code.co_filename}:{frame.f_lineno}"
        _is_bound.pop(id(args[0]), None)


def database_used(subject: Any, access: Any) -> None:
    sqlite3 = sys.modules["sqlite3"]
    connection = subject.connection if isinstance(subject, sqlite3.Cursor) else subject
    if not isinstance(connection, sqlite3.Connection) or not access.span.run:
        return
    opening, line = _opened.get(id(connection), (None, None))
    if _is_on_one_thread(opening, access.span):
        return
    if id(connection) not in _is_bound:
        _is_bound[id(connection)] = _refuses_other_threads(connection, sqlite3.ProgrammingError)
    if _is_bound[id(connection)]:
        report.wrong_thread(access, line, opening)


def _is_on_one_thread(earlier: Any, later: Any) -> bool:
    """With no earlier span, it was outside the loop, on the calling thread."""
    if earlier is None:
        return bool(later.stays_home)
    return bool(earlier.step == later.step or (earlier.stays_home and later.stays_home))


def _refuses_other_threads(connection: Any, refusal: type[Exception]) -> bool:
    """Nothing else tells whether it was opened with check_same_thread=False."""
    errors = []

    def ask() -> None:
        try:
            connection.getlimit(0)
        except refusal as error:
            errors.append(str(error))

    thread = threading.Thread(target=ask, name="wsloop-check")
    thread.start()
    thread.join()
    return any("thread" in error for error in errors)


def local_used(actor: Any, place: object, access: Any) -> None:
    """A task that sets a threading.local, awaits and reads it may get another thread's."""
    if not access.span.run:
        return
    if actor.thread_locals is None:
        actor.thread_locals = {}
    if access.writes:
        actor.thread_locals[place] = access
    elif (stored := actor.thread_locals.get(place)) and not _is_on_one_thread(
        stored.span, access.span
    ):
        report.lost_local(stored, access)
