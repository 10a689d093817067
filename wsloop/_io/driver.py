"""Which handle to queue when a descriptor becomes readable or writable."""

from __future__ import annotations

import selectors

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import IN_STRAND, Handle
    from wsloop._core.home import Home
    from wsloop._cpython.objects import list_get, list_push, list_size, list_swap
    from wsloop._io.cork import Cork
    from wsloop._io.pollers import Poller, os_error
    from wsloop._native.io import READABLE, WRITABLE

READ_BUFFER_SIZE = 256 * 1024


class Watch:
    if not cython.compiled:
        fd: int
        file: Any  # None if it was given by number.
        token: int  # The descriptor and a serial number, to tell events from before it was reused.
        mask: int
        muted: int  # Events whose handle waits in a connection's strand, and is not polled for.
        reader: Handle | None
        writer: Handle | None


class Driver:
    """Under the loop lock."""

    if not cython.compiled:
        home: Home
        poller: Poller
        watches: list[Watch | None]  # By descriptor.
        read_buffer: bytearray  # Transports read into it, then copy out.
        cork: Cork | None  # Set once, in whole-app mode, before any transport is made.
        service: Any  # Likewise, in service mode.
        registered: int
        deregistered: int
        ready_count: int

    def __init__(self, home: Home, poller: Poller) -> None:
        self.home = home
        self.poller = poller
        self.watches = []
        self.read_buffer = bytearray(READ_BUFFER_SIZE)

    def descriptor(self, file: Any) -> int:
        try:
            fd: int = file if isinstance(file, int) else int(file.fileno())
        except (AttributeError, TypeError, ValueError):
            fd = -1
        if fd >= 0:
            return fd
        for watch in self.watches:  # A closed file is still known by its identity.
            if watch is not None and file is not None and watch.file is file:
                return watch.fd
        if isinstance(file, int) or hasattr(file, "fileno"):
            raise ValueError(f"Invalid file descriptor: {fd}")
        raise ValueError(f"Invalid file object: {file!r}")

    def find(self, fd: int) -> Watch | None:
        return list_get(self.watches, fd) if fd < list_size(self.watches) else None

    def add(self, file: object, event: int, handle: Handle) -> int:
        if self.home.closed:
            raise RuntimeError("Event loop is closed")
        fd = self.descriptor(file)
        watch = self.find(fd)
        if watch is not None:
            try:
                return self.replace(watch, event, handle)
            except FileNotFoundError:
                pass  # It was closed behind the loop's back, and its number names another file.
        watch = Watch.__new__(Watch)
        watch.fd = fd
        watch.file = None if type(file) is int else file
        watch.token = (self.registered + 1) << 32 | fd
        return self.replace(watch, event, handle)

    def remove(self, file: object, event: int) -> bool:
        watch = None if self.home.closed else self.find(self.descriptor(file))
        if watch is None or not watch.mask & event:
            return False
        self.replace(watch, event, None)
        return True

    def replace(self, watch: Watch, event: int, handle: Handle | None) -> int:
        before = watch.mask
        after = before & ~event if handle is None else before | event
        armed = before & ~watch.muted
        watch.muted &= ~event
        if after != before or handle is not None:
            result = self.arm(watch, armed, after & ~watch.muted)
            if before and (result < 0 or not after):
                list_swap(self.watches, watch.fd, None)
                self.deregistered += 1
            if result < 0 and after:  # Failing to unwatch a closed descriptor is no error.
                raise os_error(result)
            if not before:
                while list_size(self.watches) <= watch.fd:
                    list_push(self.watches, None)
                list_swap(self.watches, watch.fd, watch)
                self.registered += 1
            watch.mask = after
        if event == READABLE:
            replaced = watch.reader
            watch.reader = handle
        else:
            replaced = watch.writer
            watch.writer = handle
        if replaced is not None:
            replaced.forget()
        return 0

    def arm(self, watch: Watch, before: int, after: int) -> int:
        if not (before or after):
            return 0
        result = self.poller.update(watch.fd, before, after, watch.token)
        if not self.poller.sees_changes_while_waiting:
            self.home.inbox.wake()
        return result

    def mute(self, watch: Watch, muted: int) -> int:
        armed = watch.mask & ~watch.muted
        watch.muted = muted
        self.arm(watch, armed, watch.mask & ~muted)  # It fails only if the file has been closed.
        return 0

    def run_in_strand(self, watch: Watch, event: int, handle: Handle) -> None:
        try:
            self.home.execute(handle)
        finally:
            if handle is (watch.reader if event == READABLE else watch.writer):
                self.mute(watch, watch.muted & ~event)

    def queue_ready(self, count: int) -> int:
        for index in range(count):
            mask = self.poller.mask(index)
            if not mask:
                continue
            token = self.poller.token(index)
            watch = self.find(cython.cast(cython.uint, token))  # The low half.
            if watch is None or watch.token != token:
                continue
            self.ready_count += 1
            if mask & READABLE and watch.reader is not None:
                self.queue(watch, READABLE, watch.reader)
            if mask & WRITABLE and watch.writer is not None:
                self.queue(watch, WRITABLE, watch.writer)
        return 0

    def queue(self, watch: Watch, event: int, handle: Handle) -> int:
        if handle._cancelled:
            return self.replace(watch, event, None)
        if not handle.flags & IN_STRAND:
            return self.home.ready.push(handle)
        if not watch.muted & event:
            self.mute(watch, watch.muted | event)
            self.service.call_in(handle.context, self.run_in_strand, (watch, event, handle))
        return 0

    def get_key(self, file: object) -> selectors.SelectorKey:
        watch = self.find(self.descriptor(file))
        if watch is None:
            raise KeyError(f"{file!r} is not registered")
        file = watch.fd if watch.file is None else watch.file
        return selectors.SelectorKey(file, watch.fd, watch.mask, (watch.reader, watch.writer))

    def get_map(self) -> dict[int, selectors.SelectorKey]:
        return {watch.fd: self.get_key(watch.fd) for watch in self.watches if watch is not None}

    def after_fork(self) -> None:
        """A child that kept the parent's poller would unwatch the parent's sockets as it left."""
        self.poller.after_fork(self.home.inbox.listen_fd)
        for watch in self.watches:
            if watch is not None:
                self.poller.update(watch.fd, 0, watch.mask, watch.token)

    def close(self) -> None:
        self.poller.close()
        self.watches = []
        self.read_buffer = bytearray()
