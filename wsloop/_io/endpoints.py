"""Where asyncio's selector loop watches a descriptor or builds a transport, use wsloop's."""

from __future__ import annotations

import asyncio
import socket
from asyncio import sslproto
from selectors import EVENT_READ, EVENT_WRITE
from typing import TYPE_CHECKING, Any, cast

from wsloop._io.transport import SocketTransport

_stock: Any = asyncio.SelectorEventLoop  # Its private names have no type stubs.


class Endpoints:
    """A part of WSLoop."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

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
        tls: Any = sslproto.SSLProtocol(cast(Any, self), protocol, sslcontext, waiter, **options)
        self._make_socket_transport(rawsock, tls, **plain)
        return tls._app_transport
