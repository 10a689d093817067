cimport cython

from wsloop._native.system cimport *

cdef double TARGET_NS, KEEP
cdef long FIRST_INTERVAL, MIN_INTERVAL, MAX_INTERVAL
cdef int LAST_BUCKET

@cython.final
cdef class Counter:
    cdef atomic total

@cython.final
cdef class Histogram:
    cdef atomic buckets[26]

    @cython.locals(bucket=int)
    cpdef void record(self, int64_t duration_ns) noexcept

@cython.final
cdef class Stopwatch:
    cdef Histogram poll_times
    cdef int64_t began

    cdef void start(self, Stats stats, int64_t queued_ns) noexcept
    cdef void stop(self) noexcept

@cython.final
cdef class Stats:
    cdef atomic polls, lifo_polls, steals, steal_operations, local_schedules, overflows
    cdef atomic parks, parks_and_unparks, noops, busy_ns, mean_poll_ns
    cdef uint64_t polls_at_park
    cdef double average_ns
    cdef int64_t run_began, run_length
    cdef readonly long interval
    cdef bint tunes
    cdef readonly Histogram poll_times, schedule_latencies

    cdef void end_run(self) noexcept
    @cython.locals(kept=double)
    cpdef void record_run(self, int64_t polls, int64_t duration_ns) noexcept
    cpdef void retune(self) noexcept
    cdef void parking(self) noexcept
    cdef void unparked(self) noexcept
