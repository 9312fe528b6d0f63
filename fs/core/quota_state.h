/* What quotas.c and quota_accounting.c share. */
#pragma once

#include <stdatomic.h>

#include "fs/core/quotas.h"

enum count_state {
    COUNT_NEEDED,
    COUNT_UNDER_WAY,
    COUNT_DONE,
};

/* It lasts as long as the filesystem, even once it has been removed, so inodes can point to it. */
struct quota {
    uint64_t dir;
    struct quota *_Atomic outer; /* The next one above it. */
    _Atomic uint64_t live_limit; /* 0 once it has been removed. */
    _Atomic uint64_t history_limit;

    /* These include what is in the quotas below it. */
    _Atomic enum count_state count_state;
    _Atomic int64_t committed_bytes;
    _Atomic int64_t buffered_bytes;

    /* History is measured only when it may have reached the limit. */
    struct {
        _Atomic uint64_t at_most; /* That it has grown since it was measured. */
        _Atomic uint64_t room;    /* For it to grow until it is measured again. */
    } growth[GROWTH_KINDS];
    _Atomic uint64_t history_excess;  /* Over the limit, when it was measured. */
    _Atomic int64_t refuses_until_ns; /* Where no room was found, on thread_now_ns. */

    pthread_mutex_t mu; /* Held while it is counted or measured. */
    void *meter_memory;
};

struct quotas {
    /* A commit shares it until it has been accounted for. So whoever has it alone finds the
     * counters in step with the store. */
    pthread_rwlock_t lock;
    VEC(struct quota *) all; /* In order of their directories. */
    uint32_t generation;     /* Rises when inodes may have come under other quotas. */
    atomic_bool has_any;
    pthread_mutex_t set_mu; /* Keeps the stored limits and these in the same order. */
    const struct history_meter *meter;
};

/* These are in quota_accounting.c. The caller holds the lock. */

struct quota *quota_find_locked(const struct quotas *quotas, uint64_t dir); /* Or NULL. */

/* The innermost quota that a locked inode counts toward, and the one for what is put in it. They
 * differ only for a quota's own directory. Either may be NULL. */
struct quota *quota_over_locked(struct fs *fs, struct inode *inode);
struct quota *quota_within_locked(struct fs *fs, struct inode *inode);

/* Works out anew which quotas are in which, and has inodes look theirs up again. The caller holds
 * the lock alone. */
void quotas_rearrange_locked(struct fs *fs);
