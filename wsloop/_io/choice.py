"""Which poller a new loop gets."""

from __future__ import annotations

import os
import select

from wsloop._io.pollers import Epoll, Poll, Poller
from wsloop._io.ring import Uring

NAMES = ("epoll", "io_uring", "poll")


def new_poller(bell_fd: int) -> Poller:
    """The one that WSLOOP_POLLER names, or the next best where the system lacks or forbids it."""
    name = os.environ.get("WSLOOP_POLLER") or "epoll"
    if name not in NAMES:
        raise ValueError(f"WSLOOP_POLLER must be one of {', '.join(NAMES)}, got {name!r}")
    if name == "poll" or not hasattr(select, "epoll"):
        return Poll(bell_fd)
    if name == "io_uring":
        try:
            return Uring(bell_fd)
        except OSError:
            pass
    return Epoll(bell_fd)
