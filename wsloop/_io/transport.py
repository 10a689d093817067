"""asyncio's transport interfaces to a Channel. asyncio's base class rules out a C type here.

A foreign thread may read a channel's numbers and flags, but not its object fields, which could
be freed under it. So the transport keeps its own socket and protocol.
"""

from __future__ import annotations

import asyncio
import socket
import sys
import warnings
from asyncio import trsock

import cython

from wsloop._cpython import compat

if not cython.compiled:
    from collections.abc import Iterable
    from typing import Any

    from wsloop._io.channel import Channel
    from wsloop._io.datagram import Datagrams
    from wsloop._io.sockets import read_slot
    from wsloop._io.stream import Stream, frozen

# The plain numbers: a socket's `family` and `type` look up enums, at ten times the cost.
_family_of = socket.SocketType.family.__get__
_type_of = socket.SocketType.type.__get__
# These keep their order.
WRITES = frozenset(["write", "writelines", "write_eof", "close", "wait_until_empty"])
_IP_FAMILIES = (int(socket.AF_INET), int(socket.AF_INET6))


def channel_of(transport: ChannelTransport) -> Channel:
    """For calls that only look. Parallel code keeps the lock, so what it saw stays true."""
    channel: Channel = read_slot(CHANNEL_SLOT, transport)
    if channel is None:
        raise RuntimeError("this transport was never connected to a socket")
    if channel.served is None:
        channel.home.join()
    return channel


def stream_of(transport: SocketTransport) -> Stream:
    stream: Stream = cython.cast(Stream, channel_of(transport), typecheck=True)
    return stream


def perform(transport: ChannelTransport, method: str, args: tuple[object, ...]) -> Any:
    channel = channel_of(transport)
    if channel.served is None:
        return channel.home.call_from_outside(getattr(channel, method), args)
    in_order = method in WRITES and not cython.cast(Stream, channel).layered
    return channel.served.perform(getattr(channel, method), args, in_order)


def name_of(ask: Any) -> Any:
    try:
        return ask()
    except OSError:
        return None


class ChannelTransport(compat.FlowControlMixin):  # type: ignore[misc]
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_channel",
        "_info",  # The dict behind `_extra`, or None until something needs more than these three:
        "_own_protocol",
        "_peername",
        "_sock",
        "_socket_view",  # The socket itself, until somebody asks for the view.
        "_sockname",
    )

    def __init__(
        self, loop: Any, sock: Any, protocol: object, extra: dict[str, Any] | None, channel: Any
    ) -> None:
        self._loop = loop
        self._socket_view = sock
        self._sockname = loop._share_sockname(name_of(sock.getsockname))
        extra = extra or {}
        self._peername = extra["peername"] if "peername" in extra else name_of(sock.getpeername)
        self._info = None
        if len(extra) > ("peername" in extra):
            self._info = extra | self._extra
        self._channel = channel
        self._own_protocol = protocol
        channel.set_protocol(protocol)
        self._sock = sock
        loop._transports[sock.fileno()] = self

    def __repr__(self) -> str:
        channel = channel_of(self)
        if self._sock is None:
            return f"<{type(self).__name__} closed fd={channel.fd}>"
        state = "closing " if channel.closing else ""
        read = "polling" if self.is_reading() else "idle"
        write = f"<{'polling' if channel.unsent else 'idle'}, bufsize={channel.unsent}>"
        return f"<{type(self).__name__} {state}fd={channel.fd} read={read} write={write}>"

    def __del__(self, _warn: Any = warnings.warn) -> None:
        if getattr(self, "_sock", None) is not None:
            _warn(f"unclosed transport {self!r}", ResourceWarning, source=self)
            self._channel.release()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if self._info is not None:
            return self._info.get(name, default)
        if name == "socket":
            view = self._socket_view
            if type(view) is not trsock.TransportSocket:
                view = self._socket_view = trsock.TransportSocket(view)
            return view
        if name == "peername":
            return self._peername
        return self._sockname if name == "sockname" else default

    def close(self) -> None:
        perform(self, "close", ())
        served = channel_of(self).served
        if served is not None:
            served.will_close = True

    def abort(self) -> None:
        perform(self, "abort", (None,))

    def is_closing(self) -> bool:
        channel = channel_of(self)
        return channel.closing or (channel.served is not None and channel.served.will_close)

    def pause_reading(self) -> None:
        perform(self, "pause_reading", ())

    def resume_reading(self) -> None:
        perform(self, "resume_reading", ())

    def is_reading(self) -> bool:
        return not (ChannelTransport.is_closing(self) or channel_of(self).reading_paused)

    def set_protocol(self, protocol: object) -> None:
        perform(self, "set_protocol", (protocol,))

    def get_protocol(self) -> Any:
        channel_of(self)
        return self._own_protocol

    def get_write_buffer_size(self) -> int:
        channel = channel_of(self)
        return channel.unsent + channel.postponed

    def get_write_buffer_limits(self) -> tuple[int, int]:
        channel = channel_of(self)
        return channel.low_water, channel.high_water

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._set_write_buffer_limits(high, low)  # asyncio's defaults and checks.
        limits = [int(min(limit, sys.maxsize)) for limit in (self._high_water, self._low_water)]
        perform(self, "set_limits", tuple(limits))

    # What asyncio's TLS and sendfile code, and libraries that follow it, ask of a transport.

    def _force_close(self, error: BaseException | None) -> None:
        perform(self, "abort", (error,))

    def _fatal_error(self, error: BaseException, message: str = "Fatal error on transport") -> None:
        perform(self, "fail", (error, message))

    @property
    def _extra(self) -> dict[str, Any]:
        if self._info is None:
            names = ("socket", "sockname", "peername")
            self._info = {name: self.get_extra_info(name) for name in names}
        info: dict[str, Any] = self._info
        return info

    @_extra.setter
    def _extra(self, info: dict[str, Any]) -> None:
        self._info = info

    @property
    def _protocol(self) -> Any:
        return self._own_protocol

    @_protocol.setter
    def _protocol(self, protocol: object) -> None:
        perform(self, "swap_protocol", (protocol,))

    @property
    def _connection(self) -> Any:
        return self._channel.served

    @property
    def _sock_fd(self) -> int:
        return channel_of(self).fd

    @property
    def _closing(self) -> bool:
        return channel_of(self).closing

    @property
    def _protocol_paused(self) -> bool:
        return channel_of(self).protocol_paused


CHANNEL_SLOT = vars(ChannelTransport)["_channel"]


class SocketTransport(ChannelTransport):
    __slots__ = ()
    _start_tls_compatible = True
    _sendfile_compatible = compat.SENDFILE_NATIVELY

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
        stream = Stream(loop._driver, self, sock, server, context)
        service = stream.driver.service
        if service is not None:
            service.serve(stream, getattr(protocol, "_app_protocol", protocol), server, context)
        ChannelTransport.__init__(self, loop, sock, protocol, extra, stream)
        if server is not None:
            compat.tell_server(server._attach, self)
        if (
            sock.proto == socket.IPPROTO_TCP
            and _type_of(sock) == socket.SOCK_STREAM
            and _family_of(sock) in _IP_FAMILIES
        ):
            stream.use_as_tcp()
        perform(self, "start", (waiter,))

    def write(self, data: Any) -> None:
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(
                "data argument must be a bytes, bytearray, or memoryview object, "
                f"not {type(data).__name__!r}"
            )
        stream = stream_of(self)
        if stream.served is None and stream.home.lock.held():
            stream.write(data)
        else:
            perform(self, "write", (frozen(data, 0),))

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        chunks = [frozen(data, 0) for data in list_of_data]
        perform(self, "writelines", ([chunk for chunk in chunks if chunk],))

    def write_eof(self) -> None:
        perform(self, "write_eof", ())

    def can_write_eof(self) -> bool:
        return True

    def _make_empty_waiter(self) -> Any:
        waiter = self._loop.create_future()
        perform(self, "wait_until_empty", (waiter,))
        return waiter

    def _reset_empty_waiter(self) -> None:
        perform(self, "forget_empty_waiter", ())

    @property
    def _read_ready_cb(self) -> Any:
        return stream_of(self).read_ready


class DatagramTransport(ChannelTransport, asyncio.DatagramTransport):
    __slots__ = ("_address",)

    def __init__(
        self,
        loop: Any,
        sock: Any,
        protocol: object,
        address: object = None,
        waiter: object = None,
        extra: dict[str, Any] | None = None,
    ) -> None:
        datagrams = Datagrams(loop._driver, self, sock, None, None)
        if datagrams.driver.service is not None:
            datagrams.driver.service.place_endpoint(datagrams, protocol)
        ChannelTransport.__init__(self, loop, sock, protocol, extra, datagrams)
        self._address = address
        datagrams.configure(address, bool(self._peername))
        perform(self, "start", (waiter,))

    def sendto(self, data: Any, addr: Any = None) -> None:
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(
                f"data argument must be a bytes-like object, not {type(data).__name__!r}"
            )
        datagrams = cython.cast(Datagrams, channel_of(self), typecheck=True)
        if datagrams.home.lock.held():
            datagrams.sendto(data, addr)
        else:
            perform(self, "sendto", (bytes(data), addr))
