/* See shim.h. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/fs/views/shim.h"

#define EXPORTED __attribute__((visibility("default")))

static struct shim unshared;
static struct shim *shim = &unshared;

__attribute__((constructor)) static void map_shim(void) {
    const char *const path = getenv(SHIM_VARIABLE);
    const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0) return;
    shim = mmap(NULL, sizeof *shim, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shim == MAP_FAILED) abort();
    close(fd);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORTED int clock_gettime(clockid_t clock, struct timespec *out) {
    const int rc = (int)syscall(SYS_clock_gettime, clock, out);
    if (rc == 0 && clock == CLOCK_REALTIME) out->tv_sec += shim->clock_offset_s;
    if (rc == 0 && clock == CLOCK_BOOTTIME) out->tv_sec += shim->uptime_offset_s + shim->asleep_s;
    if (rc == 0 && clock == CLOCK_MONOTONIC) out->tv_sec += shim->uptime_offset_s;
    return rc;
}

EXPORTED time_t time(time_t *out) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    if (out) *out = now.tv_sec;
    return now.tv_sec;
}

/* The kernel knows nothing of the offset. */
EXPORTED int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                                    const struct timespec *deadline) {
    __typeof__(pthread_cond_clockwait) *wait = NULL;
    *(void **)&wait = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
    struct timespec real = *deadline;
    if (clock == CLOCK_MONOTONIC) real.tv_sec -= shim->uptime_offset_s;
    return wait(cond, mutex, clock, &real);
}

EXPORTED int fdatasync(int fd) {
    shim->syncs++;
    while (shim->stalls_syncs) usleep(1000);
    return (int)syscall(SYS_fdatasync, fd);
}

EXPORTED int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                         struct addrinfo **out) {
    __typeof__(getaddrinfo) *next = NULL;
    *(void **)&next = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, SHIM_HOST) != 0) return next(name, service, hints, out);
    const uint32_t delay_ms = shim->lookup_delay_ms;
    usleep(delay_ms * 1000);
    if (delay_ms > 0) shim->slow_lookups++;
    char number[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &(struct in_addr){htonl(shim->host_address)}, number, sizeof number);
    return next(number, service, hints, out);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
