/* CPython's lists of unfinished tasks: one for each thread state. See task_lists.py. */
#ifndef WSLOOP_LISTINGS_H
#define WSLOOP_LISTINGS_H

#include <Python.h>
#include <stdint.h>

typedef struct ws_node {
    struct ws_node *next, *previous; /* Both NULL once the task has finished. */
} ws_node;

/* The last fields of a Task. */
typedef struct {
    ws_node node;
    uintptr_t thread;
} ws_listing;

#define ws_listing_size() sizeof(ws_listing)
#define ws_listing_at(task, offset) ((ws_listing *)((char *)(task) + (offset)))
#define ws_listed_thread(task, offset) ((uint64_t)ws_listing_at(task, offset)->thread)
#define ws_set_listed_thread(task, offset, id) ((void)(ws_listing_at(task, offset)->thread = (id)))

#define ws_node_of(task, offset) ((uint64_t)(uintptr_t)ws_listing_at(task, offset))
#define ws_next_node(node) ((uint64_t)(uintptr_t)((ws_node *)(uintptr_t)(node))->next)

#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
#define ws_owner_id() ((uint64_t)_Py_ThreadId())

/* Written once, on import. */
static destructor ws_stock_dealloc;
static Py_ssize_t ws_listing_offset;

/* A finished task is in no list, so it may name any thread. */
static inline void ws_dealloc_task(PyObject *task)
{
    ws_listing *listing = ws_listing_at(task, ws_listing_offset);
    if (_Py_atomic_load_ptr_relaxed(&listing->node.next) == NULL)
        listing->thread = _Py_ThreadId();
    ws_stock_dealloc(task);
}

#define ws_note_dealloc(type, offset) \
    ((void)(ws_stock_dealloc = ((PyTypeObject *)(type))->tp_dealloc, ws_listing_offset = (offset)))
/* One word: another thread sees either function, and both free a task. */
#define ws_wrap_dealloc(type) ((void)(((PyTypeObject *)(type))->tp_dealloc = ws_dealloc_task))

/* Where a thread state has its list, given the task that this thread made last. 0 if not found. */
static inline Py_ssize_t ws_find_list(PyObject *task, Py_ssize_t offset)
{
    ws_listing *listing = ws_listing_at(task, offset);
    uintptr_t place = (uintptr_t)listing->node.next - (uintptr_t)PyThreadState_Get();
    int is_near = place >= sizeof(PyThreadState) && place < sizeof(PyThreadState) + 512;
    return listing->thread == _Py_ThreadId() && is_near
        && listing->node.next->previous == &listing->node ? (Py_ssize_t)place : 0;
}
#else
#define ws_owner_id() 0
#define ws_note_dealloc(type, offset) ((void)0)
#define ws_wrap_dealloc(type) ((void)0)
#define ws_find_list(task, offset) 0
#endif

#define ws_own_list(place) ((uint64_t)(uintptr_t)PyThreadState_Get() + (place))

/* Out of its list, if any, and in before `successor`. The world cannot stop meanwhile, so whoever
   does stop it sees whole lists. */
static inline void ws_move_node(uint64_t moved, uint64_t successor)
{
    ws_node *node = (ws_node *)(uintptr_t)moved, *next = (ws_node *)(uintptr_t)successor;
    if (node->next != NULL) {
        node->previous->next = node->next;
        node->next->previous = node->previous;
    }
    *node = (ws_node){next, next->previous};
    next->previous->next = node;
    next->previous = node;
}

#endif
