"""Ticks at a steady rate, with tokio's three ways to catch up."""

from __future__ import annotations

import asyncio
import enum
import math
from typing import Any, Self

TOLERANCE = 0.005  # A tick taken later than this is missed.


class MissedTickBehavior(enum.Enum):
    BURST = "burst"
    """Tick at once for each one missed, and so keep to the first schedule."""
    DELAY = "delay"
    """Start the schedule again from the late tick."""
    SKIP = "skip"
    """Leave out the missed ticks, and keep to the first schedule."""

    @classmethod
    def _missing_(cls, value: object) -> MissedTickBehavior:
        name = value.strip().upper() if isinstance(value, str) else None
        if name not in cls.__members__:
            raise ValueError(f"missed must be 'burst', 'delay' or 'skip', got {value!r}")
        return cls[str(name)]


def seconds_from(what: str, value: Any) -> float:
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise TypeError(f"{what} must be a number of seconds, got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{what} must be a finite number of seconds, got {value!r}")
    return float(value)


class Interval:
    """From `interval`. It belongs to one task at a time; `async for` gives its ticks."""

    def __init__(self, period: float, missed: MissedTickBehavior, start: float | None) -> None:
        self.period = period
        self.missed = missed
        self._due = start  # None until there is a loop to ask the time.

    async def tick(self) -> float:
        """Wait for the next tick, and return when it was due. Cancelling this uses up no tick."""
        loop = asyncio.get_running_loop()
        if self._due is None:
            self._due = loop.time()
        while True:
            due = self._due
            await asyncio.sleep(due - loop.time())  # A tick that is due still lets others run.
            if self._due == due:
                break
        now = loop.time()
        late = now - due
        if late <= TOLERANCE or self.missed is MissedTickBehavior.BURST:
            self._due = due + self.period
        elif self.missed is MissedTickBehavior.DELAY:
            self._due = now + self.period
        else:
            self._due = now + self.period - late % self.period
        return due

    def reset(self) -> None:
        """Make the next tick due one period from now."""
        self._due = asyncio.get_running_loop().time() + self.period

    def __aiter__(self) -> Self:
        return self

    __anext__ = tick


def interval(
    period: float,
    missed: MissedTickBehavior | str = MissedTickBehavior.BURST,
    *,
    start: float | None = None,
) -> Interval:
    """Tick every `period` seconds: first at once, or at the `loop.time()` given as `start`."""
    seconds = seconds_from("period", period)
    if seconds <= 0:
        raise ValueError(f"period must be over 0 seconds, got {period!r}; or use yield_now()")
    if start is not None:
        start = seconds_from("start", start)
    elif loop := asyncio._get_running_loop():
        start = loop.time()
    return Interval(seconds, MissedTickBehavior(missed), start)
