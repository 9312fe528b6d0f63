/* What a request's handler works on: an open store and, in a daemon, its mounts. The functions here
 * reach the filesystem in the same way whether or not it is mounted. */
#pragma once

#include <sys/types.h>

#include "fs/core/actors.h"
#include "fs/history/paths.h"
#include "fs/undo/notice.h"
#include "fs/views/access.h"
#include "fuse/daemon/requests/reply_stream.h"
#include "table/authority.h"

struct mounts;

struct service {
    struct varve *db;
    const char *store;
    struct mounts *mounts;             /* NULL outside the daemon. */
    struct sender sender;              /* Of the request that is being served. */
    const struct authority *authority; /* The sender's. */
    const char *branch; /* The tree that the functions below work on, or NULL for the main one. */
    struct fs *tree;    /* That tree. NULL outside the daemon. */

    struct caller caller; /* The sender, with its groups. Any thread may ask about those. */
    gid_t gid;            /* Its primary group. */
    /* For `tree`, once that has been entered. They set no limit for the owner and root, nor on an
     * unmounted store. */
    const struct access_rules *access;
    struct access_rules tree_access; /* What service_enter_tree points `access` at. */
    /* The directory of `tree` that the caller has reached through a mount, such as the root of a
     * bind mount. Nothing outside it may be shown or changed. Its path is "" for the root. */
    const char *top;
    uint64_t top_id;
    /* For another user's restore or undo: the paths below the top on which the caller has other
     * mounts. Through this one it could change nothing at or below them. */
    const char *const *covered;
    size_t covered_count;
};

/* A service for this process's own user, who may do anything. It borrows both. */
struct service service_for_owner(struct varve *db, const char *store);

/* Gives the same service for a tree, whose name it borrows. -ENOENT if there is no such branch. */
int service_enter_tree(const struct service *service, const char *branch, struct service *out,
                       vv_error *err);
void service_leave_tree(struct service *entered);

/* Commits every write that has returned. */
int service_commit(const struct service *service, vv_error *err);

/* The same, and gives the rows that fs/history/ reads. */
int service_read_rows(const struct service *service, struct rows *out, vv_error *err);

/* A purge reaches every tree, which nobody who gives a path in a branch would expect. So this says
 * so, and refuses a branch's root, or a path that is live in a tree that is not its descendant. */
int service_begin_purge(const struct service *service, const char *path, struct reply_stream *out);

/* Returns the path's path_kinds, or fails if no readable time shows it. */
int service_require_path(const struct rows *rows, const char *path, vv_error *err);
int service_fail_unknown_path(const char *path, vv_error *err);

/* Settings are the same in every tree, and can cost history. So these two refuse a change that is
 * asked for in a branch but would reach its parent: of `what`, which is the whole store's; and of a
 * directory, as of a time at which it existed. */
int service_require_main_tree(const struct service *service, const char *what, vv_error *err);
int service_require_own_directory(const struct rows *rows, struct fs_ref dir, const char *path,
                                  vv_error *err);

/* For a request that frees space in steps of its own: measure first, and end with a collection.
 * *freed_bytes is by how much the store has shrunk in all. */
int service_measure(const struct service *service, uint64_t *stored_bytes, vv_error *err);
int service_collect(const struct service *service, uint64_t stored_before, uint64_t *freed_bytes,
                    vv_error *err);

/* The service's tree, for a request that changes it. */
struct service_fs {
    struct fs *fs;
    bool is_borrowed;              /* From the mounts. Otherwise it was opened for this request. */
    struct undo_listener listener; /* Invalidates the kernel's caches. */
};

/* Until service_close_fs, the thread acts for the sender. */
int service_open_fs(const struct service *service, struct service_fs *out, vv_error *err);

/* After work whose outcome was `rc` and *err. Returns the first failure of the two. */
int service_close_fs(const struct service_fs *tree, int rc, vv_error *err);
