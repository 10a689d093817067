/* Raise an exception in another thread. */
#ifndef WSLOOP_INTERRUPTS_H
#define WSLOOP_INTERRUPTS_H

#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000
#ifndef Py_BUILD_CORE
#define Py_BUILD_CORE 1
#endif
#undef _PyGC_FINALIZED
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif

/* A NULL exception withdraws the one that is waiting. */
static inline int ws_raise_in_thread(unsigned long thread, PyObject *exception)
{
    int found = PyThreadState_SetAsyncExc(thread, exception);
#if PY_VERSION_HEX < 0x030C0000
    /* 3.11 flags the whole interpreter until some thread takes an exception, and any thread with
       a profile or trace hook spins meanwhile. The target sets the flag again with the GIL. */
    PyThreadState *caller = PyThreadState_Get();
    if (caller->async_exc == NULL) {
        struct _ceval_state *state = &caller->interp->ceval;
        state->pending.async_exc = 0;
        _Py_atomic_store(&state->eval_breaker, 0);
        if (_Py_atomic_load(&state->gil_drop_request) || _Py_atomic_load(&state->pending.calls_to_do)
            || _Py_atomic_load(&_PyRuntime.ceval.signals_pending))
            _Py_atomic_store(&state->eval_breaker, 1);
    }
#endif
    return found;
}

#define ws_withdraw_exception(thread) ((void)ws_raise_in_thread(thread, NULL))

#endif
