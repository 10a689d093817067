cdef extern from "resumable.h":
    ctypedef int flag "ws_flag"[1]
    ctypedef object (*resumer "ws_resumer")(object, int *)

    void make_resumable "ws_make_resumable"(object kind, resumer resume)
