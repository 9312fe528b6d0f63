/* What the filesystem and the commands need of a store beyond the public API. A handle that goes
 * through a mount can do only system_outline. */
#pragma once

#include "base/env/env.h"
#include "base/features.h"
#include "region/catalog/retention_rules.h"

/* ---- The filesystem's "varve." tables, which the public API refuses to write. Each of these is
 * otherwise as its namesake in varve.h. ---- */

int system_tables_ensure(struct varve *db, const struct varve_schema *schema,
                         struct varve_table **out, vv_error *err);
int system_tables_batch_new(struct varve *db, struct varve_batch **out, vv_error *err);
int system_tables_erase(struct varve *db, const struct varve_erasure *places, size_t count,
                        vv_error *err);
int system_tables_clone(struct varve_table *table, const char *name, int64_t as_of,
                        struct varve_table **out, vv_error *err);

/* Drops a clone, or a branch's table without history, and gives up its past too: the handle then
 * answers -ENOENT for every time. What its descendants read of it stays for them. The rest is freed
 * at once if that is cheap, and otherwise by the next collection. Under a lock it fails with -EPERM
 * until the clone has been unchanged for the lock's age. The caller checks its own authority. */
int system_tables_destroy(struct varve_table *table, vv_error *err);

/* Returns a readable time at which those tables look as they do now. */
int64_t system_tables_last_commit(struct varve *db);

/* Whether another process of a cluster may write them. This handle then cannot. */
bool system_tables_are_remote(struct varve *db);

/* For such a handle, which erasures made elsewhere would not reach. If one has ended since *last
 * was set, this updates *last, wipes the process's caches of the store's files, and returns 1.
 * Start *last at 0. */
int system_follow_erasures(struct varve *db, uint64_t *last, vv_error *err);

/* Keeps the blob in the cache until it has been read whole. */
int system_tables_prefetch_blob(struct varve *db, const struct varve_blob *blob, vv_error *err);

struct blob_put {
    struct varve_column column;
    struct varve_slice bytes;
};

/* varve_put_blob for each, with the automatic version, and on as many processors as are free. */
void system_tables_put_blobs(struct varve_batch *batch, struct varve_table *table,
                             const struct blob_put *puts, size_t count);

/* ---- The retention rules of directories: see region/catalog/tree_rules.h ---- */

/* The id by which the rules know a table. */
int system_table_id(struct varve *db, const struct varve_table *table, uint32_t *out,
                    vv_error *err);

/* The rules that reads go by. Give them to rules_release. */
struct rules *system_hold_rules(struct varve *db);

/* Nothing thins the store while `edit` runs, which may read. Durable when it returns. */
int system_edit_tree_rules(struct varve *db, rules_editor *edit, void *context, vv_error *err);

/* Applies the policies now. The rules are durable when it returns, but it need not free space. */
int system_thin(struct varve *db, vv_error *err);

/* Appends the times that are pinned through a cluster's clients, this one included. */
int system_list_remote_pins(struct varve *db, time_list *out, vv_error *err);

/* ---- The store as a whole ---- */

/* Only the fields of varve_status about the store's creation, encryption and disk. It asks no other
 * node, and takes no longer with many regions. */
int system_outline(struct varve *db, struct varve_status *out, vv_error *err);

/* As space_measure in region/space.h. In a cluster it first asks the nodes to flush. */
struct space;
int system_measure_space(struct varve *db, struct space *out, vv_error *err);

/* The time that is so old, counting only time that the store has seen pass. */
int64_t system_aged(struct varve *db, int64_t age_ns);

/* Call it before storing anything that needs the flag. It is durable when this returns. */
int system_add_feature(struct varve *db, enum feature feature, vv_error *err);

/* Whether it is a local store that takes no writes, or none yet. */
bool system_is_read_only(struct varve *db);

/* -EPERM if the store's policy has a lock in force. `consequence` is as for history_lock_refuse. */
int system_check_unlocked(struct varve *db, const char *consequence, vv_error *err);

/* A borrowed descriptor of the store's directory, or -1 if it has none, as in a cluster. */
int system_directory(struct varve *db);

/* The embedded store behind a handle. In a cluster it has only some of the regions, or none. */
struct varve *system_store(struct varve *db);

/* An embedded store that has all regions, for checking, inspecting and copying: the handle itself,
 * or a cluster's files as they were at one time. None of those is removed while the view is open.
 */
struct system_view {
    struct varve *db;
    struct cluster_view *of_cluster; /* Or NULL. */
    int (*close)(struct cluster_view *view, int status, vv_error *err);
};

enum system_view_use {
    SYSTEM_VIEW_TO_READ,
    SYSTEM_VIEW_TO_COPY,
};

int system_view_open(struct varve *db, enum system_view_use use, struct system_view *out,
                     vv_error *err);

/* Returns `status`; or fails if a cluster's files may have been removed meanwhile. */
int system_view_close(struct system_view *view, int status, vv_error *err);

/* Visits an env for each of the store's logs. A cluster has one for each node. */
typedef int system_log_visitor(void *context, struct env *env, vv_error *err);
int system_visit_logs(struct varve *db, system_log_visitor *visit, void *context, vv_error *err);

/* A process of a cluster. */
struct system_node {
    const char *role;
    const char *address;
    const char *host;
    uint32_t pid;
    bool is_fenced;
    uint32_t regions;
};

typedef int system_node_visitor(void *context, const struct system_node *node);
int system_visit_nodes(struct varve *db, system_node_visitor *visit, void *context, vv_error *err);
