cdef extern from "sockets.h":
    const int SAME_SENDER "WS_SAME_SENDER"
    const int NEW_PORT "WS_NEW_PORT"
    ctypedef struct ip_address "ws_ip_address":
        pass

    bint try_again "ws_try_again"(Py_ssize_t result)
    int fileno "ws_fileno"(object socket)
    object read_slot "ws_read_slot"(object slot, object owner)

    Py_ssize_t receive_into "ws_receive_into"(int fd, object buffer) except? -1
    object receive_bytes "ws_receive_bytes"(int fd, object spare, Py_ssize_t expected, Py_ssize_t *result)
    object receive_appending "ws_receive_appending"(int fd, object target, object spare, Py_ssize_t expected, Py_ssize_t *result)
    Py_ssize_t send_buffer "ws_send_buffer"(int fd, object data, Py_ssize_t *size) except? -1
    Py_ssize_t send_part "ws_send_part"(int fd, object data, Py_ssize_t *size) except? -1
    void transmit "ws_transmit"(int fd)
    Py_ssize_t send_list "ws_send_list"(int fd, object chunks, Py_ssize_t first, Py_ssize_t skip)

    Py_ssize_t receive_from "ws_receive_from"(int fd, object spare, ip_address sender, int *change)
    object copy_received "ws_copy_received"(object spare, Py_ssize_t size)
    object address_tuple "ws_address_tuple"(ip_address address, object similar)
    Py_ssize_t send_to "ws_send_to"(object socket, object data, ip_address address, object name) except? -1
