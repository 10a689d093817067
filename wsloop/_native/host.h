/* Each system's lock, thread id and clocks. None of this needs a Python thread state. */
#ifndef WSLOOP_HOST_H
#define WSLOOP_HOST_H

#include <Python.h>
#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef SRWLOCK ws_lock;
#define ws_lock_init(lock) InitializeSRWLock(lock)
#define ws_lock_try(lock) TryAcquireSRWLockExclusive(lock)
#define ws_lock_take(lock) AcquireSRWLockExclusive(lock)
#define ws_lock_give(lock) ReleaseSRWLockExclusive(lock)
#define ws_nap() ((void)SwitchToThread()) /* The shortest sleep lasts about 15 ms. */
#else
#include <pthread.h>
#include <time.h>

typedef pthread_mutex_t ws_lock;
#define ws_lock_init(lock) pthread_mutex_init(lock, NULL)
#define ws_lock_try(lock) (pthread_mutex_trylock(lock) == 0)
#define ws_lock_take(lock) pthread_mutex_lock(lock)
#define ws_lock_give(lock) pthread_mutex_unlock(lock)
#define ws_nap() nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL)
#endif

/* Equal to threading.get_ident(). */
static inline uint64_t ws_thread_id(void)
{
#if defined(_WIN32)
    return GetCurrentThreadId();
#elif defined(__GLIBC__) && defined(__x86_64__)
    uint64_t self; /* glibc keeps pthread_self() here; the call would cost more than the load. */
    __asm__("mov %%fs:16, %0" : "=r"(self));
    return self;
#else
    return (uint64_t)(uintptr_t)pthread_self();
#endif
}

/* The clock of time.perf_counter(), which the scheduler measures with. */
static inline int64_t ws_monotonic_ns(void)
{
#if defined(__linux__)
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
#elif PY_VERSION_HEX >= 0x030D0000
    PyTime_t now;
    PyTime_PerfCounterRaw(&now);
    return now;
#else
    return _PyTime_GetPerfCounter();
#endif
}

/* The clock of time.monotonic() and of timers. It is the same one, except on Windows before
   Python 3.13, where it ticks every 15.6 ms. */
#if defined(_WIN32) && PY_VERSION_HEX < 0x030D0000
#define ws_loop_time_ns() _PyTime_GetMonotonicClock()
#else
#define ws_loop_time_ns() ws_monotonic_ns()
#endif

/* ws_cpu_clock names this thread's processor time, which any thread may then read with ws_cpu_ns.
   That gives -1 once the thread has gone. */
#if defined(_WIN32)
#define ws_cpu_clock() ((int64_t)GetCurrentThreadId())

static inline int64_t ws_cpu_ns(int64_t clock)
{
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)clock);
    if (thread == NULL)
        return -1;
    FILETIME began, ended, kernel, user;
    BOOL known = GetThreadTimes(thread, &began, &ended, &kernel, &user);
    CloseHandle(thread);
    if (!known)
        return -1;
    int64_t high = (int64_t)kernel.dwHighDateTime + user.dwHighDateTime;
    return ((high << 32) + kernel.dwLowDateTime + user.dwLowDateTime) * 100;
}
#elif defined(__APPLE__)
#include <mach/mach.h>

#define ws_cpu_clock() ((int64_t)pthread_mach_thread_np(pthread_self()))

static inline int64_t ws_cpu_ns(int64_t clock)
{
    thread_basic_info_data_t info;
    mach_msg_type_number_t size = THREAD_BASIC_INFO_COUNT;
    if (thread_info((thread_act_t)clock, THREAD_BASIC_INFO, (thread_info_t)&info, &size))
        return -1;
    int64_t seconds = (int64_t)info.user_time.seconds + info.system_time.seconds;
    return (seconds * 1000000 + info.user_time.microseconds + info.system_time.microseconds) * 1000;
}
#else
static inline int64_t ws_cpu_clock(void)
{
    clockid_t clock;
    pthread_getcpuclockid(pthread_self(), &clock);
    return clock;
}

static inline int64_t ws_cpu_ns(int64_t clock)
{
    struct timespec used;
    if (clock_gettime((clockid_t)clock, &used) < 0)
        return -1;
    return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}
#endif

#endif
