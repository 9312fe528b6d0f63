/* The inside of a cluster's handle, for the files of this folder and for the master.
 *
 * A client has a mirror: an embedded store that is opened on the cluster's files but owns no
 * region. It caches the catalog, the regions' owners and the retention rules, and reads blobs. */
#pragma once

#include "cluster/client/posted_pins.h"
#include "cluster/regionserver/node.h"
#include "cluster/regionserver/peers.h"
#include "table/system_tables.h"

extern const struct backend cluster_backend;

#define CLUSTER_DECLARE(result, name, parameters, arguments) result cluster_##name parameters;
BACKEND_CALLS(CLUSTER_DECLARE)
#undef CLUSTER_DECLARE

struct request_sequence {
    uint64_t id;
    uint64_t serial; /* Of its last attempt. */
};

/* What a struct varve is in this back end. */
struct client {
    const struct backend *backend;
    struct cluster_handle *cluster;
    bool owns_cluster;
    bool is_read_only;
    struct writer_id writer;
    struct shared_store mirror;
    struct peers *peers;
    struct posted_pins pins;
    _Atomic int64_t fixed;            /* No node commits at or before it. */
    _Atomic int64_t rules_checked_ns; /* On thread_now_ns. */

    struct lease *lease; /* These two are NULL unless the handle writes the filesystem. */
    struct node *node;

    pthread_mutex_t mu;                     /* Guards the rest. */
    VEC(struct cluster_table *) tables;     /* By id. Some may be NULL. */
    VEC(struct request_sequence) sequences; /* Those that no change is using now. */
};

/* What a struct varve_table is. */
struct cluster_table {
    const struct backend *backend;
    struct client *client;
    struct varve_table *mirrored;
    uint32_t id;
    struct cluster_table *parent; /* NULL unless it is a clone. */
};

static inline struct client *client_of(struct varve *db) {
    return (struct client *)db;
}

static inline struct varve *client_handle(struct client *c) {
    return (struct varve *)c;
}

static inline const struct cluster_table *cluster_table_of(const struct varve_table *table) {
    return (const struct cluster_table *)table;
}

static inline struct region_set *mirror_of(const struct client *c) {
    return c->mirror.db->regions;
}

/* Makes a client that does not write the filesystem. Borrows the cluster handle. */
int client_new(struct cluster_handle *cluster, const struct varve_options *options,
               struct client **out, vv_error *err);

/* Returns a time that is later than any that this handle has seen. */
int64_t client_now(struct client *c);

/* -EROFS if the handle is only for reading. */
int client_check_writable(const struct client *c, vv_error *err);

/* Finds the mirror's counterpart of a table that the handle gave out, or NULL for NULL. -EINVAL if
 * the table is another store's. */
int client_mirror_table(struct client *c, const struct varve_table *table, struct varve_table **out,
                        vv_error *err);

/* The reverse: finds or makes the handle for one of the mirror's tables. */
int client_wrap_table(struct client *c, struct varve_table *mirrored, struct varve_table **out,
                      vv_error *err);

/* -ENOENT for a destroyed table, which may have no region and so no server to say that. */
int client_check_not_destroyed(const struct cluster_table *t, vv_error *err);

/* Finds one of the system tables that every store has. */
int client_system_table(struct client *c, const char *name, struct varve_table **out,
                        vv_error *err);

/* Whether the table is the filesystem's, so that its regions go to the mount that writes. */
bool client_is_of_filesystem(const struct varve_schema *schema);

/* Makes a batch that may write system tables. */
int client_new_system_batch(struct client *c, struct varve_batch **out, vv_error *err);

/* Reads the retention rules into the mirror, unless that was done a moment ago and this is not
 * urgent. */
int client_refresh_rules(struct client *c, bool is_urgent, vv_error *err);

/* -ERANGE if the time is in the future by every node's clock. */
int client_check_not_future(struct client *c, int64_t time, vv_error *err);

/* Pings every node. Afterwards this client's clock is past all commits so far, the nodes' clocks
 * are past this one, and the mirror knows the cluster's last commit. */
int client_ping_all(struct client *c, vv_error *err);

/* Waits until the node has every region of the filesystem. */
int client_await_filesystem(struct client *c, vv_error *err);
