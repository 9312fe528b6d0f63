/* Hands out inode ids, each at most once in the life of a store. */
#ifndef VARVE_FS_CORE_IDS_H
#define VARVE_FS_CORE_IDS_H

#include <pthread.h>

#include "fs/core/rows.h"

struct id_source {
    pthread_mutex_t mu;
    uint64_t next;
    uint64_t limit; /* As stored. Both are 0 until the first id is taken. */
};

int ids_take(struct id_source *ids, const struct rows *rows, uint64_t *out, vv_error *err);

#endif
