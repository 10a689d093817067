"""Where asyncio's selector loop watches a descriptor or builds a transport, use wsloop's."""

from __future__ import annotations

import asyncio
from asyncio import base_events
from selectors import EVENT_READ, EVENT_WRITE
from socket import SocketType
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from wsloop._cpython.originals import is_original
from wsloop._cpython.patches import datagram_is_unpatched, stream_is_unpatched, tls_is_unpatched
from wsloop._io.tls import TLSProtocol
from wsloop._io.transport import DatagramTransport, SocketTransport

_stock: Any = asyncio.SelectorEventLoop  # Its private names have no type stubs.


class Endpoints:
    """A part of WSLoop."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    _last_sockname: Any

    def _add_reader(self, fd: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = self._new_watcher(callback, args, context)
        self._home.call_from_outside(self._driver.add, (fd, EVENT_READ, handle))
        return handle

    def _add_writer(self, fd: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = self._new_watcher(callback, args, context)
        self._home.call_from_outside(self._driver.add, (fd, EVENT_WRITE, handle))
        return handle

    def _new_watcher(self, callback: Any, args: tuple[object, ...], context: Any) -> Any:
        handle = self._home.new_handle(callback, args, context)
        if self._driver.service is not None:
            self._driver.service.adopt_watcher(handle)
        return handle

    def _remove_reader(self, fd: Any) -> bool:
        return bool(self._home.call_from_outside(self._driver.remove, (fd, EVENT_READ)))

    def _remove_writer(self, fd: Any) -> bool:
        return bool(self._home.call_from_outside(self._driver.remove, (fd, EVENT_WRITE)))

    def _accept_connection2(self, *args: Any, **options: Any) -> Any:
        setting_up = _stock._accept_connection2(self, *args, **options)
        if self._driver.service is not None:
            self._driver.service.accepting()
        return setting_up

    def _make_socket_transport(
        self, sock: Any, protocol: Any, waiter: Any = None, **options: Any
    ) -> Any:
        # A subclass's send, or a patch, must be the one called.
        if not (stream_is_unpatched(sock) or self._serves(sock, options)):
            return _stock._make_socket_transport(self, sock, protocol, waiter, **options)
        self._ensure_fd_no_transport(sock)
        return SocketTransport(self, sock, protocol, waiter, **options)

    def _make_ssl_transport(
        self, rawsock: Any, protocol: Any, sslcontext: Any, waiter: Any = None, **options: Any
    ) -> Any:
        if not (tls_is_unpatched() or self._serves(rawsock, options)):
            return _stock._make_ssl_transport(
                self, rawsock, protocol, sslcontext, waiter, **options
            )
        self._ensure_fd_no_transport(rawsock)
        plain = {
            name: options.pop(name) for name in ("extra", "server", "context") if name in options
        }
        tls = TLSProtocol(self, protocol, sslcontext, waiter, **options)
        self._make_socket_transport(rawsock, tls, **plain)
        return tls._app_transport

    def _make_datagram_transport(self, sock: Any, *args: Any, **options: Any) -> Any:
        if not datagram_is_unpatched(sock):
            return _stock._make_datagram_transport(self, sock, *args, **options)
        self._ensure_fd_no_transport(sock)
        return DatagramTransport(self, sock, *args, **options)

    async def start_tls(
        self, transport: Any, protocol: Any, sslcontext: Any, **options: Any
    ) -> Any:
        """Upgrade a transport to TLS, and return the new one that the protocol must use."""
        upgrade = _stock.start_tls
        is_served = getattr(transport, "_connection", None) is not None
        if (is_served or tls_is_unpatched()) and is_original(upgrade, "start_tls"):
            # It has no hook for the protocol class, and its details vary between releases.
            names = {**vars(base_events), "sslproto": SimpleNamespace(SSLProtocol=TLSProtocol)}
            options = upgrade.__kwdefaults__ | options
            upgrade = FunctionType(upgrade.__code__, names)
        return await upgrade(self, transport, protocol, sslcontext, **options)

    def _serves(self, sock: object, options: dict[str, Any]) -> bool:
        """A connection's strand cannot have asyncio's own transport, which needs the loop lock."""
        is_accepted = options.get("server") is not None and isinstance(sock, SocketType)
        return is_accepted and self._driver.service is not None

    def _share_sockname(self, name: Any) -> Any:
        """A server's connections have equal local addresses, and one copy does for all."""
        last = self._last_sockname
        if type(name) is type(last) and name == last:
            return last
        self._last_sockname = name
        return name
