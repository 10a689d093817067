"""Signal handlers, which must run on the main thread wherever the signal lands."""

from __future__ import annotations

import _socket
import os
import signal
import threading
from typing import TYPE_CHECKING, Any

from wsloop._cpython.compat import StockLoop
from wsloop._guard.thread import stepping_thread


class Signals:
    """A part of WSLoop."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    _hears_signals: bool

    def _add_callback(self, handle: Any) -> None:
        if not handle._cancelled:
            self.call_soon(handle._callback, *handle._args, context=handle._context)

    def _write_to_self(self) -> None:
        self._home.inbox.wake()

    def _renew_signal_sockets(self) -> None:
        """In a forked child, which would else read the parent's signals. The numbers stay."""
        old = {self._ssock.fileno(), self._csock.fileno()}
        for descriptor in old:
            os.close(descriptor)  # First, as the process may be at its limit.
        new = {end.detach() for end in _socket.socketpair()}  # `socket` may be patched to refuse.
        for source, target in zip(new - old, old - new, strict=True):
            os.dup2(source, target, inheritable=False)
            os.close(source)
        for descriptor in old:
            os.set_blocking(descriptor, False)

    def add_signal_handler(self, sig: Any, callback: Any, *args: Any) -> None:
        self._require_calling_thread("add_signal_handler")
        StockLoop.add_signal_handler(self, sig, callback, *args)
        self._turns.polls_for_signals = True

    def remove_signal_handler(self, sig: Any) -> bool:
        self._require_calling_thread("remove_signal_handler")
        removed: bool = StockLoop.remove_signal_handler(self, sig)
        self._turns.polls_for_signals = bool(self._signal_handlers)
        if self._hears_signals:
            self._hear_signals()
        return removed

    def _require_calling_thread(self, method: str) -> None:
        if stepping_thread() is not None:
            raise RuntimeError(
                f"{method} needs the main thread, but this task runs on a worker; "
                "call it from the main task, or from a coroutine marked @wsloop.serial"
            )

    def _workers_started(self) -> None:
        if self._runtime is not None and not self._runtime.whole_app:
            self.call_soon_threadsafe(self._hear_signals)

    def _hear_signals(self) -> None:
        """A signal that lands on a worker must wake the main thread, which runs the handlers."""
        if threading.current_thread() is threading.main_thread():
            ours = self._csock.fileno()
            other = signal.set_wakeup_fd(ours, warn_on_full_buffer=False)
            self._hears_signals = other in (-1, ours)
            if not self._hears_signals:
                signal.set_wakeup_fd(other)

    def _stop_hearing_signals(self) -> None:
        if self._hears_signals and not self._signal_handlers:
            other = signal.set_wakeup_fd(-1)
            if other != self._csock.fileno():
                signal.set_wakeup_fd(other)
        self._hears_signals = False

    def _process_self_data(self, data: bytes) -> None:
        StockLoop._process_self_data(self, data)
        self._wake_calling_thread()

    def _wake_calling_thread(self) -> None:
        if self._runtime is not None and self._runtime.loop_strand is not None:
            self._runtime.loop_strand.home_parker.wake()
