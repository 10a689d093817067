"""Service mode: a worker's own poller and timer wheel, which feed connections' strands."""

from __future__ import annotations

import cython

from wsloop._io.choice import new_poller

if not cython.compiled:
    from typing import Any

    from wsloop._core.access import Access
    from wsloop._core.handles import IN_STRAND, Handle, TimerHandle
    from wsloop._core.home import Home, Router
    from wsloop._core.inbox import Inbox
    from wsloop._core.strand import Strand
    from wsloop._core.wheel import Entry
    from wsloop._cpython.objects import list_get, list_push, list_size, list_swap
    from wsloop._io.pollers import Poller, os_error
    from wsloop._native.io import EINTR
    from wsloop._native.system import (
        atomic,
        fetch_add,
        load,
        monotonic_ns,
        mutex,
        mutex_init,
        mutex_lock,
        mutex_unlock,
        peek,
        publish,
        store,
        thread_id,
    )
    from wsloop._scheduler.parker import Parker
    from wsloop._scheduler.reactor import Reactor
    from wsloop._scheduler.thread import WorkerThread, current_thread, wake

MAX_SLEEP_SECONDS = 86400.0
SCAN_LIMIT = 16
NEVER = 2**63 - 1


class PolledStrand(Strand):
    """A strand with sockets and timers. Fields belong to its runner, except as noted."""

    if not cython.compiled:
        events: Strand  # Only a queue. As in asyncio, what is in it joins at the next turn.
        loop: WorkerLoop  # Where its sockets were last polled.
        # All of its timers are on one wheel, or a busy worker could let a later one overtake.
        timer_loop: WorkerLoop
        timers: atomic  # Lowered only once a timer is queued; partner: the load in set_timer.

    def announce(self, handle: Handle) -> int:
        """Any thread."""
        self.events.push(handle)
        return wake(self.shared, self)

    def begin_turn(self) -> int:
        """Return the number of callbacks in it."""
        if peek(self.timers):
            self.timer_loop.fire_timers(self)
        for _ in range(load(self.events.size)):
            self.push(self.events.pop())
        return load(self.size)

    def set_timer(self, timer: TimerHandle) -> int:
        if not load(self.timers):
            self.timer_loop = self.loop
        return self.timer_loop.set_timer(timer)


class Registration:
    """A socket's place in a worker's poller. The socket's own lock guards `loop` and `wanted`."""

    if not cython.compiled:
        fd: int
        loop: WorkerLoop
        strand: PolledStrand | None  # Never changes. None stands for the loop's strand.
        # The rest is under the worker loop's lock, as are changes to `wanted`.
        handle: Handle | None
        token: int
        wanted: int
        armed: int  # What the poller has been told.
        pending: int  # Events that the handle has been queued for.

    def want(self, events: int) -> int:
        self.loop.acquire()
        try:
            self.wanted = events
            return self.loop.arm(self, events)
        finally:
            self.loop.release()

    def take_events(self) -> int:
        self.loop.acquire()
        try:
            events, self.pending = self.pending & self.wanted, 0
            self.loop.arm(self, self.wanted)
        finally:
            self.loop.release()
        return events

    def follow_this_thread(self) -> int:
        """Be polled by the worker that is using the socket, so that its data stays on one core."""
        here = this_threads_loop()
        if here is not None and here is not self.loop and here.home is self.loop.home:
            wanted = self.wanted
            self.want(0)
            self.loop = here
            self.want(wanted)
            if self.strand is not None:
                self.strand.loop = here
        return 0

    def close(self) -> Any:
        """Return the handle, so that it is not freed under the lock."""
        self.want(0)
        self.loop.acquire()
        handle, self.handle = self.handle, None
        self.loop.release()
        return handle


class Timers(Access):
    """What a worker's timer is cancelled through."""

    if not cython.compiled:
        owner: WorkerLoop

    def withdraw(self, timer: Entry) -> bool:
        self.owner.acquire()
        was_waiting = timer.place != 0
        try:
            self.wheel.cancel(timer)
        finally:
            self.owner.release()
        if was_waiting:
            fetch_add(cython.cast(PolledStrand, cython.cast(TimerHandle, timer).strand).timers, -1)
        return was_waiting


class WorkerLoop(Reactor):
    """Under its lock, except as noted. Whoever holds that waits for no lock but a queue's."""

    if not cython.compiled:
        home: Home  # This and the next three never change.
        poller: Poller
        bell: Inbox
        timers: Timers
        guard: mutex
        locker: atomic  # With `depth`, lets a finalizer in. Only the holder writes its own id.
        depth: int
        registrations: list[Registration | None]  # By descriptor.
        due_ns: atomic  # No timer is due before this. Read bare, as a hint.
        closed: bool
        registered: int
        deregistered: int
        ready_count: int
        found: int  # This and the next belong to whoever has the worker.
        was_idle: bool

    def __init__(self, home: Home) -> None:
        self.home = home
        mutex_init(self.guard)
        self.registrations = []
        store(self.due_ns, NEVER)
        self.timers = Timers(self.home.loop)
        self.timers.lock = self.home.lock
        self.timers.owner = self
        self.bell = Inbox()
        self.bell.open()
        try:
            self.poller = new_poller(self.bell.listen_fd, batches_reads=False)
        except BaseException:
            self.bell.close()
            raise

    def acquire(self) -> None:
        if peek(self.locker) != thread_id():
            mutex_lock(self.guard)
            publish(self.locker, thread_id())
        self.depth += 1

    def release(self) -> None:
        self.depth -= 1
        if not self.depth:
            publish(self.locker, 0)
            mutex_unlock(self.guard)

    def arm(self, registration: Registration, events: int) -> int:
        before, fd = registration.armed, registration.fd
        if events == before or self.closed:
            return 0
        if not before:
            while list_size(self.registrations) <= fd:
                list_push(self.registrations, None)
            registration.token = (self.registered + 1) << 32 | fd
        result = self.poller.update(fd, before, events, registration.token)
        if result < 0 and events:  # Failing to unwatch a closed descriptor is no error.
            raise os_error(result)
        registration.armed = events
        self.registered += not before
        self.deregistered += not events
        list_swap(self.registrations, fd, registration if events else None)
        if not self.poller.sees_changes_while_waiting:
            self.bell.wake()
        return 0

    def set_timer(self, timer: TimerHandle) -> int:
        timer.access = self.timers
        timer.flags |= IN_STRAND
        due_ns = nanoseconds(timer._when)
        fetch_add(cython.cast(PolledStrand, timer.strand).timers, 1)
        self.acquire()
        try:
            self.timers.wheel.insert(timer, timer._when)
            if due_ns < cython.cast(cython.longlong, peek(self.due_ns)):
                publish(self.due_ns, due_ns)
                self.bell.wake()
        finally:
            self.release()
        return 0

    def has_due_timers(self) -> bool:
        due_ns: int = cython.cast(cython.longlong, peek(self.due_ns))
        return due_ns != NEVER and due_ns <= monotonic_ns()

    def fire_timers(self, running: PolledStrand | None) -> int:
        """Any thread."""
        if not self.has_due_timers():
            return 0
        fired = []
        self.acquire()
        try:
            now = monotonic_ns() / 1e9 + 1e-9
            while (timer := self.timers.wheel.pop_due(now)) is not None:
                strand: PolledStrand = cython.cast(TimerHandle, timer).strand
                strand.events.push(cython.cast(Handle, timer))
                fetch_add(strand.timers, -1)
                fired.append((strand, timer))
            publish(self.due_ns, nanoseconds(self.timers.wheel.next_deadline(SCAN_LIMIT)))
        finally:
            self.release()
        for strand, _ in fired:
            if strand is not running:
                wake(strand.shared, strand)
        return 0

    def wait(self, parker: Parker | None) -> bool:
        self.was_idle = parker is not None
        self.found = timeout_ms = 0
        self.acquire()
        try:
            if parker is None and self.registered == self.deregistered:
                return self.has_due_timers()
            self.poller.prepare()
            if parker is not None and parker.begin_polling(self.bell.bell_fd):
                timeout_ms = self.sleep_ms()
                store(self.bell.sleeping, 1)
        finally:
            self.release()
        with cython.nogil:
            result = self.poller.wait(timeout_ms)
        if parker is not None:
            publish(self.bell.sleeping, 0)
            parker.end_polling()
        if result < 0 and result != -EINTR:
            raise os_error(result)
        self.found = max(result, 0)
        return self.found != 0 or self.has_due_timers()

    def sleep_ms(self) -> int:
        due_ns: int = cython.cast(cython.longlong, peek(self.due_ns))
        if due_ns == NEVER:
            return -1
        seconds = min((due_ns - monotonic_ns()) / 1e9, MAX_SLEEP_SECONDS)
        return cython.cast(cython.int, seconds * 1000 + 0.999999) if seconds > 0 else 0

    def dispatch(self) -> int:
        found, self.found = self.found, 0
        for_the_loop = []
        for index in range(found):
            self.acquire()
            try:
                registration = self.note_event(index)
                handle = None if registration is None else registration.handle
            finally:
                self.release()
            if registration is None or handle is None:
                continue
            if registration.strand is None:
                for_the_loop.append(handle)
            else:
                registration.strand.announce(handle)
        self.fire_timers(None)
        if for_the_loop:
            cython.cast(Router, self.home.router).run_events(for_the_loop)
        return 0

    def note_event(self, index: int) -> Registration | None:
        """Return the registration if its handle must be queued."""
        mask = self.poller.mask(index)
        token = self.poller.token(index)
        fd = cython.cast(cython.uint, token)  # The low half.
        if not mask or fd >= list_size(self.registrations):
            return None
        registration: Registration | None = list_get(self.registrations, fd)
        if registration is None or registration.token != token:
            return None
        was_pending = registration.pending
        registration.pending |= mask
        if not was_pending:
            self.ready_count += 1
            return registration
        if self.was_idle:
            self.arm(registration, 0)  # Its strand is held up, and this worker could never sleep.
        return None

    def after_fork(self) -> None:
        """A child that kept the parent's poller would unwatch the parent's sockets as it left."""
        mutex_init(self.guard)
        store(self.locker, 0)
        self.depth = 0
        self.bell.after_fork()
        self.close_descriptors()

    def close_descriptors(self) -> None:
        self.acquire()
        self.closed = True
        self.release()
        self.poller.close()
        self.bell.close()

    def close(self) -> None:
        """Once no thread has the worker."""
        self.close_descriptors()
        self.acquire()
        try:
            dropped = self.registrations, self.timers.wheel.clear()
            self.registrations = []
        finally:
            self.release()
        del dropped


def nanoseconds(seconds: float) -> int:
    """Rounded down. NaN is due at once, as in asyncio."""
    if not seconds > 0:
        return 0
    return cython.cast(cython.longlong, seconds * 1e9) if seconds < 9e9 else NEVER


def this_threads_loop() -> WorkerLoop | None:
    thread: WorkerThread | None = current_thread()
    if thread is None or thread.worker is None:
        return None
    return cython.cast(WorkerLoop, thread.worker.reactor)  # type: ignore[no-any-return]
