from libc.stdint cimport uint64_t

cdef extern from "polling.h" nogil:
    const int READABLE "WS_READABLE"
    const int WRITABLE "WS_WRITABLE"
    const int EINTR
    const char *QUEUE_NAME "WS_QUEUE_NAME"
    const int EVENTS_PER_DESCRIPTOR "WS_EVENTS_PER_DESCRIPTOR"
    ctypedef struct queue_events "ws_queue_events":
        pass
    ctypedef struct packet "ws_packet":
        pass

    void ring_bell "ws_ring_bell"(int fd)

    int queue_open "ws_queue_open"()
    int queue_owner "ws_queue_owner"()
    void queue_close "ws_queue_close"(int queue)
    int queue_add_bell "ws_queue_add_bell"(int queue, int fd)
    Py_ssize_t queue_event_size "ws_queue_event_size"()
    int queue_wait "ws_queue_wait"(int queue, queue_events events, int room, int timeout_ms)
    int queue_update "ws_queue_update"(int queue, int fd, int before, int after, uint64_t token)
    int queue_mask "ws_queue_mask"(queue_events events, int index)
    uint64_t queue_token "ws_queue_token"(queue_events events, int index)

    int port_wait "ws_port_wait"(int port, packet place, int timeout_ms)

cdef extern from "polling.h":
    queue_events as_queue_events "ws_as_queue_events"(object storage)
    object take_packet "ws_take_packet"(packet place)
