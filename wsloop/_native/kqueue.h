/* The queue of ready descriptors on macOS and the BSDs. A part of polling.h. */
#include <sys/types.h>
#include <sys/time.h>
#include <sys/event.h>
#include <fcntl.h>

#define WS_QUEUE_NAME "kqueue"
#define WS_EVENTS_PER_DESCRIPTOR 2 /* Reading and writing are separate filters. */

typedef struct kevent *ws_queue_events;

static inline int ws_queue_open(void)
{
    int queue = WS_RESULT(kqueue());
    if (queue >= 0)
        fcntl(queue, F_SETFD, FD_CLOEXEC);
    return queue;
}

/* A forked child does not inherit the descriptor, so there its number may name another file. */
#define ws_queue_owner() getpid()
#define ws_queue_close(queue) ((void)close(queue))

/* With no room for events, kevent reports a change's failure in errno, and does not wait. */
static inline int ws_change_filter(int queue, int fd, int event, int flags, uint64_t token)
{
    struct kevent change;
    int filter = event == WS_READABLE ? EVFILT_READ : EVFILT_WRITE;
    EV_SET(&change, fd, filter, flags, 0, 0, (void *)(uintptr_t)token);
    return WS_RESULT(kevent(queue, &change, 1, NULL, 0, NULL));
}

/* Its token, 0, names no watch. */
#define ws_queue_add_bell(queue, fd) ws_change_filter(queue, fd, WS_READABLE, EV_ADD, 0)

static inline int ws_queue_wait(int queue, struct kevent *events, int room, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    int count = WS_RESULT(kevent(queue, NULL, 0, events, room, timeout_ms < 0 ? NULL : &timeout));
    for (int i = 0; i < count; i++) {
        if (!events[i].udata) { /* The bell may be a pipe, which rings no more once it is full. */
            char rings[512];
            (void)!read((int)events[i].ident, rings, sizeof rings);
        }
    }
    return count;
}

/* As with epoll, a failure leaves nothing watched, and ENOENT means that the descriptor has been
   closed since the last change. Enabling a filter that should be there already finds that out. */
static inline int ws_queue_update(int queue, int fd, int before, int after, uint64_t token)
{
    int result = 0, added = after & ~before;
    for (int event = WS_READABLE; event <= WS_WRITABLE && !result; event <<= 1)
        if (before & event && (after & event) && (added || before == after))
            result = ws_change_filter(queue, fd, event, EV_ENABLE, token);
    for (int event = WS_READABLE; event <= WS_WRITABLE && !result; event <<= 1)
        if ((before ^ after) & event)
            result = ws_change_filter(queue, fd, event, added & event ? EV_ADD : EV_DELETE, token);
    for (int event = WS_READABLE; event <= WS_WRITABLE && result; event <<= 1)
        ws_change_filter(queue, fd, event, EV_DELETE, token);
    return result;
}

/* The end of the stream and errors come as events of each filter. */
#define ws_queue_mask(list, i) ((list)[i].filter == EVFILT_READ ? WS_READABLE : WS_WRITABLE)
#define ws_queue_token(list, i) ((uint64_t)(uintptr_t)(list)[i].udata)
