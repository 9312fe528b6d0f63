#include "base/env/reserve.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/env/system.h"
#include "base/thread.h"

#define MAX_BYTES (256 * VV_MIB)
#define NAMED_BYTES VV_MIB
#define STEP_BYTES (64 * VV_KIB)
#define WRITTEN_PER_LOOK_BYTES (8 * VV_MIB)
#define PLENTY_BYTES (4096 * VV_MIB) /* Of free space: nobody takes that between two looks. */
#define LOOK_INTERVAL_NS VV_NS_PER_S
#define LOOK_AT_ONCE 1

enum {
    DISK_IN = 8 /* A small disk holds back one part in this many. */
};

void reserve_init(struct reserve *r, uint64_t disk_bytes, bool watches_disk) {
    const uint64_t size = disk_bytes ? VV_MIN(disk_bytes / DISK_IN, MAX_BYTES) : MAX_BYTES;
    *r = (struct reserve){.size = size / STEP_BYTES * STEP_BYTES,
                          .next_look_ns = watches_disk ? LOOK_AT_ONCE : 0,
                          .parts = {{.fd = -1}, {.fd = -1}}};
    pthread_mutex_init(&r->mu, NULL);
}

static uint64_t held_locked(const struct reserve *r) {
    return r->parts[0].held + r->parts[1].held;
}

static void count_locked(struct reserve *r) {
    r->missing = r->parts[0].wanted + r->parts[1].wanted - held_locked(r);
    r->most_held = VV_MAX(r->most_held, held_locked(r));
}

/* These two return 0 or an errno. ZFS reports success, and yet takes no blocks. */
static int allocate(const struct reserve_part *part, uint64_t len) {
    struct stat st;
    if (fallocate(part->fd, 0, (off_t)part->held, (off_t)len) < 0 || fstat(part->fd, &st) < 0)
        return errno;
    return (uint64_t)st.st_blocks * S_BLKSIZE >= part->held + len ? 0 : EOPNOTSUPP;
}

/* Random, so that no host can compress or deduplicate it. A server has it only after the sync. */
static int write_noise(const struct reserve_part *part, uint64_t len) {
    uint8_t *const noise = malloc(len);
    if (!noise) return ENOMEM;
    env_system_random(NULL, noise, len);
    const ssize_t written = pwrite(part->fd, noise, len, (off_t)part->held);
    int failure = written < 0 || fdatasync(part->fd) < 0 ? errno : 0;
    if (failure == 0 && (uint64_t)written < len) failure = ENOSPC;
    free(noise);
    return failure;
}

static void turn_to_writing_locked(struct reserve *r) {
    r->must_write = true;
    r->postponed = r->parts[1].wanted - r->parts[1].held;
    r->parts[1].wanted = r->parts[1].held;
    r->next_look_ns = LOOK_AT_ONCE;
}

static void fill_locked(struct reserve *r, struct reserve_part *part) {
    /* Ask for no more than is free. A larger fallocate would, for a moment, leave no space for
     * anyone else. */
    struct statvfs disk;
    if (part->held == part->wanted || fstatvfs(part->fd, &disk) < 0) return;
    uint64_t step = disk.f_blocks ? disk.f_bfree * disk.f_frsize : part->wanted;
    while (part->held < part->wanted && step >= STEP_BYTES) {
        const uint64_t most = r->must_write ? VV_MIN(step, WRITTEN_PER_LOOK_BYTES) : step;
        const uint64_t len = VV_MIN(most, part->wanted - part->held);
        const int failure = r->must_write ? write_noise(part, len) : allocate(part, len);
        if (failure == 0) {
            part->held += len;
            step -= len;
            continue;
        }
        (void)!ftruncate(part->fd, (off_t)part->held);
        if (failure == ENOSPC || failure == EDQUOT || failure == EINTR)
            step = len / 2;
        else if (!r->must_write)
            turn_to_writing_locked(r);
        else /* A reserve that cannot be had at all must not keep the store from working. */
            part->wanted = part->held;
    }
}

static bool is_look_due(const struct reserve *r) {
    return r->next_look_ns != 0 && thread_now_ns() >= r->next_look_ns;
}

/* The first look takes nothing from a disk with plenty, so that a short command writes no more. */
static void look_at_disk_locked(struct reserve *r) {
    struct statvfs disk;
    const bool is_first = r->next_look_ns == LOOK_AT_ONCE;
    if (r->parts[1].fd < 0 || fstatvfs(r->parts[1].fd, &disk) < 0) return;
    const uint64_t free_bytes = disk.f_blocks ? disk.f_bavail * disk.f_frsize : UINT64_MAX;
    uint64_t more = r->postponed;
    if (free_bytes >= PLENTY_BYTES) more = is_first ? 0 : VV_MIN(more, WRITTEN_PER_LOOK_BYTES);
    r->postponed -= more;
    r->parts[1].wanted += more;
    r->is_disk_nearly_full = free_bytes < r->size + more;
    /* Writers wait once something is missing. Otherwise they could take the space first. */
    if (free_bytes < PLENTY_BYTES) count_locked(r);
}

void reserve_open(struct reserve *r, int named_fd, int nameless_fd) {
    const uint64_t named = VV_MIN(r->size, NAMED_BYTES);
    r->parts[0] = (struct reserve_part){named_fd, named_fd < 0 ? 0 : named, 0};
    r->parts[1] = (struct reserve_part){nameless_fd, nameless_fd < 0 ? 0 : r->size - named, 0};
    /* A copy of the store may have holes there. */
    struct stat st;
    if (named_fd >= 0 && fstat(named_fd, &st) == 0 && st.st_blocks * S_BLKSIZE >= st.st_size)
        r->parts[0].held = VV_MIN((uint64_t)st.st_size, named);
    fill_locked(r, &r->parts[0]);
    count_locked(r);
}

void reserve_destroy(struct reserve *r) {
    /* Close the nameless part first, so that the named part can take back the space that it has
     * given up. */
    if (r->parts[1].fd >= 0) {
        (void)!ftruncate(r->parts[1].fd, 0);
        close(r->parts[1].fd);
    }
    fill_locked(r, &r->parts[0]);
    if (r->parts[0].fd >= 0) close(r->parts[0].fd);
    pthread_mutex_destroy(&r->mu);
}

enum env_room reserve_refill(struct reserve *r) {
    /* In this order, since a look counts what is missing before it stops being due. */
    if (!is_look_due(r) && r->missing == 0) return ROOM_TO_GROW;
    pthread_mutex_lock(&r->mu);
    for (size_t i = 0; i < VV_COUNT(r->parts); i++) fill_locked(r, &r->parts[i]);
    if (is_look_due(r)) {
        look_at_disk_locked(r);
        r->next_look_ns = thread_now_ns() + LOOK_INTERVAL_NS;
        if (r->must_write) fill_locked(r, &r->parts[1]);
    }
    count_locked(r);
    /* After a mount on a full disk there is only the named part to share out. */
    const uint64_t whole = VV_MAX(r->most_held, r->parts[0].wanted);
    const uint64_t held = held_locked(r);
    pthread_mutex_unlock(&r->mu);
    if (r->missing == 0) return ROOM_TO_GROW;
    if (held >= whole / 2) return ROOM_TO_FINISH;
    return held >= whole / 4 ? ROOM_TO_DELETE : ROOM_FOR_MAINTENANCE;
}

bool reserve_yield(struct reserve *r, uint64_t bytes) {
    pthread_mutex_lock(&r->mu);
    struct reserve_part *const part = &r->parts[r->parts[1].held > 0];
    const uint64_t less = VV_MIN(bytes + STEP_BYTES, part->held);
    const bool has_yielded = less > 0 && ftruncate(part->fd, (off_t)(part->held - less)) == 0;
    if (has_yielded) part->held -= less;
    count_locked(r);
    pthread_mutex_unlock(&r->mu);
    return has_yielded;
}
