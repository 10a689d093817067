from libc.stdint cimport uint64_t

cdef extern from "listings.h":
    Py_ssize_t listing_size "ws_listing_size"()
    uint64_t listed_thread "ws_listed_thread"(object task, Py_ssize_t offset)
    void set_listed_thread "ws_set_listed_thread"(object task, Py_ssize_t offset, uint64_t thread)
    uint64_t owner_id "ws_owner_id"()
    void note_dealloc "ws_note_dealloc"(object task_type, Py_ssize_t offset)
    void wrap_dealloc "ws_wrap_dealloc"(object task_type)
    Py_ssize_t find_list "ws_find_list"(object task, Py_ssize_t offset)
    uint64_t own_list "ws_own_list"(Py_ssize_t place)
    uint64_t node_of "ws_node_of"(object task, Py_ssize_t offset)
    uint64_t next_node "ws_next_node"(uint64_t node)
    void move_node "ws_move_node"(uint64_t node, uint64_t successor)
