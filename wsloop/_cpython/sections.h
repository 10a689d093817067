/* Without the GIL, a Task holds its own mutex for the whole of a step, so whoever asks about it or
   cancels it would wait for a stretch to end. During one, its critical section gets a stand-in. */
#ifndef WSLOOP_SECTIONS_H
#define WSLOOP_SECTIONS_H

#include <Python.h>

#include "compiler.h"

#ifdef Py_GIL_DISABLED
#define WS_SECTION_INACTIVE 1
#define WS_SECTION_TAGS 3
static WS_THREAD_LOCAL PyMutex ws_stand_in;

/* The link to this thread's innermost section on a mutex, whose tags describe it; or NULL. */
static inline uintptr_t *ws_find_section(PyMutex *mutex)
{
    uintptr_t *link = &PyThreadState_GetUnchecked()->critical_section;
    while (*link) {
        PyCriticalSection *section = (PyCriticalSection *)(*link & ~(uintptr_t)WS_SECTION_TAGS);
        if (section->_cs_mutex == mutex)
            return link;
        link = &section->_cs_prev;
    }
    return NULL;
}

static inline void ws_swap_section(PyMutex *from, PyMutex *to)
{
    uintptr_t *link = ws_find_section(from);
    if (link == NULL || ws_find_section(to) != NULL)
        return;
    PyMutex_Lock(to); /* Waiting may leave the section inactive, so its tags are read after. */
    ((PyCriticalSection *)(*link & ~(uintptr_t)WS_SECTION_TAGS))->_cs_mutex = to;
    PyMutex_Unlock(*link & WS_SECTION_INACTIVE ? to : from);
}

#define ws_unlock_task(task) ws_swap_section(&(task)->ob_mutex, &ws_stand_in)
#define ws_relock_task(task) ws_swap_section(&ws_stand_in, &(task)->ob_mutex)
#else
#define ws_unlock_task(task) ((void)(task))
#define ws_relock_task(task) ((void)(task))
#endif

#endif
