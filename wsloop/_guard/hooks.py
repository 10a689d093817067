"""Put the guard's process-wide hooks in for the first loop that needs them, and out after."""

from __future__ import annotations

import gc
import sys
import threading
from types import CodeType

from wsloop._guard.all_tasks import cover_every_thread
from wsloop._guard.connections import set_current_holder
from wsloop._guard.rules import Rules
from wsloop._guard.thread import on_collection, stepping_thread
from wsloop._native.host import register_at_fork
from wsloop._scheduler.thread import forget_current_thread

if sys.version_info >= (3, 12):
    from wsloop._guard import monitoring as adapter
else:
    from wsloop._guard import profiling as adapter

expect_exit = adapter.expect_exit
greenlet_switched = adapter.greenlet_switched
hook_thread = adapter.hook_thread

_lock = threading.RLock()  # Guards _live and the adapter's set-up.
_live: list[Rules] = []


def enable(rules: Rules) -> None:
    with _lock:
        if rules in _live:
            return
        adapter.use_rules([*_live, rules])
        if not _live:
            adapter.install()
            cover_every_thread(True)
            if on_collection not in gc.callbacks:
                gc.callbacks.append(on_collection)
        _live.append(rules)


def disable(rules: Rules) -> None:
    with _lock:
        if rules not in _live:
            return
        _live.remove(rules)
        if _live:
            adapter.use_rules(_live)
        else:
            _remove()


def _remove() -> None:
    adapter.uninstall()
    cover_every_thread(False)
    # A collection on another thread would skip a callback that moved up. Ours is idle from now.
    if gc.callbacks[-1:] == [on_collection]:
        gc.callbacks.remove(on_collection)


def mark(rules: Rules, code: CodeType, module: str) -> None:
    """Treat a coroutine function as parallel, wherever it is installed."""
    if rules.mark(code, module):
        with _lock:
            if _live:
                adapter.use_rules(_live)


def tools_changed() -> None:
    """CPython forgets who listens to a code object's instructions as other tools come and go."""
    if sys.version_info >= (3, 12):
        sys.monitoring.restart_events()


def _before_fork() -> None:
    # Registered after logging's, so it runs first: the loop lock comes before logging's lock.
    if thread := stepping_thread():
        thread.interlude_began()
        thread.claim()


def _after_fork_in_parent() -> None:
    if thread := stepping_thread():
        thread.interlude_ended()


def _after_fork_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    forget_current_thread()
    set_current_holder(None)
    _live.clear()
    _remove()  # Even with none live: another thread may have been halfway in or out.


register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
