/* Temporary storage for blocks that are written once and read once, as by an external sort.
 *
 * Blocks are compressed, encrypted with a key that only this process's memory holds, and written to
 * a file without a name. So nothing readable outlasts spill_close or a crash, whether or not the
 * store is encrypted. They go to the first of these that has room: the store's directory, the
 * directory for temporary files, and a bounded amount of memory. One thread at a time. */
#pragma once

#include "base/buf.h"
#include "base/env/env.h"

struct spill_limits {
    uint64_t keep_free_bytes; /* A disk is not used once it has less than this left. */
    uint64_t memory_bytes;    /* For all of the process's spills together. */
};

/* What stays free is twice a store's largest reserve, so that no writer is driven into that. */
#define SPILL_LIMITS ((struct spill_limits){512 * VV_MIB, 128 * VV_MIB})

struct spill;

/* $TMPDIR, or else /var/tmp. */
const char *spill_temporary_dir(void);

/* Borrows the store's env until spill_close. */
int spill_open(struct env *env, struct spill_limits limits, struct spill **out, vv_error *err);
void spill_close(struct spill *spill); /* Accepts NULL. */

/* Blocks are numbered from 0, in the order in which they are written. */
size_t spill_count(const struct spill *spill);
int spill_write(struct spill *spill, vv_slice block, vv_error *err);
int spill_read(struct spill *spill, size_t number, struct buf *out, vv_error *err);
