/* An open file of a cluster's env. Appends are buffered, and sent while later ones come, so unlike
 * on a disk they survive the process only once they are synced. Each is guarded as parts.h says.
 * One thread at a time appends; any may read and sync. */
#pragma once

#include "cluster/storage/parts.h"

enum object_file_use {
    OBJECT_FILE_READ,
    OBJECT_FILE_READ_ONCE, /* Bypasses the cache on disk. */
    OBJECT_FILE_APPEND,    /* As the writer that `parts` names. */
};

/* Borrows the pool. */
int object_file_open(struct env *env, struct pool *pool, const char *name,
                     const struct parts *parts, enum object_file_use use, struct env_file **out,
                     vv_error *err);

/* For reading a file that is a value in the metastore. Copies the bytes. */
int object_file_of_bytes(struct env *env, const char *name, vv_slice bytes, struct env_file **out,
                         vv_error *err);

/* Its name if it is open for appending, or else "". */
struct metastore_key object_file_appended_name(struct env_file *file);

/* For struct env_ops. After a failed write, every append and sync fails. Closing sends what is
 * left, and waits for it. */
int object_file_append(struct env_file *file, vv_slice data, vv_error *err);
int object_file_read(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err);
int object_file_sync(struct env_file *file, vv_error *err);
void object_file_close(struct env_file *file);
int object_file_sync_names(struct env *env, vv_error *err);
