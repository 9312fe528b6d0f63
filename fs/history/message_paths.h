/* How a message names a path of the tree: as the user can paste it, which is below the mount or the
 * store that the command was given. That is set for each thread, since the code that fails is
 * seldom near the code that knows the request. */
#pragma once

#include <limits.h>

struct message_base {
    const char *dir; /* The mount point, or else the store. */
    const char
        *shown; /* What that shows, from the main tree's root: "" unless it is a bind mount. */
    const char *store;  /* For the paths that `dir` does not show. */
    const char *branch; /* The tree that paths are in. NULL or empty for the main one. */
};

/* Borrows `base` and its strings until the next call on this thread, and returns the previous one.
 * With NULL, which each thread starts with, paths begin at "/". */
const struct message_base *message_base_set(const struct message_base *base);

struct message_path {
    char text[PATH_MAX];
};

/* `path` is from the root of the base's tree; or from that of `branch`, which may be NULL. */
struct message_path message_path(const char *path);
struct message_path message_path_in(const char *branch, const char *path);
