/* Disk space that a store holds back, so that it can still delete, flush and collect when the disk
 * is full, whoever has filled it. Any thread may call anything but init, open and destroy. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/env/env.h"

/* The small part that stays while the store is closed. The rest is a file without a name. */
#define RESERVE_NAME "varve.reserve"

struct reserve {
    uint64_t size;
    _Atomic uint64_t missing;
    _Atomic bool is_disk_nearly_full; /* Known only while the disk is watched. */
    _Atomic int64_t next_look_ns;     /* At the disk, on thread_now_ns. 0 if it is not watched. */
    pthread_mutex_t mu;
    uint64_t most_held;
    /* Where fallocate holds nothing, the space has to be written. That takes its time, so while the
     * disk has plenty the second part grows by the second, and `postponed` is not yet wanted. */
    bool must_write;
    uint64_t postponed;
    struct reserve_part {
        int fd;
        uint64_t wanted;
        uint64_t held;
    } parts[2];
};

/* It holds no space until reserve_open. */
void reserve_init(struct reserve *r, uint64_t disk_bytes, bool watches_disk);

/* Takes over two files, of which either may be -1, and fills the first. */
void reserve_open(struct reserve *r, int named_fd, int nameless_fd);
void reserve_destroy(struct reserve *r);

/* Takes back what it can, and tells what that leaves room for. */
enum env_room reserve_refill(struct reserve *r);

/* Gives up about this much. False if there is nothing left. */
bool reserve_yield(struct reserve *r, uint64_t bytes);
