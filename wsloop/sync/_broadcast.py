"""The channel that gives every value to every receiver."""

from __future__ import annotations

import cython

from wsloop.sync._blocking import Sleeper
from wsloop.sync._errors import Empty, Lagged, whole_number

if not cython.compiled:
    from typing import Any

    from wsloop._scheduler.fifo import Fifo
    from wsloop.sync._channel import ChannelState, End, SendingEnd, admit, new_end, open_channel
    from wsloop.sync._permits import MAX_PERMITS
    from wsloop.sync._wait import CLOSED, LAGGED, PENDING, READY, Wait


class History(ChannelState):
    """Values are numbered as they are sent. A receiver's cursor is the number of its next."""

    if not cython.compiled:
        kept: Fifo
        capacity: int
        sent: int

    def __cinit__(self) -> None:
        self.kept = Fifo()

    def attempt_transfer(self, wait: Wait) -> int:
        receiver = cython.cast(End, wait.party)
        if receiver.is_shut:
            return CLOSED
        if receiver.cursor == self.sent:
            return self.listening.add(wait) if self.senders else CLOSED
        oldest = self.sent - self.kept.size
        if receiver.cursor < oldest:
            wait.held = oldest - receiver.cursor
            receiver.cursor = oldest
            return LAGGED
        wait.value = self.kept.item(receiver.cursor - oldest)
        receiver.cursor += 1
        return READY

    def conclude(self, wait: Wait, outcome: int) -> Any:
        if outcome == READY:
            return wait.value
        if outcome == PENDING:
            raise Empty("the channel has no new value; await recv() to wait for one")
        raise Lagged(wait.held) if outcome == LAGGED else self.receive_error(wait)

    def subscribe(self) -> End:
        receiver = new_end(BroadcastReceiver, self)
        self.hold()
        receiver.cursor = self.sent
        admit(receiver)
        self.let_go()
        return receiver


def history_of(end: End) -> History:
    history: History = cython.cast(History, end.channel, typecheck=True)
    return history


class BroadcastSender(SendingEnd):
    def send(self, value: object) -> int:
        """Send without waiting, over the oldest value if need be. Return the receiver count."""
        history = history_of(self)
        history.note_change()
        history.hold()
        try:
            receivers = 0 if self.is_shut else history.receivers
            if receivers:
                history.kept.push(value)
                history.sent += 1
                if history.kept.size > history.capacity:
                    overwritten = history.kept.pop()  # noqa: F841 (it must outlive the mutex)
                history.signal_all(history.listening)
        finally:
            history.let_go()
        if not receivers:
            raise history.send_error(self, value)
        return receivers

    def subscribe(self) -> Any:
        """A new receiver, for the values sent from now on."""
        return history_of(self).subscribe()

    def receiver_count(self) -> int:
        return self.channel.count_receivers()

    def clone(self) -> Any:
        return self.sibling(BroadcastSender)


class BroadcastReceiver(End):
    def recv(self) -> Any:
        """Wait for the next value. Raise Lagged once after missing some, and Closed at the end."""
        return self.start(0, "BroadcastReceiver.recv")

    def try_recv(self) -> Any:
        return self.channel.try_now(self.blank(0))

    def blocking_recv(self, timeout: Any = None) -> Any:
        """As `recv`, for a plain thread."""
        return self.channel.block(self.blank(0), Sleeper("recv", timeout))

    def resubscribe(self) -> Any:
        """A new receiver, for the values sent from now on."""
        return history_of(self).subscribe()

    def len(self) -> int:
        """How many values it has not received, counting those that are overwritten."""
        history = history_of(self)
        history.hold()
        behind = history.sent - self.cursor
        history.let_go()
        return behind

    def is_empty(self) -> bool:
        return self.len() == 0

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return self.start(0, "BroadcastReceiver.recv").as_next()


def broadcast(capacity: Any) -> tuple[Any, Any]:
    """A channel that keeps its last `capacity` values, rounded up to a power of two."""
    history: History = cython.cast(History, History.__new__(History))
    size = whole_number("capacity", capacity, 1, MAX_PERMITS)
    history.capacity = 1 << (size - 1).bit_length()
    return open_channel(history, BroadcastSender, BroadcastReceiver)
