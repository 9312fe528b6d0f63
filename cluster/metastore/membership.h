/* The nodes of a cluster, as the metastore has them: the processes that write its files. One is
 * listed from when it joins until it has left, or has been fenced and recovered. */
#ifndef VARVE_CLUSTER_METASTORE_MEMBERSHIP_H
#define VARVE_CLUSTER_METASTORE_MEMBERSHIP_H

#include "base/vec.h"
#include "cluster/metastore/metastore.h"
#include "cluster/zookeeper/lease.h"

enum role { /* Stored. */
    ROLE_SERVER = 0,
    ROLE_MOUNT = 1, /* It writes the filesystem, and so has the regions of that. */
    ROLE_MASTER = 2,
    ROLE_EXCLUSIVE = 3, /* It has the store to itself, as a local one. */
};

const char *role_name(enum role role);

static inline bool role_has_regions(enum role role) {
    return role == ROLE_SERVER || role == ROLE_MOUNT;
}

struct node_record {
    uint64_t id; /* Its lease's. First, so that these compare as ids. */
    enum role role;
    bool is_fenced;
    struct endpoint endpoint;
    char host[64];
    uint32_t pid;
};

typedef VEC(struct node_record) node_list;

/* Replaces the list's content, in order of id. */
int membership_list(struct pool *pool, node_list *out, vv_error *err);
const struct node_record *membership_among(const node_list *nodes, uint64_t id); /* Or NULL. */

/* A number that changes whenever one joins or is taken off. */
int membership_get_version(struct pool *pool, uint64_t *out, vv_error *err);

/* Returns whether it is listed. */
int membership_find(struct pool *pool, uint64_t id, struct node_record *out, vv_error *err);

/* Waits until the catalog lock is free, so the nodes stay the same for whoever has that. The
 * writer, which was a client, is this node afterwards. */
int membership_join(struct writer_id *writer, uint64_t id, enum role role,
                    const struct endpoint *endpoint, vv_error *err);

/* -EBUSY while a command has the store to itself or wants it, and after one has died with it. */
int membership_check_open(struct pool *pool, struct lease *lease, vv_error *err);

/* From then on it changes nothing on the metastore, makes no file, adds to no pack, and does not
 * have the catalog lock. Its log's segments are fenced as they are opened. It can be done again. */
int fence_node(struct writer_id *writer, uint64_t id, vv_error *err);
int fence_and_remove_node(struct writer_id *writer, uint64_t id, vv_error *err);

/* A node serves no read beyond its upper bound. It has one from when its log is made until that has
 * no more to tell; else it is 0. */
int membership_set_upper_bound(struct writer_id *writer, uint64_t id, int64_t time, vv_error *err);
int membership_get_upper_bound(struct pool *pool, uint64_t id, int64_t *time, vv_error *err);

/* A time that has been shown, and that the clocks of nodes who join later must start beyond. */
int membership_raise_lower_bound(struct writer_id *writer, int64_t time, vv_error *err);
int membership_get_lower_bound(struct pool *pool, int64_t *time, vv_error *err);

/* Counts the rewinds of the store's clock. Noting one drops the lower bound, and shuts out every
 * process that has the store open. */
int membership_get_rewinds(struct pool *pool, uint64_t *count, vv_error *err);
int membership_note_rewind(struct writer_id *writer, vv_error *err);

#endif
