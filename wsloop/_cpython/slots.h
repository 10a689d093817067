/* A running frame's variables and operands, for the race finder's hooks. */
#ifndef WSLOOP_SLOTS_H
#define WSLOOP_SLOTS_H

#include "frames.h"

/* A frame's slots are its variables, then its operands. From 3.14 on, a tagged one is borrowed. */
#if PY_VERSION_HEX >= 0x030E0000
#define WS_SLOT(frame, index) WS_UNTAG(WS_FRAME(frame)->localsplus[index])
#define WS_SLOT_OWNS(frame, index, object) \
    (WS_FRAME(frame)->localsplus[index].bits == (uintptr_t)(object))
#else
#define WS_SLOT(frame, index) (WS_FRAME(frame)->localsplus[index])
#define WS_SLOT_OWNS(frame, index, object) (WS_SLOT(frame, index) == (object))
#endif

#define ws_slot_is_empty(frame, index) (WS_SLOT(frame, index) == NULL)
#define ws_slot(frame, index) ws_or_none(WS_SLOT(frame, index))

/* True if nothing refers to the object but the frame's first slots, and the caller once. */
static inline int ws_is_private(uint64_t frame, int slots, PyObject *object)
{
    Py_ssize_t others = Py_REFCNT(object) - 1;
    if (others > 4)
        return 0;
    while (slots--)
        others -= WS_SLOT_OWNS(frame, slots, object);
    return others == 0;
}

#define ws_reference_count(object) Py_REFCNT(object)
#define ws_is_weakly_referable(object) (Py_TYPE(object)->tp_weaklistoffset != 0)
#define ws_hashes_by_identity(object) (Py_TYPE(object)->tp_hash == PyBaseObject_Type.tp_hash)
#define ws_thread_state_id() PyThreadState_GetID(PyThreadState_Get())
#define ws_set_trace_hook(hook) PyEval_SetTrace((Py_tracefunc)(hook), NULL)

/* An atexit function cannot change the status without skipping the rest of the shutdown. */
static int ws_final_status = -1;

static void ws_exit_with_final_status(void)
{
    if (ws_final_status > 0) {
        fflush(NULL);
        _Exit(ws_final_status);
    }
}

/* 0 leaves the status to the program. */
static inline void ws_set_exit_status(int status)
{
    if (ws_final_status < 0)
        Py_AtExit(ws_exit_with_final_status);
    ws_final_status = status;
}

#endif
