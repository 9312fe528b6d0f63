/* The namespace of a `varve run --branch` starts with a copy of every mount. Where mounts are
 * private, as in most containers, the kernel does not unmount such a copy with its original, so it
 * would keep any store's daemon going until the run ends. This does what propagation would do. */
#pragma once

#include "base/env/mount_table.h"
#include "base/vec.h"

struct run_copy {
    int namespace_fd;
    unsigned long mount_id;
};

typedef VEC(struct run_copy) run_copies;

/* Finds those copies of a mount. -EBUSY names a run whose copy is in use or cannot be unmounted.
 * `out` starts zeroed; end with run_copies_free in either case. */
int run_copies_find(const struct mount_entry *original, run_copies *out, vv_error *err);

/* For when the original has gone. One that has come into use meanwhile stays. */
void run_copies_unmount(const run_copies *copies, const char *dir);

void run_copies_free(run_copies *copies);
