cimport cython

from wsloop._blocking.pool cimport Pool
from wsloop._core.access cimport FOREIGN
from wsloop._core.handles cimport Handle, ThreadSafeHandle, TimerHandle
from wsloop._core.home cimport Home
from wsloop._guard.table cimport AddressTable
from wsloop._io.driver cimport Driver
from wsloop._modes.steps cimport Steps
from wsloop._loop.turns cimport Turns
from wsloop._cpython.calls cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.patches cimport *
from wsloop._native.system cimport *

cdef object CoroutineType, ThreadPoolExecutor, Future, Task, NOT_SIMPLE
cdef Py_ssize_t FUTURE_LOOP_OFFSET, VARIABLES_OFFSET

cdef class Core:
    cdef readonly Home _home
    cdef public Driver _driver
    cdef public Turns _turns
    cdef public Pool _pool
    cdef public Steps _steps
    cdef dict loop_keyword, spawned_code
    cdef AddressTable spawned_places
    cdef public bint _plain_tasks, _plain_timers

    cdef Handle checked(self, Handle handle, str method, callback, tuple args, context)
    cdef Handle send(self, Handle handle)
    cdef int admit(self, Handle handle) except -1

cdef as_asyncio(loop, str method)
cdef new_future(Core core)
cdef context_in(arguments values, Py_ssize_t count, keywords names)
cdef bint is_simple(Home home, context) noexcept
@cython.locals(timer=TimerHandle)
cdef set_timer(Core core, double origin, arguments values, Py_ssize_t count, context)

cdef call_soon(loop, arguments values, Py_ssize_t count, keywords names)
@cython.locals(unlocked=Handle)
cdef schedule_call(Home home, loop, arguments values, Py_ssize_t count, keywords names)
@cython.locals(handle=Handle)
cdef call_soon_threadsafe(loop, arguments values, Py_ssize_t count, keywords names)
cdef call_at(loop, arguments values, Py_ssize_t count, keywords names)
cdef call_later(loop, arguments values, Py_ssize_t count, keywords names)
cdef time(loop, arguments values, Py_ssize_t count, keywords names)
cdef get_debug(loop, arguments values, Py_ssize_t count, keywords names)
cdef create_future(loop, arguments values, Py_ssize_t count, keywords names)
@cython.locals(plain=bint, is_free=bint)
cdef create_task(loop, arguments values, Py_ssize_t count, keywords names)
cdef bint submits_unlocked(Core core, executor) except -1
cdef run_in_executor(loop, arguments values, Py_ssize_t count, keywords names)
