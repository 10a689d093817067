"""A datagram socket. Under the loop lock.

As in asyncio, a turn reads one datagram, so what its callback schedules runs before the next.
"""

from __future__ import annotations

import socket
import sys
from asyncio import selector_events
from collections import deque

import cython

if not cython.compiled:
    from typing import Any

    from wsloop._io.channel import Channel
    from wsloop._io.pollers import os_error
    from wsloop._io.sockets import (
        NEW_PORT,
        SAME_SENDER,
        address_tuple,
        copy_received,
        fileno,
        ip_address,
        receive_from,
        send_buffer,
        send_to,
        try_again,
    )
    from wsloop._native.io import WRITABLE

# What each waiting datagram adds to the buffer's size, beyond its own.
HEADER_SIZE = getattr(vars(selector_events)["_SelectorDatagramTransport"], "_header_size", 0)
SENDS_EMPTY = sys.version_info >= (3, 13)

SENT = 0
BLOCKED = 1
FAILED = 2


class Datagrams(Channel):
    if not cython.compiled:
        remote: Any  # If set, the one address that may be sent to.
        connected: bool
        over_ip: bool
        sender: Any  # Of the last datagram. A reply to it needs no parsing.
        raw_sender: ip_address
        backlog: deque[tuple[bytes, Any]] | None  # Set while the socket is watched for room.

    def configure(self, remote: object, connected: bool) -> None:
        self.remote = remote
        self.connected = connected
        self.over_ip = self.sock.family in (socket.AF_INET, socket.AF_INET6)

    def read_ready(self) -> None:
        if self.lost:
            return
        try:
            data = self.read()
        except (BlockingIOError, InterruptedError):
            pass
        except OSError as error:
            self.protocol.error_received(error)
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self.fail(error, "Fatal read error on datagram transport")
        else:
            self.protocol.datagram_received(data, self.sender)

    def read(self) -> Any:
        """Return a datagram, and leave its origin in `sender`."""
        spare = self.driver.read_buffer
        if not self.over_ip:
            size, self.sender = self.sock.recvfrom_into(spare)
            return copy_received(spare, size)
        change = SAME_SENDER
        result = receive_from(fileno(self.sock), spare, self.raw_sender, cython.address(change))
        if result < 0:
            raise os_error(result)
        similar = self.sender if change == NEW_PORT else None
        if change != SAME_SENDER:
            self.sender = None  # It must never name another address than raw_sender.
        data = copy_received(spare, result)
        if self.sender is None:
            self.sender = address_tuple(self.raw_sender, similar)
        return data

    def sendto(self, data: Any, address: Any) -> None:
        if not (SENDS_EMPTY or data):
            return
        if self.remote:
            if address is not None and address != self.remote:
                raise ValueError(f"Invalid address: must be None or {self.remote}")
            if self.lost:
                self.count_lost_write()
                return
            address = self.remote
        if self.sock is None:
            raise RuntimeError("Cannot call sendto() after the transport has closed")
        if self.backlog is None:
            if self.send(data, address) != BLOCKED or self.lost:
                return
            self.watch(WRITABLE, Datagrams.write_ready)
            self.backlog = deque()
        data = bytes(data)
        self.backlog.append((data, address))
        self.unsent += len(data) + HEADER_SIZE
        self.pause_protocol_if_full()

    def send(self, data: Any, address: Any) -> int:
        result = size = 0
        try:
            if self.connected:
                result = send_buffer(fileno(self.sock), data, cython.address(size))
            elif self.over_ip and address is not None and address is self.sender:
                result = send_to(self.sock, data, self.raw_sender, address)
            else:
                self.sock.sendto(data, address)
            if result >= 0:
                return SENT
            if try_again(result):
                return BLOCKED
            raise os_error(result)
        except (BlockingIOError, InterruptedError):
            return BLOCKED
        except OSError as error:
            self.protocol.error_received(error)
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            self.fail(error, "Fatal write error on datagram transport")
        return FAILED

    def write_ready(self) -> None:
        backlog = self.backlog
        while backlog:
            data, address = backlog.popleft()
            self.unsent -= len(data) + HEADER_SIZE
            outcome = self.send(data, address)
            if outcome == FAILED:
                return  # If the socket is still open, this is called again.
            if outcome == BLOCKED:
                backlog.appendleft((data, address))
                self.unsent += len(data) + HEADER_SIZE
                break
        else:
            self.backlog = None
            self.driver.remove(self.fd, WRITABLE)
        self.resume_protocol_if_drained()
        if self.closing and self.backlog is None and not self.lost:
            self.connection_lost(None)

    def has_unsent(self) -> bool:
        return self.backlog is not None

    def discard_unsent(self) -> int:
        self.unsent = 0
        self.backlog = None
        return 0
