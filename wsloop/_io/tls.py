"""TLS. Records in and out are compiled; the handshake, shutdown and timeouts are asyncio's.

asyncio's code reaches the fields that both need by their usual names. Its own data path costs
a 256 KB buffer for each connection, an exception for each read, and a copy of the rest of a
write for each record. This one has none of those.
"""

from __future__ import annotations

from asyncio import sslproto

import cython

from wsloop._io.stock import is_stock

if not cython.compiled:
    from collections.abc import Iterable
    from typing import Any

    from wsloop._core.home import Home
    from wsloop._io.channel import Channel
    from wsloop._io.served import Served
    from wsloop._io.stream import Layer, frozen
    from wsloop._native.io import READABLE

_sslproto: Any = sslproto  # Its private names have no type stubs.
SSLProtocol = _sslproto.SSLProtocol
StockTransport = _sslproto._SSLProtocolTransport
WRAPPED = _sslproto.SSLProtocolState.WRAPPED
FLUSHING = _sslproto.SSLProtocolState.FLUSHING
AGAIN: Any = getattr(sslproto, "SSLAgainErrors", ())

# The most that a record holds. A read of this size leaves nothing of it inside OpenSSL, so once
# the incoming buffer is empty there is no need to ask again and be refused.
RECORD_SIZE = 16 * 1024


class Session(Layer):
    """Under the loop lock. No object field here is ever freed while the session lives.

    If it is served, its own strand holds the connection's lock here, and the loop lock in asyncio's
    code. Any other strand takes both, and leaves reading and the user's protocol to that one.
    """

    if not cython.compiled:
        home: Home
        served: Served | None
        channel: Channel  # The one below. Set with `served`.
        direct: bool
        decrypt: Any
        encrypt: Any
        _state: Any
        _incoming: Any
        _outgoing: Any
        _write_backlog: Any
        _write_buffer_size: int
        _app_protocol_is_buffer: bool
        _app_reading_paused: bool
        _app_writing_paused: bool
        _ssl_reading_paused: bool
        _ssl_writing_paused: bool

        def __getattr__(self, name: str) -> Any: ...

    def _bind(self, loop: Any, ssl_object: Any) -> None:
        self.home = loop._home
        ssl = _sslproto.ssl
        # SSLObject's own methods only pass the call on.
        self.direct = is_stock(ssl_object, "read", ssl) and is_stock(ssl_object, "write", ssl)
        engine = ssl_object._sslobj if self.direct else ssl_object
        self.decrypt = engine.read
        self.encrypt = engine.write

    def attach(self, channel: Channel) -> int:
        served: Served = cython.cast(Served, channel.served)
        self.channel = channel
        self.served = self._get_app_transport()._connection = served
        return served.set_protocol(self._app_protocol)

    def call_app(self, method: Any, argument: object) -> Any:
        if self.served is None:
            return method(argument)
        self.served.before_protocol()
        try:
            return method(argument)
        finally:
            self.served.leave()

    def call_asyncio(self, method: Any, args: tuple[object, ...]) -> None:
        """For its methods that call the protocol, whose code may block."""
        if self.served is None or not self.served.is_own_strand():
            method(self, *args)
            return
        self.home.join()
        self.served.before_protocol()
        try:
            method(self, *args)
        finally:
            self.served.leave()

    def call_locked(self, method: Any, args: tuple[object, ...]) -> None:
        self.home.join()
        method(*args)

    def receive(self, data: Any) -> int:
        self._incoming.write(data)
        if self._state is WRAPPED:
            self.read_records()
        else:
            self.buffer_updated(0)
        return 0

    # asyncio's names for two of these methods. Compiled code passes them by, as each call would
    # first look for an override.

    def _do_read(self) -> None:
        if self._state is WRAPPED or self._state is FLUSHING:
            self.read_records()

    def _process_outgoing(self) -> None:
        self.send_records()

    def _on_handshake_complete(self, error: object) -> None:
        self.call_asyncio(SSLProtocol._on_handshake_complete, (error,))

    def _call_eof_received(self) -> None:
        self.call_asyncio(SSLProtocol._call_eof_received, ())

    # Any strand may reach these three of asyncio's, by closing, resuming or writing.

    def _do_flush(self) -> None:
        if self.served is not None and self.served.must_defer():
            # What the peer sends meanwhile must come after the flush, as it does under asyncio.
            self.channel.unwatch(READABLE)
            self.channel.soon(self.carry_on, ())
            self.channel.soon(self.channel.start_reading, ())
        else:
            SSLProtocol._do_flush(self)

    def _resume_reading(self) -> None:
        if self.served is None or self.served.is_own_strand():
            SSLProtocol._resume_reading(self)
        elif self._app_reading_paused:
            self._app_reading_paused = False
            self.channel.soon(self.carry_on, ())

    def _control_app_writing(self) -> None:
        if self.served is not None and self.served.must_defer():
            self.channel.soon(self.control_writing_late, ())
        else:
            self.call_asyncio(SSLProtocol._control_app_writing, ())

    def carry_on(self) -> None:
        cython.cast(Served, self.served).join_if_shared()
        self.receive(b"")

    def control_writing_late(self) -> None:
        if self._transport is not None:
            self._control_app_writing()

    def read_records(self) -> None:
        try:
            if not self._app_reading_paused:
                if (
                    self.read_into_buffer()
                    if self._app_protocol_is_buffer
                    else self.read_as_bytes()
                ):
                    self._call_eof_received()
                    if self.served is None:
                        self._start_shutdown()
                    else:  # It may have to wait behind writes.
                        self.served.perform(self.call_locked, (self._start_shutdown, ()), True)
                if self._write_backlog:
                    self._do_write()
                else:
                    self.send_records()
            if self._ssl_reading_paused or self._incoming.pending >= self._incoming_high_water:
                self._control_ssl_reading()
        except Exception as error:
            self._fatal_error(error, "Fatal error on SSL protocol")

    def read_as_bytes(self) -> bool:
        """Give the protocol all that can be decrypted. Return True if the peer has closed."""
        records = []
        closed = False
        try:
            while record := self.decrypt(RECORD_SIZE):
                records.append(record)
                if self.direct and not self._incoming.pending:
                    break
            else:
                closed = True
        except AGAIN:
            pass
        if records:
            data = records[0] if len(records) == 1 else b"".join(records)
            self.call_app(self._app_protocol.data_received, data)
        return closed

    def read_into_buffer(self) -> bool:
        buffer = self.call_app(self._app_protocol_get_buffer, self._incoming.pending)
        room = len(buffer)
        filled = 0
        count = 1
        try:
            count = self.decrypt(room, buffer)
            filled = count
            while count and filled < room and (not self.direct or self._incoming.pending):
                count = self.decrypt(room - filled, memoryview(buffer).cast("B")[filled:])
                filled += count
        except AGAIN:
            pass
        if count and filled >= room:
            self._loop.call_soon(self._do_read)
        if filled:
            self.call_app(self._app_protocol_buffer_updated, filled)
        return not count

    def write(self, data: Any) -> None:
        if self._state is not WRAPPED or self._write_backlog:
            self._write_appdata((frozen(data, 0),))
            return
        done = 0
        try:
            try:
                done = self.encrypt(data)
                if type(data) is not bytes or done < len(data):
                    with memoryview(data) as whole, whole.cast("B") as view:
                        while done < len(view):
                            done += self.encrypt(view[done:])
            except AGAIN:  # A handshake has begun again. asyncio's code sends this when it ends.
                rest = frozen(data, done)
                self._write_backlog.append(rest)
                self._write_buffer_size += len(rest)
            self.send_records()
        except Exception as error:
            self._fatal_error(error, "Fatal error on SSL protocol")

    def write_from_outside(self, data: Any) -> None:
        if self.served is not None and not self.served.is_own_strand():
            self.home.join()
        self.write(data)

    def count_postponed(self, change: int) -> None:
        """The write that follows a decrease resumes the protocol."""
        self._write_buffer_size += change
        if change > 0 and self._state is WRAPPED:
            self.home.join()
            self._control_app_writing()

    def send_records(self) -> None:
        if self._ssl_writing_paused:
            self._control_app_writing()
            return
        data = self._outgoing.read()
        if data:
            self._transport.write(data)
        if self._write_buffer_size or self._app_writing_paused or not self._outgoing_high_water:
            self._control_app_writing()


class TLSProtocol(Session, SSLProtocol):  # type: ignore[misc,valid-type]
    def __init__(self, loop: Any, *args: Any, **options: Any) -> None:
        self.max_size = 0  # asyncio makes its buffer when first asked: a Stream never asks.
        SSLProtocol.__init__(self, loop, *args, **options)
        del self.max_size
        self._bind(loop, self._sslobj)

    def _get_app_transport(self) -> Any:
        if not self._app_transport_created:
            self._app_transport: Any = SSLTransport(self._loop, self)
            self._app_transport_created: bool = True
        return SSLProtocol._get_app_transport(self)

    # asyncio's two read `_transport` twice, and a foreign thread could find it gone in between.

    def _get_extra_info(self, name: str, default: Any = None) -> Any:
        transport = self._transport
        if transport is None or name in self._extra:
            return self._extra.get(name, default)
        return transport.get_extra_info(name, default)

    def _is_transport_closing(self) -> bool:
        transport = self._transport
        return transport is not None and transport.is_closing()


class SSLTransport(StockTransport):  # type: ignore[misc,valid-type]
    """Calls that reach OpenSSL or change the session need the loop lock."""

    _connection: Any = None  # The session's `served`, which must outlast a second `close`.

    def write(self, data: Any) -> None:
        session: Session = cython.declare(Session, self._ssl_protocol)
        if session is None and self._connection is not None:
            return  # Its own strand has closed it since the writer looked.
        if session is None or not isinstance(data, (bytes, bytearray, memoryview)):
            StockTransport.write(self, data)
        elif not data:
            return  # asyncio would look again, and keep a buffer that has grown meanwhile.
        elif session.served is not None:
            session.served.perform(session.write_from_outside, (frozen(data, 0),), True)
        elif session.home.join():
            session.write(data)
        else:
            session.home.call_from_outside(session.write_from_outside, (frozen(data, 0),))

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        self.write(b"".join(list_of_data))  # Fewer records save more than the copy costs.

    def close(self) -> None:
        served: Served | None = self._connection
        self._perform(StockTransport.close, in_order=True)
        if served is not None and not self._closed:
            served.will_close = True

    def is_closing(self) -> bool:
        served: Served | None = self._connection
        return (served is not None and served.will_close) or bool(StockTransport.is_closing(self))

    def abort(self) -> None:
        self._perform(StockTransport.abort)

    def pause_reading(self) -> None:
        self._perform(StockTransport.pause_reading)

    def resume_reading(self) -> None:
        self._perform(StockTransport.resume_reading)

    def set_protocol(self, protocol: object) -> None:
        self._perform(SSLTransport._set_protocol, protocol)

    def _set_protocol(self, protocol: object) -> None:
        StockTransport.set_protocol(self, protocol)
        session: Session = cython.declare(Session, self._ssl_protocol)
        if session.served is not None:
            session.served.set_protocol(protocol)

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._perform(StockTransport.set_write_buffer_limits, high, low)

    def set_read_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._perform(StockTransport.set_read_buffer_limits, high, low)

    def _perform(self, method: object, *args: object, in_order: bool = False) -> None:
        session: Session | None = cython.declare(Session, self._ssl_protocol)
        if session is None or session.served is None:
            self._loop._home.call_from_outside(method, (self, *args))
        else:
            session.served.perform(session.call_locked, (method, (self, *args)), in_order)
