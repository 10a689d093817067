"""The channel that keeps only its latest value."""

from __future__ import annotations

import cython

if not cython.compiled:
    from typing import Any

    from wsloop.sync._channel import Channel, End, SendingEnd, admit, new_end, open_channel
    from wsloop.sync._parking import Parking
    from wsloop.sync._wait import CLOSED, READY, Resource, Wait

CHANGED = 0
TEST_PRESENT = 1
TEST_NEXT = 2

UNSEEN = -1


class Cell(Channel):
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
        return value

    def swap(self, value: object) -> Any:
        """Under the mutex. The caller keeps the result until it has let go."""
        previous = self.value
        self.value = value
        self.version += 1
        self.signal_all(self.listening)
        return previous


def cell_of(end: End) -> Cell:
    cell: Cell = cython.cast(Cell, end.channel, typecheck=True)
    return cell


class WatchSender(SendingEnd):
    def send(self, value: object) -> None:
        """Replace the value. With no receiver open, store nothing and raise Closed."""
        cell = cell_of(self)
        cell.hold()
        is_open = cell.receivers > 0 and not self.is_shut
        if is_open:
            previous = cell.swap(value)  # noqa: F841 (it must outlive the mutex)
        cell.let_go()
        if not is_open:
            raise cell.send_error(self, value)

    def send_replace(self, value: object) -> Any:
        """Replace the value, even with no receiver open. Return the one before."""
        cell = cell_of(self)
        cell.hold()
        is_shut = self.is_shut
        previous = None if is_shut else cell.swap(value)
        cell.let_go()
        if is_shut:
            raise cell.send_error(self, value)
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
        cell = cell_of(self)
        while True:
            cell.hold()
            value, version = cell.value, cell.version
            cell.let_go()
            changed = function(value)
            if changed is None and value is not None:
                raise TypeError(
                    f"{function!r} returned None; it must return the new value. "
                    "To store None, use send_replace(None)"
                )
            if may_decline and changed is value:
                return False
            cell.hold()
            is_shut, is_current = self.is_shut, cell.version == version
            if is_current and not is_shut:
                cell.swap(changed)
            cell.let_go()
            if is_shut:
                raise cell.send_error(self, changed)
            if is_current:
                return True
            value = None

    def borrow(self) -> Any:
        return cell_of(self).read()

    def subscribe(self) -> Any:
        """A new receiver, for which the present value counts as seen."""
        cell = cell_of(self)
        receiver = new_end(WatchReceiver, cell)
        cell.hold()
        receiver.cursor = cell.version
        admit(receiver)
        cell.let_go()
        return receiver

    def receiver_count(self) -> int:
        return self.channel.count_receivers()

    def clone(self) -> Any:
        return self.sibling(WatchSender)


class WatchReceiver(End):
    def borrow(self) -> Any:
        """The latest value. It does not become seen."""
        return cell_of(self).read()

    def borrow_and_update(self) -> Any:
        cell = cell_of(self)
        cell.hold()
        self.cursor = cell.version
        value = cell.value
        cell.let_go()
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
        cell = cell_of(self)
        cell.hold()
        changed = self.cursor != cell.version
        cell.let_go()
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
    cell: Cell = cython.cast(Cell, Cell.__new__(Cell))
    cell.value = value
    return open_channel(cell, WatchSender, WatchReceiver)
