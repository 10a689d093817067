"""Start one of wsloop's own threads."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType
from typing import Any

from wsloop._native import host
from wsloop._scheduler import stacks

_sizing = threading.RLock()  # Held while `threading.stack_size` is not the program's.
_stack_sizes: dict[int, int] = {}  # Of the scheduler's threads, by ident. Each keeps its own entry.


def threads_are_green() -> bool:
    """gevent and eventlet make `threading` start greenlets."""
    return type(threading.get_ident) is not BuiltinFunctionType


def workers_are_deep_enough() -> bool:
    """For the running thread's code. A program may raise its stack limit at any time."""
    depth = stacks.depth_here()
    return min(_stack_sizes.copy().values(), default=stacks.size_for_worker(depth)) >= depth


def hear_signals() -> None:
    """Give a deaf thread the program's signal mask. Do so before it runs code that could start a
    thread or a process, which would inherit a mask that blocks everything.
    """
    thread = threading.current_thread()
    if isinstance(thread, Launch) and thread.programs_mask is not None:
        mask, thread.programs_mask = thread.programs_mask, None
        host.set_signal_mask(mask)


class Launch(threading.Thread):
    """A thread that does not hold up the interpreter's exit and inherits no context variables.

    `start` makes it as any other thread is made, for the blocking pool; `begin`, for the scheduler.
    """

    def __init__(self, name: str, body: Callable[[], None], deaf: bool = False) -> None:
        """A deaf thread blocks signals, so that they reach only threads that the program knows."""
        self._body: Callable[[], None] | None = body
        self._verdict = threading.Lock()  # Taken by the thread as it starts, or by `call_off`.
        self._creator_is_daemon = threading.current_thread().daemon
        self._serves: int | None = None
        self._deaf = deaf
        # These are set before the thread starts, and are then its own.
        self._depth = 0
        self.programs_mask: Iterable[int] | None = None  # Until it hears signals.
        options: dict[str, Any] = {}
        if sys.version_info >= (3, 14):
            options["context"] = contextvars.Context()
        # Through `target`, so that a patch of `Thread.run` applies.
        super().__init__(name=name, target=self._serve, daemon=True, **options)

    def begin(self) -> None:
        """Start with a stack as deep as the calling thread's."""
        if threads_are_green():
            raise RuntimeError("threads have been patched into greenlets")
        creator = threading.current_thread()
        inherited = creator._depth if isinstance(creator, Launch) else 0
        self._depth = inherited or stacks.depth_here()
        with self._signals_blocked(creator), _stack_size(stacks.size_for_worker(self._depth)):
            self.start_without_context()

    def start_without_context(self) -> None:
        """A patch of `start` then sees none of the caller's context variables."""
        contextvars.Context().run(self.start)

    def call_off(self) -> bool:
        """Return True if the body will never run. Ctrl-C in `begin` leaves that open."""
        return self._verdict.acquire(blocking=False)

    @contextlib.contextmanager
    def _signals_blocked(self, creator: threading.Thread) -> Iterator[None]:
        """In the creator, as a thread that blocked them itself would first be open to them."""
        before = host.signal_mask()
        try:
            if self._deaf:
                inherited = creator.programs_mask if isinstance(creator, Launch) else None
                self.programs_mask = before if inherited is None else inherited
                host.block_outside_signals()
            yield
        finally:
            host.set_signal_mask(before)

    def _serve(self) -> None:
        body, self._body = self._body, None
        if body is None or not self._verdict.acquire(blocking=False):
            return
        self._serves = ident = threading.get_ident()
        if self._depth:
            _stack_sizes[ident] = stacks.depth_here()
        try:
            body()
        finally:
            _stack_sizes.pop(ident, None)

    @property
    def daemon(self) -> bool:  # type: ignore[override]
        """Threads that the user's code starts here copy this, and must not be lost at exit."""
        return self._creator_is_daemon if threading.get_ident() == self._serves else True


@contextlib.contextmanager
def _stack_size(least: int) -> Iterator[None]:
    """Python has no way to size one thread's stack, only a setting for all that start next."""
    with _sizing:
        programs = threading.stack_size(least)
        try:
            if programs > least:
                threading.stack_size(programs)
            yield
        finally:
            latest = threading.stack_size(programs)
            if latest not in (least, programs):  # Another thread has set it meanwhile.
                threading.stack_size(latest)


def _after_fork() -> None:
    global _sizing
    _sizing = threading.RLock()
    _stack_sizes.clear()


host.register_at_fork(after_in_child=_after_fork)
