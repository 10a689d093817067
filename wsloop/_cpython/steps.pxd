cdef extern from "steps.h":
    int headroom "ws_headroom"()
    object raising "ws_raising"(object exception)
    object resume "ws_resume"(object coroutine, object exception, int headroom)
    void disown "ws_disown"(object root)
    Py_ssize_t reference_count "Py_REFCNT"(object value)
