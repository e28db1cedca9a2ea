// Preloaded, it sets a process's calendar clock WRONG_CLOCK_SECONDS ahead. Linux's time namespaces shift only
// the monotonic one, and Debian's libfaketime breaks Python's `time.sleep`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>

#define REAL(name, result, ...) \
    static result (*real)(__VA_ARGS__); \
    if (!real) real = dlsym(RTLD_NEXT, name)

static long lead;

__attribute__((constructor)) static void start(void) { lead = atol(getenv("WRONG_CLOCK_SECONDS") ?: "0"); }

// A deadline goes to the kernel, whose clock is right. Only a calendar time is this large.
static const struct timespec *for_kernel(const struct timespec *deadline, struct timespec *room) {
    if (!deadline || deadline->tv_sec < 1000000000) return deadline;
    *room = *deadline;
    room->tv_sec -= lead;
    return room;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    REAL("clock_gettime", int, clockid_t, struct timespec *);
    int status = real(clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec += lead;
    return status;
}

int gettimeofday(struct timeval *now, void *zone) {
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    if (now) *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *now) {
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    return now ? (*now = exact.tv_sec) : exact.tv_sec;
}

int pthread_cond_timedwait(void *condition, void *mutex, const struct timespec *deadline) {
    REAL("pthread_cond_timedwait", int, void *, void *, const struct timespec *);
    return real(condition, mutex, for_kernel(deadline, &(struct timespec){0}));
}

int sem_timedwait(void *semaphore, const struct timespec *deadline) {
    REAL("sem_timedwait", int, void *, const struct timespec *);
    return real(semaphore, for_kernel(deadline, &(struct timespec){0}));
}

// Abseil, in Ray and gRPC, waits through this.
long syscall(long number, ...) {
    REAL("syscall", long, long, ...);
    long a[6];
    struct timespec room;
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_futex && a[1] & FUTEX_CLOCK_REALTIME) a[3] = (long)for_kernel((void *)a[3], &room);
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
