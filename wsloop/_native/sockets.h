/* Socket system calls. None of them waits. Failures come back as a negated errno; where a
   helper takes an object, -1 with an exception set means that it was a wrong one. */
#ifndef WSLOOP_SOCKETS_H
#define WSLOOP_SOCKETS_H

#include <Python.h>
#include <errno.h>

#define ws_try_again(result) ((result) == -EAGAIN || (result) == -EINTR)

/* Read from the socket object each time: it is -1 once someone has closed the socket, whereas
   a remembered number might name another file by then. */
#define ws_fileno(socket) ((socket) == Py_None ? -1 : *(int *)((char *)(socket) + sizeof(PyObject)))

/* One of a class's __slots__, by its descriptor: the checks of getattr without its search. */
#define ws_read_slot(slot, object) Py_TYPE(slot)->tp_descr_get(slot, object, NULL)

#define ws_copy_received(spare, size) PyBytes_FromStringAndSize(PyByteArray_AS_STRING(spare), size)

/* What differs between a datagram's sender and the one before. */
enum { WS_SAME_SENDER, WS_NEW_PORT, WS_NEW_HOST };

#ifdef _WIN32
/* Transports are asyncio's there. Ours are compiled only as other modules name their types. */
typedef char ws_ip_address[1];
#define ws_receive_into(fd, buffer) (-ENOSYS)
#define ws_receive_bytes(fd, spare, expected, result) (*(result) = -ENOSYS, Py_NewRef(Py_None))
#define ws_receive_appending(fd, target, spare, expected, result) ws_receive_bytes(0, 0, 0, result)
#define ws_send_buffer(fd, data, size) (-ENOSYS)
#define ws_send_part ws_send_buffer
#define ws_transmit(fd) ((void)0)
#define ws_send_list(fd, chunks, first, skip) (-ENOSYS)
#define ws_receive_from(fd, spare, sender, change) (-ENOSYS)
#define ws_address_tuple(address, similar) Py_NewRef(Py_None)
#define ws_send_to(socket, data, address, name) (-ENOSYS)
#else
#include <sys/socket.h>
#include <sys/uio.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <arpa/inet.h>

/* macOS has had this flag only lately, and ignores MSG_DONTWAIT in a send. As under asyncio, it
   is then enough that Python ignores SIGPIPE and that the socket is non-blocking. */
#ifdef __APPLE__
#define WS_SEND_FLAGS 0
#else
#define WS_SEND_FLAGS (MSG_DONTWAIT | MSG_NOSIGNAL)
#endif

#define WS_MAX_VECTORS 1024 /* IOV_MAX on Linux, macOS and the BSDs. */
#define WS_OR_ERRNO(call) ({ ssize_t result_ = (call); result_ < 0 ? -errno : result_; })

/* Receiving. `spare` is the driver's bytearray, whose size is the most that one call reads.
   No Python code runs while it holds data, so every transport can use the same one. */

static inline Py_ssize_t ws_receive_into(int fd, PyObject *buffer)
{
    Py_buffer view;
    if (PyObject_GetBuffer(buffer, &view, PyBUF_WRITABLE) < 0)
        return -1;
    Py_ssize_t result = WS_OR_ERRNO(recv(fd, view.buf, view.len, MSG_DONTWAIT));
    PyBuffer_Release(&view);
    return result;
}

/* The first `expected` bytes go straight to `place`, and any more to `spare`. */
static inline Py_ssize_t ws_receive_split(int fd, char *place, Py_ssize_t expected, PyObject *spare)
{
    struct iovec parts[2] = {
        {place, expected},
        {PyByteArray_AS_STRING(spare), PyByteArray_GET_SIZE(spare) - expected},
    };
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    return WS_OR_ERRNO(recvmsg(fd, &message, MSG_DONTWAIT));
}

/* Returns the bytes, or None if `*result` is not positive. `expected` may be 0. */
static inline PyObject *ws_receive_bytes(int fd, PyObject *spare, Py_ssize_t expected,
                                         Py_ssize_t *result)
{
    char *rest = PyByteArray_AS_STRING(spare);
    if (!expected) {
        *result = WS_OR_ERRNO(recv(fd, rest, PyByteArray_GET_SIZE(spare), MSG_DONTWAIT));
        return *result > 0 ? PyBytes_FromStringAndSize(rest, *result) : Py_NewRef(Py_None);
    }
    PyObject *data = PyBytes_FromStringAndSize(NULL, expected);
    if (data == NULL)
        return NULL;
    *result = ws_receive_split(fd, PyBytes_AS_STRING(data), expected, spare);
    if (*result <= 0)
        Py_SETREF(data, Py_NewRef(Py_None));
    else if (_PyBytes_Resize(&data, *result) == 0 && *result > expected)
        memcpy(PyBytes_AS_STRING(data) + expected, rest, *result - expected);
    return data;
}

/* As ws_receive_bytes, but all except the last byte is appended to the bytearray `target`. */
static inline PyObject *ws_receive_appending(int fd, PyObject *target, PyObject *spare,
                                             Py_ssize_t expected, Py_ssize_t *result)
{
    Py_ssize_t before = PyByteArray_GET_SIZE(target);
    if (PyByteArray_Resize(target, before + expected) < 0)
        return NULL;
    *result = ws_receive_split(fd, PyByteArray_AS_STRING(target) + before, expected, spare);
    if (PyByteArray_Resize(target, before + Py_MAX(*result, 0)) < 0)
        return NULL;
    if (*result <= 0)
        Py_RETURN_NONE;
    char *added = PyByteArray_AS_STRING(target) + before;
    if (*result > expected)
        memcpy(added + expected, PyByteArray_AS_STRING(spare), *result - expected);
    char last = added[*result - 1];
    if (PyByteArray_Resize(target, before + *result - 1) < 0)
        return NULL;
    return PyBytes_FromStringAndSize(&last, 1);
}

/* Sending */

static inline Py_ssize_t ws_send_flagged(int fd, PyObject *data, Py_ssize_t *size, int flags)
{
    if (PyBytes_CheckExact(data)) {
        *size = PyBytes_GET_SIZE(data);
        return WS_OR_ERRNO(send(fd, PyBytes_AS_STRING(data), *size, flags));
    }
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0)
        return -1;
    *size = view.len;
    Py_ssize_t result = WS_OR_ERRNO(send(fd, view.buf, view.len, flags));
    PyBuffer_Release(&view);
    return result;
}

#define ws_send_buffer(fd, data, size) ws_send_flagged(fd, data, size, WS_SEND_FLAGS)

/* A part waits in the kernel for the next send, for ws_transmit, or for about 200 ms. */
#ifdef __linux__
#define ws_send_part(fd, data, size) ws_send_flagged(fd, data, size, WS_SEND_FLAGS | MSG_MORE)

/* Clearing TCP_CORK transmits even if it was clear. If the program has set it, it stays set. */
static inline void ws_transmit(int fd)
{
    int corked;
    socklen_t size = sizeof corked;
    if (getsockopt(fd, IPPROTO_TCP, TCP_CORK, &corked, &size) == 0 && !corked)
        setsockopt(fd, IPPROTO_TCP, TCP_CORK, &corked, size);
}
#else
#define ws_send_part ws_send_buffer
#define ws_transmit(fd) ((void)0)
#endif

/* Sends a list of bytes and contiguous memoryviews, from byte `skip` of item `first`. */
static inline Py_ssize_t ws_send_list(int fd, PyObject *chunks, Py_ssize_t first, Py_ssize_t skip)
{
    struct iovec vectors[WS_MAX_VECTORS];
    Py_ssize_t count = Py_MIN(PyList_GET_SIZE(chunks) - first, WS_MAX_VECTORS);
    for (Py_ssize_t i = 0; i < count; i++, skip = 0) {
        PyObject *chunk = PyList_GET_ITEM(chunks, first + i);
        if (PyBytes_CheckExact(chunk)) {
            vectors[i] = (struct iovec){PyBytes_AS_STRING(chunk) + skip, Py_SIZE(chunk) - skip};
        } else {
            Py_buffer *view = PyMemoryView_GET_BUFFER(chunk);
            vectors[i] = (struct iovec){(char *)view->buf + skip, view->len - skip};
        }
    }
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = count};
    return WS_OR_ERRNO(sendmsg(fd, &message, WS_SEND_FLAGS));
}

/* Datagrams over IPv4 and IPv6. The array of one decays to a pointer. */

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} ws_ip_address[1];

#define ws_address_size(address) \
    ((address)->any.sa_family == AF_INET ? sizeof (address)->v4 : sizeof (address)->v6)

/* Reads into `spare` and replaces `sender`, saying what differs from the sender before. */
static inline Py_ssize_t ws_receive_from(int fd, PyObject *spare, ws_ip_address sender, int *change)
{
    ws_ip_address new;
    socklen_t size = sizeof new;
    memset(new, 0, size);
    Py_ssize_t result = WS_OR_ERRNO(recvfrom(
        fd, PyByteArray_AS_STRING(spare), PyByteArray_GET_SIZE(spare), MSG_DONTWAIT, &new->any, &size));
    if (result >= 0) {
        *change = sender->v4.sin_port == new->v4.sin_port ? WS_SAME_SENDER : WS_NEW_PORT;
        sender->v4.sin_port = new->v4.sin_port; /* Both families have it in this place. */
        if (memcmp(sender, new, sizeof new))
            *change = WS_NEW_HOST;
        memcpy(sender, new, sizeof new);
    }
    return result;
}

/* The address as the socket module gives it. `similar` is None or one with the same host. */
static inline PyObject *ws_address_tuple(ws_ip_address address, PyObject *similar)
{
    int family = address->any.sa_family;
    if (family != AF_INET && family != AF_INET6)
        Py_RETURN_NONE;
    char text[INET6_ADDRSTRLEN];
    void *raw = family == AF_INET ? (void *)&address->v4.sin_addr : (void *)&address->v6.sin6_addr;
    PyObject *host = similar != Py_None
        ? Py_NewRef(PyTuple_GET_ITEM(similar, 0))
        : PyUnicode_FromString(inet_ntop(family, raw, text, sizeof text));
    if (family == AF_INET)
        return Py_BuildValue("Ni", host, ntohs(address->v4.sin_port));
    return Py_BuildValue("NiII", host, ntohs(address->v6.sin6_port),
                         ntohl(address->v6.sin6_flowinfo), address->v6.sin6_scope_id);
}

/* `name` is the address as a tuple, for audit hooks. */
static inline Py_ssize_t ws_send_to(PyObject *socket, PyObject *data, ws_ip_address address,
                                    PyObject *name)
{
    Py_buffer view;
    ws_ip_address copy; /* A hook could change the original. */
    memcpy(copy, address, sizeof copy);
    if (PySys_Audit("socket.sendto", "OO", socket, name) < 0
        || PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0)
        return -1;
    Py_ssize_t result = WS_OR_ERRNO(sendto(
        ws_fileno(socket), view.buf, view.len, WS_SEND_FLAGS, &copy->any, ws_address_size(copy)));
    PyBuffer_Release(&view);
    return result;
}
#endif

#endif
