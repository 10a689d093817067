"""Windows: all I/O is asyncio's proactor's, but the loop does the waiting.

The proactor waits and completes futures in one method. wsloop must wait without the loop lock
and complete them with it, so the poller takes the first completion and hands it over.
"""

from __future__ import annotations

import asyncio
import inspect
import sys
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from wsloop._cpython.compat import StockLoop

assert sys.platform == "win32"

import _overlapped  # noqa: E402
import _winapi  # noqa: E402

BELL_ADDRESS = 1  # As in iocp.h.


def new_proactor(poller: Any) -> Any:
    proactor: Any = asyncio.IocpProactor()
    # The doorbell's port takes the place of its own, through a handle that it may close.
    process = _winapi.GetCurrentProcess()
    port = _winapi.DuplicateHandle(
        process, poller.port, process, 0, False, _winapi.DUPLICATE_SAME_ACCESS
    )
    _winapi.CloseHandle(proactor._iocp)
    proactor._iocp = port

    def next_completion(port: int, timeout_ms: int) -> Any:
        status = poller.take_first() or _overlapped.GetQueuedCompletionStatus(port, timeout_ms)
        while status is not None and status[3] == BELL_ADDRESS:
            status = _overlapped.GetQueuedCompletionStatus(port, 0)
        return status

    # `_poll` has no hook for where completions come from, and its details vary between releases.
    calls = SimpleNamespace(**vars(_overlapped) | {"GetQueuedCompletionStatus": next_completion})
    stock = inspect.unwrap(type(proactor)._poll)
    names = stock.__globals__ | {"_overlapped": calls}
    proactor._poll = FunctionType(stock.__code__, names).__get__(proactor)
    poller.proactor = proactor
    return proactor


class Endpoints:
    """A part of WSLoop, in place of the one in endpoints.py."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def _init_proactor(self, selector: object) -> None:
        StockLoop.__init__(self, new_proactor(self._driver.poller))
        self._selector = selector
        self._turns.polls_for_signals = True  # In every turn, as no watch tells of pending I/O.
        self._turns.sleep_with = None  # Nor does asyncio's proactor yield to gevent.

    def _loop_self_reading(self, *args: Any) -> None:
        StockLoop._loop_self_reading(self, *args)
        self._wake_calling_thread()  # Ctrl-C interrupts no wait here.

    def _hear_signals(self) -> None:
        """asyncio's proactor loop does, from when it is made."""
