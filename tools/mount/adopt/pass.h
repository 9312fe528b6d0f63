/* One walk through an original folder and its copy in a filesystem, side by side. */
#ifndef VARVE_TOOLS_MOUNT_ADOPT_PASS_H
#define VARVE_TOOLS_MOUNT_ADOPT_PASS_H

#include "tools/common/progress.h"
#include "tools/mount/adopt/links.h"
#include "tools/mount/adopt/original.h"

enum {
    PASS_BUFFER_BYTES = 1 << 20
};

struct pass {
    struct fs *fs;
    struct links links;
    struct progress progress;
    struct {
        char content[PASS_BUFFER_BYTES];
        char xattr_names[FS_MAX_XATTR];
    } original, copy; /* Scratch space. */
};

/* A visitor's context: the directory of the copy in which the visited files belong. */
struct pass_dir {
    struct pass *pass;
    uint64_t id;
    uint64_t visited; /* How many of its names have been verified. */
};

/* Visits the folder itself, with a `struct pass_dir`. */
int pass_run(struct fs *fs, const char *path, struct progress progress, original_visitor *visit,
             vv_error *err);

/* Returns 1 and the file of the same name in that directory, or 0 if there is none. */
int pass_find_copy(const struct pass_dir *dir, const struct original *file, struct fs_attr *out,
                   vv_error *err);

/* Takes what a function of fs.h returned for the file's copy, and makes a failure of it a message.
 */
static inline int pass_check(const struct original *file, ssize_t result, vv_error *err) {
    if (result >= 0) return 0;
    return original_fail(file, err, (int)result, "in the store: %s", strerror((int)-result));
}

#endif
