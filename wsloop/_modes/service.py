"""Service mode: each accepted connection is a strand, with all that comes of it.

A context variable says which strand a task belongs to, so its wake-ups, and the callbacks that it
adds to futures, find their way back from wherever they are scheduled. A step starts and ends under
the loop lock, as on any worker, so a Task's own fields need no other.
"""

from __future__ import annotations

import contextvars
from asyncio import BaseTransport, StreamReaderProtocol

import cython

from wsloop._cpython.compat import Future

if not cython.compiled:
    from typing import Any

    from wsloop._core.handles import GUARDS_ITSELF, IN_STRAND, Handle, TimerHandle
    from wsloop._core.home import Home
    from wsloop._core.strand import Strand
    from wsloop._cpython.compat import stepped_task
    from wsloop._cpython.objects import address
    from wsloop._guard.connections import Holder, current_holder
    from wsloop._guard.rules import CONNECTION, LIBRARY, LOCKING, NEUTRAL, Rules
    from wsloop._guard.thread import stepping_thread
    from wsloop._io.cork import transmit_query
    from wsloop._io.served import NO_LOCK, OWN_LOCK, Served, lock_for
    from wsloop._io.worker_loop import PolledStrand, WorkerLoop
    from wsloop._loop.turns import Turns
    from wsloop._modes.loop_strand import LoopStrand, WholeAppThread
    from wsloop._modes.steps import AT_HOME, ON_WORKERS, Steps, StepThread
    from wsloop._native.system import atomic, back_off, load, monotonic_ns, peek, store
    from wsloop._scheduler.shared import Shared
    from wsloop._scheduler.thread import current_thread, wake

STRAND: contextvars.ContextVar[Any] = contextvars.ContextVar("wsloop.connection", default=None)
Context = contextvars.Context
MOST_TURNS = 4  # In one poll: enough to read a request, run its task, and tidy up.
CATCH_UP_NS = 100_000_000


def context_in(strand: object, context: Any) -> Any:
    """A copy of a context, or of the present one, that names this strand."""
    context = contextvars.copy_context() if context is None else context.copy()
    context.run(STRAND.set, strand)
    return context


class ConnectionStrand(PolledStrand):
    if not cython.compiled:
        service: Service
        connection: Served | None
        remaining: int  # Callbacks left in the present turn.
        # The address of a serial step that the calling thread must run first, or 0. The store
        # that clears it hands the strand back; partner: the load in `poll`.
        lent: atomic

    def poll(self, thread: Any) -> bool:
        runner: StepThread = thread
        holder: Holder = cython.cast(Holder, runner.holder)
        runner.hook()
        holder.strand = self
        runner.one_stretch = True
        runner.begin_stretch(monotonic_ns(), False)
        try:
            for _ in range(MOST_TURNS):
                if load(self.lent) or self.deferred:
                    break
                self.remaining = self.remaining or self.begin_turn()
                if not self.remaining:
                    break
                while self.remaining and not load(self.lent):
                    self.remaining -= 1
                    self.run_next(runner)
        finally:
            runner.end_stretch()
            runner.one_stretch = False
            holder.strand = None
        if (load(self.size) or load(self.events.size)) and not load(self.lent):
            self.transition_to_notified()
        return False

    def run_next(self, thread: Any) -> int:
        runner: StepThread = thread
        service = self.service
        handle: Handle | None = self.pop()
        assert handle is not None
        task = stepped_task(handle.callback)
        if task is not None or peek(runner.lock.stopped):
            runner.acquire()
        try:
            if load(self.shared.closed):
                return 0
            if task is None:
                if runner.locked:
                    runner.release()  # It only waited for the loop to run again.
                runner.begin_callback()
                self.run_callback(runner, handle)
            elif service.place_of_route(task) == AT_HOME:
                store(self.lent, address(handle))
                service.home.enqueue(handle)
            else:
                service.run(runner, handle, task, self)
                if service.strays and task.done():
                    service.strays.pop(task, None)
        finally:
            handle = task = None  # Finalizers need the lock, or the guard.
            runner.end_callback()
            if runner.locked:
                query = service.loop_strand.cork.take_query()
                runner.release()
                transmit_query(query)
        return 0

    def run_callback(self, thread: StepThread, handle: Handle) -> int:
        if handle._cancelled:
            return 0
        service = self.service
        holder: Holder = cython.cast(Holder, thread.holder)
        thread.lock_times = service.home.lock_times
        kind = 0 if handle.flags & GUARDS_ITSELF else thread.rules.kind_of_callback(handle.callback)
        if kind == NEUTRAL or LIBRARY <= kind <= LOCKING:
            thread.claim()
        try:
            holder.in_callback = True
            holder.enter(self.connection if kind == CONNECTION else None)
            try:
                outcome = handle.run()
            finally:
                holder.leave()
                holder.end_callback()
            if outcome is not None:
                thread.claim()
                service.home.handle_failure(handle, outcome)
        except BaseException as error:
            if not thread.interrupted:
                thread.claim()
                service.fail(error)
        if thread.locked and thread.lock_times is not None:
            thread.lock_times.pause()
        thread.interrupted = thread.thread_bound = False
        thread.greenlets.entered.clear()
        return 0


class Service(Steps):
    """Any thread may call these methods, unless they say otherwise."""

    if not cython.compiled:
        rules: Rules  # This and the next three never change.
        loops: tuple[WorkerLoop, ...]
        loop_strand: LoopStrand
        holder: Holder  # The calling thread's.
        strays: dict[Any, Any]  # Strands of tasks whose context names another. It locks for itself.
        accepted: int  # Under the loop lock, as is the next.
        next_strand: ConnectionStrand | None  # For the task that is about to set a connection up.

    def __init__(
        self, home: Home, turns: Turns, shared: Shared, rules: Rules, loops: list[WorkerLoop]
    ) -> None:
        super().__init__(home, turns, shared, True)
        self.rules = rules
        self.loops = tuple(loops)
        self.strays = {}
        self.holder = Holder(self.home.lock, rules)

    def holder_here(self) -> Holder | None:
        holder = current_holder()
        return holder if holder is not None and holder.loop_lock is self.home.lock else None

    def running_strand(self) -> Any:
        holder = self.holder_here()
        return None if holder is None else holder.strand

    # Connections

    def new_strand(self) -> ConnectionStrand:
        """Under the loop lock. Connections are dealt to the workers in turn."""
        self.loop_strand.start_workers()
        strand: ConnectionStrand = ConnectionStrand.__new__(ConnectionStrand)
        strand.shared = self.shared
        strand.service = self
        strand.events = Strand()
        strand.loop = self.loops[self.accepted % len(self.loops)]
        self.accepted += 1
        return strand

    def accepting(self) -> None:
        """Under the loop lock: the next task that is created sets up a new connection."""
        self.next_strand = self.new_strand()

    def serve(self, stream: Any, protocol: object, server: object, context: Any) -> None:
        """Under the loop lock: give a new transport to a connection's strand, if it is one's.

        A client is one's only if its protocol is the user's own. A library may share it.
        """
        strand = self.running_strand() if server is None else self.strand_in(None)
        lock = lock_for(self.rules, type(protocol))
        is_server = lock == OWN_LOCK and not isinstance(protocol, StreamReaderProtocol)
        if strand is None and (is_server or server is not None):
            strand = self.new_strand()
        if strand is None or not (server is not None or is_server or lock == NO_LOCK):
            stream.place(context_in(None, context), False)
            return
        served = Served(self.home, self.rules, strand)
        if cython.cast(ConnectionStrand, strand).connection is None:
            cython.cast(ConnectionStrand, strand).connection = served
        stream.serve(strand, served, context_in(strand, context))

    def place_endpoint(self, datagrams: Any, protocol: object) -> None:
        is_users = lock_for(self.rules, type(protocol)) == NO_LOCK
        strand = self.running_strand() if is_users else None
        datagrams.place(context_in(strand, None), strand is not None)

    def adopt_watcher(self, handle: Handle) -> None:
        """A descriptor's callback is its connection's, unless it serves a library."""
        strand = self.running_strand()
        is_pipe = isinstance(getattr(handle.callback, "__self__", None), BaseTransport)
        if strand is not None and (is_pipe or not self.is_shared(handle.callback)):
            handle.context = context_in(strand, handle.context)
            handle.flags = IN_STRAND

    def call_in(self, context: Any, callback: object, args: tuple[object, ...]) -> None:
        handle = self.home.new_handle(callback, args, context.copy())
        self.deliver(self.strand_in(context), handle, self.running_strand())

    def strand_in(self, context: Any) -> Any:
        """None stands for the present context, and for the loop's strand."""
        if context is None:
            strand = STRAND.get()
        else:
            strand = context.get(STRAND) if type(context) is Context else None
        is_ours = strand is not None and cython.cast(ConnectionStrand, strand).service is self
        return strand if is_ours else None

    def prepare_task(self, context: Any) -> bool:
        own = strand = self.running_strand()
        if self.home.lock.held() and self.next_strand is not None:
            strand, self.next_strand = self.next_strand, None
        elif own is None and stepping_thread() is None:
            return False  # A callback that another thread sent knows its connection, if any.
        if context is not None:
            self.name_strand(context, strand)
        elif self.strand_in(None) is not strand:
            STRAND.set(strand)  # The task's context will be a copy of this one.
        return own is not None and self.rules.frees_frameworks

    def name_strand(self, context: Any, strand: object) -> bool:
        """Return False if the context is another's: its tasks must stay where they are."""
        if type(context) is Context and strand is not None and self.strand_in(context) is None:
            try:
                context.run(STRAND.set, strand)
            except RuntimeError:
                pass  # It is in use.
        return self.strand_in(context) is strand

    # Routing

    def admit(self, handle: Handle) -> bool:
        holder = self.holder_here()
        own = None if holder is None else holder.strand
        if type(handle) is TimerHandle:
            return own is not None and self.set_timer(own, handle)
        task = stepped_task(handle.callback)
        if task is not None:
            target = self.strand_of_step(task, handle)
            # Only a wake-up has an argument, so this is a new task, or the one that is running.
            is_stray = own is not None and target is not own and not handle.call[0]
            if is_stray and self.route_of(task) is None:
                target = own
                if not self.name_strand(handle.context, own):
                    self.strays[task] = own
        elif own is not None and (handle.context is None or not isinstance(handle.first, Future)):
            target = own
        else:
            target = self.strand_in(handle.context)
            if target is not None and target is not own and self.is_shared(handle.callback):
                target = None  # Other connections may be waiting for it.
        if holder is None:
            return target is not None and self.deliver(target, handle, None)
        for stop in reversed(self.path_to(target, handle, holder, task is not None)):
            if stop is not target:
                handle = self.home.new_handle(self.forward, (target, handle), Context())
                handle.flags = GUARDS_ITSELF
                target = stop
        return self.deliver(target, handle, own)

    def path_to(self, target: object, handle: Handle, holder: Holder, is_step: bool) -> Any:
        """The strands that a handle must pass through, behind callbacks that it must follow.

        asyncio counts on a future's earlier callbacks running before its later ones.
        """
        future = handle.first if handle.call[0] == 1 else None
        path: tuple[Any, ...] = ()
        if future is not None and future is holder.future:
            path = holder.path
        elif holder.strand is None and self.home.lock.held() and self.home.ready.size:
            path = (None,)
        if not is_step and isinstance(future, Future):
            holder.future = future
            holder.path = path if path and path[-1] is target else (*path, target)
        return path

    def is_shared(self, callback: object) -> bool:
        return LIBRARY <= self.rules.kind_of_callback(callback) <= LOCKING

    def strand_of_step(self, task: object, step: Handle) -> Any:
        route = self.route_of(task)
        if route is None or route.place == AT_HOME:
            stray = self.strays.get(task) if self.strays else None
            return self.strand_in(step.context) if stray is None else stray
        return route if route.place == ON_WORKERS else None

    def forward(self, target: Strand | None, handle: Handle) -> None:
        self.deliver(target, handle, self.running_strand())

    def deliver(self, target: Any, handle: Handle, own: object) -> bool:
        if target is None:
            self.home.enqueue(handle)
            return True
        handle.flags |= IN_STRAND
        if target is own:
            cython.cast(Strand, target).push(handle)
        else:
            cython.cast(Strand, target).submit(handle)
        return True

    def set_timer(self, strand: ConnectionStrand, timer: TimerHandle) -> bool:
        timer.strand = strand
        if not self.home.has_system_clock():
            return False  # It waits on the loop's wheel, which follows a replaced clock.
        strand.set_timer(timer)
        return True

    # The loop's strand. Under the loop lock.

    def place_of(self, task: object, step: Handle) -> int:
        strand = self.strand_of_step(task, step)
        if strand is None:
            return self.place_of_route(task)
        return AT_HOME if self.is_lent(strand, step) else ON_WORKERS

    def is_lent(self, strand: object, step: Handle) -> bool:
        return type(strand) is ConnectionStrand and (
            load(cython.cast(ConnectionStrand, strand).lent) == address(step)
        )

    def divert(self, handle: Handle) -> bool:
        task = stepped_task(handle.callback)
        if task is not None:
            strand = self.strand_of_step(task, handle)
        elif type(handle) is TimerHandle:
            strand = cython.cast(TimerHandle, handle).strand
        else:
            strand = self.strand_in(handle.context) if handle.flags & IN_STRAND else None
        if self.is_lent(strand, handle):
            self.run_serial_step(strand, handle)
            return True
        return strand is not None and self.deliver(strand, handle, None)

    def run_serial_step(self, strand: ConnectionStrand, step: Handle) -> int:
        self.holder.strand = strand
        self.callback_began()
        try:
            return self.home.execute(step)
        finally:
            self.callback_ended()
            self.holder.strand = None
            store(strand.lent, 0)
            wake(self.shared, strand)

    def catch_up(self) -> None:
        """As the loop stops: under asyncio, what a last turn has queued runs in the next run.

        A run can end before a worker has even woken, and so could all of `asyncio.run`'s last ones.
        """
        lock = self.home.lock
        deadline = monotonic_ns() + CATCH_UP_NS
        while self.accepted and monotonic_ns() < deadline:
            parked: int = cython.cast(cython.Py_ssize_t, self.shared.idle.parked())
            if parked == len(self.loops) and not self.shared.has_work():
                break
            lock.release()
            back_off()
            lock.acquire(monotonic_ns(), 0)

    def callback_began(self) -> int:
        holder = self.holder_here()
        if holder is not None:
            holder.in_callback = True
        return 0

    def is_in_callback(self) -> bool:
        holder = self.holder_here()
        return holder is not None and holder.in_callback

    def callback_ended(self) -> int:
        holder = self.holder_here()
        return 0 if holder is None else holder.end_callback()

    def run_events(self, handles: list[Handle]) -> int:
        thread: WholeAppThread | None = current_thread()
        if thread is not None and thread.shared is self.shared and thread.task is None:
            return self.loop_strand.visit(thread, handles)
        for handle in handles:
            self.home.enqueue(handle)
        return 0
