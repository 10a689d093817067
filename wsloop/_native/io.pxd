from libc.stdint cimport uint64_t

cdef extern from "io.h" nogil:
    const int READABLE "WS_READABLE"
    const int WRITABLE "WS_WRITABLE"
    const int EINTR
    ctypedef struct epoll_events "ws_epoll_events":
        pass
    cdef struct pollfd:
        pass
    ctypedef pollfd *poll_entries "struct pollfd *"

    void ring_bell "ws_ring_bell"(int fd)

    int epoll_wait "ws_epoll_wait"(int epoll, epoll_events events, int timeout_ms)
    int epoll_update "ws_epoll_update"(int epoll, int fd, int before, int after, uint64_t token)
    int epoll_mask "ws_epoll_mask"(epoll_events events, int index)
    uint64_t epoll_token "ws_epoll_token"(epoll_events events, int index)

    Py_ssize_t poll_entry_size "ws_poll_entry_size"()
    void poll_set "ws_poll_set"(poll_entries entries, int index, int fd, int mask)
    int poll_wait "ws_poll_wait"(poll_entries entries, int count, int timeout_ms)
    bint poll_is_closed "ws_poll_is_closed"(poll_entries entries, int index)
    int poll_mask "ws_poll_mask"(poll_entries entries, int index)

cdef extern from "io.h":
    poll_entries as_poll_entries "ws_poll_entries"(object storage)
