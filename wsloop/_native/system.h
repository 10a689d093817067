/* Atomics, locks and the clock. Unless it says so, none of this needs a Python thread state.
   tests/interleavings/hooks.h wraps these to switch threads: wrap any new shared access there. */
#ifndef WSLOOP_SYSTEM_H
#define WSLOOP_SYSTEM_H

#include <Python.h>
#include <pthread.h>
#include <stdint.h>
#include <time.h>

/* Arrays of one decay to pointers, so Python syntax can pass a field by address. */
typedef uint64_t ws_atomic[1];
typedef pthread_mutex_t ws_mutex[1];

/* Sequentially consistent, except for peek (relaxed) and publish (release; partner: load). */
static inline uint64_t ws_load(uint64_t *cell)
{
    return __atomic_load_n(cell, __ATOMIC_SEQ_CST);
}

static inline uint64_t ws_peek(uint64_t *cell)
{
    return __atomic_load_n(cell, __ATOMIC_RELAXED);
}

static inline void ws_store(uint64_t *cell, uint64_t value)
{
    __atomic_store_n(cell, value, __ATOMIC_SEQ_CST);
}

static inline void ws_publish(uint64_t *cell, uint64_t value)
{
    __atomic_store_n(cell, value, __ATOMIC_RELEASE);
}

static inline uint64_t ws_exchange(uint64_t *cell, uint64_t value)
{
    return __atomic_exchange_n(cell, value, __ATOMIC_SEQ_CST);
}

static inline uint64_t ws_fetch_add(uint64_t *cell, int64_t amount)
{
    return __atomic_fetch_add(cell, (uint64_t)amount, __ATOMIC_SEQ_CST);
}

static inline int ws_compare_and_swap(uint64_t *cell, uint64_t expected, uint64_t value)
{
    return __atomic_compare_exchange_n(cell, &expected, value, 0, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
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
    __atomic_store_n(cell, __atomic_load_n(cell, __ATOMIC_RELAXED) + amount, __ATOMIC_RELAXED);
}

static inline void ws_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* A mutex guards a few instructions that run no Python code. Yet any allocation or decref can
   make its holder give up the GIL, or wait for a collection that in turn waits for every attached
   thread. So a waiter detaches, and owns nothing meanwhile, as it may never return at exit. */
static __attribute__((noinline, unused)) void ws_mutex_wait(pthread_mutex_t *mutex)
{
    do {
        for (int spins = 0; spins < 64; spins++) {
            ws_pause();
            if (pthread_mutex_trylock(mutex) == 0)
                return;
        }
        Py_BEGIN_ALLOW_THREADS
        pthread_mutex_lock(mutex);
        pthread_mutex_unlock(mutex);
        Py_END_ALLOW_THREADS
    } while (pthread_mutex_trylock(mutex) != 0);
}

/* Needs a thread state. */
static inline void ws_mutex_lock(pthread_mutex_t *mutex)
{
    if (pthread_mutex_trylock(mutex) != 0)
        ws_mutex_wait(mutex);
}

static inline void ws_mutex_init(pthread_mutex_t *mutex) { pthread_mutex_init(mutex, NULL); }
static inline void ws_mutex_unlock(pthread_mutex_t *mutex) { pthread_mutex_unlock(mutex); }

/* Before a retry, when a collision is too rare to deserve a queue. Needs a thread state, and
   detaches for the same reason as a mutex's waiter. */
static inline void ws_back_off(void)
{
    Py_BEGIN_ALLOW_THREADS
    nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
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

/* Equal to threading.get_ident(). */
static inline uint64_t ws_thread_id(void)
{
#if defined(__GLIBC__) && defined(__x86_64__)
    uint64_t self; /* glibc keeps pthread_self() here; the call would cost more than the load. */
    __asm__("mov %%fs:16, %0" : "=r"(self));
    return self;
#else
    return (uint64_t)(uintptr_t)pthread_self();
#endif
}

/* The clock of time.monotonic(). */
static inline int64_t ws_monotonic_ns(void)
{
#ifdef __APPLE__
    return (int64_t)clock_gettime_nsec_np(CLOCK_UPTIME_RAW);
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
#endif
}

static inline void ws_spin_until(int64_t deadline_ns)
{
    do {
        ws_pause();
    } while (ws_monotonic_ns() < deadline_ns);
}

#define ws_lowest_bit(bits) __builtin_ctzll(bits)
#define ws_highest_bit(bits) (63 - __builtin_clzll(bits))

/* One cell for each thread, private to the extension module that uses it. */
static __thread uint64_t ws_thread_cell __attribute__((unused));
#define ws_get_thread_cell() (ws_thread_cell)
#define ws_set_thread_cell(value) ((void)(ws_thread_cell = (value)))

#endif
