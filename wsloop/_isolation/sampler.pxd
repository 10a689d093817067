cimport cython

from wsloop._cpython.compat cimport must_cancel, stepped_task, task_coroutine
from wsloop._core.handles cimport Handle
from wsloop._core.home cimport Home
from wsloop._cpython.objects cimport *
from wsloop._cpython.steps cimport *
from wsloop._native.system cimport *

cdef Py_ssize_t MAX_STRIDE, MAX_RECORDS
cdef object CoroutineType, Future, Step, Task

@cython.final
cdef class StepHistory:
    cdef object code
    cdef uint64_t key
    cdef public int64_t wall_ns, cpu_ns, not_before_ns, total_ns, home_ns, suspected_ns
    cdef public object analysis, reason
    cdef public long streak
    cdef public bint is_new

@cython.final
cdef class Sampler:
    cdef Home home
    cdef dict records
    cdef Py_ssize_t countdown, calm
    cdef int64_t looked_ns
    cdef readonly StepHistory latest
    cdef readonly int headroom
    cdef public int64_t heavy_ns
    cdef public object planner, report

    @cython.locals(handle=Handle, record=StepHistory, now=int64_t, has_neighbour=bint, is_new=bint)
    cdef bint look(self) except -1
    cdef void stay_alert(self) noexcept
    @cython.locals(record=StepHistory, key=uint64_t)
    cpdef StepHistory record_of(self, coroutine)
    @cython.locals(handle=Handle, began=int64_t, cpu_began=int64_t, wall_ns=int64_t)
    cdef int run_timed(self, StepHistory record, bint precisely) except -1
    @cython.locals(handle=Handle, holders=Py_ssize_t)
    cpdef movable_task(self, Py_ssize_t position)
