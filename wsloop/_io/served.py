"""Service mode: a transport that belongs to a connection's strand, and not to the loop lock."""

from __future__ import annotations

import asyncio
from types import FunctionType

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._core.access import FOREIGN
    from wsloop._core.home import Home
    from wsloop._cpython.objects import address
    from wsloop._guard.connections import Connection, Holder, current_holder, set_current_holder
    from wsloop._guard.rules import CONNECTION, LIBRARY, LOCKING, Rules
    from wsloop._guard.thread import stepping_thread

    # The lock under which a protocol's methods are called.
    NO_LOCK, OWN_LOCK, LOOP_LOCK = range(3)

METHODS = ("connection_made", "data_received", "buffer_updated", "connection_lost")


def lock_for(rules: Rules, protocol_class: type) -> int:
    """It goes by the nearest of its classes that is not the user's own."""
    for cls in protocol_class.__mro__[:-1]:
        module = str(cls.__module__)
        kind = 0 if module == "asyncio.protocols" else rules.kind_of_module(module, None)
        if kind == CONNECTION:
            return OWN_LOCK
        if LIBRARY <= kind <= LOCKING:
            return LOOP_LOCK
    for name in METHODS:
        if type(getattr(protocol_class, name, None)) not in (FunctionType, type(None)):
            return LOOP_LOCK  # The guard would not see what it calls.
    return NO_LOCK


def bytes_in(args: tuple[Any, ...]) -> int:
    """Those of a `write` or `writelines`, whose flow control must count them while they wait."""
    data = args[0] if args else None
    if isinstance(data, list):
        return sum(map(len, data))
    return len(data) if isinstance(data, (bytes, memoryview)) else 0


class Served(Connection):
    if not cython.compiled:
        home: Home  # This and the next two never change.
        rules: Rules
        strand_address: int  # The strand refers to its connection.
        protocol_lock: int
        # A library's code sends whole messages, and may count on their order for compression.
        groups_writes: bool
        will_close: bool  # Any thread sets it, once its close is done or waits behind writes.

    def __init__(self, home: Home, rules: Rules, strand: object) -> None:
        self.home = home
        self.rules = rules
        self.strand_address = address(strand)
        super().__init__(self.home.lock)

    def set_protocol(self, protocol: object) -> int:
        self.protocol_lock = lock_for(self.rules, type(protocol))
        is_stream = isinstance(protocol, asyncio.StreamReaderProtocol)
        self.groups_writes = is_stream or self.protocol_lock == NO_LOCK
        return 0

    def holder(self) -> Holder | None:
        """None unless this is one of the loop's threads."""
        holder = current_holder()
        return holder if holder is not None and holder.loop_lock is self.loop_lock else None

    def required_holder(self) -> Holder:
        holder = self.holder()
        if holder is None:
            raise RuntimeError("a transport's private methods work only on its loop's threads")
        return holder

    def is_own_strand(self) -> bool:
        holder = self.holder()
        return holder is not None and address(holder.strand) == self.strand_address

    def must_defer(self) -> bool:
        """The user's protocol must not run beside itself, so only its own strand may call it."""
        return self.protocol_lock == NO_LOCK and not self.is_own_strand()

    def join_if_shared(self) -> int:
        """Before deciding what to tell the protocol: during the wait, others use the transport."""
        if self.protocol_lock == LOOP_LOCK:
            self.home.join()
        return 0

    def before_protocol(self) -> int:
        """Trade the transport's lock for the one that its protocol needs, until `leave`."""
        self.join_if_shared()
        return self.enter(self.protocol_lock == OWN_LOCK)

    def enter(self, locked: bool) -> int:
        return self.required_holder().enter(self if locked else None)

    def leave(self) -> int:
        return self.required_holder().leave()

    def perform(self, method: Any, args: tuple[object, ...], in_order: bool) -> Any:
        """Any thread: call it under the lock. `in_order` makes it count as a write."""
        holder = self.holder()
        if holder is None:
            return self.perform_from_outside(method, args, in_order)
        # A connection that it must go back to could be a borrowed one, which bars handing back.
        thread = stepping_thread() if holder.held is None and not self.loop_lock.held() else None
        outer = 0 if thread is None else thread.begin_own_call()
        holder.enter(self)
        try:
            # What already waits must not be overtaken, even once the protocol has been swapped.
            if in_order and (self.groups_writes or self.waiting) and not self.may_write(holder):
                self.postpone(holder, self.perform_late, (method, args))
                if size := bytes_in(args):
                    method.__self__.count_postponed(size)
                return None
            return method(*args)
        finally:
            holder.leave()
            if not holder.in_callback:
                holder.end_all_writes()
            if thread is not None:
                thread.end_own_call(outer)

    def perform_late(self, method: Any, args: tuple[object, ...]) -> None:
        """Its caller has gone on, and cannot be told of a failure."""
        self.home.join()  # This may be inside one of the guard's hooks, where no other is called.
        try:
            if size := bytes_in(args):
                method.__self__.count_postponed(-size)
            method(*args)
        except Exception as error:
            message = "A write that waited for another connection's to end has failed"
            self.home.loop.call_exception_handler({"message": message, "exception": error})

    def perform_from_outside(self, method: Any, args: tuple[object, ...], in_order: bool) -> Any:
        access = self.home.claim()
        if access == FOREIGN:
            return self.home.call_from_outside(self.perform_queued, (method, args, in_order))
        holder = Holder(self.loop_lock, self.rules)  # The thread's cell does not keep it alive.
        before = set_current_holder(holder)
        try:
            return self.perform(method, args, in_order)
        finally:
            set_current_holder(before)
            self.home.unclaim(access)

    def perform_queued(self, method: Any, args: tuple[object, ...], in_order: bool) -> None:
        self.perform(method, args, in_order)
