cimport cython

from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.job cimport Job, Mailbox
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.stats cimport Stopwatch
from wsloop._scheduler.worker cimport FORESEEN, Worker

cdef int MAX_LIFO_POLLS, BUDGET
cdef uint64_t OWNED, LENT, BORROWED, TAKEN

cpdef current_thread()
cdef uint64_t current_thread_address() noexcept
cpdef int wake(Shared shared, Job job) except -1
@cython.locals(thread=WorkerThread)
cdef int enqueue(Shared shared, Job job, bint to_slot) except -1

cdef class WorkerThread:
    cdef readonly Shared shared
    cdef readonly Mailbox mailbox
    cdef readonly uint64_t ident
    cdef atomic lease
    cdef Worker worker
    cdef Stopwatch stopwatch
    cdef bint stalled, in_stretch, keeps_wakes, runs_as_spare
    cdef public int budget
    cdef public Py_ssize_t pins

    cpdef work(self, Worker worker)
    @cython.locals(job=Job)
    cpdef bint rest(self, int64_t timeout_ns) except -1
    cdef int run_chain(self, Worker worker, Job job) except -1
    @cython.locals(deferred=bint, finished=bint)
    cdef int poll(self, Job job) except -1
    cdef void count_poll(self) noexcept
    cdef bint schedule_locally(self, Job job, bint to_slot) except -1
    cpdef int begin_stretch(self, int64_t now_ns, bint expect_long) except -1
    cpdef void end_stretch(self) noexcept
    cdef Worker borrow_worker(self)
    cdef void return_worker(self) noexcept
