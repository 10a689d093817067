"""A connected stream socket: reading, and buffered writing. Under the same lock as a Channel."""

from __future__ import annotations

import contextvars
import socket
from asyncio import BufferedProtocol
from asyncio.log import logger

import cython

from wsloop._io.stock import reader_buffer

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import GUARDS_ITSELF, IN_STRAND, Handle
    from wsloop._cpython.objects import list_get, list_push, list_size, list_swap
    from wsloop._guard.connections import current_holder
    from wsloop._io.channel import Channel
    from wsloop._io.cork import WritePattern
    from wsloop._io.pollers import os_error
    from wsloop._io.ring import SLOTS, Ring, Uring
    from wsloop._io.served import Served
    from wsloop._io.sockets import (
        fileno,
        receive_appending,
        receive_bytes,
        receive_into,
        send_buffer,
        send_list,
        try_again,
    )
    from wsloop._io.worker_loop import PolledStrand, Registration, WorkerLoop, this_threads_loop
    from wsloop._native.io import READABLE, WRITABLE

LARGE_READ = 16 * 1024  # From here, saving a copy is worth guessing the next read's size.


def frozen(data: Any, start: int) -> Any:
    """The bytes from `start` on, in a form that stays as it is if the caller reuses its buffer."""
    if type(data) is bytes and not start:
        return data
    view = memoryview(data)
    if not (view.c_contiguous and view.nbytes):
        return view.tobytes()[start:]
    view = view.cast("B")[start:]
    return view if type(view.obj) is bytes else view.tobytes()


class Layer:
    """A BufferedProtocol of wsloop's own, which is quicker to hand bytes to."""

    def receive(self, data: Any) -> int:
        raise NotImplementedError

    def attach(self, channel: Channel) -> int:
        """The connection's lock is this layer's too, and the protocol above decides on its own."""
        raise NotImplementedError


class Stream(Channel):
    if not cython.compiled:
        layered: bool
        lends_buffer: bool
        expected: int  # The size of the last read if it was large, else 0.
        chunks: list[Any] | None  # Frozen, and waiting to be sent from item `first`, byte `skip`.
        first: int
        skip: int
        pattern: WritePattern | None  # Only for TCP, in a loop that has a cork.
        wrote_eof: bool
        empty_waiter: Any
        ring: Ring | None
        ahead: Any  # None, or the outcome of a read made for this stream by another.
        found_by: int  # The last of the ring's searches to include this stream.

    def start(self, waiter: object) -> None:
        if self.served is None and isinstance(self.driver.poller, Uring):
            self.ring = cython.cast(Uring, self.driver.poller).ring
        Channel.start(self, waiter)

    def set_protocol(self, protocol: object) -> None:
        self.layered = isinstance(protocol, Layer)
        self.lends_buffer = not self.layered and isinstance(protocol, BufferedProtocol)
        if self.served is not None and self.layered:
            cython.cast(Layer, protocol).attach(self)
        elif self.served is not None and protocol is not None:
            self.served.set_protocol(protocol)
        Channel.set_protocol(self, protocol)

    def serve(self, strand: PolledStrand, served: Served, context: object) -> None:
        """Before it starts: make it part of a connection's strand."""
        self.served = served
        self.context = context
        self.enrol(strand.loop, strand, context)

    def enrol(self, loop: WorkerLoop, strand: PolledStrand | None, context: object) -> int:
        registration: Registration = Registration.__new__(Registration)
        registration.fd = self.fd
        registration.loop = loop
        registration.strand = strand
        registration.handle = handle = self.home.new_handle(ON_EVENTS, (self,), context)
        handle.flags = 0 if strand is None else IN_STRAND | GUARDS_ITSELF
        self.registration = registration
        return 0

    def follow_writer(self) -> int:
        """For a client, in service mode: the worker that sends a query will read the answer."""
        holder = current_holder()
        if holder is None or holder.strand is None or self.closing:
            return 0
        if self.registration is not None:
            return self.registration.follow_this_thread()
        loop, watch = this_threads_loop(), self.driver.find(self.fd)
        if loop is None or loop.home is not self.home or watch is None or watch.reader is None:
            return 0
        if watch.mask == READABLE and self.ahead is None and self.empty_waiter is None:
            context = watch.reader.context or contextvars.Context()
            self.unwatch(READABLE)
            self.ring = None
            self.enrol(loop, None, context)
            self.watch(READABLE, None)
        return 0

    def on_events(self) -> None:
        """The callback of a stream that a worker polls."""
        registration: Registration = cython.cast(Registration, self.registration)
        served = self.served
        if served is not None:
            served.enter(True)
        try:
            events = registration.take_events()
            if served is not None and events & READABLE:
                served.join_if_shared()
                events &= registration.wanted
            if served is not None and not self.lost:
                registration.follow_this_thread()
            if events & READABLE:
                self.read_ready()
            if events & registration.wanted & WRITABLE:
                self.write_ready()
        finally:
            if served is not None:
                served.leave()

    def spare_buffer(self) -> Any:
        if self.served is None:
            return self.driver.read_buffer
        holder = self.served.required_holder()
        if holder.read_buffer is None:
            holder.read_buffer = bytearray(len(self.driver.read_buffer))
        return holder.read_buffer

    def swap_protocol(self, protocol: object) -> None:
        """asyncio goes on reading the way it did, so a proxy need not be a BufferedProtocol."""
        was_buffered = self.layered or self.lends_buffer
        self.set_protocol(protocol)
        if was_buffered and not self.layered and hasattr(protocol, "get_buffer"):
            self.lends_buffer = True

    def read_ready(self) -> None:
        served = self.served
        if self.lost:
            return
        if served is not None and served.will_close and served.waiting:
            self.unwatch(READABLE)  # Nothing may arrive after a close, though it waits its turn.
            served.perform(self.queue_reading, (), True)
            return
        size = cython.declare(cython.Py_ssize_t, 0)
        protocol, layered, lends_buffer = self.protocol, self.layered, self.lends_buffer
        is_served = served is not None
        failure = "Fatal read error on socket transport"
        try:
            if lends_buffer:
                failure = "Fatal error: protocol.get_buffer() call failed."
                data = (
                    self.call_protocol("get_buffer", (-1,))
                    if is_served
                    else protocol.get_buffer(-1)
                )
                if not len(data):
                    raise RuntimeError("get_buffer() returned an empty buffer")
                failure = "Fatal read error on socket transport"
                size = self.read_into(data)
                protocol = self.protocol
            else:
                data = self.read(cython.address(size))
            if size < 0:
                if not try_again(size):
                    raise os_error(size)
            elif size == 0:
                failure = "Fatal error: protocol.eof_received() call failed."
                self.read_eof()
            elif lends_buffer:
                failure = "Fatal error: protocol.buffer_updated() call failed."
                if is_served:
                    self.call_protocol("buffer_updated", (size,))
                else:
                    protocol.buffer_updated(size)
            elif layered:
                failure = "Fatal error: protocol.buffer_updated() call failed."
                cython.cast(Layer, protocol).receive(data)
            else:
                failure = "Fatal error: protocol.data_received() call failed."
                if is_served:
                    self.call_protocol("data_received", (data,))
                else:
                    protocol.data_received(data)
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self.fail(error, failure)

    def read(self, size: Any) -> Any:
        """Return what the protocol is to be given, and set size[0] to the system call's result.

        A large read for a StreamReader goes straight into its buffer. The last byte is held
        back for `data_received`, so asyncio's own code wakes the reader and limits its buffer.
        """
        if self.ring is not None and self.ahead is None and not self.expected:
            self.read_with_others(self.ring)
        if self.ahead is not None:
            data, self.ahead = self.ahead, None
            size[0] = len(data) if type(data) is bytes else data
            self.expected = size[0] if size[0] >= LARGE_READ else 0
            return data
        spare = self.spare_buffer()
        target = reader_buffer(self.protocol) if self.expected and self.served is None else None
        if target is None:
            data = receive_bytes(fileno(self.sock), spare, self.expected, size)
        else:
            data = receive_appending(fileno(self.sock), target, spare, self.expected, size)
        self.expected = size[0] if size[0] >= LARGE_READ else 0
        return data

    def read_into(self, buffer: Any) -> int:
        if self.ahead is None:
            return receive_into(fileno(self.sock), buffer)
        data, self.ahead = self.ahead, None
        if type(data) is not bytes:
            return int(data)
        view = memoryview(buffer).cast("B")
        size = min(len(data), len(view))
        view[:size] = data[:size]
        if size < len(data):
            self.ahead = data[size:]
            self.soon(self.deliver_ahead, ())
        return size

    def read_with_others(self, ring: Ring) -> int:
        """Also read for the streams whose callbacks are next in this turn, in one system call.

        Only protocol callbacks can come between such a read and its delivery. If one of them
        pauses the stream, the bytes wait in `ahead` until it resumes.
        """
        streams = [self]
        # After an interrupted turn, a callback may be queued twice. One read is all it can keep.
        ring.searches += 1
        self.found_by = ring.searches
        for index in range(min(self.home.remaining, self.home.ready.size, SLOTS - 1)):
            handle: Handle = self.home.ready.item(index)
            if handle.callback is not READ_READY or type(handle.first) is not Stream:
                break
            stream: Stream = handle.first
            is_free = stream.ahead is None and stream.found_by != ring.searches
            if is_free and not (stream.lends_buffer or stream.expected):
                stream.found_by = ring.searches
                streams.append(stream)
        if len(streams) > 1 and ring.usable:
            for stream in streams:
                ring.add(fileno(stream.sock))
            ring.run()
            for index in range(len(streams)):
                stream = list_get(streams, index)
                stream.ahead = ring.outcome(index)
        return 0

    def start_reading(self) -> None:
        Channel.start_reading(self)
        if self.ahead is not None:
            self.soon(self.deliver_ahead, ())  # The poller cannot know of these bytes.

    def queue_reading(self) -> None:
        """For TLS, which reads on until the peer has answered its close."""
        self.soon(self.start_reading, ())

    def deliver_ahead(self) -> None:
        if self.ahead is not None and not (self.closing or self.reading_paused):
            self.read_ready()

    def read_eof(self) -> int:
        served = self.served
        if served is not None and self.layered and served.waiting:
            self.unwatch(READABLE)  # TLS would drop those writes, so the news follows them.
            served.perform(self.queue_eof, (), True)
        else:
            self.deliver_eof()
        return 0

    def queue_eof(self) -> None:
        self.soon(self.deliver_eof_late, ())

    def deliver_eof_late(self) -> None:
        if not self.closing:
            self.deliver_eof()

    def deliver_eof(self) -> None:
        if self.home.debug:
            logger.debug("%r received EOF", self.transport)
        if self.call_protocol("eof_received", ()):
            self.unwatch(READABLE)
        elif self.served is None:
            self.close()
        else:
            self.unwatch(READABLE)
            self.transport.close()  # It may have to wait behind writes.

    def use_as_tcp(self) -> int:
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.driver.cork is not None and self.served is None:
            self.pattern = WritePattern(self.sock)
        return 0

    def send(self, data: Any, size: Any) -> int:
        if self.pattern is None or self.driver.cork is None:
            return send_buffer(fileno(self.sock), data, size)
        if self.driver.service is not None:
            return self.driver.cork.send_query(self.sock, data, size)
        return self.driver.cork.send(self.pattern, data, size)

    def accepts_writes(self, method: str, has_data: bool) -> bool:
        if self.wrote_eof:
            raise RuntimeError(f"Cannot call {method}() after write_eof()")
        if self.empty_waiter is not None:
            raise RuntimeError(f"unable to {method}; sendfile is in progress")
        if has_data and self.lost:
            self.count_lost_write()
            return False
        return has_data

    def write(self, data: Any) -> None:
        if not self.accepts_writes("write", bool(data)):
            return
        if self.driver.service is not None and self.served is None:
            self.follow_writer()
        sent = size = 0
        if not self.unsent:
            try:
                sent = self.send(data, cython.address(size))
                if sent == size:
                    return
                if sent < 0 and not try_again(sent):
                    raise os_error(sent)
            except (OSError, BufferError) as error:
                self.fail(error, "Fatal write error on socket transport")
                return
            sent = max(sent, 0)
        if type(data) is not bytes:
            data, sent = frozen(data, sent), 0
            if not data:
                return  # Another thread has just shortened it.
        if not self.unsent:
            self.watch(WRITABLE, Stream.write_ready)
        self.enqueue(data, sent)
        self.pause_protocol_if_full()

    def writelines(self, chunks: list[Any]) -> None:
        """The chunks are frozen, and none is empty."""
        if not self.accepts_writes("writelines", bool(chunks)):
            return
        if self.driver.service is not None and self.served is None:
            self.follow_writer()
        was_idle = not self.unsent
        for chunk in chunks:
            self.enqueue(chunk, 0)
        if was_idle:
            if not self.flush() or not self.unsent:
                return
            self.watch(WRITABLE, Stream.write_ready)
        self.pause_protocol_if_full()

    def enqueue(self, chunk: Any, skip: int) -> int:
        """`skip` is 0 unless the buffer is empty."""
        if self.chunks is None:
            self.chunks = []
            self.skip = skip
        list_push(self.chunks, chunk)
        self.unsent += len(chunk) - skip
        return 0

    def discard_unsent(self) -> int:
        self.first = self.skip = self.unsent = 0
        self.chunks = None
        return 0

    def flush(self) -> bool:
        """Send what the socket will take. Return False if the connection failed."""
        chunks = self.chunks
        if chunks is None:
            return True
        sent = send_list(fileno(self.sock), chunks, self.first, self.skip)
        if sent < 0:
            if try_again(sent):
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
        owes_eof = self.wrote_eof  # A later `write_eof` finds the buffer empty, and sends its own.
        self.resume_protocol_if_drained()
        if self.empty_waiter is not None:
            self.home.join()  # Before the checks: during the wait, others may write or close.
        if self.unsent or self.lost:
            return
        self.unwatch(WRITABLE)
        self.settle_empty_waiter(None)
        if self.closing:
            self.connection_lost(None)
        elif owes_eof:
            self.sock.shutdown(socket.SHUT_WR)

    def wait_until_empty(self, waiter: Any) -> None:
        """This may have waited behind writes, so the waiter carries any refusal."""
        if waiter.cancelled():
            return
        if self.empty_waiter is not None:
            waiter.set_exception(RuntimeError("Empty waiter is already set"))
        elif self.lost:
            waiter.set_exception(ConnectionError("Connection is closed by peer"))
        else:
            self.empty_waiter = waiter
            if not self.unsent:
                waiter.set_result(None)

    def forget_empty_waiter(self) -> None:
        self.empty_waiter = None

    def write_eof(self) -> None:
        if not (self.closing or self.wrote_eof):
            self.wrote_eof = True
            if not self.unsent:
                self.sock.shutdown(socket.SHUT_WR)

    def settle_empty_waiter(self, error: BaseException | None) -> None:
        if self.empty_waiter is None:
            return
        self.home.join()
        if self.empty_waiter is None or self.empty_waiter.done():
            return
        if error is None:
            self.empty_waiter.set_result(None)
        else:
            self.empty_waiter.set_exception(error)

    def connection_lost(self, error: BaseException | None) -> None:
        try:
            Channel.connection_lost(self, error)
        finally:
            self.settle_empty_waiter(ConnectionError("Connection is closed by peer"))


READ_READY = Stream.read_ready
ON_EVENTS = Stream.on_events
