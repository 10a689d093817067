cimport cython

from wsloop._native.system cimport *
from wsloop.sync._wait cimport CLOSED, NOTHING_TO_WAIT_FOR, PENDING, READY, Resource, Wait, observer

cdef int64_t MAX_PERMITS
cdef int ENTER, GUARD, PERMIT, WRITE

@cython.final
cdef class Permits:
    cdef int64_t available
    cdef bint closed

    cdef int take(self, Resource resource, Wait wait) noexcept
    cdef void take_back(self, Resource resource, Wait wait) noexcept
    @cython.locals(wait=Wait, share=int64_t)
    cdef void give(self, Resource resource, int64_t count) noexcept
    cdef void close(self, Resource resource) noexcept

cdef class Lock(Resource):
    cdef Permits permits
    cdef int64_t total

    cdef Wait request(self, int operation, int64_t count, str name)
    cdef try_request(self, int operation, int64_t count)
    cdef Wait leave(self)
    cdef int64_t count_available(self) noexcept

cdef class Guard:
    cdef Lock source
    cdef int64_t count

    @cython.locals(given=int64_t)
    cdef int64_t shed(self, int64_t keep, bint forgets) except -1

cdef class WriteGuard(Guard):
    pass

cdef class Permit(Guard):
    pass

cdef class Semaphore(Lock):
    pass

cdef class Mutex(Lock):
    pass

cdef class RwLock(Lock):
    pass

@cython.locals(guard=Guard)
cdef Guard new_guard(kind, Lock source, int64_t count)
