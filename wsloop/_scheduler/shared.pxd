cimport cython

from wsloop._native.system cimport *
from wsloop._scheduler.deque cimport Deque
from wsloop._scheduler.idle cimport Idle
from wsloop._scheduler.injector cimport Injector
from wsloop._scheduler.job cimport Job
from wsloop._scheduler.parker cimport Parker

cdef uint64_t MONITOR_ASLEEP, MONITOR_AWAKE, MONITOR_NEEDED

@cython.final
cdef class Shared:
    cdef readonly tuple deques
    cdef readonly Injector injector
    cdef readonly Idle idle
    cdef atomic closed, remote_schedules, monitor_state
    cdef Parker monitor_parker
    cdef public bint stamps_jobs

    cpdef int inject(self, Job job) except -1
    cpdef bint has_work(self) except -1
    @cython.locals(deque=Deque)
    cdef bint deques_have_work(self) except -1
    cdef void rouse_monitor(self) noexcept
    cdef bint monitor_may_sleep(self) noexcept nogil
