cimport cython

from wsloop._compat cimport mark_elsewhere, mark_running, must_cancel, rescind_cancellation
from wsloop._guard.rules cimport ASYNCIO, LIBRARY, PARALLEL, WATCHED, Rules, role_on_entry
from wsloop._native.frames cimport *
from wsloop._native.interrupts cimport *
from wsloop._native.objects cimport *
from wsloop._native.sections cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.lock cimport LoopLock
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.thread cimport WorkerThread, current_thread_address

cdef int64_t LONG_NS, BRIEF_NS, PATIENCE_NS
cdef int LONG_MEMORY
cdef object Future, current_task

@cython.final
cdef class Forecast:
    cdef unsigned char short_runs[4096]

    cdef bint expects_long(self, int site) noexcept
    cdef void record(self, int site, int64_t duration_ns) noexcept

cdef class GuardedThread(WorkerThread):
    cdef LoopLock lock
    cdef readonly object loop, task
    cdef public object ledger
    cdef Rules rules
    cdef Forecast forecast
    cdef object finished_future
    cdef readonly bint locked
    cdef bint keeps_lock, locked_before_interlude, cancelled_elsewhere, tracing
    cdef bint interrupted
    cdef uint64_t base, entry, python_await, other_tracer
    cdef int site, interludes
    cdef atomic dropped_at
    cdef int64_t patience_ns
    cdef Py_ssize_t cancels_before

    cdef void acquire(self) noexcept
    cdef void release(self) noexcept
    cdef void begin_step(self, task) noexcept
    cdef void end_step(self) noexcept
    @cython.locals(duration=int64_t)
    cdef int take(self) except -1
    cdef int drop(self, uint64_t frame) except -1
    cdef int dropping(self, bint expect_long) except -1
    cdef int review_cancellation(self) except -1
    cpdef bint claim(self) except -1
    cdef bint affine_code_entered(self, int role, uint64_t frame) except -1
    cdef bint call_began(self, int role, uint64_t entry) except -1
    cdef int compiled_call_ended(self, uint64_t frame) except -1
    cdef int frame_left(self, uint64_t frame) except -1
    cdef int await_began(self, uint64_t frame) except -1
    cdef int await_completed(self, uint64_t frame) except -1
    cdef int try_to_drop(self, uint64_t frame) except -1

cpdef GuardedThread stepping_thread()
cdef GuardedThread if_stepping(GuardedThread thread)
@cython.locals(suspended=bint)
cdef bint is_awaited_down_to(uint64_t frame, uint64_t base) except -1
