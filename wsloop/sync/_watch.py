"""The channel that keeps only its latest value."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop.sync._channel import ChannelState, End, SendingEnd, admit, new_end, open_channel
    from wsloop.sync._parking import Parking
    from wsloop.sync._wait import CLOSED, READY, Resource, Wait

CHANGED = 0
TEST_PRESENT = 1
TEST_NEXT = 2

UNSEEN = -1


class WatchState(ChannelState):
    """A receiver's cursor is the last version that it has seen."""

    if not cython.compiled:
        value: Any
        version: int

    def attempt_transfer(self, wait: Wait) -> int:
        receiver = cython.cast(End, wait.party)
        if receiver.is_shut:
            return CLOSED
        if receiver.cursor == self.version and wait.operation != TEST_PRESENT:
            return self.listening.add(wait) if self.senders else CLOSED
        receiver.cursor = self.version
        wait.value = self.value
        return READY

    def poll(self, wait: Wait, parking: Parking | None) -> int:
        if wait.operation not in (TEST_PRESENT, TEST_NEXT):
            return Resource.poll(self, wait, parking)
        predicate = wait.value
        while True:
            outcome = Resource.poll(self, wait, parking)
            if outcome != READY:
                return outcome
            try:
                if predicate(wait.value):
                    return READY
            except StopIteration as error:
                raise RuntimeError("wait_for's predicate raised StopIteration") from error
            wait.operation = TEST_NEXT
            wait.value = predicate

    def conclude(self, wait: Wait, outcome: int) -> Any:
        if outcome == CLOSED:
            raise self.receive_error(wait)
        return wait.value

    def read(self) -> Any:
        self.hold()
        value = self.value
        self.let_go()
        self.note_reading()
        return value

    def swap(self, value: object) -> Any:
        """Under the mutex. The caller keeps the result until it has let go."""
        previous = self.value
        self.value = value
        self.version += 1
        self.signal_all(self.listening)
        return previous


def state_of(end: End) -> WatchState:
    state: WatchState = cython.cast(WatchState, end.channel, typecheck=True)
    return state


class WatchSender(SendingEnd):
    def send(self, value: object) -> None:
        """Replace the value. With no receiver open, store nothing and raise Closed."""
        state = state_of(self)
        state.note_change()
        state.hold()
        is_open = state.receivers > 0 and not self.is_shut
        if is_open:
            previous = state.swap(value)  # noqa: F841 (it must outlive the mutex)
        state.let_go()
        if not is_open:
            raise state.send_error(self, value)

    def send_replace(self, value: object) -> Any:
        """Replace the value, even with no receiver open. Return the one before."""
        state = state_of(self)
        state.note_change()
        state.hold()
        is_shut = self.is_shut
        previous = None if is_shut else state.swap(value)
        state.let_go()
        if is_shut:
            raise state.send_error(self, value)
        return previous

    def send_modify(self, function: Any) -> None:
        """Replace the value with `function(value)`, which runs again if another send got in."""
        self.modify(function, False)

    def send_if_modified(self, function: Any) -> bool:
        """As `send_modify`, but send nothing if the function returns the same object."""
        return self.modify(function, True)

    def modify(self, function: Any, may_decline: bool) -> bool:
        # No lock is held around the function: it might need the loop lock, whose holder might
        # be waiting to send.
        state = state_of(self)
        while True:
            state.hold()
            value, version = state.value, state.version
            state.let_go()
            state.note_reading()
            changed = function(value)
            if changed is None and value is not None:
                raise TypeError(
                    f"{function!r} returned None; it must return the new value. "
                    "To store None, use send_replace(None)"
                )
            if may_decline and changed is value:
                return False
            state.note_change()
            state.hold()
            is_shut, is_current = self.is_shut, state.version == version
            if is_current and not is_shut:
                state.swap(changed)
            state.let_go()
            if is_shut:
                raise state.send_error(self, changed)
            if is_current:
                return True
            value = None

    def borrow(self) -> Any:
        return state_of(self).read()

    def subscribe(self) -> Any:
        """A new receiver, for which the present value counts as seen."""
        state = state_of(self)
        receiver = new_end(WatchReceiver, state)
        state.hold()
        receiver.cursor = state.version
        admit(receiver)
        state.let_go()
        return receiver

    def receiver_count(self) -> int:
        return self.channel.count_receivers()

    def clone(self) -> Any:
        return self.sibling(WatchSender)


class WatchReceiver(End):
    def borrow(self) -> Any:
        """The latest value. It does not become seen."""
        return state_of(self).read()

    def borrow_and_update(self) -> Any:
        state = state_of(self)
        state.hold()
        self.cursor = state.version
        value = state.value
        state.let_go()
        state.note_reading()
        return value

    def changed(self) -> Any:
        """Wait for a value that is not yet seen, mark it seen and return it."""
        return self.start(CHANGED, "WatchReceiver.changed")

    def wait_for(self, predicate: Any) -> Any:
        """Wait for a value that passes the test, starting with the present one, and return it."""
        if not callable(predicate):
            raise TypeError(f"wait_for needs a function that tests a value, got {predicate!r}")
        wait = self.start(TEST_PRESENT, "WatchReceiver.wait_for")
        wait.value = predicate
        return wait

    def has_changed(self) -> bool:
        state = state_of(self)
        state.hold()
        changed = self.cursor != state.version
        state.let_go()
        return changed

    def mark_changed(self) -> None:
        self.channel.hold()
        self.cursor = UNSEEN
        if self.queued:
            self.channel.signal_all(self.channel.listening)
        self.channel.let_go()

    def clone(self) -> Any:
        """Another receiver, which has seen what this one has."""
        return self.sibling(WatchReceiver)

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return self.start(CHANGED, "WatchReceiver.changed").as_next()


def watch(value: object) -> tuple[Any, Any]:
    """A channel that holds one value, and tells its receivers when it is replaced."""
    state: WatchState = cython.cast(WatchState, WatchState.__new__(WatchState))
    state.value = value
    return open_channel(state, WatchSender, WatchReceiver)
