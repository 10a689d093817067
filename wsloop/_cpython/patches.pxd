from wsloop._cpython.guards cimport *

cdef enum:
    CALL_SOON
    CALL_SOON_THREADSAFE
    CALL_AT
    CALL_LATER
    CREATE_FUTURE
    CREATE_TASK
    GET_DEBUG
    CLOCK
    CLOCK_MODULE
    RUN_HANDLE
    RUN_ONCE
    RUN_IN_EXECUTOR
    SUBMIT
    THREADS
    SOCKET
    STREAM
    DATAGRAM
    TLS
    SHORTCUTS

cdef guard GUARDS[SHORTCUTS]

cdef bint is_open(int shortcut) except -1
cdef bint is_current(int shortcut) noexcept
cdef bint review(int shortcut) except -1
cdef int review_all() except -1
cdef int declare(int shortcut, list methods, list names) except -1
cpdef int sweep() except -1
cpdef bint pool_is_unpatched() except -1
