"""What stream and datagram sockets share: starting, flow control, failing and closing.

The order of events is asyncio's. Everything here runs under the loop lock, or under its
connection's if it is `served`; `transport` is the public face that sees to that.
"""

from __future__ import annotations

from asyncio import constants
from asyncio.log import logger

import cython

from wsloop._cpython import compat

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import GUARDS_ITSELF, IN_STRAND
    from wsloop._core.home import Home
    from wsloop._io.driver import Driver
    from wsloop._io.served import NO_LOCK, Served
    from wsloop._io.worker_loop import Registration
    from wsloop._native.io import READABLE, WRITABLE


class Channel:
    """A subclass adds `read_ready`, and a write buffer whose size it keeps in `unsent`."""

    if not cython.compiled:
        home: Home
        driver: Driver
        served: Served | None  # Set before it starts, if at all.
        registration: Registration | None  # If a worker polls it, in place of the driver.
        transport: Any
        sock: Any
        fd: int
        protocol: Any
        server: Any
        context: Any
        unsent: int
        postponed: int  # Under `served`'s lock: bytes that wait behind another step's writes.
        high_water: int
        low_water: int
        protocol_paused: bool
        reading_paused: bool
        closing: bool  # It only ever turns on, and `is_closing` reads it from any thread.
        in_strand: bool  # Its callbacks hold the loop lock, but run in its context's strand.
        lost: int  # 0 while connected; then it counts the writes that came too late.

    def __init__(
        self, driver: Driver, transport: object, sock: Any, server: object, context: object
    ) -> None:
        self.driver = driver
        self.home = self.driver.home
        self.transport = transport
        self.sock = sock
        self.fd = sock.fileno()
        self.server = server
        self.context = context
        self.high_water = 64 * 1024
        self.low_water = 16 * 1024

    def soon(self, callback: object, args: tuple[object, ...]) -> int:
        if self.home.closed:
            raise RuntimeError("Event loop is closed")
        if self.in_strand:
            self.driver.service.call_in(self.context, callback, args)
            return 0
        if self.served is None or self.registration is None or self.registration.strand is None:
            return self.home.enqueue(self.home.new_handle(callback, args, self.context))
        handle = self.home.new_handle(self.call_locked, (callback, args), self.context)
        handle.flags = IN_STRAND | GUARDS_ITSELF
        if self.served.is_own_strand():
            return self.registration.strand.push(handle)
        return self.registration.strand.submit(handle)

    def call_locked(self, callback: Any, args: tuple[object, ...]) -> None:
        cython.cast(Served, self.served).perform(callback, args, False)

    def call_protocol(self, method: str, args: tuple[object, ...]) -> Any:
        served = self.served
        if served is None:
            return getattr(self.protocol, method)(*args)
        served.join_if_shared()
        protocol = self.protocol  # After that wait, but still under the transport's lock.
        served.before_protocol()
        try:
            return getattr(protocol, method)(*args)
        finally:
            served.leave()

    def unwatch(self, event: int) -> int:
        if self.registration is None:
            return self.driver.remove(self.fd, event)
        return self.registration.want(self.registration.wanted & ~event)

    def watch(self, event: int, method: object) -> int:
        """The method is unbound: an idle connection need not hold a bound one."""
        if self.registration is not None:
            return self.registration.want(self.registration.wanted | event)
        handle = self.home.prepare(self.home.blank_handle(), method, (self,), self.context)
        handle.flags = IN_STRAND if self.in_strand else 0
        return self.driver.add(self.fd, event, handle)

    def place(self, context: object, in_strand: bool) -> None:
        """In service mode, before it starts."""
        self.context = context
        self.in_strand = in_strand

    def start(self, waiter: object) -> None:
        if self.served is None:
            self.soon(self.protocol.connection_made, (self.transport,))
        else:
            self.soon(self.call_protocol, ("connection_made", (self.transport,)))
        self.soon(self.start_reading, ())
        if waiter is not None:
            self.soon(compat.set_result_unless_cancelled, (waiter, None))

    def set_protocol(self, protocol: object) -> None:
        self.protocol = protocol
        if self.transport is not None:
            self.transport._own_protocol = protocol

    def swap_protocol(self, protocol: object) -> None:
        """For an assignment to the transport's `_protocol`."""
        self.set_protocol(protocol)

    # Reading

    def read_ready(self) -> None:
        raise NotImplementedError

    def start_reading(self) -> None:
        if not (self.closing or self.reading_paused):
            self.watch(READABLE, type(self).read_ready)

    def pause_reading(self) -> None:
        if not (self.closing or self.reading_paused):
            self.reading_paused = True
            self.unwatch(READABLE)
            if self.home.debug:
                logger.debug("%r pauses reading", self.transport)

    def resume_reading(self) -> None:
        if self.reading_paused and not self.closing:
            self.reading_paused = False
            self.start_reading()
            if self.home.debug:
                logger.debug("%r resumes reading", self.transport)

    # Writing

    def count_lost_write(self) -> int:
        if self.lost >= constants.LOG_THRESHOLD_FOR_CONNLOST_WRITES:
            logger.warning("socket.send() raised exception.")
        else:
            self.lost += 1
        return 0

    def has_unsent(self) -> bool:
        return self.unsent != 0

    def discard_unsent(self) -> int:
        raise NotImplementedError

    def set_limits(self, high: int, low: int) -> None:
        self.high_water = high
        self.low_water = low
        self.pause_protocol_if_full()

    def must_pause(self) -> bool:
        is_full = self.unsent + self.postponed > self.high_water
        return is_full and not (self.protocol_paused or self.lost)

    def must_resume(self) -> bool:
        return self.protocol_paused and self.unsent + self.postponed <= self.low_water

    def pause_protocol_if_full(self) -> int:
        if self.served is not None and self.must_pause():
            self.served.join_if_shared()
            if self.served.must_defer():
                return self.soon(self.pause_protocol_late, ())
        if self.must_pause():
            self.protocol_paused = True
            self.tell_protocol("pause_writing")
        return 0

    def resume_protocol_if_drained(self) -> int:
        """Only ever in the connection's own strand."""
        if self.served is not None and self.served.protocol_lock != NO_LOCK and self.must_resume():
            self.home.join()  # Else it would wait in the middle of waking its list of writers.
        if self.must_resume():
            self.protocol_paused = False
            self.tell_protocol("resume_writing")
        return 0

    def count_postponed(self, change: int) -> None:
        self.postponed += change
        if change > 0:
            self.pause_protocol_if_full()
        elif self.protocol_paused and not self.postponed:
            self.soon(self.resume_protocol_late, ())  # They may all go out with no event to follow.

    def pause_protocol_late(self) -> None:
        self.pause_protocol_if_full()

    def resume_protocol_late(self) -> None:
        if not self.lost:
            self.resume_protocol_if_drained()

    def tell_protocol(self, method: str) -> None:
        try:
            self.call_protocol(method, ())
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self.report(error, f"protocol.{method}() failed")

    # Failing and closing

    def report(self, error: BaseException, message: str) -> None:
        self.home.join()
        self.home.loop.call_exception_handler(
            {
                "message": message,
                "exception": error,
                "transport": self.transport,
                "protocol": self.protocol,
            }
        )

    def fail(self, error: BaseException, message: str) -> None:
        if not isinstance(error, OSError):
            self.report(error, message)
        elif self.home.debug:
            logger.debug("%r: %s", self.transport, message, exc_info=error)
        self.abort(error)

    def close(self) -> None:
        if self.closing:
            return
        if self.has_unsent():
            self.closing = True
            self.unwatch(READABLE)
        else:
            self.abort(None)

    def abort(self, error: BaseException | None) -> None:
        if self.lost:
            return
        self.closing = True
        self.lost = 1
        self.discard_unsent()
        self.unwatch(WRITABLE)
        self.unwatch(READABLE)
        self.soon(self.connection_lost, (error,))

    def connection_lost(self, error: BaseException | None) -> None:
        self.lost = max(self.lost, 1)
        try:
            self.call_protocol("connection_lost", (error,))
        finally:
            self.set_protocol(None)
            self.release()

    def release(self) -> None:
        sock, server, transport = self.sock, self.server, self.transport
        if sock is None:
            return
        self.closing = True
        self.lost = max(self.lost, 1)
        self.sock = self.server = self.transport = transport._sock = None
        try:
            if self.registration is not None:
                self.registration.close()
            sock.close()
        finally:
            if server is not None:
                self.home.join()
                compat.tell_server(server._detach, transport)
