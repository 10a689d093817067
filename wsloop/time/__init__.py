"""Intervals, and a clock that tests can pause."""

from wsloop.time._clock import advance, pause, resume
from wsloop.time._interval import Interval, MissedTickBehavior, interval

__all__ = ["Interval", "MissedTickBehavior", "advance", "interval", "pause", "resume"]

Interval.__module__ = MissedTickBehavior.__module__ = __name__
