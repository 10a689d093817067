"""Callbacks, steps and jobs, wrapped so that each runs as an actor, after whoever scheduled it."""

from __future__ import annotations

import asyncio
from types import MethodType

import cython

from wsloop._cpython import compat
from wsloop._races import events

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import current_frame
    from wsloop._races.actors import STATE, Actor, Signal
    from wsloop._races.events import unmute
    from wsloop._races.order import join_as, publish
    from wsloop._races.shadows import shadow_of, signal_of, sweep
    from wsloop._races.threads import Thread, current_thread

FUTURE: Any = asyncio.Future
METHOD: Any = MethodType
stepped_task: Any = compat.stepped_task

steps = 0


class Endpoint:
    """A transport. Its callbacks, and so its protocol's, are one actor."""

    _actor: Any


class Callback:
    """It passes for the function that it wraps, in asyncio's messages."""

    if not cython.compiled:
        function: Any
        actor: Actor
        clock: Any
        task: Any
        loop: Any  # None for a job on another thread.
        model: Any
        outcome: Signal | None  # Of a job.

    def __call__(self, *args: object) -> Any:
        global steps
        if self.loop is None:
            events.hook_thread()
        elif self.task is not None:
            self.introduce_task()
        with cython.critical_section(STATE):
            thread = current_thread()
            outer = None
            if thread.running is not None:  # The loop is being run from one of its callbacks.
                outer = thread.running, thread.task, thread.loop, thread.model, thread.eager
            floor, step = thread.floor, thread.step
            steps += 1
            enter(thread, self.actor, self.task, self.loop, self.model, None)
            thread.floor, thread.step = current_frame(), steps
            self.actor.acquire(self.clock)
            if self.actor.connection is not None and self.loop is not None:
                # The library may have read more for it, and buffered that.
                self.actor.acquire(self.actor.connection.inbound.clock)
        try:
            return self.function(*args)
        finally:
            with cython.critical_section(STATE):
                self.finish(thread)
                if outer is None:
                    enter(thread, None, None, None, None, None)
                else:
                    enter(thread, outer[0], outer[1], outer[2], outer[3], outer[4])
                thread.floor, thread.step = floor, step

    def introduce_task(self) -> int:
        """Not under STATE: a future's methods would spin there, on a lock that its step holds."""
        actor, task, main = self.actor, self.task, self.model.main
        actor.is_main = task is main or task.get_coro() is main
        if actor.name is None:
            actor.name = f"task {task.get_name()}"
        return 0

    def finish(self, thread: Thread) -> int:
        actor = self.actor
        if thread.eager:
            thread.eager_actor(None)
        if actor.has_news and actor.connection is not None:
            actor.has_news = False
            actor.publish(actor.connection.server)
        if self.outcome is not None:
            actor.publish(self.outcome)
        actor.span = None
        unmute()
        return sweep()

    @property
    def __wrapped__(self) -> Any:
        return self.function

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)

    def __repr__(self) -> str:
        return repr(self.function)


def enter(
    thread: Thread, actor: Actor | None, task: Any, loop: Any, model: Any, eager: list[Any] | None
) -> int:
    thread.running, thread.task, thread.loop, thread.model = actor, task, loop, model
    thread.eager, thread.actors_task = eager, None
    thread.is_placed = thread.keeps_lock = False
    return 0


def wrap(function: Any, first: object, loop: Any, model: Any) -> Callback:
    """`first` is the first argument that the function will get."""
    callback: Callback = Callback.__new__(Callback)
    callback.function, callback.loop, callback.model = function, loop, model
    is_done = isinstance(first, FUTURE) and first.done()
    with cython.critical_section(STATE):
        assign_actor(callback, first, is_done)
    return callback


def assign_actor(callback: Callback, first: Any, is_done: bool) -> int:
    function = callback.function
    thread = current_thread()
    scheduler = thread.current_actor()
    task = callback.task = stepped_task(function)
    owner = function.__self__ if type(function) is METHOD else None
    if task is not None:
        shadow = shadow_of(task)
        if shadow.actor is None:
            shadow.actor = thread.new_task_actor(scheduler)
        callback.actor = shadow.actor
    elif isinstance(owner, Endpoint):
        callback.actor = owner._actor
    elif isinstance(first, Endpoint) and owner is not None and callback.loop is not None:
        callback.actor = first._actor  # connection_made
    else:
        callback.actor = scheduler.child()
    callback.clock = scheduler.release()
    if is_done:
        join_as(callback.actor, first)
    return 0


class Scheduling:
    """In place of one of a loop's methods, whose callback is the argument at `position`."""

    if not cython.compiled:
        method: Any
        position: int
        loop: Any
        model: Any

    def __init__(self, method: Any, position: int, loop: Any, model: Any) -> None:
        self.method, self.position, self.loop, self.model = method, position, loop, model

    def __call__(self, *args: Any, **options: Any) -> Any:
        position = self.position
        if len(args) <= position:
            if "callback" in options:
                options["callback"] = wrap(options["callback"], None, self.loop, self.model)
        elif args[position] is note_completion:
            return publish(args[1])
        elif type(args[position]) is not Callback and callable(args[position]):
            first = args[position + 1] if len(args) > position + 1 else None
            values = list(args)
            values[position] = wrap(args[position], first, self.loop, self.model)
            args = tuple(values)
        return self.method(*args, **options)


def completion(future: object) -> None:
    """A done callback that is never run: its being scheduled tells who completed the future."""


note_completion: Any = completion


def watched(future: Any) -> Any:
    """Whoever awaits it once it is done is woken by nobody, yet comes after its completion."""
    with cython.critical_section(STATE):
        current_thread().current_actor()  # An eager task may be about to wait for the first time.
    future.add_done_callback(note_completion)
    return future


def submit(method: Any, function: Any, args: tuple[object, ...]) -> Any:
    """Give a job to the default executor, in which any thread might get it."""
    job = wrap(function, None, None, None)
    outcome = job.outcome = Signal.__new__(Signal)
    future = method(None, job, *args)
    with cython.critical_section(STATE):
        shadow_of(future).signal = outcome
    return future


def spawn(method: Any, coro: object, options: dict[str, Any]) -> Any:
    with cython.critical_section(STATE):
        thread = current_thread()
    thread.is_spawning = True
    try:
        return method(coro, **options)
    finally:
        thread.is_spawning = False


def new_actor() -> Actor:
    with cython.critical_section(STATE):
        actor = current_thread().current_actor().child()
        actor.holds = ()
        return actor


def signal_for(subject: object) -> Signal:
    with cython.critical_section(STATE):
        return signal_of(subject)


def run_begins() -> None:
    events.hook_thread()
    with cython.critical_section(STATE):
        thread = current_thread()
        thread.is_ignored = True
        thread.is_placed = False
        if thread.loop is None:  # A nested run is in the middle of a step.
            thread.run += 1


def run_is_ending() -> None:
    with cython.critical_section(STATE):
        thread = current_thread()
        thread.base.acquire(thread.current_actor().release())


def current_span() -> Any:
    with cython.critical_section(STATE):
        thread = current_thread()
        thread.is_placed = False
        span = thread.current_span()
        thread.is_placed = False
        return span
