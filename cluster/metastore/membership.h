/* The members of a cluster, as the board has them: the processes that write its files. One is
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
    ROLE_SOLE = 3, /* It has the store to itself, as a local one. */
};

const char *role_name(enum role role);

static inline bool role_has_regions(enum role role) {
    return role == ROLE_SERVER || role == ROLE_MOUNT;
}

struct member_record {
    uint64_t id; /* Its lease's. First, so that these compare as ids. */
    enum role role;
    bool is_fenced;
    struct endpoint endpoint;
    char host[64];
    uint32_t pid;
};

typedef VEC(struct member_record) member_list;

/* Replaces the list's content, in order of id. */
int roster_list(struct pool *pool, member_list *out, vv_error *err);
const struct member_record *roster_among(const member_list *members, uint64_t id); /* Or NULL. */

/* A number that changes whenever one joins or is taken off. */
int roster_get_edition(struct pool *pool, uint64_t *out, vv_error *err);

/* Returns whether it is listed. */
int roster_find(struct pool *pool, uint64_t id, struct member_record *out, vv_error *err);

/* Waits until the pen is free, so the members stay the same for whoever has that. The author, which
 * was a client, is this member afterwards. */
int roster_join(struct author *author, uint64_t id, enum role role, const struct endpoint *endpoint,
                vv_error *err);

/* -EBUSY while a command has the store to itself or wants it, and after one has died with it. */
int roster_check_open(struct pool *pool, struct lease *lease, vv_error *err);

/* From then on it changes nothing on the board, makes no file, adds to no pack, and does not have
 * the pen. Its log's segments are fenced as they are opened. It can be done again. */
int roster_fence(struct author *author, uint64_t id, vv_error *err);
int roster_remove(struct author *author, uint64_t id, vv_error *err);

/* A member serves no read beyond its ceiling. It has one from when its log is made until that has
 * no more to tell; else it is 0. */
int roster_set_ceiling(struct author *author, uint64_t id, int64_t time, vv_error *err);
int roster_get_ceiling(struct pool *pool, uint64_t id, int64_t *time, vv_error *err);

/* A time that has been shown, and that the clocks of members who join later must start beyond. */
int roster_raise_floor(struct author *author, int64_t time, vv_error *err);
int roster_get_floor(struct pool *pool, int64_t *time, vv_error *err);

/* Counts the rewinds of the store's clock. Noting one drops the floor, and shuts out every process
 * that has the store open. */
int roster_get_rewinds(struct pool *pool, uint64_t *count, vv_error *err);
int roster_note_rewind(struct author *author, vv_error *err);

#endif
