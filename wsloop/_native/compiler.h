/* What C compilers spell differently. No other header may use an extension to C11, except in
   code that is for one Unix system alone. On Windows, all of this is in MSVC's dialect. */
#ifndef WSLOOP_COMPILER_H
#define WSLOOP_COMPILER_H

#include <stdint.h>

#ifdef _MSC_VER
#define WS_THREAD_LOCAL __declspec(thread)
#define WS_OUT_OF_LINE __declspec(noinline)
#define ws_likely(condition) (condition)
#else
#define WS_THREAD_LOCAL __thread __attribute__((unused))
#define WS_OUT_OF_LINE __attribute__((noinline, unused))
#define ws_likely(condition) __builtin_expect(condition, 1)
#endif

/* WS_READ and WS_WRITE are relaxed, and take a field of any type. The others take the address of
   a 64-bit cell: ws_acquire any pointer's, and the rest a uint64_t's. Those are sequentially
   consistent, except for ws_acquire and ws_release. */
#ifndef _WIN32
#define WS_READ(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define WS_WRITE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ws_acquire(cell) ((void *)__atomic_load_n(cell, __ATOMIC_ACQUIRE))
#define ws_release(cell, value) __atomic_store_n(cell, value, __ATOMIC_RELEASE)
#define ws_ordered_load(cell) __atomic_load_n(cell, __ATOMIC_SEQ_CST)
#define ws_ordered_store(cell, value) __atomic_store_n(cell, value, __ATOMIC_SEQ_CST)
#define ws_ordered_exchange(cell, value) __atomic_exchange_n(cell, value, __ATOMIC_SEQ_CST)
#define ws_ordered_add(cell, amount) __atomic_fetch_add(cell, amount, __ATOMIC_SEQ_CST)

static inline int ws_ordered_swap_if(uint64_t *cell, uint64_t expected, uint64_t value)
{
    return __atomic_compare_exchange_n(cell, &expected, value, 0, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

#define ws_lowest_bit(bits) __builtin_ctzll(bits)
#define ws_highest_bit(bits) (63 - __builtin_clzll(bits))

static inline void ws_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#else
#include <intrin.h>

/* x64 keeps the order of all but a store and a later load, so only the compiler needs telling.
   An interlocked operation orders that pair too. */
#ifdef _M_ARM64
#define ws_fence() __dmb(_ARM64_BARRIER_ISH)
#define ws_pause() __yield()
#else
#define ws_fence() _ReadWriteBarrier()
#define ws_pause() _mm_pause()
#endif

#define WS_READ(place) (*(__typeof__(place) volatile *)&(place))
#define WS_WRITE(place, value) ((void)(WS_READ(place) = (value)))
#define WS_CELL(cell) ((volatile long long *)(cell))

static inline uint64_t ws_ordered_load(const void *cell)
{
    uint64_t value = *WS_CELL(cell);
    ws_fence();
    return value;
}

static inline void ws_release(uint64_t *cell, uint64_t value)
{
    ws_fence();
    *WS_CELL(cell) = value;
}

#define ws_acquire(cell) ((void *)(uintptr_t)ws_ordered_load(cell))
#define ws_ordered_exchange(cell, value) ((uint64_t)_InterlockedExchange64(WS_CELL(cell), value))
#define ws_ordered_store(cell, value) ((void)ws_ordered_exchange(cell, value))
#define ws_ordered_add(cell, amount) ((uint64_t)_InterlockedExchangeAdd64(WS_CELL(cell), amount))
#define ws_ordered_swap_if(cell, expected, value) \
    ((uint64_t)_InterlockedCompareExchange64(WS_CELL(cell), value, expected) == (expected))

static inline int ws_lowest_bit(uint64_t bits)
{
    unsigned long index;
    _BitScanForward64(&index, bits);
    return (int)index;
}

static inline int ws_highest_bit(uint64_t bits)
{
    unsigned long index;
    _BitScanReverse64(&index, bits);
    return (int)index;
}
#endif

#endif
