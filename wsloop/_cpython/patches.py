"""Notice when a tool has patched something that wsloop passes by.

Each *shortcut* is compiled code that stands for some of the standard library's. It is open while
all of that is original. Its guard remembers the verdict, with three things that a patch would
change: the version of its methods' classes, the first method's code, and the first global.

A hot path writes `still_open(GUARDS[X]) or is_open(X)`, which looks at the classes alone, or uses
`wholly_open`. A change that any guard sees renews every verdict, and the loop calls `sweep` now
and then for the changes that no hot path looks for. Any thread may call anything here.
"""

from __future__ import annotations

import concurrent.futures
import socket
import sys
import threading
import time
from asyncio import base_events, events, futures, selector_events, sslproto, tasks
from concurrent.futures import thread
from typing import Any

import cython

from wsloop._cpython.compat import StockLoop
from wsloop._cpython.originals import is_original, is_standard_function

if not cython.compiled:
    from wsloop._cpython.guards import (
        class_attribute,
        guard,
        guard_function,
        guard_global,
        init_guard,
        same_code,
        same_global,
        set_verdict,
        still_closed,
        still_open,
        version_of,
        wholly_open,
    )

    CALL_SOON, CALL_SOON_THREADSAFE, CALL_AT, CALL_LATER, CREATE_FUTURE, CREATE_TASK = range(6)
    GET_DEBUG, CLOCK, CLOCK_MODULE, RUN_HANDLE, RUN_ONCE, RUN_IN_EXECUTOR, SUBMIT = range(6, 13)
    THREADS, SOCKET, STREAM, DATAGRAM, TLS, SHORTCUTS = range(13, 19)
    GUARDS: list[guard] = []

_needs: dict[int, tuple[Any, list[Any], list[Any]]] = {}  # A class, methods and globals.
_kept: dict[int, object] = {}  # What the guards point to.


def is_open(shortcut: int) -> bool:
    if is_current(shortcut):
        return still_open(GUARDS[shortcut])
    verdict = review(shortcut)
    if is_current(shortcut):  # Else its class has run out of versions, and we come here each time.
        review_all()
    return verdict


def is_current(shortcut: int) -> bool:
    return (
        (still_open(GUARDS[shortcut]) or still_closed(GUARDS[shortcut]))
        and same_code(GUARDS[shortcut])
        and same_global(GUARDS[shortcut])
    )


def sweep() -> int:
    for shortcut in range(SHORTCUTS):
        if not is_current(shortcut):
            is_open(shortcut)
    return 0


def review_all() -> int:
    for shortcut in range(SHORTCUTS):
        review(shortcut)
    return 0


def review(shortcut: int) -> bool:
    """The guard is set before the verdict is reached, so a patch in between fails it."""
    owner, methods, names = _needs[shortcut]
    set_verdict(GUARDS[shortcut], 0, False)
    first = class_attribute(owner, methods[0][1])
    version = version_of(owner)
    if is_standard_function(first, methods[0][1]):
        guard_function(GUARDS[shortcut], _kept.setdefault(id(first), first))
    guard_global(GUARDS[shortcut], names[0][1])
    verdict = True
    for cls, name in methods:
        verdict = is_original(class_attribute(cls, name), name) and verdict
    for module, name in names:
        value = vars(module).get(name)
        if is_original(value, name):
            _kept[id(value)] = value
        else:
            verdict = False
    set_verdict(GUARDS[shortcut], version, verdict)
    return verdict


def pool_is_unpatched() -> bool:
    return (
        (wholly_open(GUARDS[RUN_IN_EXECUTOR]) or is_open(RUN_IN_EXECUTOR))
        and (wholly_open(GUARDS[SUBMIT]) or is_open(SUBMIT))
        and (wholly_open(GUARDS[THREADS]) or is_open(THREADS))
    )


def threads_are_unpatched() -> bool:
    return is_open(THREADS)


def turns_are_unpatched() -> bool:
    return is_open(RUN_ONCE)


def callbacks_are_unpatched() -> bool:
    """Whether no tool would miss a step, or a call that it makes, if it ran on another thread."""
    return (
        is_open(RUN_HANDLE)
        and is_open(CALL_SOON)
        and is_open(CALL_LATER)
        and is_open(CREATE_FUTURE)
        and is_open(GET_DEBUG)
        and is_open(CLOCK)
    )


def stream_is_unpatched(sock: object) -> bool:
    return type(sock) is _Socket and is_open(SOCKET) and is_open(STREAM)


def datagram_is_unpatched(sock: object) -> bool:
    return type(sock) is _Socket and is_open(SOCKET) and is_open(DATAGRAM)


def tls_is_unpatched() -> bool:
    return is_open(TLS)


def declare(shortcut: int, methods: list[Any], names: list[Any]) -> int:
    """A shortcut that rests on no global names a harmless one."""
    names = [(module, sys.intern(name)) for module, name in names]
    classes = dict.fromkeys(cls for cls, _ in methods)
    bases = tuple(cls for cls in classes if sum(issubclass(each, cls) for each in classes) == 1)
    # A class's version changes with that of any of its bases.
    owner = bases[0] if len(bases) == 1 else type("Probe", bases, {"__module__": __name__})
    _needs[shortcut] = owner, methods, names
    init_guard(GUARDS[shortcut], owner, vars(names[0][0]))
    guard_function(GUARDS[shortcut], _kept.setdefault(id(is_original), is_original))
    return 0


def _original_class(value: Any, name: str) -> Any:
    """A subclass may be in its place already. With anything else there, nothing can match."""
    for cls in getattr(value, "__mro__", ()):
        if is_original(cls, name):
            return cls
    return type(name, (), {})


def _methods(cls: Any, names: str) -> list[Any]:
    """Those of the names that this Python has; or, for a stand-in, all."""
    every = [(cls, sys.intern(name)) for name in names.split()]
    return [pair for pair in every if hasattr(*pair)] or every


def _declare_all() -> None:
    loop = StockLoop
    handle = _original_class(events.Handle, "Handle")
    timer = _original_class(events.TimerHandle, "TimerHandle")
    handles = _methods(handle, "__init__ cancel")
    timers = _methods(loop, "call_at") + _methods(timer, "__init__ cancel") + handles
    handle_name, timer_name = [(events, "Handle")], [(events, "TimerHandle")]
    declare(CALL_SOON, _methods(loop, "call_soon _call_soon") + handles, handle_name)
    threadsafe = _methods(loop, "call_soon_threadsafe _call_soon") + handles
    declare(CALL_SOON_THREADSAFE, threadsafe, handle_name)
    declare(CALL_AT, timers, timer_name)
    declare(CALL_LATER, _methods(loop, "call_later") + timers, timer_name)
    declare(CREATE_FUTURE, _methods(loop, "create_future"), [(futures, "Future")])
    declare(CREATE_TASK, _methods(loop, "create_task"), [(tasks, "Task")])
    declare(GET_DEBUG, _methods(loop, "get_debug"), handle_name)
    declare(CLOCK, _methods(loop, "time"), [(time, "monotonic"), (base_events, "time")])
    declare(CLOCK_MODULE, _methods(loop, "time"), [(base_events, "time")])
    declare(RUN_HANDLE, [(handle, "_run"), (timer, "_run")], handle_name)
    declare(RUN_ONCE, _methods(loop, "_run_once"), handle_name)

    executor_name = [(concurrent.futures, "ThreadPoolExecutor")]
    executor = _original_class(concurrent.futures.ThreadPoolExecutor, "ThreadPoolExecutor")
    submits = _methods(executor, "submit __init__") + _methods(thread._WorkItem, "__init__ run")
    declare(RUN_IN_EXECUTOR, _methods(loop, "run_in_executor"), executor_name)
    declare(SUBMIT, submits, executor_name)
    threads = _original_class(threading.Thread, "Thread")
    starts = _methods(threads, "start run __init__ _bootstrap _bootstrap_inner")
    declare(THREADS, starts, [(threading, "Thread")])

    calls = _methods(_Socket, "send sendmsg sendto recv recv_into recvfrom")
    declare(SOCKET, calls, handle_name)
    common = " __init__ close abort set_protocol pause_reading resume_reading _read_ready"
    common += " _fatal_error _force_close _call_connection_lost"
    reads = " _read_ready__data_received _read_ready__get_buffer _read_ready__on_eof"
    for shortcut, name, own in [
        (STREAM, "_SelectorSocketTransport", "write writelines write_eof" + reads),
        (DATAGRAM, "_SelectorDatagramTransport", "sendto"),
    ]:
        cls = _original_class(vars(selector_events)[name], name)
        declare(shortcut, _methods(cls, own + common), [(selector_events, name)])
    tls = _original_class(sslproto.SSLProtocol, "SSLProtocol")
    records = _methods(tls, "buffer_updated get_buffer _do_read _write_appdata _process_outgoing")
    records += _methods(sslproto._SSLProtocolTransport, "write writelines")
    declare(TLS, records, [(sslproto, "SSLProtocol")])
    review_all()


_Socket = _original_class(socket.socket, "socket")
_declare_all()
