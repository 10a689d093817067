/* Atomics, locks and the clock. Unless it says so, none of this needs a Python thread state.
   tests/interleavings/hooks.h wraps these to switch threads: wrap any new shared access there. */
#ifndef WSLOOP_SYSTEM_H
#define WSLOOP_SYSTEM_H

#include "host.h"
#include "compiler.h"

/* Arrays of one decay to pointers, so Python syntax can pass a field by address. */
typedef uint64_t ws_atomic[1];
typedef ws_lock ws_mutex[1];

/* Sequentially consistent, except for peek (relaxed) and publish (release; partner: load). */
static inline uint64_t ws_load(uint64_t *cell) { return ws_ordered_load(cell); }
static inline uint64_t ws_peek(uint64_t *cell) { return WS_READ(*cell); }
static inline void ws_store(uint64_t *cell, uint64_t value) { ws_ordered_store(cell, value); }
static inline void ws_publish(uint64_t *cell, uint64_t value) { ws_release(cell, value); }

static inline uint64_t ws_exchange(uint64_t *cell, uint64_t value)
{
    return ws_ordered_exchange(cell, value);
}

static inline uint64_t ws_fetch_add(uint64_t *cell, int64_t amount)
{
    return ws_ordered_add(cell, (uint64_t)amount);
}

static inline int ws_compare_and_swap(uint64_t *cell, uint64_t expected, uint64_t value)
{
    return ws_ordered_swap_if(cell, expected, value);
}

/* For a cell that threads touch only while they have a thread state. A GIL makes that atomic. */
static inline int ws_swap_attached(uint64_t *cell, uint64_t expected, uint64_t value)
{
#ifdef Py_GIL_DISABLED
    return ws_compare_and_swap(cell, expected, value);
#else
    if (*cell != expected)
        return 0;
    *cell = value;
    return 1;
#endif
}

/* Adds to a statistic that has one writer and any number of readers. */
static inline void ws_count(uint64_t *cell, uint64_t amount)
{
    WS_WRITE(*cell, WS_READ(*cell) + amount);
}

/* A mutex guards a few instructions that run no Python code. Yet any allocation or decref can
   make its holder give up the GIL, or wait for a collection that in turn waits for every attached
   thread. So a waiter detaches, and owns nothing meanwhile, as it may never return at exit. */
static WS_OUT_OF_LINE void ws_mutex_wait(ws_lock *mutex)
{
    do {
        for (int spins = 0; spins < 64; spins++) {
            ws_pause();
            if (ws_lock_try(mutex))
                return;
        }
        Py_BEGIN_ALLOW_THREADS
        ws_lock_take(mutex);
        ws_lock_give(mutex);
        Py_END_ALLOW_THREADS
    } while (!ws_lock_try(mutex));
}

/* Needs a thread state. */
static inline void ws_mutex_lock(ws_lock *mutex)
{
    if (!ws_lock_try(mutex))
        ws_mutex_wait(mutex);
}

static inline void ws_mutex_init(ws_lock *mutex) { ws_lock_init(mutex); }
static inline void ws_mutex_unlock(ws_lock *mutex) { ws_lock_give(mutex); }

/* Before a retry, when a collision is too rare to deserve a queue. Needs a thread state, and
   detaches for the same reason as a mutex's waiter. */
static inline void ws_back_off(void)
{
    Py_BEGIN_ALLOW_THREADS
    ws_nap();
    Py_END_ALLOW_THREADS
}

/* CPython's own thread lock is the portable semaphore that a signal can interrupt. */
static inline PyThread_type_lock ws_semaphore_new(void)
{
    PyThread_type_lock semaphore = PyThread_allocate_lock();
    if (semaphore == NULL)
        PyErr_NoMemory();
    else
        PyThread_acquire_lock(semaphore, NOWAIT_LOCK);
    return semaphore;
}

/* False after a signal or the timeout. A negative timeout never ends. */
static inline int ws_semaphore_wait(PyThread_type_lock semaphore, int64_t timeout_ns)
{
    PY_TIMEOUT_T micros = timeout_ns < 0 ? -1 : (timeout_ns + 999) / 1000;
    return PyThread_acquire_lock_timed(semaphore, micros, 1) == PY_LOCK_ACQUIRED;
}

static inline void ws_spin_until(int64_t deadline_ns)
{
    do {
        ws_pause();
    } while (ws_monotonic_ns() < deadline_ns);
}

/* One cell for each thread, private to the extension module that uses it. */
static WS_THREAD_LOCAL uint64_t ws_thread_cell;
#define ws_get_thread_cell() (ws_thread_cell)
#define ws_set_thread_cell(value) ((void)(ws_thread_cell = (value)))

#endif
