"""asyncio's Transport interface to a Stream. asyncio's base class rules out a C type here."""

from __future__ import annotations

import sys
import warnings
from asyncio import trsock

import cython

from wsloop import _compat

if not cython.compiled:
    from collections.abc import Iterable
    from typing import Any

    from wsloop._io.stream import Stream, frozen


def stream_of(transport: SocketTransport) -> Stream:
    """For calls that only look. Parallel code keeps the lock, so what it saw stays true."""
    stream: Stream = transport._stream
    stream.home.join()
    return stream


def perform(transport: SocketTransport, method: str, args: tuple[object, ...]) -> None:
    stream: Stream = transport._stream
    stream.home.call_from_outside(getattr(stream, method), args)


def name_of(ask: Any) -> Any:
    try:
        return ask()
    except OSError:
        return None


class SocketTransport(_compat.FlowControlMixin):  # type: ignore[misc]
    __slots__ = ("__dict__", "__weakref__", "_stream")
    _start_tls_compatible = True
    _sendfile_compatible = _compat.SENDFILE_NATIVELY

    def __init__(
        self,
        loop: Any,
        sock: Any,
        protocol: object,
        waiter: object = None,
        extra: dict[str, Any] | None = None,
        server: Any = None,
        context: object = None,
    ) -> None:
        self._loop = loop
        self._extra = extra = {} if extra is None else extra
        extra["socket"] = trsock.TransportSocket(sock)
        extra["sockname"] = name_of(sock.getsockname)
        if "peername" not in extra:
            extra["peername"] = name_of(sock.getpeername)
        self._stream = Stream(loop._driver, self, sock, server, context)
        self._stream.set_protocol(protocol)
        if server is not None:
            _compat.tell_server(server._attach, self)
        loop._transports[sock.fileno()] = self
        _compat.set_nodelay(sock)
        perform(self, "start", (waiter,))

    def __repr__(self) -> str:
        stream = stream_of(self)
        if stream.sock is None:
            return f"<{type(self).__name__} closed fd={stream.fd}>"
        state = "closing " if stream.closing else ""
        read = "polling" if self.is_reading() else "idle"
        write = f"<{'polling' if stream.unsent else 'idle'}, bufsize={stream.unsent}>"
        return f"<{type(self).__name__} {state}fd={stream.fd} read={read} write={write}>"

    def __del__(self, _warn: Any = warnings.warn) -> None:
        if hasattr(self, "_stream") and self._sock is not None:
            _warn(f"unclosed transport {self!r}", ResourceWarning, source=self)
            self._stream.release()

    def write(self, data: Any) -> None:
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(
                "data argument must be a bytes, bytearray, or memoryview object, "
                f"not {type(data).__name__!r}"
            )
        stream = stream_of(self)
        if stream.home.lock.held():
            stream.write(data)
        else:
            perform(self, "write", (bytes(data),))

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        chunks = [data if type(data) is bytes else frozen(data, 0) for data in list_of_data]
        perform(self, "writelines", ([chunk for chunk in chunks if chunk],))

    def write_eof(self) -> None:
        perform(self, "write_eof", ())

    def can_write_eof(self) -> bool:
        return True

    def close(self) -> None:
        perform(self, "close", ())

    def abort(self) -> None:
        perform(self, "abort", (None,))

    def is_closing(self) -> bool:
        return stream_of(self).closing

    def pause_reading(self) -> None:
        perform(self, "pause_reading", ())

    def resume_reading(self) -> None:
        perform(self, "resume_reading", ())

    def is_reading(self) -> bool:
        stream = stream_of(self)
        return not (stream.closing or stream.reading_paused)

    def set_protocol(self, protocol: object) -> None:
        perform(self, "set_protocol", (protocol,))

    def get_protocol(self) -> Any:
        return stream_of(self).protocol

    def get_write_buffer_size(self) -> int:
        return stream_of(self).unsent

    def get_write_buffer_limits(self) -> tuple[int, int]:
        stream = stream_of(self)
        return stream.low_water, stream.high_water

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._set_write_buffer_limits(high, low)  # asyncio's defaults and checks.
        limits = [int(min(limit, sys.maxsize)) for limit in (self._high_water, self._low_water)]
        perform(self, "set_limits", tuple(limits))

    # What asyncio's TLS and sendfile code, and libraries that follow it, ask of a transport.

    def _force_close(self, error: BaseException | None) -> None:
        perform(self, "abort", (error,))

    def _fatal_error(self, error: BaseException, message: str = "Fatal error on transport") -> None:
        perform(self, "fail", (error, message))

    def _make_empty_waiter(self) -> Any:
        stream = stream_of(self)
        if stream.empty_waiter is not None:
            raise RuntimeError("Empty waiter is already set")
        stream.empty_waiter = self._loop.create_future()
        if not stream.unsent:
            stream.empty_waiter.set_result(None)
        return stream.empty_waiter

    def _reset_empty_waiter(self) -> None:
        stream_of(self).empty_waiter = None

    @property
    def _sock(self) -> Any:
        return stream_of(self).sock

    @property
    def _sock_fd(self) -> int:
        return stream_of(self).fd

    @property
    def _protocol(self) -> Any:
        return stream_of(self).protocol

    @property
    def _protocol_paused(self) -> bool:
        return stream_of(self).protocol_paused

    @property
    def _context(self) -> Any:
        return stream_of(self).context
