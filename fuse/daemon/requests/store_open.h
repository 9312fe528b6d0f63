/* Finding, opening and closing a store for a daemon or a command, with advice in the errors. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "cluster/master/exclusive.h"
#include "rpc/target.h"

enum {
    STORE_WAIT_MS = 5000, /* How long a command waits for another process to let go of a store. */
    STORE_TAKEOVER_MS = 12000, /* In a cluster, where a dead mount's lease has to run out. */
};

/* Whether the store is encrypted. For a cluster's address this forks, unless the last call had the
 * same address, so the first call must come before the process opens any cluster. Only the main
 * thread may call it. */
bool store_is_encrypted(const char *path);

/* Whether it is on read-only media, or this user may not write to it. */
bool store_is_read_only(const char *path);

/* As varve_open, but waits at least STORE_WAIT_MS and never goes through a mount. */
int store_open(const char *path, struct varve_options options, struct varve **out, vv_error *err);

/* The same for a read-only mount. It changes nothing, unless embedded_start_writing follows. */
int store_open_read_only(const char *path, struct varve_options options, struct varve **out,
                         vv_error *err);

/* The same for a read-only mount of a cluster's store, which only follows the writer. */
int store_open_follower(const char *address, struct varve_options options, struct varve **out,
                        vv_error *err);

/* Closes `db`, which may be NULL, after work whose outcome was `rc` and *err. Returns the first
 * failure of the two. */
int store_close(struct varve *db, int rc, vv_error *err);

/* ---- A store's files, without opening the store ---- */

/* Start it zeroed. */
struct store_files {
    struct env *env;
    struct exclusive *exclusive; /* In a cluster. It owns the env. */
};

/* The store may be local or a cluster's. Only EXCLUSIVE_TO_CHANGE makes a missing directory, and
 * with EXCLUSIVE_TO_READ a local store's files cannot be changed. */
int store_files_open(const char *store, const struct exclusive_options *options,
                     struct store_files *out, vv_error *err);
void store_files_close(struct store_files *files);

/* ---- The directory of a replica ---- */

/* Stats `path`, which is resolved, or its parent if it is missing. Refuses a path in `store`. The
 * command and the daemon may see different disks at one path, so they compare what this gives each
 * of them. */
int store_find_replica_dir(const char *path, const char *store, struct stat *out, vv_error *err);
