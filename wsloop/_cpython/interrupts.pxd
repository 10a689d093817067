cdef extern from "interrupts.h":
    int raise_in_thread "ws_raise_in_thread"(unsigned long thread, object exception)
    void withdraw_exception "ws_withdraw_exception"(unsigned long thread)
