"""Which poller a new loop gets."""

from __future__ import annotations

import os
import select

from wsloop._io.pollers import Epoll, Poll, Poller
from wsloop._io.ring import Uring

NAMES = ("epoll", "io_uring", "poll")


def new_poller(bell_fd: int) -> Poller:
    """The one that WSLOOP_POLLER names, or the next best where the system lacks or forbids it."""
    typed = os.environ.get("WSLOOP_POLLER", "")
    name = "_".join(typed.lower().replace("-", " ").split()) or "epoll"
    if name not in NAMES:
        raise ValueError(
            f"WSLOOP_POLLER must be one of {', '.join(NAMES)}, got {typed!r}; "
            "unset it to get this system's default"
        )
    if name == "poll" or not hasattr(select, "epoll"):
        return Poll(bell_fd)
    if name == "io_uring":
        try:
            return Uring(bell_fd)
        except OSError:
            pass
    return Epoll(bell_fd)
