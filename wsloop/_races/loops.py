"""Put the finder on a loop. Each wrapper is set on the instance, so other loops pay nothing."""

from __future__ import annotations

import atexit
import functools
import gc
import inspect
import sys
import threading
from typing import Any

from wsloop._options import Options
from wsloop._races import (
    callbacks,
    events,
    order,
    primitives,
    report,
    shadows,
    sockets,
    thread_bound,
)
from wsloop._races.model import Model
from wsloop.sync import _wait

# The methods that are given a callback, and which of their arguments it is.
SCHEDULERS = {
    "call_soon": 0,
    "call_soon_threadsafe": 0,
    "call_at": 1,
    "call_later": 1,
    "_add_reader": 1,
    "_add_writer": 1,
    "add_signal_handler": 1,
}

_starting = threading.Lock()


@functools.cache
def _start() -> None:
    """For the rest of the process: objects outlive loops, and so must their history."""
    primitives.install()
    events.install()
    _wait.observe(order)
    gc.callbacks.append(shadows.on_collection)
    sys.addaudithook(thread_bound.on_audit)
    atexit.register(events.uninstall)
    atexit.register(gc.callbacks.remove, shadows.on_collection)
    report.begin(events.fail_at_exit)


def check(loop: Any, options: Options) -> None:
    model = Model(options)
    with _starting:
        _start()
    report.checking(str(model))
    for name, position in SCHEDULERS.items():
        setattr(loop, name, callbacks.Scheduling(getattr(loop, name), position, loop, model))
    sockets.observe(loop)

    def wraps(wrapper: Any) -> None:
        method = getattr(loop, wrapper.__name__)
        setattr(loop, wrapper.__name__, functools.partial(wrapper, method))

    @wraps
    def create_future(method: Any) -> Any:
        return callbacks.watched(method())

    @wraps
    def spawn(method: Any, coro: Any, **keywords: Any) -> Any:
        return callbacks.spawn(method, coro, keywords)

    @wraps
    def run_in_executor(method: Any, executor: Any, func: Any, *args: Any) -> Any:
        if executor is None and callable(func) and not inspect.iscoroutinefunction(func):
            return callbacks.submit(method, func, args)
        return method(executor, func, *args)

    @wraps
    def run_until_complete(method: Any, future: Any) -> Any:
        outer, model.main = model.main, future
        try:
            return method(future)
        finally:
            model.main = outer

    @wraps
    def run_forever(method: Any) -> None:
        callbacks.run_begins()
        method()

    @wraps
    def stop(method: Any) -> None:
        callbacks.run_is_ending()
        method()
