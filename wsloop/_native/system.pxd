from libc.stdint cimport int64_t, uint64_t

cdef extern from "system.h" nogil:
    ctypedef uint64_t atomic "ws_atomic"[1]
    ctypedef struct ws_lock:
        pass
    ctypedef ws_lock mutex "ws_mutex"[1]
    ctypedef void *semaphore "PyThread_type_lock"

    uint64_t load "ws_load"(uint64_t *cell)
    uint64_t peek "ws_peek"(uint64_t *cell)
    void store "ws_store"(uint64_t *cell, uint64_t value)
    void publish "ws_publish"(uint64_t *cell, uint64_t value)
    uint64_t exchange "ws_exchange"(uint64_t *cell, uint64_t value)
    uint64_t fetch_add "ws_fetch_add"(uint64_t *cell, int64_t amount)
    bint compare_and_swap "ws_compare_and_swap"(uint64_t *cell, uint64_t expected, uint64_t value)
    void count "ws_count"(uint64_t *cell, uint64_t amount)

    void mutex_init "ws_mutex_init"(ws_lock *mutex)
    void mutex_unlock "ws_mutex_unlock"(ws_lock *mutex)

    semaphore semaphore_new "ws_semaphore_new"() except NULL
    bint semaphore_wait "ws_semaphore_wait"(semaphore semaphore, int64_t timeout_ns)
    void semaphore_post "PyThread_release_lock"(semaphore semaphore)
    void semaphore_free "PyThread_free_lock"(semaphore semaphore)

    uint64_t thread_id "ws_thread_id"()
    int64_t monotonic_ns "ws_monotonic_ns"()
    int64_t loop_time_ns "ws_loop_time_ns"()
    int64_t cpu_clock "ws_cpu_clock"()
    int64_t cpu_ns "ws_cpu_ns"(int64_t clock)
    void spin_until "ws_spin_until"(int64_t deadline_ns)
    int lowest_bit "ws_lowest_bit"(uint64_t bits)
    int highest_bit "ws_highest_bit"(uint64_t bits)
    uint64_t get_thread_cell "ws_get_thread_cell"()
    void set_thread_cell "ws_set_thread_cell"(uint64_t value)

# These need the GIL: they rely on it, or may let other threads run.
cdef extern from "system.h":
    bint swap_attached "ws_swap_attached"(uint64_t *cell, uint64_t expected, uint64_t value)
    void mutex_lock "ws_mutex_lock"(ws_lock *mutex)
    void back_off "ws_back_off"()
