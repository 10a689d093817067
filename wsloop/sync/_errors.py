"""Why an operation on a channel or a semaphore did not happen."""

from __future__ import annotations

from typing import Any


class Closed(Exception):
    """The other side is gone, or this one was closed. A failed send leaves its `value` here."""

    __module__ = "wsloop.sync"
    value: Any = None


class Full(Exception):
    """`try_send` or `try_reserve` found no room. A failed send leaves its `value` here."""

    __module__ = "wsloop.sync"
    value: Any = None


class Empty(Exception):
    """`try_recv` found no value, but one may still come."""

    __module__ = "wsloop.sync"


class Lagged(Exception):
    """A broadcast receiver missed `skipped` values. It goes on from the oldest that is kept."""

    __module__ = "wsloop.sync"

    def __init__(self, skipped: int) -> None:
        super().__init__(skipped)
        self.skipped = skipped

    def __str__(self) -> str:
        return (
            f"this receiver fell behind and missed {self.skipped} values; receive again to go on "
            "from the oldest one kept, or give the channel more capacity"
        )


def handing_back(error: Closed | Full, value: object) -> Exception:
    error.value = value
    return error


def whole_number(what: str, value: Any, least: int, most: int, hint: str = "") -> int:
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{what} must be a whole number, got {value!r}{hint}")
    number: int = value.__index__()
    if not least <= number <= most:
        limit = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"{what} must be {limit}, got {value!r}{hint}")
    return number
