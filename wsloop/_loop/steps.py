"""Run the steps of stealable tasks on workers.

A Task schedules each of its steps through `call_soon`. If the task has a route, that handle
goes to the scheduler instead of the home queue. A step ends under the loop lock, and the next
cannot start without it, so a task never runs on two threads.
"""

from __future__ import annotations

import sys

import cython

from wsloop._compat import Task
from wsloop._guard.hooks import hook_thread
from wsloop._loop.greenlets import MODULE as GREENLET
from wsloop._loop.greenlets import GreenletWatch, still_suspended

if not cython.compiled:
    from typing import Any

    from wsloop._compat import stepped_task
    from wsloop._guard.thread import GuardedThread, stepping_thread
    from wsloop._home.handles import Handle
    from wsloop._home.home import Home, Router
    from wsloop._loop.turns import Turns
    from wsloop._native.calls import allocate, initialise
    from wsloop._native.objects import list_size
    from wsloop._native.system import atomic, fetch_add, load, peek
    from wsloop._scheduler.job import Job
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.thread import enqueue, wake

    # Where a task's steps run.
    IN_TURN = 0  # From the home queue, like a task with no route.
    AT_HOME = 1  # On the calling thread, and never without the lock.
    ON_WORKERS = 2

modules = sys.modules


class StepThread(GuardedThread):
    if not cython.compiled:
        hooked: bool
        watches_greenlets: bool
        greenlets: list[Any]

    def __cinit__(self) -> None:
        self.greenlets = []

    def watch_greenlets(self, in_mid_step: bool) -> int:
        if not self.watches_greenlets and GREENLET in modules:
            self.watches_greenlets = GreenletWatch(self.greenlets).start(in_mid_step)
        return 0


class Route(Job):
    """Only the task's own steps, or its creator, change these; always before it suspends."""

    if not cython.compiled:
        steps: Steps
        place: int
        greenlets: list[Any] | None
        handle: Handle | None  # The one step that is due. Handed over by the job's state.

    def submit(self, handle: Handle) -> int:
        self.handle = handle
        wake(self.steps.shared, self)
        if self.steps.poller_is_worker:
            self.steps.home.inbox.wake()  # It may be the only thread that can run this.
        return 0

    def poll(self, thread: Any) -> bool:
        runner: StepThread = thread
        runner.acquire()
        try:
            handle = self.handle
            self.handle = None
            if handle is not None and not load(self.steps.shared.closed):
                self.steps.run(runner, handle, stepped_task(handle.callback))
            handle = None  # Finalizers belong under the lock.
        finally:
            runner.release()
        return False


class Steps(Router):
    """Under the loop lock, except as noted."""

    if not cython.compiled:
        home: Home
        turns: Turns
        shared: Shared
        routes: dict[Any, Route]  # A dict locks for itself. It keeps spawned tasks alive.
        diverts: bool  # Set, from any thread, before the first route to the workers.
        under_way: int
        postponed: dict[int, Handle]
        poller_is_worker: bool  # Any thread reads it, after queueing a job.
        spawned: atomic  # A statistic, which orders nothing.
        on_spawn: Any  # None, or called with each spawned task. Set once, before any.

    def __init__(self, home: Home, turns: Turns, shared: Shared) -> None:
        self.home = home
        self.turns = turns
        self.shared = shared
        self.routes = {}
        self.postponed = {}

    def activate(self, diverts: bool) -> None:
        """Until this is called, callbacks pay nothing for stealing."""
        self.diverts |= diverts
        self.home.router = self

    def new_route(self, place: int) -> Route:
        route: Route = Route.__new__(Route)
        route.steps = self
        route.place = place
        return route

    def route_of(self, task: object) -> Route | None:
        return self.routes.get(task)

    def move(self, task: object, place: int) -> int:
        """Say where a task's next steps run. Return where they ran so far."""
        route = self.route_of(task)
        if route is None:
            route = self.routes[task] = self.new_route(IN_TURN)
        before = route.place
        route.place = place
        if place == IN_TURN and route.pinned is None:
            del self.routes[task]
        return before

    def forget(self, task: object) -> None:
        self.routes.pop(task, None)

    def spawn(self, coroutine: object, options: dict[str, object]) -> Any:
        """Any thread, with or without the loop lock."""
        task = allocate(Task)
        route = self.routes[task] = self.new_route(ON_WORKERS)
        route.transition_to_running()  # Holds the first step back until the task is whole.
        try:
            initialise(task, (coroutine,), options)
        except BaseException:
            del self.routes[task]
            raise
        fetch_add(self.spawned, 1)
        try:
            if self.on_spawn is not None:
                self.on_spawn(task)
        finally:
            if route.transition_to_idle():
                enqueue(self.shared, route, True)
                if self.poller_is_worker:
                    self.home.inbox.wake()
        return task

    def spawned_count(self) -> int:
        return peek(self.spawned)

    def divert(self, handle: Handle) -> bool:
        task = stepped_task(handle.callback) if self.diverts else None
        route = None if task is None else self.route_of(task)
        if route is None or route.place != ON_WORKERS:
            return False
        route.submit(handle)
        return True

    def postpone(self, handle: Handle) -> bool:
        others = self.under_way - (stepping_thread() is not None)
        if others:
            self.postponed[id(handle)] = handle
        return others > 0

    def run(self, thread: StepThread, handle: Handle, task: Any) -> int:
        """Run one step. The thread holds the lock on entry and on return."""
        if not thread.hooked:
            thread.hooked = True
            hook_thread()
        thread.watch_greenlets(False)
        thread.ledger = self.home.ledger
        self.under_way += 1
        thread.begin_step(task)
        try:
            self.home.execute(handle)
        except BaseException as error:
            if not thread.interrupted:
                self.fail(error)
        thread.end_step()
        if self.turns.driver.cork is not None:
            self.turns.driver.cork.pull()
        thread.interrupted = False
        self.under_way -= 1
        thread.watch_greenlets(True)
        route = self.route_of(task)
        if list_size(thread.greenlets) or (route is not None and route.pinned is not None):
            self.update_pin(thread, task, route)
        if route is not None and task.done():
            self.forget(task)
        if self.postponed and id(handle) not in self.postponed:
            self.resume_postponed()
        return 0

    def fail(self, error: BaseException) -> None:
        if self.turns.fatal is None:
            self.turns.fatal = error
        self.home.inbox.wake()

    def update_pin(self, thread: StepThread, task: Any, route: Route | None) -> int:
        earlier = [] if route is None else route.greenlets or []
        suspended = [] if task.done() else still_suspended(earlier + thread.greenlets)
        thread.greenlets.clear()
        if route is None:
            if not suspended:
                return 0
            route = self.routes[task] = self.new_route(IN_TURN)
        thread.pins += bool(suspended) - bool(earlier)
        route.greenlets = suspended
        route.pinned = thread.mailbox if suspended else None
        if not suspended and route.place == IN_TURN:
            self.forget(task)
        return 0

    def resume_postponed(self) -> int:
        handles = list(self.postponed.values())
        self.postponed.clear()
        for handle in reversed(handles):
            self.home.ready.push_front(handle)
            self.home.remaining += 1
        self.home.inbox.wake()
        return 0

    def clear(self) -> None:
        for route in self.routes.copy().values():
            cython.cast(Route, route).handle = None
        self.routes.clear()
        self.postponed.clear()
