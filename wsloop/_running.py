"""The ways to put a program on wsloop."""

from __future__ import annotations

import asyncio
import functools
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, Unpack

from wsloop import _options
from wsloop._cpython import compat
from wsloop._loop.loop import WSLoop
from wsloop._options import LoopOptions

T = TypeVar("T")


def new_event_loop(**options: Unpack[LoopOptions]) -> WSLoop:
    """Make a loop. An option that is left out comes from its variable, such as WSLOOP_WORKERS.

    workers: how many worker threads (the number of usable CPUs).
    parallel: "auto" steals only what is proven isolated or marked; True, all of your own code;
        a list, the modules that it names; False, nothing.
    service: whether each accepted connection runs in parallel, with its frameworks.
    neutral, serial: modules that run without the loop lock, or under it, whatever wsloop guesses.
    max_blocking_threads, thread_keep_alive: the blocking pool's size (512) and idle time (10 s).
    global_queue_interval, event_interval, lifo_slot, seed: the scheduler's tuning, as in tokio.
    histograms: whether metrics() records poll times and schedule latencies.
    check: whether to run on one thread, and report the races that the chosen mode would have.
    stats: whether to report on stderr at the end, on SIGTERM and on SIGUSR2.
    on_task_spawn, on_task_terminate: functions called with each task as it is made, and ends.
    """
    return WSLoop(**options)


def run(
    main: Coroutine[Any, Any, T],
    *,
    debug: bool | None = None,
    loop_factory: Callable[..., WSLoop] = new_event_loop,
    **options: Unpack[LoopOptions],
) -> T:
    """As asyncio.run, on a new wsloop loop."""
    if asyncio._get_running_loop() is not None:
        raise RuntimeError("wsloop.run() cannot be called from a running event loop; await instead")

    def make_current_loop() -> WSLoop:
        loop = loop_factory(**options)
        asyncio.set_event_loop(loop)  # asyncio.Runner leaves this to a factory.
        return loop

    runner = asyncio.Runner(debug=debug, loop_factory=make_current_loop)
    try:
        runner.get_loop()
    except BaseException:
        if asyncio.iscoroutine(main):
            main.close()  # Or "never awaited" would follow the real error.
        raise
    try:
        with runner:
            return runner.run(main)
    finally:
        asyncio.set_event_loop(None)


def install(**options: Unpack[LoopOptions]) -> None:
    """Make every later asyncio.run and asyncio.new_event_loop use wsloop."""
    policy = policy_class()(**options)
    compat.set_policy(policy)


def use_for_every_loop() -> None:
    base = compat.default_policy_class()
    if base is not None:
        compat.set_policy(type("WSPolicy", (base,), {"new_event_loop": staticmethod(WSLoop)})())
    else:
        vars(asyncio)["new_event_loop"] = vars(asyncio.events)["new_event_loop"] = WSLoop
    # uvicorn and others ignore the policy, and take one of these if they can import it.
    sys.modules["uvloop"] = sys.modules["zuvloop"] = sys.modules["wsloop"]


def has_policies() -> bool:
    return compat.default_policy_class() is not None


@functools.cache
def policy_class() -> Any:
    """Built on first use: policies are deprecated from Python 3.14 and gone in 3.16."""
    base = compat.default_policy_class()
    if base is None:
        raise RuntimeError(
            "this Python has no event loop policies; use wsloop.run(main()) or "
            "asyncio.run(main(), loop_factory=wsloop.new_event_loop)"
        )

    class WSPolicy(base):  # type: ignore[misc,valid-type]
        """An event loop policy whose loops are wsloop's, made with these options."""

        __module__ = "wsloop"
        __qualname__ = "WSPolicy"

        def __init__(self, **options: Unpack[LoopOptions]) -> None:
            super().__init__()
            self._options = _options.reusable(options)

        def new_event_loop(self) -> WSLoop:
            return WSLoop(**self._options)

    return WSPolicy
