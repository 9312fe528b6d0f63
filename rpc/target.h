/* Finds the store that a user's TARGET names, and sends a request to that store's daemon. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "rpc/framing.h"

/* A store, or a mount point and its store. */
struct target {
    char path[PATH_MAX]; /* Resolved. */
    char store[PATH_MAX];
    char
        shown[PATH_MAX]; /* What a mount shows of its filesystem: "/", unless it is a bind mount. */
    /* The tree that requests are about. target_find leaves it empty, for the main one. */
    char branch[VARVE_MAX_NAME + 1];
    bool is_mount;
    bool is_dead;      /* A mount whose daemon has gone. */
    bool is_read_only; /* Of a mount. */
    bool is_cluster;
    /* These two are the mount's. For a cluster's address they are those of the mount that writes to
     * it, if this user has one here, and otherwise 0.
     */
    dev_t device;
    uid_t owner;
};

/* For a store or a mount point. Whether there is a store shows when it is asked. */
int target_find(const char *path, struct target *out, vv_error *err);

/* Also for anything that exists in a mount, which then stands for that mount. A store that is kept
 * in a mount stands for itself, and a symlink for what it leads to, if that is a target. */
int target_find_around(const char *path, struct target *out, vv_error *err);

/* Whether the directory has a store's root object. That may still be damaged. */
bool store_is_at(const char *path);

static inline bool target_is_same_tree(const struct target *a, const struct target *b) {
    return strcmp(a->store, b->store) == 0 && strcmp(a->branch, b->branch) == 0;
}

/* Whether the target is a mount whose daemon takes this process for neither its owner nor root. */
bool target_is_another_users(const struct target *target);

/* Sends `request` to the target's daemon, and returns the connection. -ECONNREFUSED if there is no
 * daemon, and -ESTALE if the target is a live mount whose daemon is not at its store's path. */
int target_send(const struct target *target, const Wire__Request *request, vv_error *err);

/* Reads from such a connection. Returns 1 and a reply of the kind `expected`, which the caller
 * owns, or else the End's outcome. -ECONNREFUSED means that no daemon has taken the request up. */
int target_receive(int fd, Wire__Reply__KindCase expected, Wire__Reply **out, vv_error *err);

/* Its two checks, for a caller that reads the replies itself. The first returns 1 if `reply` is of
 * the kind expected, and otherwise the answer's outcome. The second passes `rc` on, but rewords
 * the failures that mean that the daemon hung up. */
int target_check_reply(const Wire__Reply *reply, Wire__Reply__KindCase expected, vv_error *err);
int target_explain_hang_up(int rc, vv_error *err);
