/* Writes to the store's own tables. Not atomic: a large batch is committed in parts. */
#ifndef VARVE_REGION_SYSTEM_BATCH_H
#define VARVE_REGION_SYSTEM_BATCH_H

#include "region/cell/mutation.h"
#include "region/region_set.h"

struct system_batch { /* Start it zeroed but for the set. */
    struct region_set *set;
    struct buf mutations;
};

int system_batch_add(struct system_batch *batch, const struct mutation *m, vv_error *err);

/* Commits the rest, unless `status` is a failure, which it then returns. Frees the batch. */
int system_batch_end(struct system_batch *batch, int status, vv_error *err);

#endif
