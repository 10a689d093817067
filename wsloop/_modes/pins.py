"""What keeps a task on one thread: a greenlet that it is suspended in, or thread-bound code.

A pin is a weak reference, and holds while its object is true. A greenlet is true from its start to
its end. A strand stays on its thread while any of its tasks has a pin.
"""

from __future__ import annotations

import sys
import weakref

import cython

from wsloop._guard.hooks import greenlet_switched

if not cython.compiled:
    from typing import Any

    from wsloop._core.strand import Strand
    from wsloop._cpython.imports import Import
    from wsloop._scheduler.thread import WorkerThread

GREENLET = "greenlet._greenlet"
greenlet_import = Import(GREENLET)
reference = weakref.ref

# Two pins that last as long as their task. The second stands for greenlets that a step may have
# started before they could be watched.
THREAD_BOUND = weakref.ref(sys)
UNKNOWN_GREENLETS = weakref.ref(weakref)


class GreenletTracer:
    """Belongs to one worker thread. `entered` collects the greenlets that a step switches to."""

    if not cython.compiled:
        entered: list[Any]
        started: bool
        other_tracer: Any

    def __cinit__(self) -> None:
        self.entered = []

    def start(self, in_mid_step: bool) -> int:
        """Does nothing until greenlet has been imported."""
        if self.started or not greenlet_import.has_happened():
            return 0
        settrace = getattr(sys.modules.get(GREENLET), "settrace", None)
        if settrace is not None:
            self.other_tracer = settrace(self.on_switch)
            self.started = True
            if in_mid_step:
                self.entered.append(UNKNOWN_GREENLETS)
        return 0

    def on_switch(self, event: str, greenlets: tuple[Any, Any]) -> None:
        if greenlets[1].parent is not None:
            self.entered.append(reference(greenlets[1]))
        greenlet_switched()
        if self.other_tracer is not None:
            self.other_tracer(event, greenlets)


def is_thread_bound(strand: Strand | None, task: object) -> bool:
    return strand is not None and bool(strand.pins) and THREAD_BOUND in strand.pins.get(task, ())  # type: ignore[union-attr]


def update_pins(thread: WorkerThread, strand: Strand, task: Any, new: list[Any]) -> bool:
    """On the thread that runs the task, or will. Return True if the strand is pinned."""
    pins = strand.pins or {}
    earlier = pins.pop(task, [])
    holding = [] if task.done() else list({id(pin): pin for pin in earlier + new if pin()}.values())
    if holding:
        pins[task] = holding
    thread.pins += bool(holding) - bool(earlier)
    strand.pins = pins or None
    strand.pinned = thread.mailbox if pins else None
    return bool(pins)
