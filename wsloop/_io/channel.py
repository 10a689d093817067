"""What stream and datagram sockets share: starting, flow control, failing and closing.

The order of events is asyncio's. Everything here runs under the loop lock; `transport` is the
public face that sees to that.
"""

from __future__ import annotations

from asyncio import constants
from asyncio.log import logger

import cython

from wsloop import _compat

if not cython.compiled:
    from typing import Any

    from wsloop._home.home import Home
    from wsloop._io.driver import Driver
    from wsloop._native.io import READABLE, WRITABLE


class Channel:
    """A subclass adds `read_ready`, and a write buffer whose size it keeps in `unsent`."""

    if not cython.compiled:
        home: Home
        driver: Driver
        transport: Any
        sock: Any
        fd: int
        protocol: Any
        server: Any
        context: Any
        unsent: int
        high_water: int
        low_water: int
        protocol_paused: bool
        reading_paused: bool
        closing: bool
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
        return self.home.schedule(self.home.new_handle(callback, args, self.context))

    def watch(self, event: int, method: object) -> int:
        """The method is unbound: an idle connection need not hold a bound one."""
        handle = self.home.prepare(self.home.blank_handle(), method, (self,), self.context)
        return self.driver.add(self.fd, event, handle)

    def start(self, waiter: object) -> None:
        self.soon(self.protocol.connection_made, (self.transport,))
        self.soon(self.start_reading, ())
        if waiter is not None:
            self.soon(_compat.set_result_unless_cancelled, (waiter, None))

    def set_protocol(self, protocol: object) -> None:
        self.protocol = protocol
        if self.transport is not None:
            self.transport._protocol = protocol

    # Reading

    def read_ready(self) -> None:
        raise NotImplementedError

    def start_reading(self) -> None:
        if not (self.closing or self.reading_paused):
            self.watch(READABLE, type(self).read_ready)

    def pause_reading(self) -> None:
        if not (self.closing or self.reading_paused):
            self.reading_paused = True
            self.driver.remove(self.fd, READABLE)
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

    def pause_protocol_if_full(self) -> int:
        if self.unsent > self.high_water and not self.protocol_paused:
            self.protocol_paused = True
            self.tell_protocol("pause_writing")
        return 0

    def resume_protocol_if_drained(self) -> int:
        if self.protocol_paused and self.unsent <= self.low_water:
            self.protocol_paused = False
            self.tell_protocol("resume_writing")
        return 0

    def tell_protocol(self, method: str) -> None:
        try:
            getattr(self.protocol, method)()
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self.report(error, f"protocol.{method}() failed")

    # Failing and closing

    def report(self, error: BaseException, message: str) -> None:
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
            self.driver.remove(self.fd, READABLE)
        else:
            self.abort(None)

    def abort(self, error: BaseException | None) -> None:
        if self.lost:
            return
        self.closing = True
        self.lost = 1
        self.discard_unsent()
        self.driver.remove(self.fd, WRITABLE)
        self.driver.remove(self.fd, READABLE)
        self.soon(self.connection_lost, (error,))

    def connection_lost(self, error: BaseException | None) -> None:
        self.lost = max(self.lost, 1)
        try:
            self.protocol.connection_lost(error)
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
            sock.close()
        finally:
            if server is not None:
                _compat.tell_server(server._detach, transport)
