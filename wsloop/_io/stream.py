"""A connected stream socket: reading, buffered writing, flow control and closing.

The order of events is asyncio's. Everything here runs under the loop lock; `transport` is the
public face that sees to that.
"""

from __future__ import annotations

import asyncio
import socket
from asyncio import constants
from asyncio.log import logger

import cython

from wsloop import _compat

if not cython.compiled:
    from typing import Any

    from wsloop._home.home import Home
    from wsloop._io.driver import Driver
    from wsloop._io.pollers import os_error
    from wsloop._native.io import (
        READABLE,
        WRITABLE,
        copy_prefix,
        receive_into,
        send,
        send_chunks,
        socket_fd,
        would_block,
    )
    from wsloop._native.objects import list_get, list_push, list_size, list_swap


def frozen(data: Any, start: int) -> bytes:
    """A copy, so that the caller may reuse its buffer at once."""
    return bytes(memoryview(data).cast("B")[start:]) if start else bytes(memoryview(data))


class Stream:
    if not cython.compiled:
        home: Home
        driver: Driver
        transport: Any
        sock: Any
        fd: int
        protocol: Any
        buffered_protocol: bool
        server: Any
        context: Any
        chunks: list[bytes] | None  # Waiting to be sent, from item `first`, byte `skip`.
        first: int
        skip: int
        unsent: int
        high_water: int
        low_water: int
        protocol_paused: bool
        reading_paused: bool
        closing: bool
        wrote_eof: bool
        lost: int  # 0 while connected; then it counts the writes that came too late.
        empty_waiter: Any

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

    def watch(self, event: int, callback: object) -> int:
        return self.driver.add(self.fd, event, self.home.new_handle(callback, (), self.context))

    def start(self, waiter: object) -> None:
        self.soon(self.protocol.connection_made, (self.transport,))
        self.soon(self.start_reading, ())
        if waiter is not None:
            self.soon(_compat.set_result_unless_cancelled, (waiter, None))

    def set_protocol(self, protocol: object) -> None:
        self.buffered_protocol = isinstance(protocol, asyncio.BufferedProtocol)
        self.protocol = protocol

    def start_reading(self) -> None:
        if not (self.closing or self.reading_paused):
            self.watch(READABLE, self.read_ready)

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

    def read_ready(self) -> None:
        if self.lost:
            return
        failure = "Fatal error: protocol.get_buffer() call failed."
        try:
            buffer = self.driver.read_buffer
            buffered = self.buffered_protocol
            if buffered:
                buffer = self.protocol.get_buffer(-1)
                if not len(buffer):
                    raise RuntimeError("get_buffer() returned an empty buffer")
            failure = "Fatal read error on socket transport"
            size = receive_into(socket_fd(self.sock), buffer, 1 << 30)
            if size < 0:
                if not would_block(size):
                    raise os_error(size)
            elif size == 0:
                failure = "Fatal error: protocol.eof_received() call failed."
                self.read_eof()
            elif buffered:
                failure = "Fatal error: protocol.buffer_updated() call failed."
                self.protocol.buffer_updated(size)
            else:
                failure = "Fatal error: protocol.data_received() call failed."
                self.protocol.data_received(copy_prefix(buffer, size))
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self.fail(error, failure)

    def read_eof(self) -> int:
        if self.home.debug:
            logger.debug("%r received EOF", self.transport)
        if self.protocol.eof_received():
            self.driver.remove(self.fd, READABLE)
        else:
            self.close()
        return 0

    def accepts_writes(self, method: str, has_data: bool) -> bool:
        if self.wrote_eof:
            raise RuntimeError(f"Cannot call {method}() after write_eof()")
        if self.empty_waiter is not None:
            raise RuntimeError(f"unable to {method}; sendfile is in progress")
        if has_data and self.lost:
            if self.lost >= constants.LOG_THRESHOLD_FOR_CONNLOST_WRITES:
                logger.warning("socket.send() raised exception.")
            self.lost += 1
            return False
        return has_data

    def write(self, data: Any) -> None:
        if not self.accepts_writes("write", bool(data)):
            return
        sent = size = 0
        if not self.unsent:
            try:
                sent = send(socket_fd(self.sock), data, cython.address(size))
                if sent == size:
                    return
                if sent < 0 and not would_block(sent):
                    raise os_error(sent)
            except (OSError, BufferError) as error:
                self.fail(error, "Fatal write error on socket transport")
                return
            sent = max(sent, 0)
            self.watch(WRITABLE, self.write_ready)
        if type(data) is bytes:
            self.enqueue(data, sent)
        else:
            self.enqueue(frozen(data, sent), 0)
        self.pause_protocol_if_full()

    def writelines(self, chunks: list[bytes]) -> None:
        if not self.accepts_writes("writelines", bool(chunks)):
            return
        was_idle = not self.unsent
        for chunk in chunks:
            self.enqueue(chunk, 0)
        if was_idle:
            if not self.flush() or not self.unsent:
                return
            self.watch(WRITABLE, self.write_ready)
        self.pause_protocol_if_full()

    def enqueue(self, chunk: bytes, skip: int) -> int:
        """`skip` is 0 unless the buffer is empty."""
        if self.chunks is None:
            self.chunks = []
            self.skip = skip
        list_push(self.chunks, chunk)
        self.unsent += len(chunk) - skip
        return 0

    def discard_unsent(self) -> None:
        self.chunks = None
        self.first = self.skip = self.unsent = 0

    def flush(self) -> bool:
        """Send what the socket will take. Return False if the connection failed."""
        chunks = self.chunks
        if chunks is None:
            return True
        sent = send_chunks(socket_fd(self.sock), chunks, self.first, self.skip)
        if sent < 0:
            if would_block(sent):
                return True
            error = os_error(sent)
            self.fail(error, "Fatal write error on socket transport")
            self.settle_empty_waiter(error)
            return False
        self.unsent -= sent
        if not self.unsent:
            self.discard_unsent()
            return True
        self.skip += sent
        while self.skip >= len(list_get(chunks, self.first)):
            self.skip -= len(list_swap(chunks, self.first, b""))
            self.first += 1
        if self.first > list_size(chunks) // 2:
            del chunks[: self.first]
            self.first = 0
        return True

    def write_ready(self) -> None:
        if self.lost or not self.flush():
            return
        if self.protocol_paused and self.unsent <= self.low_water:
            self.protocol_paused = False
            self.tell_protocol("resume_writing")
        if self.unsent or self.lost:
            return
        self.driver.remove(self.fd, WRITABLE)
        self.settle_empty_waiter(None)
        if self.closing:
            self.lost = 1
            self.connection_lost(None)
        elif self.wrote_eof:
            self.sock.shutdown(socket.SHUT_WR)

    def write_eof(self) -> None:
        if not (self.closing or self.wrote_eof):
            self.wrote_eof = True
            if not self.unsent:
                self.sock.shutdown(socket.SHUT_WR)

    def set_limits(self, high: int, low: int) -> None:
        self.high_water = high
        self.low_water = low
        self.pause_protocol_if_full()

    def pause_protocol_if_full(self) -> int:
        if self.unsent > self.high_water and not self.protocol_paused:
            self.protocol_paused = True
            self.tell_protocol("pause_writing")
        return 0

    def tell_protocol(self, method: str) -> None:
        try:
            getattr(self.protocol, method)()
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self.report(error, f"protocol.{method}() failed")

    def settle_empty_waiter(self, error: BaseException | None) -> None:
        if self.empty_waiter is None or self.empty_waiter.done():
            return
        if error is None:
            self.empty_waiter.set_result(None)
        else:
            self.empty_waiter.set_exception(error)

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
        if self.unsent:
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
        try:
            self.protocol.connection_lost(error)
        finally:
            self.protocol = None
            self.release()
            self.settle_empty_waiter(ConnectionError("Connection is closed by peer"))

    def release(self) -> None:
        sock, server, transport = self.sock, self.server, self.transport
        self.closing = True
        self.lost = max(self.lost, 1)
        self.sock = self.server = self.transport = None
        sock.close()
        if server is not None:
            _compat.tell_server(server._detach, transport)
