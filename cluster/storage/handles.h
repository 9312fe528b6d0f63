/* What the two kinds of env on Ceph share: where each name lies, and their open files. */
#ifndef VARVE_CLUSTER_STORAGE_HANDLES_H
#define VARVE_CLUSTER_STORAGE_HANDLES_H

#include "cluster/storage/object_file.h"

#define METASTORE_OBJECTS "object/"

enum residence {
    ON_METASTORE,
    ON_METASTORE_WITH_LOG, /* The list of a log's segments. */
    IN_LOG,
    IN_SORTED_FILE,
    IN_OTHER_FILE,
};

enum residence residence_of(const char *name);

/* Whether a file's name is that of a node's log, which no env but that log's shows. */
bool residence_is_private(const char *name);

/* Copies the bytes. */
int handle_of_bytes(struct env *env, vv_slice bytes, struct env_file **out, uint64_t *size,
                    vv_error *err);

/* Takes the file over, which is NULL if there was no memory. */
int handle_of_object_file(struct env *env, struct object_file *object_file, struct env_file **out,
                          vv_error *err);

struct object_file *
handle_object_file(struct env_file *file); /* NULL for what is on the metastore. */

/* For struct env_ops. */
int handle_append(struct env_file *file, vv_slice data, vv_error *err);
int handle_read(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err);
int handle_sync(struct env_file *file, vv_error *err);
void handle_close(struct env_file *file);
int handle_sync_names(struct env *env, vv_error *err);

#endif
