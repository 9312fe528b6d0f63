#include "base/env/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * VV_NS_PER_S + now.tv_nsec;
}

int64_t env_system_wall_ns(struct env *env) {
    (void)env;
    return read_clock(CLOCK_REALTIME);
}

int64_t env_system_steady_ns(struct env *env) {
    (void)env;
    return read_clock(CLOCK_BOOTTIME);
}

int64_t env_system_asleep_ns(struct env *env) {
    const int64_t awake = read_clock(CLOCK_MONOTONIC);
    return env_system_steady_ns(env) - awake;
}

/* Without /proc, every open passes for a new boot. */
uint64_t env_system_boot_id(struct env *env) {
    (void)env;
    char id[64];
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    const ssize_t len = fd < 0 ? -1 : read(fd, id, sizeof id);
    if (fd >= 0) close(fd);
    return len > 0 ? XXH3_64bits(id, (size_t)len) : arc4random();
}

void env_system_random(struct env *env, void *out, size_t len) {
    (void)env;
    arc4random_buf(out, len);
}

uint64_t env_system_new_id(void) {
    uint64_t id = 0;
    while (id == 0) arc4random_buf(&id, sizeof id);
    return id;
}
