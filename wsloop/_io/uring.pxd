from cpython.bytearray cimport PyByteArray_AS_STRING as memory_of
from cpython.bytes cimport PyBytes_FromStringAndSize as copy_bytes

cdef extern from "uring.h":
    const int EAGAIN
    ctypedef struct uring "ws_uring":
        pass

    int uring_open "ws_uring_open"(uring ring, unsigned entries)
    void uring_close "ws_uring_close"(uring ring)
    void uring_prepare_receive "ws_uring_prepare_receive"(uring ring, int fd, char *place, unsigned size, unsigned slot)
    void uring_run "ws_uring_run"(uring ring, int *results)
    int uring_read_cached "ws_uring_read_cached"(uring ring, const char *path, char *place, int room)
