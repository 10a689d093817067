cdef extern from "sections.h":
    void unlock_task "ws_unlock_task"(object task)
    void relock_task "ws_relock_task"(object task)
