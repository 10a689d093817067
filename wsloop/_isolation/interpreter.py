"""Keeps the interpreter from calling the program's code on a worker.

Even an isolated step can set off a garbage collection, and with it any finalizer; a warning; or
the hook for unraisable exceptions. While a batch runs, home does the collecting, and reports are
kept for home to make when their step's turn comes.
"""

from __future__ import annotations

import functools
import gc
import math
import signal
import sys
import threading
import traceback
import warnings
from typing import Any

from wsloop._isolation.step import current_step
from wsloop._native.host import register_at_fork
from wsloop._native.usage import peak_bytes

# Home collects when the process has grown by this much, or by this share. Both are guesses.
_GROWTH_BYTES = 8 << 20
_GROWTH_SHARE = 0.25


def _defer_warning(step: Any, hook: Any, report: Any) -> None:
    """Whether a warning has been shown already is for home to decide, in the step's turn."""
    frame: Any = sys._getframe()
    while frame and (frame.f_code.co_filename, frame.f_lineno) != (report.filename, report.lineno):
        frame = frame.f_back
    registry = frame.f_globals.get("__warningregistry__", {}) if frame else {}
    key = str(report.message), report.category, report.lineno
    if not registry.pop(key, False):
        step.report(hook, report)
        return
    registry.pop(key[:2], None)
    registry.pop((*key[:2], 0), None)
    if (report.filename, key) not in step.guessed:
        step.guessed.add((report.filename, key))
        place = report.filename, report.lineno, frame.f_globals.get("__name__"), registry
        again = functools.partial(warnings.warn_explicit, source=report.source)
        step.report(lambda _: again(report.message, report.category, *place), report)


def _is_from_signal_handler(error: BaseException) -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = [getattr(getattr(each, "func", each), "__code__", None) for each in handlers]
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, KeyboardInterrupt) or any(frame.f_code in codes for frame, _ in frames)


class _Deferring:
    """Stands in for the hook `owner.name`."""

    def __init__(self, owner: object, name: str) -> None:
        self._owner, self._name = owner, name
        self._hook = getattr(owner, name)
        setattr(owner, name, self)

    def __call__(self, report: object) -> None:
        step = current_step()
        if step is None:
            if not settings.keep_interruption(getattr(report, "exc_value", None)):
                self._hook(report)
        elif type(report) is warnings.WarningMessage and not step.is_rerun:
            _defer_warning(step, self._hook, report)
        else:
            step.report(self._hook, report)

    def remove(self) -> None:
        if getattr(self._owner, self._name) is self:
            setattr(self._owner, self._name, self._hook)


class _Settings:
    """These settings belong to the process, so the loops of all threads share one of these."""

    def __init__(self) -> None:
        # For each thread that is collecting, which sets its own entry.
        self._interruptions: dict[int, list[BaseException]] = {}
        self._lock = threading.RLock()  # Guards the next three. The last two are only hints.
        self._batches: set[object] = set()
        self._hooks: list[_Deferring] = []
        self._collector_paused = False
        self._next_peak = 0.0
        self._next_count = math.inf

    def enter(self, batch: object) -> None:
        with self._lock:
            if not self._batches:
                self._collector_paused = gc.isenabled()
                gc.disable()
                peak = peak_bytes()
                self._next_peak = peak + max(_GROWTH_BYTES, peak * _GROWTH_SHARE)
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
        """Counts alone do not tell garbage from a growing result, and each collection stops all.

        So the first comes when memory grows. While they find garbage, they follow at that pace.
        """
        count, threshold = gc.get_count()[0], gc.get_threshold()[0]
        if not self._collector_paused or not 0 < threshold < count:
            return
        peak = peak_bytes()
        if peak < self._next_peak and count < self._next_count:
            return
        has_gil = sys.version_info < (3, 13) or sys._is_gil_enabled()
        found = self._collect(0 if has_gil and peak < self._next_peak else 2)
        is_littered = found > count // 8
        self._next_count = min(count, self._next_count) if is_littered else math.inf
        self._next_peak = peak + max(_GROWTH_BYTES, peak * (_GROWTH_SHARE if is_littered else 1))

    def _collect(self, generation: int) -> int:
        """A finalizer swallows what a signal handler raises in it, which was meant for the step."""
        kept: list[BaseException] = []
        try:
            self._interruptions[threading.get_ident()] = kept
            found = gc.collect(generation)
        finally:
            self._interruptions.pop(threading.get_ident(), None)
        if kept:
            raise kept.pop()
        return found

    def keep_interruption(self, error: BaseException | None) -> bool:
        """Return whether `_collect` will raise this unraisable exception."""
        kept = self._interruptions.get(threading.get_ident())
        if kept is None or kept or error is None or not _is_from_signal_handler(error):
            return False
        kept.append(error.with_traceback(None))  # Or it would bring the garbage back to life.
        return True

    def forget_batches(self) -> None:
        """In a forked child, where the threads that would end them are gone."""
        self._lock = threading.RLock()
        self._batches.clear()
        self._restore()


settings = _Settings()
register_at_fork(after_in_child=settings.forget_batches)
