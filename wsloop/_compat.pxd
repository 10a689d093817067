cimport cython

from wsloop._native.objects cimport *

cdef object STEP_WRAPPER, enter_task, leave_task
cdef bint CURRENT_TASK_IS_PER_LOOP
cdef uint64_t WAKEUP_IDENTITY
cdef Py_ssize_t POINTER, STEP_TASK_OFFSET, CORO_OFFSET, CANCEL_OFFSET
cdef int CANCEL_MASK

cpdef stepped_task(callback)
cdef task_coroutine(task)
cdef swap_coroutine(task, coroutine)
cdef bint must_cancel(task) noexcept
cdef void rescind_cancellation(task) noexcept
cdef int mark_elsewhere(task, loop, finished_future) except -1
cdef int mark_running(task, loop) except -1
