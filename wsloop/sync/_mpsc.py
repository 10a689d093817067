"""The channels that give each value to one receiver: mpsc, and oneshot as its smallest case."""

from __future__ import annotations

from types import GenericAlias

import cython

from wsloop.sync._blocking import Sleeper
from wsloop.sync._errors import Closed, Empty, Full, handing_back, whole_number

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.objects import list_push
    from wsloop._scheduler.fifo import Fifo
    from wsloop.sync._channel import ChannelState, End, SendingEnd, admit, new_end, open_channel
    from wsloop.sync._permits import MAX_PERMITS, Permits
    from wsloop.sync._wait import CLOSED, PENDING, READY, Wait, observer

RECEIVE = 0
RECEIVE_MANY = 1
RECEIVE_OR_NONE = 2
SEND = 3
SEND_LAST = 4
RESERVE = 5


class Pipe(ChannelState):
    """Each unit of capacity is in `room`, set aside for a sender, or filled in the buffer."""

    if not cython.compiled:
        buffer: Fifo
        room: Permits
        capacity: int
        discards: bool  # Nobody will read the buffer again.

    def __cinit__(self) -> None:
        self.buffer = Fifo()
        self.room = Permits.__new__(Permits)

    def attempt_transfer(self, wait: Wait) -> int:
        return self.attempt_send(wait) if wait.operation >= SEND else self.attempt_receive(wait)

    def attempt_send(self, wait: Wait) -> int:
        sender = cython.cast(End, wait.party)
        if sender.is_shut and wait.queue is None and not wait.signalled:
            return CLOSED  # A send that was waiting already outlives its sender.
        outcome = self.room.take(self, wait)
        if outcome == CLOSED:
            self.rouse()
        elif outcome == READY and wait.operation != RESERVE:
            self.push(wait.value)
            if wait.operation == SEND_LAST:
                sender.shut()
        return outcome

    def attempt_receive(self, wait: Wait) -> int:
        if not self.buffer.size:
            return CLOSED if self.has_ended() else self.listening.add(wait)
        count = min(wait.wanted, self.buffer.size)
        if wait.operation == RECEIVE_MANY:
            for _ in range(count):
                list_push(wait.value, self.buffer.pop())
        else:
            wait.value = self.buffer.pop()
        self.room.give(self, count)
        if self.listening.first is not None:
            wait.unlink()
            self.rouse()
        return READY

    def note_outcome(self, wait: Wait, outcome: int) -> int:
        if outcome != READY or wait.operation < RECEIVE:
            return self.note_reading()  # An end has closed.
        if wait.operation < SEND:
            for value in wait.value if wait.operation == RECEIVE_MANY else [wait.value]:
                observer.got(self, value)
        return 0

    def withdraw(self, wait: Wait) -> int:
        self.room.take_back(self, wait)
        self.rouse()
        return 0

    def conclude(self, wait: Wait, outcome: int) -> Any:
        if wait.operation < SEND and (outcome == READY or wait.operation == RECEIVE_OR_NONE):
            return wait.value
        if outcome != READY:
            raise self.refusal(wait, outcome)
        if wait.operation != RESERVE:
            return None
        permit: SendPermit = cython.cast(SendPermit, SendPermit.__new__(SendPermit))
        permit.pipe = self
        permit.is_live = True
        return permit

    def refusal(self, wait: Wait, outcome: int) -> Any:
        if wait.operation < SEND:
            if outcome == PENDING:
                return Empty("the channel has no value yet; await recv() to wait for one")
            return self.receive_error(wait)
        if outcome == CLOSED:
            return self.send_error(cython.cast(End, wait.party), wait.value)
        problem = f"the channel is full ({self.capacity} values); await send() to wait for room"
        return handing_back(Full(problem), wait.value)

    def end_closed(self, end: End) -> int:
        if not self.receivers:
            self.room.close(self)
            self.signal_all(self.awaiting_close)
        self.rouse()
        return 0

    def push(self, value: object) -> int:
        self.buffer.push(value)
        if self.listening.first is not None:
            wait = self.listening.first
            self.signal(wait)
        return 0

    def has_ended(self) -> bool:
        if self.discards:
            return True
        return self.room.available == self.capacity and not (self.senders and self.receivers)

    def rouse(self) -> None:
        """Wake the receivers that a change concerns."""
        if self.has_ended():
            self.signal_all(self.listening)
        elif self.buffer.size and self.listening.first is not None:
            wait = self.listening.first
            self.signal(wait)

    def discard(self) -> int:
        unread = Fifo()
        self.hold()
        self.buffer, unread = unread, self.buffer
        self.discards = True
        self.room.give(self, unread.size)
        self.rouse()
        return self.let_go()


def new_pipe(capacity: int) -> Pipe:
    pipe: Pipe = Pipe.__new__(Pipe)
    pipe.capacity = pipe.room.available = capacity
    return pipe


def pipe_of(end: End) -> Pipe:
    pipe: Pipe = cython.cast(Pipe, end.channel, typecheck=True)
    return pipe


def offered(channel: ChannelState, value: object) -> object:
    if observer is not None:
        observer.put(channel, value)
    return value


class Sender(SendingEnd):
    """The sending end of an mpsc channel. Tasks and threads may share it, or each have a clone."""

    def send(self, value: object) -> Any:
        """Wait for room, then send. If this is cancelled, the value has not been sent."""
        wait = self.start(SEND, "Sender.send")
        wait.value = offered(self.channel, value)
        return wait

    def try_send(self, value: object) -> None:
        """Send now, or raise Full or Closed."""
        wait = self.blank(SEND)
        wait.value = offered(self.channel, value)
        self.channel.try_now(wait)

    def blocking_send(self, value: object, timeout: Any = None) -> None:
        """As `send`, for a plain thread. After a TimeoutError, the value has not been sent."""
        sleeper = Sleeper("send", timeout)
        wait = self.blank(SEND)
        wait.value = offered(self.channel, value)
        self.channel.block(wait, sleeper)

    def reserve(self) -> Any:
        """Wait for room, and return a SendPermit for it."""
        wait = self.start(RESERVE, "Sender.reserve")
        wait.enters = True
        return wait

    def try_reserve(self) -> Any:
        return self.channel.try_now(self.blank(RESERVE))

    def capacity(self) -> int | None:
        """The room that is free now; None if the channel is unbounded."""
        pipe = pipe_of(self)
        pipe.hold()
        available = pipe.room.available
        pipe.let_go()
        return None if pipe.capacity == MAX_PERMITS else available

    def max_capacity(self) -> int | None:
        capacity = pipe_of(self).capacity
        return None if capacity == MAX_PERMITS else capacity

    def clone(self) -> Any:
        """Another sender. The channel ends once all are closed."""
        return self.sibling(Sender)

    def downgrade(self) -> Any:
        """A WeakSender, which does not keep the channel open."""
        return cython.cast(object, WeakSender)(self)


class WeakSender:
    if not cython.compiled:
        pipe: Pipe

    def __cinit__(self, sender: Any) -> None:
        if not isinstance(sender, Sender):
            raise TypeError("a WeakSender comes from sender.downgrade()")
        self.pipe = pipe_of(sender)

    @classmethod
    def __class_getitem__(cls, item: Any) -> Any:
        return GenericAlias(cls, item)

    def upgrade(self) -> Any:
        """A new Sender, or None if every sender is closed."""
        sender = new_end(Sender, self.pipe)
        self.pipe.hold()
        if self.pipe.senders:
            admit(sender)
        self.pipe.let_go()
        return None if sender.is_shut else sender


class SendPermit:
    """Room for one value. It goes back at the end of a `with` block, if it is unused."""

    if not cython.compiled:
        pipe: Pipe
        is_live: bool  # Under the pipe's mutex.

    def __init__(self) -> None:
        raise TypeError("a SendPermit comes from sender.reserve()")

    @classmethod
    def __class_getitem__(cls, item: Any) -> Any:
        return GenericAlias(cls, item)

    def send(self, value: object) -> None:
        """Send without waiting, even if the receiver has called `close`."""
        pipe = self.pipe
        was_live = discarded = False
        if pipe is not None:
            offered(pipe, value)
            pipe.hold()
            try:
                was_live, discarded = self.is_live, pipe.discards
                if was_live and not discarded:
                    pipe.push(value)
                    self.is_live = False
            finally:
                pipe.let_go()
        if not was_live:
            raise RuntimeError("this permit is used up; reserve() another for each value")
        if discarded:
            self.release()
            raise handing_back(Closed("cannot send: no receiver is open"), value)

    def release(self) -> None:
        pipe = self.pipe
        if pipe is not None:
            pipe.hold()
            if self.is_live:
                self.is_live = False
                pipe.room.give(pipe, 1)
                pipe.rouse()
            pipe.let_go()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.release()

    def __del__(self) -> None:
        self.release()


class Outlet(End):
    """After `close`, what was sent can still be read. Leaving a `with` block discards it."""

    def recv(self) -> Any:
        """Wait for the next value, or raise Closed if none can come."""
        return self.start(RECEIVE, "Receiver.recv")

    def try_recv(self) -> Any:
        """Return the next value now, or raise Empty or Closed."""
        return self.channel.try_now(self.blank(RECEIVE))

    def blocking_recv(self, timeout: Any = None) -> Any:
        """As `recv`, for a plain thread."""
        return self.channel.block(self.blank(RECEIVE), Sleeper("recv", timeout))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()
        pipe_of(self).discard()


class Receiver(Outlet):
    """The receiving end of an mpsc channel. Tasks that share it get values in turn."""

    def recv_many(self, limit: Any) -> Any:
        """Wait for a value, and return a list of up to `limit` that are there."""
        wanted = whole_number("limit", limit, 1, MAX_PERMITS)
        wait = self.start(RECEIVE_MANY, "Receiver.recv_many")
        wait.wanted = wanted
        wait.value = []
        return wait

    def blocking_recv_many(self, limit: Any, timeout: Any = None) -> Any:
        """As `recv_many`, for a plain thread."""
        wait = self.blank(RECEIVE_MANY)
        wait.wanted = whole_number("limit", limit, 1, MAX_PERMITS)
        wait.value = []
        return self.channel.block(wait, Sleeper("recv_many", timeout))

    def len(self) -> int:
        pipe = pipe_of(self)
        pipe.hold()
        size = pipe.buffer.size
        pipe.let_go()
        return size

    def is_empty(self) -> bool:
        return self.len() == 0

    def is_closed(self) -> bool:
        """Whether new sends are over. Values may remain."""
        self.channel.hold()
        closed = self.is_shut or not self.channel.senders
        self.channel.let_go()
        return closed

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return self.start(RECEIVE, "Receiver.recv").as_next()


class OneshotSender(SendingEnd):
    def send(self, value: object) -> None:
        """Send the one value, which closes this sender. It never waits."""
        wait = self.blank(SEND_LAST)
        wait.value = offered(self.channel, value)
        self.channel.try_now(wait)


class OneshotReceiver(Outlet):
    """Await it for the value."""

    def __await__(self) -> Any:
        return self.start(RECEIVE, "Receiver.recv")


class Inlet(Outlet):
    """For JoinSet: a receiver that makes its own senders, and so can end more than once."""

    def new_sender(self) -> Any:
        sender = new_end(OneshotSender, self.channel)
        self.channel.hold()
        admit(sender)
        self.channel.let_go()
        return sender

    def next_or_none(self) -> Any:
        return self.start(RECEIVE_OR_NONE, "JoinSet.join_next")

    def try_next(self) -> Any:
        return self.channel.try_now(self.blank(RECEIVE_OR_NONE))

    def next_or_stop(self) -> Any:
        return self.start(RECEIVE, "JoinSet.join_next").as_next()

    def outstanding(self) -> int:
        pipe = pipe_of(self)
        pipe.hold()
        count = pipe.senders + pipe.buffer.size
        pipe.let_go()
        return count


def new_inlet() -> Any:
    inlet = new_end(Inlet, new_pipe(MAX_PERMITS))
    admit(inlet)
    return inlet


def mpsc(capacity: Any = None) -> tuple[Any, Any]:
    """A first-in, first-out channel. Senders wait while it holds `capacity` values."""
    if capacity is None:
        return open_channel(new_pipe(MAX_PERMITS), Sender, Receiver)
    hint = "; leave it out if senders should never wait"
    size = whole_number("capacity", capacity, 1, MAX_PERMITS - 1, hint)
    return open_channel(new_pipe(size), Sender, Receiver)


def oneshot() -> tuple[Any, Any]:
    """A channel for a single value."""
    return open_channel(new_pipe(1), OneshotSender, OneshotReceiver)
