/* Linux's queue of ready descriptors. A part of polling.h. */
#include <sys/epoll.h>

#define WS_QUEUE_NAME "epoll"
#define WS_EVENTS_PER_DESCRIPTOR 1

typedef struct epoll_event *ws_queue_events;

#define ws_queue_open() WS_RESULT(epoll_create1(EPOLL_CLOEXEC))
#define ws_queue_owner() 0 /* A forked child has the descriptor too. */
#define ws_queue_close(queue) ((void)close(queue))

/* Edge-triggered, so that it need never be read. Its token names no watch. */
static inline int ws_queue_add_bell(int queue, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return WS_RESULT(epoll_ctl(queue, EPOLL_CTL_ADD, fd, &event));
}

static inline int ws_queue_wait(int queue, struct epoll_event *events, int room, int timeout_ms)
{
    return WS_RESULT(epoll_wait(queue, events, room, timeout_ms));
}

static inline int ws_queue_update(int queue, int fd, int before, int after, uint64_t token)
{
    struct epoll_event event = {
        .events = (after & WS_READABLE ? EPOLLIN : 0) | (after & WS_WRITABLE ? EPOLLOUT : 0),
        .data.u64 = token,
    };
    int operation = !before ? EPOLL_CTL_ADD : after ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    return WS_RESULT(epoll_ctl(queue, operation, fd, &event));
}

/* An error or a hang-up wakes both the reader and the writer, as in the selectors module. */
#define ws_queue_mask(list, i) \
    (((list)[i].events & ~EPOLLOUT ? WS_READABLE : 0) | ((list)[i].events & ~EPOLLIN ? WS_WRITABLE : 0))
#define ws_queue_token(list, i) ((list)[i].data.u64)
