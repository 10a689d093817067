"""Run the steps of stealable tasks on workers.

A Task schedules each of its steps through `call_soon`. If the task has a route, that handle
goes to the route's strand instead of the loop's. A step ends under the loop lock, and the next
cannot start without it, so a task never runs on two threads.
"""

from __future__ import annotations

import cython

from wsloop._cpython.compat import Task, current_task
from wsloop._guard.hooks import expect_exit, hook_thread, tools_changed
from wsloop._modes.tagged import ASGIREF, Tagged
from wsloop._scheduler.launch import hear_signals

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import Handle, TimerHandle
    from wsloop._core.home import Home, Router
    from wsloop._core.strand import Strand
    from wsloop._cpython.calls import allocate, initialise
    from wsloop._cpython.compat import is_done, stepped_task
    from wsloop._cpython.imports import Import
    from wsloop._cpython.objects import is_unshared, list_size
    from wsloop._cpython.task_lists import TaskList, task_made
    from wsloop._cpython.threads import profile_hook, thread_tools
    from wsloop._guard.thread import GuardedThread, stepping_thread
    from wsloop._loop.turns import Turns
    from wsloop._modes.pins import THREAD_BOUND, GreenletTracer, is_thread_bound, update_pins
    from wsloop._native.system import atomic, back_off, fetch_add, load, monotonic_ns, peek, store
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.thread import enqueue

    # Where a task's steps run.
    IN_TURN = 0  # From the home queue, like a task with no route.
    AT_HOME = 1  # On the calling thread, and never without the lock.
    ON_WORKERS = 2

asgiref_import = Import(ASGIREF)


class StepThread(GuardedThread):
    if not cython.compiled:
        hooked: bool
        tools: int  # The thread's profiler and tracer, when last looked at.
        greenlets: GreenletTracer
        strand: Strand | None  # That of the step under way, unless it is the loop's.

    def __cinit__(self) -> None:
        self.greenlets = GreenletTracer()

    def hook(self) -> int:
        if not self.hooked:
            self.hooked = True
            hear_signals()
            hook_thread(self)
            self.tools = thread_tools()
        elif self.profile_hook and self.profile_hook != profile_hook():
            hook_thread(self)
        return self.greenlets.start(False)

    def look_at_tools(self) -> None:
        """A task that has set a profiler or a tracer must stay where that is."""
        tools = thread_tools()
        if tools != self.tools:
            self.tools = tools
            self.thread_bound |= tools != 0
            tools_changed()

    def is_stuck_in_step(self, limit_ns: int) -> bool:
        """Any thread. A connection's plain callback counts too, which only shortens a wait."""
        began: int = cython.cast(cython.longlong, peek(self.dropped_at))
        return began != 0 and monotonic_ns() - began >= limit_ns

    def expect_exit(self, frame: int) -> int:
        expect_exit(frame)
        return 0


class Route(Strand):
    """One task's own strand. Only its steps, or its creator, change it; before it suspends."""

    if not cython.compiled:
        steps: Steps
        place: int

    def submit(self, handle: Handle) -> int:
        Strand.submit(self, handle)
        if self.steps.poller_is_worker:
            self.steps.home.inbox.wake()  # It may be the only thread that can run this.
        return 0

    def run_next(self, thread: Any) -> int:
        runner: StepThread = thread
        runner.acquire()
        try:
            handle: Handle | None = self.pop()
            if handle is not None and not load(self.shared.closed):
                self.steps.run(runner, handle, stepped_task(handle.callback), self)
                if is_unshared(handle) and type(handle) is Handle:
                    handle.empty_into(runner.spare_handles)
            handle = None  # Finalizers belong under the lock.
        finally:
            runner.release()
        return 0


class Steps(Router):
    """Under the loop lock, except as noted."""

    if not cython.compiled:
        home: Home
        turns: Turns
        shared: Shared
        task_list: TaskList
        routes: dict[Any, Route]  # A dict locks for itself. It keeps spawned tasks alive.
        whole_app: bool  # Never changes.
        diverts: bool  # Set, from any thread, before the first route to the workers.
        under_way: int
        postponed: dict[int, Handle]
        # By task: what its next step on a worker takes over. `spawn` adds to it bare.
        passed_on: dict[Any, Any]
        # Tasks whose step began before every task was cancelled, and so must not leave new ones.
        # Also read bare, by `spawn`: a set locks for itself.
        outliving: set[Any]
        home_tools: int  # The calling thread's profiler and tracer as the run began.
        poller_is_worker: bool  # Any thread reads it, after queueing a job.
        spawned: atomic  # A statistic, which orders nothing.
        on_spawn: Any  # None, or called with each spawned task. Set once, before any.

    def __init__(self, home: Home, turns: Turns, shared: Shared, whole_app: bool) -> None:
        self.whole_app = whole_app
        self.home = home
        self.turns = turns
        self.shared = shared
        self.task_list = TaskList()
        self.routes = {}
        self.postponed = {}
        self.passed_on = {}
        self.outliving = set()

    def activate(self, diverts: bool) -> None:
        """Until this is called, callbacks pay nothing for stealing."""
        if diverts and not self.diverts:
            self.diverts = True
        if self.home.router is None:
            self.home.router = self
            self.home.inbox.ring()  # So far, the loop was free to sleep with its lock held.

    def new_route(self, place: int) -> Route:
        route: Route = Route.__new__(Route)
        route.shared = self.shared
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
        if self.passed_on:
            self.passed_on.pop(task, None)

    def spawn(self, coroutine: object, options: dict[str, object]) -> Any:
        """Any thread, with or without the loop lock."""
        if self.outliving and self.is_too_late():
            return self.spawn_cancelled(coroutine, options)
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
            task_made(task)
            if asgiref_import.has_happened():
                self.pass_on_values(task)
            if self.on_spawn is not None:
                self.on_spawn(task)
        finally:
            if route.transition_to_idle():
                enqueue(self.shared, route, True)
                if self.poller_is_worker:
                    self.home.inbox.wake()
        return task

    def is_too_late(self) -> bool:
        """Under asyncio, a task made now would have been made first, and cancelled too."""
        return self.home.join() and current_task(self.home.loop) in self.outliving

    def pass_on_values(self, task: Any) -> None:
        if tagged := Tagged():
            self.passed_on[task] = tagged
            task.add_done_callback(self.forget)

    def spawn_cancelled(self, coroutine: object, options: dict[str, object]) -> Any:
        """At home, so that it has ended by the time that its creator has."""
        task = Task(coroutine, **options)
        task.cancel()
        return task

    def spawned_count(self) -> int:
        return peek(self.spawned)

    def admit(self, handle: Handle) -> bool:
        # asyncio counts on a future's earlier callbacks running before its waiter resumes. So a
        # step goes straight to the workers only if nothing is ahead of it; else at its turn.
        is_next = not (self.home.lock.held() and self.home.ready.size)
        return is_next and type(handle) is not TimerHandle and self.divert(handle)

    def place_of(self, task: object, step: Handle) -> int:
        return self.place_of_route(task)

    def place_of_route(self, task: object) -> int:
        route = self.route_of(task)
        return IN_TURN if route is None else route.place

    def divert(self, handle: Handle) -> bool:
        task = stepped_task(handle.callback) if self.diverts else None
        route = None if task is None else self.route_of(task)
        if route is None or route.place != ON_WORKERS:
            return False
        route.submit(handle)
        return True

    def postpone(self, handle: Handle) -> bool:
        thread: StepThread | None = stepping_thread()  # type: ignore[assignment]
        others = self.under_way - (thread is not None and thread.is_in_step())
        if others:
            self.postponed[id(handle)] = handle
        return others > 0

    def run(self, thread: StepThread, handle: Handle, task: Any, strand: Strand | None) -> int:
        """Run one step; `strand` is its own or its connection's. It begins and ends locked."""
        thread.hook()
        is_listed = self.task_list.begin_step(task)
        thread.lock_times = self.home.lock_times
        thread.strand = self.route_of(task) if strand is None else strand
        thread.thread_bound = was_bound = is_thread_bound(thread.strand, task)
        self.under_way += 1
        self.callback_began()
        thread.begin_step(task)
        if self.passed_on and task in self.passed_on:
            thread.thread_bound |= self.passed_on.pop(task).hand_to(thread, handle.context)
        try:
            self.home.execute(handle)
        except BaseException as error:
            if not thread.interrupted:
                self.fail(error)
        if is_listed:
            self.task_list.end_step(task)
        thread.end_step(task)
        self.callback_ended()
        if self.turns.driver.cork is not None:
            self.turns.driver.cork.pull()
        thread.interrupted = False
        self.under_way -= 1
        thread.greenlets.start(True)
        thread.look_at_tools()
        new_pins = thread.greenlets.entered
        if thread.thread_bound and not was_bound:
            new_pins.append(THREAD_BOUND)
            if not (self.whole_app or task.done()):
                task.add_done_callback(self.forget)  # It may end at home.
        if type(strand) is Route and cython.cast(Route, strand).place == ON_WORKERS:
            route = cython.cast(Route, strand)
        else:
            route = self.route_of(task)
            if strand is None or type(strand) is Route:
                strand = route  # The step may have moved its task.
        if list_size(new_pins) or (strand is not None and strand.pins is not None):
            self.pin(thread, strand, task, new_pins)
            new_pins.clear()
        thread.strand = None
        thread.thread_bound = False
        if route is not None and is_done(task):
            self.forget(task)
        if self.postponed and id(handle) not in self.postponed:
            self.resume_postponed()
        return 0

    def fail(self, error: BaseException) -> None:
        if self.turns.fatal is None:
            self.turns.fatal = error
        self.home.inbox.wake()

    def pin(self, thread: StepThread, strand: Strand | None, task: Any, pins: list[Any]) -> int:
        """A task of the loop's strand has a route for as long as it is pinned."""
        if strand is None:
            strand = self.routes[task] = self.new_route(IN_TURN)
        is_pinned = update_pins(thread, strand, task, pins)
        if not is_pinned and type(strand) is Route and cython.cast(Route, strand).place == IN_TURN:
            self.forget(task)
        return 0

    def task_created(self, task: Any) -> int:
        """Whatever is kept for its creator's thread, the new task must see too."""
        thread: StepThread | None = stepping_thread()  # type: ignore[assignment]
        if self.outliving and self.is_too_late():
            task.cancel()
        elif self.whole_app and thread is not None:
            thread.look_at_tools()
            if thread.thread_bound:
                strand = None if thread.holder is None else thread.holder.strand
                self.pin(thread, strand or self.route_of(task), task, [THREAD_BOUND])
        elif self.whole_app and self.has_new_tool_at_home():
            self.move(task, AT_HOME)
            task.add_done_callback(self.forget)
        elif self.whole_app and asgiref_import.has_happened():
            self.pass_on_values(task)
        elif thread is not None and asgiref_import.has_happened() and self.home.ready.size:
            step: Handle = self.home.ready.item(self.home.ready.size - 1)
            if stepped_task(step.callback) is task:
                Tagged().send(step.context, self.home.loop._thread_id)
        if self.whole_app and self.place_of_route(task) != AT_HOME:
            task_made(task)
        return 0

    def begin_run(self) -> None:
        self.home_tools = thread_tools()

    def has_new_tool_at_home(self) -> bool:
        """For a thread that is in no step. A tool from before the run is not any task's own."""
        return thread_tools() not in (0, self.home_tools) and self.home.lock.held()

    def wait_for_steps(self, list_threads: Any, seconds: float) -> None:
        """Let no step begin, until those under way have ended or have had so long to."""
        lock = self.home.lock
        limit_ns: int = cython.cast(cython.longlong, seconds * 1e9)
        deadline = monotonic_ns() + limit_ns
        store(lock.stopping, 1)
        try:
            while self.under_way and monotonic_ns() < deadline:
                lock.release()
                try:
                    back_off()
                    threads = list_threads()
                finally:
                    lock.acquire(monotonic_ns(), 0)
                stuck = 0
                for thread in threads:
                    stuck += cython.cast(StepThread, thread).is_stuck_in_step(limit_ns)
                if stuck >= self.under_way:
                    break
        finally:
            store(lock.stopping, 0)
        self.turns.raise_fatal()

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
            cython.cast(Route, route).discard()
        self.routes.clear()
        self.task_list.close()
        self.passed_on.clear()
        self.outliving.clear()
        self.postponed.clear()
