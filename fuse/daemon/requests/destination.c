#include "fuse/daemon/requests/destination.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* By inode, which sees through a bind mount of the store. */
static bool lies_in(char *dir, const struct stat *store) {
    for (struct stat st;; dir = dirname(dir)) {
        if (stat(dir, &st) == 0 && st.st_dev == store->st_dev && st.st_ino == store->st_ino) {
            return true;
        }
        if (*dir != '/' || strcmp(dir, "/") == 0) return false;
    }
}

int destination_find(const char *path, const char *store, struct stat *out, vv_error *err) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    char *dir = copy;
    if (stat(dir, out) < 0 && (errno != ENOENT || stat(dir = dirname(copy), out) < 0)) {
        if (errno != ENOENT) return vv_fail_errno(err, "cannot use %s", path);
        return vv_fail(err, -ENOENT, "%s is missing; make it, or mount its disk", dir);
    }
    struct stat original;
    if (stat(store, &original) < 0 || !lies_in(dir, &original)) return 0;
    return vv_fail(err, -EINVAL, "%s is inside the store; put a replica on another disk", path);
}
