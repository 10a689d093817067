"""Keeps the interpreter from calling the program's code on a worker.

Even an isolated step can set off a garbage collection, and with it any finalizer; a warning; or
the hook for unraisable exceptions. While a batch runs, home does the collecting, and reports are
kept for home to make when their step's turn comes.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
import time
import warnings
from typing import Any

Effects = list[tuple[Any, ...]]  # Calls for home to make: each a function and its arguments.

# Home collects once this many new containers have piled up, for at most this share of its time.
# Both are guesses: they bound what a long step that makes cycles can waste.
_GARBAGE_THRESHOLD = 200_000
_COLLECTING_SHARE = 0.05

# By thread: the effects of the step that it is running. Each thread sets its own entry.
effects_by_thread: dict[int, Effects] = {}


class _Deferring:
    """Stands in for the hook `owner.name`."""

    def __init__(self, owner: object, name: str) -> None:
        self._owner, self._name = owner, name
        self._hook = getattr(owner, name)
        setattr(owner, name, self)

    def __call__(self, report: object) -> None:
        effects = effects_by_thread.get(threading.get_ident())
        if effects is None:
            self._hook(report)
        else:
            effects.append((self._hook, report))

    def remove(self) -> None:
        if getattr(self._owner, self._name) is self:
            setattr(self._owner, self._name, self._hook)


class _Hush:
    """These settings belong to the process, so the loops of all threads share one of these."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Guards all but _next_collection, which is only a hint.
        self._batches: set[object] = set()
        self._hooks: list[_Deferring] = []
        self._collector_paused = False
        self._next_collection = 0.0

    def enter(self, batch: object) -> None:
        with self._lock:
            if not self._batches:
                self._collector_paused = gc.isenabled()
                gc.disable()
                self._hooks.append(_Deferring(sys, "unraisablehook"))
                self._hooks.append(_Deferring(warnings, "_showwarnmsg"))
            self._batches.add(batch)

    def leave(self, batch: object) -> None:
        with self._lock:
            self._batches.discard(batch)
            if not self._batches:
                self._restore()

    def _restore(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        if self._collector_paused:
            self._collector_paused = False
            gc.enable()

    def collect_if_due(self) -> None:
        start = time.monotonic()
        if (
            self._collector_paused
            and start >= self._next_collection
            and gc.get_count()[0] > _GARBAGE_THRESHOLD
            and gc.get_threshold()[0]
        ):
            gc.collect()
            self._next_collection = start + (time.monotonic() - start) / _COLLECTING_SHARE

    def forget_batches(self) -> None:
        """In a forked child, where the threads that would end them are gone."""
        self._lock = threading.RLock()
        self._batches.clear()
        self._restore()


hush = _Hush()
os.register_at_fork(after_in_child=hush.forget_batches)
