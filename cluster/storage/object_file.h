/* An open file of bulk bytes in RADOS. Appends are gathered, and sent while later ones come, so
 * unlike on a disk they survive the process only once they are synced. Each is guarded as parts.h
 * says. One thread at a time appends; any may read and sync. */
#ifndef VARVE_CLUSTER_STORAGE_OBJECT_FILE_H
#define VARVE_CLUSTER_STORAGE_OBJECT_FILE_H

#include "cluster/storage/parts.h"

struct object_file;

enum object_file_use {
    OBJECT_FILE_READ,
    OBJECT_FILE_READ_ONCE, /* Past the cache on disk. */
    OBJECT_FILE_APPEND,    /* As the writer that `parts` names. */
};

/* NULL if there is no memory. Borrows the pool. */
struct object_file *object_file_new(struct pool *pool, const char *name, const struct parts *parts,
                                    enum object_file_use use);

/* Its name if it is open for appending, or else "". */
struct metastore_key object_file_appended_name(const struct object_file *b);

/* Sends what is left, and waits for it. */
void object_file_close(struct object_file *b);

/* As in struct env_ops. After a failed write, these two always fail. */
int object_file_append(struct object_file *b, vv_slice data, vv_error *err);
int object_file_sync(struct object_file *b, vv_error *err);

int object_file_read(struct object_file *b, uint64_t offset, void *out, size_t len, vv_error *err);

#endif
