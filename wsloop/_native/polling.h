/* The doorbell, and each system's way to wait for I/O. Failures come back as a negated errno, which
   is ENOSYS for a way that this system lacks. (The name io.h would hide a header of Windows.) */
#ifndef WSLOOP_POLLING_H
#define WSLOOP_POLLING_H

#include <Python.h>
#include <errno.h>
#include <stdint.h>

#define WS_READABLE 1
#define WS_WRITABLE 2

#ifdef _WIN32
#include "iocp.h"
#else
#include <unistd.h>

#define WS_RESULT(call) ({ ssize_t result_ = (call); result_ < 0 ? -errno : result_; })

/* Eight bytes suit an eventfd and a pipe alike. If it is full, the loop is awake already. */
static inline void ws_ring_bell(int fd)
{
    uint64_t one = 1;
    (void)!write(fd, &one, sizeof one);
}

typedef char ws_packet[1];
#define ws_port_wait(port, packet, timeout_ms) (-ENOSYS)
#define ws_take_packet(packet) Py_NewRef(Py_None)
#endif

/* The kernel's queue of ready descriptors. */
#if defined(__APPLE__) || defined(__FreeBSD__) || defined(__NetBSD__) || defined(__OpenBSD__) \
    || defined(__DragonFly__)
#include "kqueue.h"
#elif defined(__linux__)
#include "epoll.h"
#else
#define WS_QUEUE_NAME ""
#define WS_EVENTS_PER_DESCRIPTOR 1
typedef char *ws_queue_events;
#define ws_queue_open() (-ENOSYS)
#define ws_queue_owner() 0
#define ws_queue_close(queue) ((void)0)
#define ws_queue_add_bell(queue, fd) (-ENOSYS)
#define ws_queue_wait(queue, events, room, timeout_ms) (-ENOSYS)
#define ws_queue_update(queue, fd, before, after, token) (-ENOSYS)
#define ws_queue_mask(list, i) 0
#define ws_queue_token(list, i) 0
#endif

/* A bytearray holds the events. */
#define ws_queue_event_size() sizeof(*(ws_queue_events)0)
#define ws_as_queue_events(bytearray) ((ws_queue_events)PyByteArray_AS_STRING(bytearray))

#endif
