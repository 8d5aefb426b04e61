/* Start a thread, and wait a little: all that a team asks of the operating system.
 *
 * In a virtual machine an idle CPU can look busy, so Linux often queues a new thread behind a
 * running one, and moves it only milliseconds later. That is as long as a million-row fit takes.
 * So each of n threads starts on its own n-th of the CPUs, and may then use them all. */
#pragma once

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <time.h>
#endif

#ifdef __GLIBC__
typedef struct {
    cpu_set_t allowed;
    int own; /* the CPU of thread 0, or -1 if it or the others are not known */
} lf_cpus;

static inline void lf_find_cpus(lf_cpus *cpus)
{
    cpus->own = sched_getaffinity(0, sizeof cpus->allowed, &cpus->allowed) ? -1 : sched_getcpu();
}

/* Deal the CPUs out to n threads, and give thread k's. Returns 0 if it has none. */
static inline int lf_share_of_cpus(const lf_cpus *cpus, int k, int n, cpu_set_t *share)
{
    CPU_ZERO(share);
    for (int step = 0, dealt = 0; cpus->own >= 0 && step < CPU_SETSIZE; step++) {
        int cpu = (cpus->own + step) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, &cpus->allowed) && dealt++ % n == k)
            CPU_SET(cpu, share);
    }
    return CPU_COUNT(share);
}

static inline void lf_use_all_cpus(const lf_cpus *cpus)
{
    if (cpus->own >= 0)
        sched_setaffinity(0, sizeof cpus->allowed, &cpus->allowed);
}
#else
typedef int lf_cpus;
#define lf_find_cpus(cpus) ((void)(cpus))
#define lf_use_all_cpus(cpus) ((void)(cpus))
#endif

#ifdef _WIN32
#define LF_THREAD_RESULT DWORD WINAPI

static inline int lf_start_thread(LPTHREAD_START_ROUTINE run, void *argument, const lf_cpus *cpus,
                                  int k, int n)
{
    HANDLE thread = CreateThread(NULL, 0, run, argument, 0, NULL);
    return thread && (CloseHandle(thread), 1);
}

static inline void lf_yield(void) { SwitchToThread(); }
static inline void lf_nap(void) { Sleep(1); }
#else
#define LF_THREAD_RESULT void *

/* Start thread k of n, which nobody joins. Returns 0 if the system refuses. */
static inline int lf_start_thread(void *(*run)(void *), void *argument, const lf_cpus *cpus, int k,
                                  int n)
{
    pthread_t thread;
    pthread_attr_t settings;
    if (pthread_attr_init(&settings))
        return 0;
    pthread_attr_setdetachstate(&settings, PTHREAD_CREATE_DETACHED);
#ifdef __GLIBC__
    cpu_set_t share;
    if (lf_share_of_cpus(cpus, k, n, &share))
        pthread_attr_setaffinity_np(&settings, sizeof share, &share);
#endif
    /* A sandbox may forbid the choice of CPUs. */
    int started = !pthread_create(&thread, &settings, run, argument) ||
                  (!pthread_create(&thread, NULL, run, argument) && (pthread_detach(thread), 1));
    pthread_attr_destroy(&settings);
    return started;
}

static inline void lf_yield(void) { sched_yield(); }
static inline void lf_nap(void) { nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL); }
#endif
