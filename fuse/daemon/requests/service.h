/* What each request does. The same code runs in the daemon, for its control socket, and in a
 * command that has opened an unmounted store itself. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_SERVICE_H
#define VARVE_FUSE_DAEMON_REQUESTS_SERVICE_H

#include <sys/types.h>

#include "fs/history/paths.h"
#include "fs/undo/notice.h"
#include "fuse/daemon/requests/reply_stream.h"

struct mounts;

struct service {
    struct varve *db;
    const char *store;
    struct mounts *mounts; /* NULL outside the daemon. */
};

/* Commits every write that has returned. */
int tree_commit(const struct service *service, vv_error *err);

/* The same, and gives what fuse/past/ reads. */
int tree_read(const struct service *service, struct rows *out, vv_error *err);

/* Returns the path's path_kinds, or fails if no readable time shows it. */
int tree_require_path(const struct rows *rows, const char *path, vv_error *err);
int tree_fail_unknown(const char *path, vv_error *err);

/* For changing it. */
struct tree {
    struct fs *fs;
    bool is_borrowed;
    struct undo_listener listener; /* Keeps the kernel's caches true. */
};

int tree_open(const struct service *service, struct tree *out, vv_error *err);

/* After work whose outcome was `rc` and *err. Returns the first failure of the two. */
int tree_close(const struct tree *tree, int rc, vv_error *err);

#endif
