/* The nodes of a cluster, as the metastore has them: the processes that write its files. One is
 * listed from when it joins until it has left, or has been fenced and recovered. */
#pragma once

#include "base/vec.h"
#include "cluster/metastore/cluster_handle.h"
#include "cluster/zookeeper/lease.h"

enum role { /* Stored. */
    ROLE_SERVER = 0,
    ROLE_MOUNT = 1, /* It writes the filesystem, and so owns the filesystem's regions. */
    ROLE_MASTER = 2,
    ROLE_EXCLUSIVE = 3, /* A command that has exclusive access to the store. */
};

const char *role_name(enum role role);

static inline bool role_has_regions(enum role role) {
    return role == ROLE_SERVER || role == ROLE_MOUNT;
}

struct node_record {
    uint64_t id; /* That of its lease. It is first, so that records compare as ids. */
    enum role role;
    bool is_fenced;
    struct endpoint endpoint;
    char host[64];
    uint32_t pid;
};

typedef VEC(struct node_record) node_list;

/* Replaces the list's content, in order of id. */
int membership_list(struct pool *pool, node_list *out, vv_error *err);
struct node_record *membership_among(const node_list *nodes, uint64_t id); /* Or NULL. */

/* A number that changes whenever a node joins or is removed. */
int membership_get_version(struct pool *pool, uint64_t *out, vv_error *err);

/* Returns whether it is listed. */
int membership_find(struct pool *pool, uint64_t id, struct node_record *out, vv_error *err);

/* Waits until the catalog lock is free, so that the membership does not grow under its holder. The
 * writer, which was a client, is this node afterwards. */
int membership_join(struct writer_id *writer, uint64_t id, enum role role,
                    const struct endpoint *endpoint, vv_error *err);

/* -EBUSY while a command has exclusive access or wants it, and after one has died with it. */
int membership_check_open(struct pool *pool, struct lease *lease, vv_error *err);

/* These two are steps of cluster/storage/fencing.h. After the first, the node can change nothing in
 * the metastore. */
int membership_mark_fenced(struct writer_id *writer, uint64_t id, vv_error *err);
int membership_remove(struct writer_id *writer, uint64_t id, vv_error *err);

/* A node serves no read as of a time beyond its upper bound, so that its successor can commit after
 * every time that was shown. The bound is 0 while the node has no log that needs recovering. */
int membership_set_upper_bound(struct writer_id *writer, uint64_t id, int64_t time, vv_error *err);
int membership_get_upper_bound(struct pool *pool, uint64_t id, int64_t *time, vv_error *err);

/* A time that a client has been shown. Nodes that join later start their clocks beyond it. */
int membership_raise_lower_bound(struct writer_id *writer, int64_t time, vv_error *err);
int membership_get_lower_bound(struct pool *pool, int64_t *time, vv_error *err);

/* Counts the rewinds of the store's clock. Noting one drops the lower bound, and shuts out every
 * process that has the store open. */
int membership_get_rewinds(struct pool *pool, uint64_t *count, vv_error *err);
int membership_note_rewind(struct writer_id *writer, vv_error *err);
