/* Included ahead of the loop lock's own source: a thread may stall just before it takes the lock,
   and just after it takes or releases it. The product is built without this file. */
#define PY_SSIZE_T_CLEAN
#include "system.h"

static __attribute__((unused)) uint64_t stalled(uint64_t result)
{
    static __thread unsigned state;
    state = state ? state : (unsigned)ws_monotonic_ns() | 1;
    int roll = rand_r(&state) % 1024;
    if (roll >= 48)
        return result;
    PyThreadState *attached = PyGILState_Check() ? PyEval_SaveThread() : NULL;
    nanosleep(&(struct timespec){.tv_nsec = roll < 2 ? 2000000 : roll * 2000}, NULL);
    if (attached != NULL)
        PyEval_RestoreThread(attached);
    return result;
}

#define ws_compare_and_swap(cell, expected, value) \
    (stalled(0), stalled(ws_compare_and_swap(cell, expected, value)))
#define ws_fetch_add(cell, amount) stalled(ws_fetch_add(cell, amount))
