"""Which actor each thread is running, and how the mode being checked would run it."""

from __future__ import annotations

import asyncio
import threading

import cython

from wsloop._races import model

if not cython.compiled:
    from typing import Any

    from wsloop._cpython.frames import ASYNC_FLAGS, caller, code_flags, current_frame
    from wsloop._cpython.slots import thread_state_id
    from wsloop._races.actors import Actor, Span
    from wsloop._races.codes import MARKED_PARALLEL, SERIAL, UNSEEN, code_of
    from wsloop._races.shadows import shadow_of, signal_of

SHARED: int = model.SHARED
PARALLEL: int = model.PARALLEL

own = threading.local()
latest: Thread | None = None
latest_id = 0


class Thread:
    if not cython.compiled:
        identity: object
        name: str
        base: Actor  # It runs whatever is not a callback, a step or a job.
        is_ignored: bool  # Then, on the main thread or a loop's, it is set-up and tear-down.
        run: int
        outer_jobs: tuple[Any, ...]  # What it held as each nested job began.
        # The callback, step or job under way:
        running: Actor | None
        task: Any
        loop: Any  # None in a job.
        model: Any
        floor: int  # The frame below it.
        step: int
        eager: list[Any] | None  # The tasks whose first steps are nested in it, and their actors.
        keeps_lock: bool  # It has called asyncio since its last await.
        is_spawning: bool
        # What the stack says, until control crosses into the user's code or out of it:
        is_placed: bool
        actor: Actor
        actors_task: Any
        is_unseen: bool
        has_loop_lock: bool
        stays_home: bool

    def current_actor(self) -> Actor:
        if self.running is None:
            return self.base
        task = None if self.loop is None else asyncio.current_task(self.loop)
        if task is self.task and not self.eager:
            return self.running
        return self.eager_actor(task)

    def eager_actor(self, task: Any) -> Actor:
        """An eager first step comes after what its creator has done, and before the rest."""
        assert self.running is not None
        if self.eager is None:
            self.eager = []
        nested = self.eager
        while nested and nested[-1][0] is not task and not is_stepping(nested[-1][0], task, self):
            actor = nested.pop()[1]
            outer = nested[-1][1] if nested else self.running
            outer.acquire(actor.release())
            outer.has_news |= actor.has_news
        outer = nested[-1][1] if nested else self.running
        if task is None or task is self.task or (nested and nested[-1][0] is task):
            return outer
        shadow = shadow_of(task)
        if shadow.actor is None:
            actor = shadow.actor = self.new_task_actor(outer)
        else:  # A task that is not asyncio's own class, whose steps look like callbacks.
            actor = shadow.actor
            actor.acquire(outer.release())
        nested.append((task, actor))
        return actor

    def new_task_actor(self, creator: Actor) -> Actor:
        actor = creator.child()
        actor.is_task = True
        if self.is_spawning:
            self.is_spawning = False
            actor.is_spawned = True
            actor.connection = None
        elif self.loop is not None and creator.is_task:
            actor.is_serial = creator.is_serial or self.is_under(SERIAL)
        return actor

    def is_under(self, mark: int) -> bool:
        frame = current_frame()
        while frame and frame != self.floor:
            if code_of(frame).mark == mark:
                return True
            frame = caller(frame)
        return False

    def place(self) -> int:
        actor = self.current_actor()
        in_loop = self.running is not None and self.loop is not None
        is_unseen = self.running is None and self.is_ignored
        is_serial, is_marked, role = actor.is_serial, actor.is_spawned, 0
        frame = current_frame()
        while frame and frame != self.floor and not is_unseen:
            code = code_of(frame)
            is_unseen = code.mark == UNSEEN
            is_serial = is_serial or code.mark == SERIAL
            is_marked = is_marked or code.mark == MARKED_PARALLEL
            if in_loop and not role:  # The innermost frame that does not just follow its caller.
                kind = code.role_in(self.model)
                is_async = code_flags(frame) & ASYNC_FLAGS != 0
                if is_async and (kind == PARALLEL or (code.is_checked and actor.is_spawned)):
                    role = PARALLEL
                elif kind == SHARED:
                    role = SHARED
            frame = caller(frame)
        self.actor, self.is_unseen = actor, is_unseen
        self.actors_task = self.eager[-1][0] if self.eager else self.task
        self.has_loop_lock = self.stays_home = False
        if in_loop and not is_unseen:
            self.apply_mode(role, is_serial, is_marked)
        self.is_placed = True
        return 0

    def apply_mode(self, role: int, is_serial: bool, is_marked: bool) -> int:
        mode, task = self.model, self.actors_task
        if is_serial or not mode.frees_marked:
            self.stays_home = True
        elif not is_marked:
            self.stays_home = self.actor.is_main or not mode.frees_tasks
        if self.stays_home or role == SHARED:
            self.has_loop_lock = True
        elif not (mode.is_service and self.actor.connection is not None):
            self.has_loop_lock = role != PARALLEL or task is None
        return 0

    def current_span(self) -> Span | None:
        """None if what happens now does not count."""
        if not self.is_placed:
            self.place()
        if self.is_unseen:
            return None
        actor = self.actor
        span = actor.span
        has_loop_lock = self.has_loop_lock or self.keeps_lock
        if (
            span is not None
            and span.has_loop_lock == has_loop_lock
            and span.stays_home == self.stays_home
        ):
            return span
        if actor.name is None:
            actor.name = self.describe_actor()
        span = actor.begin_span()
        span.name, span.thread, span.step = actor.name, self.identity, self.step
        span.has_loop_lock, span.stays_home = has_loop_lock, self.stays_home
        if self.running is not None and self.loop is not None:
            span.run, span.model = self.run, self.model
            span.strand = actor.connection if self.model.is_service else None
        return span

    def describe_actor(self) -> str:
        if self.running is None or self.loop is None:
            return f"thread {self.name}"
        return "a callback" if self.actors_task is None else f"task {self.actors_task.get_name()}"


def is_stepping(task: Any, current: Any, thread: Thread) -> bool:
    if current is None or current is thread.task:
        return False
    return bool(getattr(task.get_coro(), "cr_running", False))


def current_thread() -> Thread:
    global latest, latest_id
    if latest is not None and latest_id == thread_state_id():
        return latest
    thread = getattr(own, "thread", None)
    if thread is None:
        thread = new_thread()
    latest, latest_id = thread, thread_state_id()
    return thread


def new_thread() -> Thread:
    thread: Thread = Thread.__new__(Thread)
    thread.identity = object()
    thread.outer_jobs = ()
    thread.base = thread.actor = Actor.__new__(Actor)
    thread.name = str(threading.get_ident())
    own.thread = thread
    # Asking `threading` would make a dummy for a thread that is starting, or is not one of its own.
    known = vars(threading)["_active"].get(threading.get_ident())
    if known is not None:
        adopt(thread, known)
    return thread


def adopt(thread: Thread, known: Any) -> int:
    thread.name = known.name
    thread.is_ignored = thread.is_ignored or known is threading.main_thread()
    thread.base.acquire(signal_of(known).clock)
    shadow_of(known).actor = thread.base
    return 0
