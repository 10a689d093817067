cimport cython

from wsloop._cpython.frames cimport *
from wsloop._guard.rules cimport (
    CONNECTION, FRAMEWORK, LIBRARY, LOCKING, NEUTRAL, PARALLEL, WAY_IN, Rules, role_on_entry
)

@cython.locals(suspended=bint)
cdef bint is_awaited_down_to(uint64_t frame, uint64_t base) except -1
@cython.locals(leaving=int)
cdef int frames_leaving(uint64_t entry) noexcept
cdef bint is_called_by_free_code(Rules rules, uint64_t frame, uint64_t base, uint64_t way_in) except -1
cdef bint returns_to_free_code(Rules rules, uint64_t frame, uint64_t base, uint64_t way_in) except -1
cdef uint64_t call_from_a_framework(Rules rules, uint64_t frame, uint64_t base) except 1
@cython.locals(found=uint64_t)
cdef uint64_t outermost_shared(Rules rules, uint64_t frame, uint64_t base) except 1
