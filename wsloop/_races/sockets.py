"""Which connection a callback belongs to, and the order that a socket within the process gives.

A checked loop uses asyncio's own transports, whose methods a subclass can follow.
"""

from __future__ import annotations

import asyncio
import functools
import socket
import sys
from asyncio import selector_events, sslproto
from typing import Any

from wsloop._races import callbacks, model, order
from wsloop._races.actors import Connection, Signal

_StockTransport: Any = vars(selector_events)["_SelectorSocketTransport"]


@functools.lru_cache(maxsize=8192)
def _wire(source: object, destination: object) -> Signal:
    return Signal()


def _wires(sock: socket.socket) -> tuple[Signal, Signal]:
    """Out, and in."""
    try:
        here, there = sock.getsockname(), sock.getpeername()
    except OSError:
        return Signal(), Signal()
    return _wire(here, there), _wire(there, here)


def _is_the_users(protocol: object) -> bool:
    module = sys.modules.get(type(protocol).__module__)
    return module is not None and model.is_checked(*model.origin(vars(module), "<class>"))


class Transport(callbacks.Endpoint, _StockTransport):  # type: ignore[misc]
    def __init__(self, loop: Any, sock: Any, protocol: Any, *args: Any, **more: Any) -> None:
        self._outbound, self._inbound = _wires(sock)
        self._actor = callbacks.new_actor()
        self._actor.name = "a protocol's callback"
        if (server := more.get("server")) is not None:
            self._actor.connection = Connection(self._inbound, callbacks.signal_for(server))
        elif not _is_the_users(protocol):  # Or else a client belongs to whoever opened it.
            self._actor.connection = None
        order.publish(self._outbound)
        super().__init__(loop, sock, protocol, *args, **more)

    def write(self, data: Any) -> None:
        order.publish(self._outbound)
        super().write(data)

    def writelines(self, list_of_data: Any) -> None:
        order.publish(self._outbound)
        super().writelines(list_of_data)

    def write_eof(self) -> None:
        order.publish(self._outbound)
        super().write_eof()

    def close(self) -> None:
        order.publish(self._outbound)
        super().close()

    def _read_ready(self) -> None:
        order.acquire(self._inbound)
        super()._read_ready()


def observe(loop: Any) -> None:
    send, receive, receive_into = loop.sock_sendall, loop.sock_recv, loop.sock_recv_into

    def make_transport(sock: Any, *args: Any, **options: Any) -> Any:
        loop._ensure_fd_no_transport(sock)
        return Transport(loop, sock, *args, **options)

    def make_tls_transport(
        sock: Any, protocol: Any, sslcontext: Any, waiter: Any = None, **options: Any
    ) -> Any:
        plain = {key: options.pop(key) for key in ("extra", "server", "context") if key in options}
        tls: Any = sslproto.SSLProtocol(loop, protocol, sslcontext, waiter, **options)
        make_transport(sock, tls, **plain)
        return tls._app_transport

    async def sock_sendall(sock: Any, data: Any) -> None:
        order.publish(_wires(sock)[0])
        await send(sock, data)

    async def sock_recv(sock: Any, n: int) -> Any:
        data = await receive(sock, n)
        order.acquire(_wires(sock)[1])
        return data

    async def sock_recv_into(sock: Any, buf: Any) -> Any:
        count = await receive_into(sock, buf)
        order.acquire(_wires(sock)[1])
        return count

    loop._make_socket_transport, loop._make_ssl_transport = make_transport, make_tls_transport
    loop.start_tls = functools.partial(asyncio.SelectorEventLoop.start_tls, loop)
    loop.sock_sendall, loop.sock_recv, loop.sock_recv_into = sock_sendall, sock_recv, sock_recv_into
