"""What the standard library spells differently on each system. host.h does the same for C."""

from __future__ import annotations

import errno
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable

if sys.platform == "win32":
    import _overlapped
    import _winapi

    def open_bell() -> tuple[int, int]:
        """A completion port, from which any number of threads may take in turn."""
        port = _overlapped.CreateIoCompletionPort(
            _overlapped.INVALID_HANDLE_VALUE, _winapi.NULL, 0, _winapi.INFINITE
        )
        return port, port

    close_bell = _winapi.CloseHandle

    def register_at_fork(**hooks: Callable[[], object]) -> None:
        """Nothing forks here."""

    def clock_gettime_ns(clock: int, /) -> int:
        raise OSError(errno.EINVAL, "Windows has no numbered clocks")

    def signal_mask() -> Iterable[int]:
        """There is none: a signal from outside comes on a thread of its own."""
        return ()

    def set_signal_mask(mask: Iterable[int]) -> None:
        pass

    def block_outside_signals() -> None:
        pass

    def stack_limit() -> int | None:
        """A stack's size is fixed when its thread starts."""
        return None

    def largest_stack() -> int:
        return 254 << 20  # `threading.stack_size` refuses 256 MiB.

    def address_space_limits() -> list[int]:
        return []

else:
    import resource

    # These report a thread's own fault. Blocked, it would die with no word from faulthandler.
    _FAULTS = {signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGSYS}
    _FROM_OUTSIDE = {int(each) for each in signal.valid_signals() - _FAULTS - {signal.SIGTRAP}}

    def open_bell() -> tuple[int, int]:
        """A descriptor to listen to, and one to ring."""
        if hasattr(os, "eventfd"):
            both = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
            return both, both
        ends = os.pipe()
        for end in ends:
            os.set_blocking(end, False)
        return ends

    clock_gettime_ns = time.clock_gettime_ns
    close_bell = os.close
    register_at_fork = os.register_at_fork

    def signal_mask() -> Iterable[int]:
        return signal.pthread_sigmask(signal.SIG_BLOCK, ())

    def set_signal_mask(mask: Iterable[int]) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def block_outside_signals() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _FROM_OUTSIDE)

    def stack_limit() -> int | None:
        """How far the first thread's stack may grow."""
        size = resource.getrlimit(resource.RLIMIT_STACK)[0]
        return largest_stack() if size == resource.RLIM_INFINITY else size

    def largest_stack() -> int:
        """Only touched pages cost memory, but the system may refuse to map more than it has."""
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2

    def address_space_limits() -> list[int]:
        kinds = resource.RLIMIT_DATA, getattr(resource, "RLIMIT_AS", resource.RLIMIT_DATA)
        limits = [resource.getrlimit(kind)[0] for kind in kinds]  # OpenBSD has only the first.
        return [limit for limit in limits if limit != resource.RLIM_INFINITY]
