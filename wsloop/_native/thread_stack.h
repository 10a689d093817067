/* The size of the running thread's stack, or 0 where the system will not say. */
#ifndef WSLOOP_THREAD_STACK_H
#define WSLOOP_THREAD_STACK_H

#include "host.h"

static inline size_t ws_own_stack_size(void)
{
    size_t size = 0;
#if defined(_WIN32)
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    size = high - low;
#elif defined(__APPLE__)
    size = pthread_get_stacksize_np(pthread_self());
#elif defined(__linux__)
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstacksize(&attributes, &size);
        pthread_attr_destroy(&attributes);
    }
#endif
    return size;
}

#endif
