from libc.stdint cimport uint64_t

cdef extern from "threads.h":
    object frame_slot "ws_frame_slot"(object frame, int offset, int index, bint may_be_running)
    int variable_count "ws_variable_count"(object code)
    void add_headroom "ws_add_headroom"(int calls)
    uint64_t thread_tools "ws_thread_tools"()
    uint64_t profile_hook "ws_profile_hook"()
    void replace_profile_hook "ws_replace_profile_hook"(uint64_t function)
