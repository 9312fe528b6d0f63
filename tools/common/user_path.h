/* Resolves a PATH on the command line to a store, and a path in its filesystem. It need not exist.
 */
#pragma once

#include "tools/common/control_client.h"

struct user_path {
    struct target target;
    char absolute[PATH_MAX]; /* Names the same file from any directory. */
    char path[PATH_MAX];     /* From the root of the target's tree, which is "". */
};

enum user_path_use {
    USER_PATH_READ, /* A path in .snapshots, .versions or their like in .varve stands for the one
                       that it shows. */
    /* Likewise, but it must mean the same in the past: it may not cross a symlink in a mount, nor
     * have ".." after what is missing. */
    USER_PATH_READ_EXACT,
    USER_PATH_CHANGE, /* As exact, and not in the past or a read-only mount. */
};

/* The path lies in a mount or, failing that, below a store's directory, which stands for the root.
 * One below .varve/branches/NAME, or in a mount of a branch, has that branch in its target.
 * Symlinks are followed, but for a last component that is itself in a mount, with no slash after
 * it: that has a history of its own. */
int user_path_resolve(const char *path, enum user_path_use use, struct user_path *out,
                      vv_error *err);

/* For a path that may lie anywhere. Returns 1 and its target, or 0 if it is in no mount or store.
 * Sets out->absolute in either case. */
int user_path_locate(const char *path, struct user_path *out, vv_error *err);

/* Whether the target is a mount that takes no writes. */
bool user_path_is_read_only(const struct target *target);

/* Either part may be empty. -ENAMETOOLONG if the result does not fit. */
int user_path_join(const char *dir, const char *name, char out[static PATH_MAX], vv_error *err);
