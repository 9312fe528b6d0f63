/* A store's files, local or a cluster's, for work that needs them without the store being open. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_STORE_FILES_H
#define VARVE_FUSE_DAEMON_REQUESTS_STORE_FILES_H

#include "cluster/master/exclusive.h"

/* Start it zeroed. */
struct store_files {
    struct env *env;
    struct exclusive *exclusive; /* In a cluster. It owns the env. */
};

/* Only with EXCLUSIVE_TO_CHANGE is a missing directory made. With EXCLUSIVE_TO_READ one cannot
 * change. */
int store_files_open(const char *store, const struct exclusive_options *options,
                     struct store_files *out, vv_error *err);
void store_files_close(struct store_files *files);

#endif
