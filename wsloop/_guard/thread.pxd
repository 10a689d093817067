cimport cython

from wsloop._cpython.compat cimport CORO_OFFSET, POINTER, mark_elsewhere, mark_running
from wsloop._guard.connections cimport Connection, Holder, blocker_of, detain, let_go
from wsloop._guard.rules cimport ASYNCIO, FRAMEWORK, HEADROOM, LIBRARY, LOCKING, PARALLEL, Rules, role_on_entry
from wsloop._guard.stack cimport *
from wsloop._cpython.frames cimport *
from wsloop._cpython.interrupts cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.sections cimport *
from wsloop._cpython.task_lists cimport lock_changes_hands
from wsloop._cpython.threads cimport add_headroom
from wsloop._native.system cimport *
from wsloop._scheduler.lock cimport FIRST_LOOK_NS, THOROUGH_LOOK_NS, LoopLock
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.thread cimport WorkerThread, current_thread_address

cdef int64_t LONG_NS, BRIEF_NS, PATIENCE_NS
cdef bint WARNINGS_HAVE_A_LOCK
cdef int LONG_MEMORY
cdef object NO_TASK, CoroutineType, current_task

@cython.final
cdef class StretchHistory:
    cdef unsigned char short_runs[4096]

    cdef bint expects_long(self, int site) noexcept
    cdef void record(self, int site, int64_t duration_ns) noexcept

cdef class GuardedThread(WorkerThread):
    cdef LoopLock lock
    cdef readonly object loop, task
    cdef public object lock_times
    cdef Rules rules
    cdef public Holder holder
    cdef StretchHistory history
    cdef readonly object waiter
    cdef list requests, spare_handles
    cdef object overtaken_task
    cdef Connection overtaken_sleeps_for
    cdef readonly bint locked
    cdef bint keeps_lock, locked_before_interlude, cancelled_elsewhere, tracing
    cdef bint interrupted, one_stretch, thread_bound
    cdef uint64_t loop_address, base, entry, own_caller, python_await, overtaken, profile_hook, other_profiler, other_tracer
    cdef int site, interludes
    cdef atomic dropped_at
    cdef int64_t patience_ns

    cdef void acquire(self) noexcept
    cdef void release(self) noexcept
    cdef void begin_step(self, task) noexcept
    cdef void begin_callback(self) noexcept
    cpdef bint is_in_step(self) noexcept
    cdef void end_callback(self) noexcept
    cdef int end_step(self, task) except -1
    @cython.locals(duration=int64_t)
    cdef int take(self, uint64_t entry) except -1
    cdef int catch_up(self) except -1
    @cython.locals(limit_ns=int64_t, stalled_since=int64_t, in_warnings=int, blocker=uint64_t, thorough=bint)
    cdef bint wait(self, int64_t began_ns, uint64_t entry) except -1
    cdef bint finds_cycle(self, uint64_t holder, uint64_t blocker, uint64_t entry, bint thorough) except -1
    @cython.locals(connection=Connection)
    cdef bint overtake(self, uint64_t holder, uint64_t blocker, uint64_t entry) except -1
    cdef int expect_exit(self, uint64_t frame) except -1
    cdef int64_t hand_back(self) except -1
    @cython.locals(borrower=Holder, expect_long=bint, now=int64_t)
    cdef int drop(self, uint64_t frame) except -1
    cdef int dropping(self, bint expect_long) except -1
    cpdef int adopt(self, list requests) except -1
    cdef void keep_to_next_await(self) noexcept
    cdef int coroutine_left(self, uint64_t frame) except -1
    @cython.locals(frame=uint64_t)
    cpdef bint claim(self) except -1
    @cython.locals(outer=uint64_t)
    cdef uint64_t begin_own_call(self) noexcept
    @cython.locals(frame=uint64_t)
    cdef int end_own_call(self, uint64_t outer) except -1
    cdef uint64_t affine_code_entered(self, int role, uint64_t frame) except 1
    @cython.locals(entry=uint64_t)
    cdef uint64_t call_began(self, int role, uint64_t frame, bint compiled) except 1
    cdef int compiled_call_ended(self, uint64_t frame) except -1
    @cython.locals(is_free=bint)
    cdef int frame_left(self, uint64_t frame, bint yielded) except -1
    cdef bint returns_to_free_code(self, uint64_t frame) except -1
    cdef int free_coroutine_entered(self, int role, uint64_t frame) except -1
    @cython.locals(frame=uint64_t)
    cdef uint64_t greenlet_switched(self) except 1
    cdef bint is_writing(self) noexcept
    cdef int may_suspend(self) except -1
    cdef int await_began(self, uint64_t frame) except -1
    cdef int await_completed(self, uint64_t frame) except -1
    cdef int try_to_drop(self, uint64_t frame) except -1

cpdef GuardedThread stepping_thread()
cdef GuardedThread if_stepping(GuardedThread thread)
