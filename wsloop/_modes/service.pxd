cimport cython

from wsloop._core.handles cimport GUARDS_ITSELF, IN_STRAND, Handle, TimerHandle
from wsloop._core.home cimport Home
from wsloop._core.strand cimport Strand
from wsloop._cpython.compat cimport stepped_task
from wsloop._cpython.objects cimport *
from wsloop._guard.connections cimport Holder, current_holder
from wsloop._guard.rules cimport CONNECTION, LIBRARY, LOCKING, NEUTRAL, Rules
from wsloop._guard.thread cimport stepping_thread
from wsloop._io.cork cimport transmit_query
from wsloop._io.served cimport NO_LOCK, OWN_LOCK, Served, lock_for
from wsloop._io.worker_loop cimport PolledStrand, WorkerLoop
from wsloop._modes.loop_strand cimport LoopStrand, WholeAppThread
from wsloop._modes.steps cimport AT_HOME, IN_TURN, ON_WORKERS, Route, Steps, StepThread
from wsloop._native.system cimport *
from wsloop._scheduler.thread cimport current_thread, wake

cdef object STRAND, Context, Future
cdef int MOST_TURNS
cdef int64_t CATCH_UP_NS

cdef class Service(Steps)

cdef class ConnectionStrand(PolledStrand):
    cdef Service service
    cdef Served connection
    cdef Py_ssize_t remaining
    cdef atomic lent

    @cython.locals(runner=StepThread)
    cpdef bint poll(self, thread) except -1
    @cython.locals(runner=StepThread, handle=Handle)
    cdef int run_next(self, thread) except -1
    @cython.locals(kind=int)
    cdef int run_callback(self, StepThread thread, Handle handle) except -1

cdef class Service(Steps):
    cdef Rules rules
    cdef readonly tuple loops
    cdef public LoopStrand loop_strand
    cdef readonly Holder holder
    cdef dict strays
    cdef Py_ssize_t accepted
    cdef ConnectionStrand next_strand

    cdef Holder holder_here(self)
    cpdef running_strand(self)
    @cython.locals(strand=ConnectionStrand)
    cdef ConnectionStrand new_strand(self)
    cpdef adopt_watcher(self, Handle handle)
    cdef bint name_strand(self, context, strand) except -1
    cdef strand_in(self, context)
    cpdef bint prepare_task(self, context) except -1
    @cython.locals(is_stray=bint)
    cdef bint admit(self, Handle handle) except -1
    @cython.locals(path=tuple)
    cdef tuple path_to(self, target, Handle handle, Holder holder, bint is_step)
    cdef bint is_shared(self, callback) except -1
    cdef strand_of_step(self, task, Handle step)
    cpdef forward(self, Strand target, Handle handle)
    cdef bint deliver(self, target, Handle handle, own) except -1
    cdef bint set_timer(self, ConnectionStrand strand, TimerHandle timer) except -1
    cdef int place_of(self, task, Handle step) except -1
    cdef bint is_lent(self, strand, Handle step) noexcept
    cdef bint divert(self, Handle handle) except -1
    cdef int run_serial_step(self, ConnectionStrand strand, Handle step) except -1
    cdef int callback_began(self) except -1
    cdef bint is_in_callback(self) except -1
    cdef int callback_ended(self) except -1
    @cython.locals(thread=WholeAppThread)
    cdef int run_events(self, list handles) except -1
