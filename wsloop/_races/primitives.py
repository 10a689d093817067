"""How the primitives of asyncio, anyio and threading order accesses, by their functions' names.

A task that has to wait is woken by a callback, which orders it already. These rules are for the
times when it need not, and for locks. wsloop's own primitives tell the finder themselves.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from wsloop._cpython.operands import variable_names
from wsloop._races import codes, events, order

# A function, then the names of the variables to call it with. "result" is what was returned.
Step = tuple[Callable[..., object], str]


@dataclass(frozen=True)
class Rule:
    entry: Step | None = None  # Also each time that a coroutine resumes.
    returned: Step | None = None
    exit: Step | None = None  # Whether it returns or raises.

    def bind(self, code: CodeType) -> tuple[Any, ...]:
        return tuple(step and _bind(step, code) for step in (self.entry, self.returned, self.exit))


def _bind(step: Step, code: CodeType) -> Any:
    function, wanted = step[0], step[1].split()
    slots = {name: index for index, name in enumerate(variable_names(code))}
    slots["result"] = events.RESULT
    if not slots.keys() >= set(wanted):
        return None  # Another version of the library.
    cells = {*code.co_cellvars, *code.co_freevars} - {"result"}
    return function, tuple((slots[name], name in cells) for name in wanted)


def _when_true(function: Callable[[Any], object]) -> Rule:
    return Rule(returned=(lambda subject, result: result and function(subject), "self result"))


def _join_if_done(future: Any) -> None:
    if hasattr(future, "done") and future.done():
        order.join(future)


def _join_each(futures: Any) -> None:
    for future in futures[0]:
        order.join(future)


def _child_ended(child: Any, group: Any) -> None:
    order.join(child)
    if group is not None:
        order.publish(group)


def _put(queue: Any, item: object) -> None:
    """A pool's queue hands a connection to whoever is next, as a lock does: that orders nothing."""
    frame: FrameType | None = sys._getframe(2)
    for _ in range(3):
        if frame is None:
            break
        module = str(frame.f_globals.get("__name__"))
        if "pool" in module and "site-packages" in frame.f_code.co_filename:
            return
        frame = frame.f_back
    order.put(queue, item)


def _got_from_thread_queue(queue: Any, item: object) -> None:
    if type(threading.current_thread()).__module__.startswith("anyio."):
        order.got_job(queue, item, True)
    else:
        order.got(queue, item)


def _join_unless(thread: threading.Thread, is_alive: bool) -> None:
    if not is_alive:
        order.join(thread)


def _acquire_if_ended(stream: Any) -> None:
    if not stream._state.open_send_channels:
        order.acquire(stream._state)


def _take_permit(semaphore: Any) -> None:
    order.take_permit(semaphore, semaphore._value)


def _borrow(limiter: Any) -> None:
    order.lock(limiter, limiter.total_tokens == 1)


_PUBLISHES = Rule(entry=(order.publish, "self"))
_ACQUIRES = Rule(returned=(order.acquire, "self"))
_ACQUIRES_ANYWAY = Rule(exit=(order.acquire, "self"))
_MEETS = Rule(entry=(order.publish, "self"), returned=(order.acquire, "self"))
_LOCKS = Rule(returned=(order.lock, "self"))
_UNLOCKS = Rule(entry=(order.unlock, "self"))
_TAKES_PERMIT = Rule(returned=(_take_permit, "self"))

RULES: dict[str, dict[str, Rule]] = {
    "asyncio.locks": {
        "Lock.acquire": _LOCKS,
        "Semaphore.acquire": _TAKES_PERMIT,
        "Lock.release Semaphore.release": _UNLOCKS,
        "Event.set": _PUBLISHES,
        "Event.wait Event.is_set": _when_true(order.acquire),
        "Barrier.wait": _MEETS,
    },
    "asyncio.queues": {
        "Queue.put_nowait": Rule(entry=(_put, "self item")),
        "Queue.get_nowait": Rule(returned=(order.got, "self result")),
        "Queue.task_done": _PUBLISHES,
        "Queue.join": _ACQUIRES,
    },
    "asyncio.tasks": {
        "gather.<locals>._done_callback": Rule(entry=(_child_ended, "fut outer")),
        "wait": Rule(returned=(_join_each, "result")),
        "wait_for": Rule(exit=(_join_if_done, "fut")),
    },
    "asyncio.taskgroups": {
        "TaskGroup._on_task_done": Rule(entry=(_child_ended, "task self")),
        "TaskGroup.__aexit__": _ACQUIRES_ANYWAY,
    },
    "asyncio.streams": {
        "StreamReader.feed_data StreamReader.feed_eof": _PUBLISHES,
        "StreamReader.read StreamReader.readuntil StreamReader.readexactly": _ACQUIRES_ANYWAY,
    },
    # Servers learn that their handlers have ended in ways of their own, such as by polling.
    "asyncio.base_events": {"Server.close Server.wait_closed": _ACQUIRES},
    "anyio._backends._asyncio": {
        "Lock.acquire Lock.acquire_nowait": _LOCKS,
        "Semaphore.acquire Semaphore.acquire_nowait": _TAKES_PERMIT,
        "CapacityLimiter.acquire CapacityLimiter.acquire_nowait": Rule(returned=(_borrow, "self")),
        "Lock.release Semaphore.release CapacityLimiter.release": _UNLOCKS,
        "TaskGroup._spawn.<locals>.task_done": Rule(entry=(_child_ended, "_task self")),
        "TaskGroup.__aexit__": _ACQUIRES_ANYWAY,
    },
    "anyio.streams.memory": {
        "MemoryObjectSendStream.send_nowait": Rule(
            entry=(lambda stream, item: order.put(stream._state, item), "self item")
        ),
        "MemoryObjectSendStream.close": Rule(
            entry=(lambda stream: order.publish(stream._state), "self")
        ),
        "MemoryObjectReceiveStream.receive_nowait": Rule(
            returned=(lambda stream, item: order.got(stream._state, item), "self result")
        ),
        "MemoryObjectReceiveStream.receive": Rule(exit=(_acquire_if_ended, "self")),
    },
    "threading": {
        "Thread.start Event.set Condition.notify": _PUBLISHES,
        "Thread._bootstrap_inner": Rule(entry=(order.begin_thread, "self")),
        "Thread.join": Rule(
            returned=(lambda thread: _join_unless(thread, thread.is_alive()), "self")
        ),
        "Thread.is_alive": Rule(returned=(_join_unless, "self result")),
        "Event.wait Event.is_set Condition.wait": _when_true(order.acquire),
        "Barrier.wait": _MEETS,
        "Condition.__enter__": Rule(returned=(lambda self: order.lock(self._lock), "self")),
        "Condition.__exit__": Rule(entry=(lambda self: order.unlock(self._lock), "self")),
        "Semaphore.acquire": _when_true(_take_permit),
        "Semaphore.release BoundedSemaphore.release": _UNLOCKS,
    },
    "queue": {
        "Queue.put": Rule(entry=(order.put, "self item")),
        "Queue.get": Rule(returned=(_got_from_thread_queue, "self result")),
        "Queue.task_done": _PUBLISHES,
        "Queue.join": _ACQUIRES,
    },
    "concurrent.futures.thread": {
        "_WorkItem.__init__": Rule(entry=(lambda item: order.put(item, None), "self")),
        "_WorkItem.run": Rule(entry=(lambda item: order.got_job(item, None, False), "self")),
    },
    "asgiref.current_thread_executor": {
        "_WorkItem.__init__": Rule(entry=(lambda item: order.put(item, None), "self")),
        "_WorkItem.run": Rule(
            entry=(order.begin_nested_job, "self"), exit=(order.end_nested_job, "")
        ),
    },
    "concurrent.futures._base": {
        "Future.set_result Future.set_exception": _PUBLISHES,
        "Future.__get_result": Rule(entry=(order.acquire, "self")),  # `result` clears its `self`.
        "Future.exception Future.done Future._get_snapshot": _ACQUIRES_ANYWAY,
        "wait": Rule(returned=(_join_each, "result")),
    },
    "logging": {"Handler.handle": Rule(entry=(order.lock, "self"), exit=(order.unlock, "self"))},
}


def install() -> None:
    for module, rules in RULES.items():
        for names, rule in rules.items():
            codes.rules.update({(module, name): rule for name in names.split()})
