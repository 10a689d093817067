"""A process that gevent or eventlet has patched: threads are greenlets, and sleeps must yield."""

from __future__ import annotations

import select
import selectors
import warnings
from collections.abc import Callable

from wsloop._cpython.originals import is_original
from wsloop._options import Options
from wsloop._scheduler.launch import threads_are_green


def sleeper() -> Callable[[dict[int, int], int], None] | None:
    """The way to sleep, if asyncio's default selector would not simply make a system call."""
    stock: object = selectors.DefaultSelector
    plain = is_original(stock, getattr(stock, "__name__", "")) and (
        stock is not selectors.SelectSelector or is_original(select.select, "select")
    )
    return None if plain else _sleep_in_default_selector


def _sleep_in_default_selector(descriptors: dict[int, int], timeout_ms: int) -> None:
    with selectors.DefaultSelector() as selector:
        for descriptor, events in descriptors.items():
            selector.register(descriptor, events)
        selector.select(None if timeout_ms < 0 else timeout_ms / 1000)


def allows_workers(options: Options) -> bool:
    green = threads_are_green()
    if green and options.whole_app:
        warnings.warn(
            "wsloop's parallel option has no effect, as threads have been patched into greenlets; "
            "call monkey.patch_all(thread=False), or leave the option out",
            RuntimeWarning,
            stacklevel=4,
        )
    return not green
