/* Included ahead of a module's own source, so that each shared access, wait and reading of the
   clock calls the method of that name on `sys.interleaver` (see controller.py). */
#define PY_SSIZE_T_CLEAN
#include "system.h"
#include "polling.h"

static __attribute__((unused)) uint64_t hook(const char *name, const void *place, int64_t first,
                                             int64_t second)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyThreadState_EnterTracing(PyThreadState_Get()); /* The guard must not see the controller. */
    PyObject *result = PyObject_CallMethod(PySys_GetObject("interleaver"), name, "KLL",
                                           (uint64_t)(uintptr_t)place, first, second);
    if (result == NULL) {
        PyErr_Print();
        _exit(2);
    }
    uint64_t answer = result == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(result);
    Py_DECREF(result);
    PyThreadState_LeaveTracing(PyThreadState_Get());
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
    return answer;
}

#define ws_load(cell) hook("load", cell, 0, 0)
#define ws_peek(cell) hook("load", cell, 0, 0)
#define ws_store(cell, value) hook("exchange", cell, value, 0)
#define ws_publish(cell, value) hook("publish", cell, value, 0)
#define ws_exchange(cell, value) hook("exchange", cell, value, 0)
#define ws_fetch_add(cell, amount) hook("fetch_add", cell, amount, 0)
#define ws_compare_and_swap(cell, expected, value) hook("compare_and_swap", cell, expected, value)
#define ws_swap_attached ws_compare_and_swap

#define ws_mutex_lock(mutex) hook("lock", mutex, 0, 0)
#define ws_mutex_unlock(mutex) hook("unlock", mutex, 0, 0)

#define ws_semaphore_new() ((void *)(uintptr_t)hook("adopt_semaphore", ws_semaphore_new(), 0, 0))
#define ws_semaphore_wait(semaphore, timeout_ns) hook("wait", semaphore, timeout_ns, 0)
#define PyThread_release_lock(semaphore) hook("post", semaphore, 0, 0)

#define ws_monotonic_ns() ((int64_t)hook("clock", NULL, 0, 0))
#define ws_spin_until(deadline_ns) hook("spin", NULL, deadline_ns, 0)
#define ws_back_off() hook("sleep", NULL, 10000, 0)

#define ws_queue_wait(queue, events, room, timeout_ms) \
    (hook("poll", NULL, queue, timeout_ms), ws_queue_wait(queue, events, room, 0))
