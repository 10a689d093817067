"""What the four channels share: counted ends, and what closing one means."""

from __future__ import annotations

from types import GenericAlias

import cython

from wsloop.sync._errors import Closed, handing_back

if not cython.compiled:
    from typing import Any

    from wsloop.sync._wait import READY, Party, Queue, Resource, Wait

UNTIL_CLOSED = -1  # Each channel numbers its own operations from 0.


class ChannelState(Resource):
    if not cython.compiled:
        senders: int
        receivers: int
        listening: Queue  # Receivers, for a value.
        awaiting_close: Queue  # Senders, for the last receiver to close.

    def __cinit__(self) -> None:
        self.listening = Queue.__new__(Queue)
        self.awaiting_close = Queue.__new__(Queue)

    def attempt(self, wait: Wait) -> int:
        if wait.operation != UNTIL_CLOSED:
            return self.attempt_transfer(wait)
        return self.awaiting_close.add(wait) if self.receivers else READY

    def attempt_transfer(self, wait: Wait) -> int:
        return READY

    def end_closed(self, end: End) -> int:
        """Under the mutex, once the end is no longer counted."""
        if not self.receivers:
            self.signal_all(self.awaiting_close)
        if not self.senders or (end.queued and not end.sends):
            self.signal_all(self.listening)
        return 0

    def count_receivers(self) -> int:
        self.hold()
        count = self.receivers
        self.let_go()
        return count

    def receive_error(self, wait: Wait) -> Any:
        if cython.cast(End, wait.party).is_shut:
            return Closed("this receiver is closed")
        return Closed("every sender is closed, and no value is left to receive")

    def send_error(self, end: End, value: object) -> Any:
        cause = "this sender is closed" if end.is_shut else "no receiver is open"
        return handing_back(Closed(f"cannot send: {cause}"), value)


class End(Party):
    """It closes at the end of a `with` block, or else when it is garbage collected."""

    if not cython.compiled:
        channel: ChannelState
        sends: bool
        is_shut: bool  # This and the cursor are under the channel's mutex.
        cursor: int

    def __cinit__(self, channel: Any = None) -> None:
        if not isinstance(channel, ChannelState):
            raise TypeError(
                "senders and receivers come from wsloop.sync's oneshot(), mpsc(), broadcast() "
                "and watch()"
            )
        self.channel = channel
        self.is_shut = True  # Until it is counted.

    @classmethod
    def __class_getitem__(cls, item: Any) -> Any:
        return GenericAlias(cls, item)

    def start(self, operation: int, name: str) -> Wait:
        wait = self.channel.start(operation, name)
        wait.party = self
        return wait

    def blank(self, operation: int) -> Wait:
        wait = self.channel.blank(operation)
        wait.party = self
        return wait

    def shut(self) -> int:
        """Under the mutex."""
        if not self.is_shut:
            self.is_shut = True
            if self.sends:
                self.channel.senders -= 1
            else:
                self.channel.receivers -= 1
            self.channel.end_closed(self)
        return 0

    def sibling(self, kind: Any) -> End:
        """Another end on the same side, at the same place."""
        end = new_end(kind, self.channel)
        self.channel.hold()
        if not self.is_shut:
            end.cursor = self.cursor
            admit(end)
        self.channel.let_go()
        if end.is_shut:
            raise Closed("this end of the channel is closed; clone it before closing it")
        return end

    def close(self) -> None:
        """Close this end. Its clones stay open."""
        self.channel.note_change()
        self.channel.hold()
        self.shut()
        self.channel.let_go()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self.channel is not None:
            self.__exit__(None, None, None)


class SendingEnd(End):
    def __cinit__(self, channel: Any = None) -> None:
        self.sends = True

    def closed(self) -> Any:
        """Wait until no receiver is open."""
        return self.start(UNTIL_CLOSED, "Sender.closed")

    def is_closed(self) -> bool:
        """Whether a send would raise Closed."""
        self.channel.hold()
        closed = self.is_shut or not self.channel.receivers
        self.channel.let_go()
        return closed


def new_end(kind: Any, channel: ChannelState) -> End:
    end: End = kind.__new__(kind, channel)
    return end


def admit(end: End) -> None:
    """Under the mutex, or before the channel is shared."""
    end.is_shut = False
    if end.sends:
        end.channel.senders += 1
    else:
        end.channel.receivers += 1


def open_channel(channel: ChannelState, sender_class: Any, receiver_class: Any) -> tuple[Any, Any]:
    sender, receiver = new_end(sender_class, channel), new_end(receiver_class, channel)
    admit(sender)
    admit(receiver)
    return sender, receiver
