/* The path of a walk through the tree, as it goes down and up. */
#pragma once

#include "base/buf.h"
#include "fs/core/fs.h"
#include "fs/history/message_paths.h"

/* Start it at the root, with only `fs` set, and free `path`. */
struct walk {
    struct fs *fs;

    struct buf path; /* A NUL follows it. */
    unsigned depth;
};

static inline const char *walk_path(const struct walk *w) {
    return w->path.len ? (const char *)w->path.ptr : "";
}

int walk_down(struct walk *w, const char *name, vv_error *err);
void walk_up(struct walk *w);

/* Goes down by the first component of a path that is well formed, and takes that off *path. */
int walk_follow(struct walk *w, const char **path, char name[static FS_MAX_NAME + 1],
                vv_error *err);

/* Returns 1 and what the name leads to, or 0. */
int walk_look_up(const struct walk *w, struct fs_name name, struct fs_attr *out, vv_error *err);

/* Whether an errno of fs.h says only that another writer got there first. */
bool walk_is_race(int code);

/* Makes an error of such an errno, naming the walk's path. */
static inline int walk_fail(const struct walk *w, int code, vv_error *err) {
    errno = -code;
    return vv_fail_errno(err, "%s", message_path(walk_path(w)).text);
}
