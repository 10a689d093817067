/* The most memory that this process has had resident, in bytes. */
#ifndef WSLOOP_MEMORY_USE_H
#define WSLOOP_MEMORY_USE_H

#include "host.h"

#ifdef _WIN32
#include <psapi.h>

static inline int64_t ws_peak_memory(void)
{
    PROCESS_MEMORY_COUNTERS counters = {0};
    K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return counters.PeakWorkingSetSize;
}
#else
#include <sys/resource.h>

static inline int64_t ws_peak_memory(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return usage.ru_maxrss;
#else
    return (int64_t)usage.ru_maxrss * 1024;
#endif
}
#endif

#endif
