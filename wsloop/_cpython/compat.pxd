cimport cython

from wsloop._cpython.objects cimport *

cdef object STEP_WRAPPER, enter_task, leave_task
cdef bint CURRENT_TASK_IS_PER_LOOP
cdef uint64_t WAKEUP_IDENTITY
cdef Py_ssize_t POINTER, STEP_TASK_OFFSET, CORO_OFFSET, CANCEL_OFFSET, STATE_OFFSET
cdef int CANCEL_MASK

cpdef stepped_task(callback)
cdef task_coroutine(task)
cdef swap_coroutine(task, coroutine)
cdef bint is_done(task) noexcept
cdef bint must_cancel(task) noexcept
cdef void rescind_cancellation(task) noexcept
cdef int mark_elsewhere(task, uint64_t loop_address, finished_future) except -1
cdef int mark_running(task, uint64_t loop_address) except -1
