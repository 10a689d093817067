"""Where asyncio's selector loop watches a descriptor or builds a transport, use wsloop's."""

from __future__ import annotations

import asyncio
import socket
from asyncio import base_events
from selectors import EVENT_READ, EVENT_WRITE
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from wsloop._io.tls import TLSProtocol
from wsloop._io.transport import DatagramTransport, SocketTransport

_stock: Any = asyncio.SelectorEventLoop  # Its private names have no type stubs.


class Endpoints:
    """A part of WSLoop."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    _last_sockname: Any

    def _add_reader(self, fd: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = self._home.new_handle(callback, args, context)
        self._home.call_from_outside(self._driver.add, (fd, EVENT_READ, handle))
        return handle

    def _add_writer(self, fd: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = self._home.new_handle(callback, args, context)
        self._home.call_from_outside(self._driver.add, (fd, EVENT_WRITE, handle))
        return handle

    def _remove_reader(self, fd: Any) -> bool:
        return bool(self._home.call_from_outside(self._driver.remove, (fd, EVENT_READ)))

    def _remove_writer(self, fd: Any) -> bool:
        return bool(self._home.call_from_outside(self._driver.remove, (fd, EVENT_WRITE)))

    def _make_socket_transport(
        self, sock: Any, protocol: Any, waiter: Any = None, **options: Any
    ) -> Any:
        if type(sock) is not socket.socket:  # Its own send and recv must be the ones called.
            return _stock._make_socket_transport(self, sock, protocol, waiter, **options)
        self._ensure_fd_no_transport(sock)
        return SocketTransport(self, sock, protocol, waiter, **options)

    def _make_ssl_transport(
        self, rawsock: Any, protocol: Any, sslcontext: Any, waiter: Any = None, **options: Any
    ) -> Any:
        self._ensure_fd_no_transport(rawsock)
        plain = {
            name: options.pop(name) for name in ("extra", "server", "context") if name in options
        }
        tls = TLSProtocol(self, protocol, sslcontext, waiter, **options)
        self._make_socket_transport(rawsock, tls, **plain)
        return tls._app_transport

    def _make_datagram_transport(self, sock: Any, *args: Any, **options: Any) -> Any:
        if type(sock) is not socket.socket:
            return _stock._make_datagram_transport(self, sock, *args, **options)
        self._ensure_fd_no_transport(sock)
        return DatagramTransport(self, sock, *args, **options)

    async def start_tls(
        self, transport: Any, protocol: Any, sslcontext: Any, **options: Any
    ) -> Any:
        """Upgrade a transport to TLS, and return the new one that the protocol must use."""
        upgrade = _stock.start_tls
        if getattr(upgrade, "__globals__", None) is vars(base_events):
            # It has no hook for the protocol class, and its details vary between releases.
            names = {**vars(base_events), "sslproto": SimpleNamespace(SSLProtocol=TLSProtocol)}
            options = upgrade.__kwdefaults__ | options
            upgrade = FunctionType(upgrade.__code__, names)
        return await upgrade(self, transport, protocol, sslcontext, **options)

    def _share_sockname(self, name: Any) -> Any:
        """A server's connections have equal local addresses, and one copy does for all."""
        last = self._last_sockname
        if type(name) is type(last) and name == last:
            return last
        self._last_sockname = name
        return name
