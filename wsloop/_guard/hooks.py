"""Put the guard's process-wide hooks in for the first loop that needs them, and out after."""

from __future__ import annotations

import gc
import os
import sys
import threading
from types import CodeType

from wsloop._guard.all_tasks import cover_every_thread
from wsloop._guard.rules import Rules
from wsloop._guard.thread import on_collection, stepping_thread
from wsloop._scheduler.thread import forget_current_thread

if sys.version_info >= (3, 12):
    from wsloop._guard import monitoring as adapter
else:
    from wsloop._guard import profiling as adapter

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
            adapter.uninstall()
            cover_every_thread(False)
            gc.callbacks.remove(on_collection)


def mark(rules: Rules, code: CodeType, module: str) -> None:
    """Treat a coroutine function as parallel, wherever it is installed."""
    if rules.mark(code, module):
        with _lock:
            if _live:
                adapter.use_rules(_live)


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
    for rules in _live[:]:
        disable(rules)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
