/* Polling system calls. Failures come back as a negated errno. */
#ifndef WSLOOP_IO_H
#define WSLOOP_IO_H

#include <Python.h>
#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <unistd.h>

#define WS_READABLE 1
#define WS_WRITABLE 2
#define WS_MAX_EVENTS 1024
#define WS_RESULT(call) ({ ssize_t result_ = (call); result_ < 0 ? -errno : result_; })

/* Eight bytes suit an eventfd and a pipe alike. If it is full, the loop is awake already. */
static inline void ws_ring_bell(int fd)
{
    uint64_t one = 1;
    (void)!write(fd, &one, sizeof one);
}

#ifdef __linux__
#include <sys/epoll.h>

typedef struct epoll_event ws_epoll_events[WS_MAX_EVENTS];

static inline int ws_epoll_wait(int epoll, struct epoll_event *events, int timeout_ms)
{
    return WS_RESULT(epoll_wait(epoll, events, WS_MAX_EVENTS, timeout_ms));
}

static inline int ws_epoll_update(int epoll, int fd, int before, int after, uint64_t token)
{
    struct epoll_event event = {
        .events = (after & WS_READABLE ? EPOLLIN : 0) | (after & WS_WRITABLE ? EPOLLOUT : 0),
        .data.u64 = token,
    };
    int operation = !before ? EPOLL_CTL_ADD : after ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    return WS_RESULT(epoll_ctl(epoll, operation, fd, &event));
}

/* An error or a hang-up wakes both the reader and the writer, as in the selectors module. */
#define ws_epoll_mask(list, i) \
    (((list)[i].events & ~EPOLLOUT ? WS_READABLE : 0) | ((list)[i].events & ~EPOLLIN ? WS_WRITABLE : 0))
#define ws_epoll_token(list, i) ((list)[i].data.u64)
#else
typedef char ws_epoll_events[1];
#define ws_epoll_wait(epoll, events, timeout_ms) (-ENOSYS)
#define ws_epoll_update(epoll, fd, before, after, token) (-ENOSYS)
#define ws_epoll_mask(list, i) 0
#define ws_epoll_token(list, i) 0
#endif

/* A bytearray holds the array for poll(). */
#define ws_poll_entry_size() sizeof(struct pollfd)
#define ws_poll_entries(bytearray) ((struct pollfd *)PyByteArray_AS_STRING(bytearray))
#define ws_poll_set(list, i, descriptor, mask) \
    ((void)((list)[i] = (struct pollfd){descriptor, \
        ((mask) & WS_READABLE ? POLLIN : 0) | ((mask) & WS_WRITABLE ? POLLOUT : 0), 0}))
#define ws_poll_wait(list, count, timeout_ms) WS_RESULT(poll(list, count, timeout_ms))
#define ws_poll_is_closed(list, i) (((list)[i].revents & POLLNVAL) != 0)
#define ws_poll_mask(list, i) \
    (((list)[i].revents & ~POLLOUT ? WS_READABLE : 0) | ((list)[i].revents & ~POLLIN ? WS_WRITABLE : 0))

#endif
