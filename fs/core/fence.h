/* Holds up changes to some names while a purge erases their rows, for the erasure would take a new
 * entry along with the old ones. */
#ifndef VARVE_FS_CORE_FENCE_H
#define VARVE_FS_CORE_FENCE_H

#include <pthread.h>
#include <stdatomic.h>

#include "fs/core/fs.h"

/* Any thread calls it, with the name's directory locked. */
typedef bool fence_test(const void *context, struct fs_name name);

struct fence {
    atomic_bool is_up;
    pthread_mutex_t mu;
    pthread_cond_t lowered;
    fence_test *covers;
    const void *context;
};

void fence_init(struct fence *f);
void fence_destroy(struct fence *f);

/* A change that is under way may still finish, until its directory has been locked once. */
void fence_raise(struct fence *f, fence_test *covers, const void *context);
void fence_lower(struct fence *f);

bool fence_covers(struct fence *f, struct fs_name name);
void fence_wait(struct fence *f); /* The caller holds no inode's lock. */

#endif
