from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._scheduler.lock cimport LoopLock
from wsloop._core.wheel cimport Entry, Wheel

cdef int HELD, BORROWED, FOREIGN

cdef class Access:
    cdef readonly object loop
    cdef readonly LoopLock lock
    cdef readonly Wheel wheel
    cdef readonly bint debug

    cpdef bint join(self) except -1
    cdef int claim(self) except -1
    cdef void unclaim(self, int access) noexcept
    cdef bint withdraw(self, Entry timer) except -1
