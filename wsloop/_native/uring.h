/* io_uring, by raw system calls. Failures come back as a negated errno. With headers from
   before Linux 5.7, or on another system, opening a ring fails with ENOSYS. */
#ifndef WSLOOP_URING_H
#define WSLOOP_URING_H

#include <errno.h>
#include <stdint.h>

#if defined(__linux__) && !defined(WSLOOP_NO_IO_URING) && __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#include <sys/syscall.h>
#endif

#if defined(IORING_FEAT_FAST_POLL) && defined(__NR_io_uring_setup)
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* The array of one decays to a pointer. `queues` is NULL unless the ring is open. */
typedef struct ws_uring_state {
    int fd;
    struct io_uring_params layout;
    char *queues;
    size_t queues_size;
    struct io_uring_sqe *requests;
    unsigned prepared; /* The submission queue's tail, which the kernel sees on entry. */
} ws_uring[1];

#define WS_WORD(ring, queue, name) ((unsigned *)((ring)->queues + (ring)->layout.queue.name))
#define WS_REQUESTS_SIZE(ring) ((ring)->layout.sq_entries * sizeof(struct io_uring_sqe))

static inline void ws_uring_close(ws_uring ring)
{
    if (ring->queues != NULL) {
        munmap(ring->queues, ring->queues_size);
        munmap(ring->requests, WS_REQUESTS_SIZE(ring));
        close(ring->fd);
        ring->queues = NULL;
    }
}

static inline int ws_uring_open(ws_uring ring, unsigned entries)
{
    memset(ring, 0, sizeof *ring);
    struct io_uring_params *layout = &ring->layout;
    if ((ring->fd = syscall(__NR_io_uring_setup, entries, layout)) < 0)
        return -errno;
    if (!(layout->features & IORING_FEAT_FAST_POLL)) {
        close(ring->fd);
        return -ENOSYS;
    }
    /* Such a kernel keeps both queues in one mapping. */
    size_t submissions = layout->sq_off.array + layout->sq_entries * sizeof(unsigned);
    size_t completions = layout->cq_off.cqes + layout->cq_entries * sizeof(struct io_uring_cqe);
    int access = PROT_READ | PROT_WRITE;
    ring->queues_size = submissions > completions ? submissions : completions;
    char *queues = mmap(NULL, ring->queues_size, access, MAP_SHARED, ring->fd, IORING_OFF_SQ_RING);
    ring->requests = queues == MAP_FAILED
        ? MAP_FAILED
        : mmap(NULL, WS_REQUESTS_SIZE(ring), access, MAP_SHARED, ring->fd, IORING_OFF_SQES);
    if (ring->requests == MAP_FAILED) {
        int error = errno;
        if (queues != MAP_FAILED)
            munmap(queues, ring->queues_size);
        close(ring->fd);
        return -error;
    }
    ring->queues = queues;
    for (unsigned i = 0; i < layout->sq_entries; i++)
        WS_WORD(ring, sq_off, array)[i] = i;
    return 0;
}

/* At most `entries` may be prepared before a run. A receive never waits for data. */
static inline void ws_uring_prepare_receive(ws_uring ring, int fd, char *place, unsigned size,
                                            unsigned slot)
{
    ring->requests[ring->prepared++ & (ring->layout.sq_entries - 1)] = (struct io_uring_sqe){
        .opcode = IORING_OP_RECV,
        .fd = fd,
        .addr = (uintptr_t)place,
        .len = size,
        .msg_flags = MSG_DONTWAIT,
        .user_data = slot,
    };
}

/* Runs the prepared requests and stores each one's result in its slot. Those that the kernel
   would not take are withdrawn, and their slots are left alone. None is in flight afterwards. */
static inline void ws_uring_run(ws_uring ring, int *results)
{
    unsigned first = *WS_WORD(ring, sq_off, head), count = ring->prepared - first;
    /* The kernel reads the submission queue only inside this thread's call. */
    *WS_WORD(ring, sq_off, tail) = ring->prepared;
    syscall(__NR_io_uring_enter, ring->fd, count, 0, 0, NULL, 0);
    ring->prepared = *WS_WORD(ring, sq_off, tail) = *WS_WORD(ring, sq_off, head);

    struct io_uring_cqe *completions = (void *)(ring->queues + ring->layout.cq_off.cqes);
    unsigned head = *WS_WORD(ring, cq_off, head);
    for (unsigned left = ring->prepared - first; left; left--) {
        /* Acquire; the partner is the kernel's release of the tail. */
        while (head == __atomic_load_n(WS_WORD(ring, cq_off, tail), __ATOMIC_ACQUIRE))
            syscall(__NR_io_uring_enter, ring->fd, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
        struct io_uring_cqe *completion = &completions[head++ & (ring->layout.cq_entries - 1)];
        results[completion->user_data] = completion->res;
        /* Release; the partner is the kernel's read of the head before it reuses the entry. */
        __atomic_store_n(WS_WORD(ring, cq_off, head), head, __ATOMIC_RELEASE);
    }
}

#if __has_include(<linux/openat2.h>)
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/uio.h>
#endif

#if defined(RESOLVE_CACHED) && defined(RWF_NOWAIT)
#define WS_READS_FILES

/* Nothing else may have been prepared. */
static inline int ws_uring_call(ws_uring ring, struct io_uring_sqe request)
{
    int result = -EAGAIN;
    ring->requests[ring->prepared++ & (ring->layout.sq_entries - 1)] = request;
    ws_uring_run(ring, &result);
    return result;
}

static inline int ws_uring_open_cached(ws_uring ring, const char *path, int flags)
{
    struct open_how how = {.flags = flags | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    return ws_uring_call(ring, (struct io_uring_sqe){
        .opcode = IORING_OP_OPENAT2,
        .fd = AT_FDCWD,
        .addr = (uintptr_t)path,
        .addr2 = (uintptr_t)&how,
        .len = sizeof how,
    });
}

/* The size of a regular file under `room` bytes, or 0. Those in /proc claim to be empty. */
static inline int ws_size_if_fit(int fd, int room)
{
    struct stat status;
    return !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size < room ? status.st_size : 0;
}

/* Reads a whole file if that needs no disk, and returns its size; else 0. */
static inline int ws_uring_read_cached(ws_uring ring, const char *path, char *place, int room)
{
    /* Look before opening: to open a FIFO or a device is to act on it. */
    int fd = ws_uring_open_cached(ring, path, O_PATH);
    if (fd < 0)
        return 0;
    int size = ws_size_if_fit(fd, room);
    close(fd);
    if (!size || (fd = ws_uring_open_cached(ring, path, O_RDONLY | O_NONBLOCK)) < 0)
        return 0;
    int result = ws_uring_call(ring, (struct io_uring_sqe){
        .opcode = IORING_OP_READ,
        .fd = fd,
        .addr = (uintptr_t)place,
        .len = room,
        .rw_flags = RWF_NOWAIT,
    });
    size = ws_size_if_fit(fd, room);
    close(fd);
    return result == size ? size : 0; /* A short read means that only a part is in memory. */
}
#endif

#else
typedef char ws_uring[1];
#define ws_uring_open(ring, entries) (-ENOSYS)
#define ws_uring_close(ring) ((void)0)
#define ws_uring_prepare_receive(ring, fd, place, size, slot) ((void)0)
#define ws_uring_run(ring, results) ((void)0)
#endif

#ifndef WS_READS_FILES
#define ws_uring_read_cached(ring, path, place, room) 0
#endif

#endif
