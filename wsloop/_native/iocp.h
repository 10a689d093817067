/* Windows' I/O completion port, which is also the doorbell. A part of polling.h. */
#include "host.h"

/* Only 32 bits of a handle count, so it can stand where a descriptor would. */
#define WS_PORT(port) ((HANDLE)(intptr_t)(port))
/* No operation has this address. Python takes a packet with none for a failure. */
#define WS_BELL_ADDRESS ((OVERLAPPED *)1)

static inline void ws_ring_bell(int port)
{
    PostQueuedCompletionStatus(WS_PORT(port), 0, 0, WS_BELL_ADDRESS);
}

/* The array of one decays to a pointer. It is empty while `address` is NULL. */
typedef struct {
    DWORD error, transferred;
    ULONG_PTR key;
    OVERLAPPED *address;
} ws_packet[1];

/* Returns 1 if `packet` holds a completion, and 0 after the bell or the timeout. */
static inline int ws_port_wait(int port, ws_packet packet, int timeout_ms)
{
    DWORD timeout = timeout_ms < 0 ? INFINITE : (DWORD)timeout_ms;
    while (packet->address == NULL) {
        BOOL succeeded = GetQueuedCompletionStatus(WS_PORT(port), &packet->transferred,
                                                   &packet->key, &packet->address, timeout);
        packet->error = succeeded ? 0 : GetLastError();
        if (packet->address == NULL)
            return succeeded || packet->error == WAIT_TIMEOUT ? 0 : -EBADF;
        if (packet->address == WS_BELL_ADDRESS)
            packet->address = NULL;
        timeout = 0;
    }
    return 1;
}

/* Empties it. Returns what _overlapped.GetQueuedCompletionStatus would have. */
static inline PyObject *ws_take_packet(ws_packet packet)
{
    if (packet->address == NULL)
        Py_RETURN_NONE;
    unsigned long long key = packet->key, address = (uintptr_t)packet->address;
    packet->address = NULL;
    return Py_BuildValue("kkKK", packet->error, packet->transferred, key, address);
}
