/* How a file of any length lies in Ceph, whose objects are limited to 128 MiB: in parts. The first
 * part says how many there are. Each names, by a random token, the one writer that may add to it,
 * so that changing the token fences the writer. */
#pragma once

#include "cluster/metastore/metastore.h"

#define PART_BYTES (96 * VV_MIB) /* More than a pack has, so one is replaced atomically. */
#define PART_MARK '#'

struct parts {
    uint64_t writer; /* A random token. */
    uint32_t count;
    uint64_t size; /* Of the whole file. */
};

struct metastore_key part_name(const char *file, uint32_t part);

/* -ENOENT if the file is missing. */
int parts_find(struct pool *pool, const char *file, struct parts *out, vv_error *err);

/* Adds a part to a file, once those before are full. */
int parts_add(struct pool *pool, const char *file, uint64_t writer, uint32_t part, vv_error *err);

/* A transaction that fails with -ECANCELED or -ENOENT unless the part is still this writer's. */
struct transaction *parts_begin_write(uint64_t writer);

/* Fences the file's writer, and gives what it had written. */
int parts_take_over(struct pool *pool, const char *file, struct parts *out, vv_error *err);

/* The next four act only for a writer that has not been fenced. */

/* -EEXIST if it is there. */
int parts_create(struct writer_id *writer, const char *file, struct parts *out, vv_error *err);

/* Takes the file over, and cuts it to `size`. */
int parts_resume(struct writer_id *writer, const char *file, uint64_t size, struct parts *out,
                 vv_error *err);

/* If the writer is fenced just as it makes a missing file, the file stays, since a successor may
 * already rely on it. But one that `is_derived` from another file is removed, as it may be stale.
 */
int parts_replace(struct writer_id *writer, const char *file, vv_slice content, bool is_derived,
                  vv_error *err);

/* A missing file is no error. */
int parts_remove(struct writer_id *writer, const char *file, vv_error *err);

/* Visits every file of the store, but for those of nodes' logs. */
int parts_list(struct pool *pool, env_visitor *visit, void *context, vv_error *err);
