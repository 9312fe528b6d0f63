/* An open file of bulk bytes in RADOS. Appends are gathered, and sent while later ones come, so
 * unlike on a disk they survive the process only once they are synced. Each is guarded as parts.h
 * says. One thread at a time appends; any may read and sync. */
#ifndef VARVE_CLUSTER_STORAGE_OBJECT_FILE_H
#define VARVE_CLUSTER_STORAGE_OBJECT_FILE_H

#include "cluster/storage/parts.h"

struct bulk;

enum bulk_use {
    BULK_READ,
    BULK_READ_ONCE, /* Past the cache on disk. */
    BULK_APPEND,    /* As the writer that `parts` names. */
};

/* NULL if there is no memory. Borrows the pool. */
struct bulk *bulk_new(struct pool *pool, const char *name, const struct parts *parts,
                      enum bulk_use use);

/* Its name if it is open for appending, or else "". */
struct metastore_key bulk_appended_name(const struct bulk *b);

/* Sends what is left, and waits for it. */
void bulk_close(struct bulk *b);

/* As in struct env_ops. After a failed write, these two always fail. */
int bulk_append(struct bulk *b, vv_slice data, vv_error *err);
int bulk_sync(struct bulk *b, vv_error *err);

int bulk_read(struct bulk *b, uint64_t offset, void *out, size_t len, vv_error *err);

#endif
