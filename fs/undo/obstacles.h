/* What stands in a plan's way: files that it would replace or remove while a program writes to
 * them, and mount points. A mere reader is none, since it keeps the old file as after any rename.
 */
#pragma once

#include "base/vec.h"
#include "fs/undo/step.h"

enum obstacle_kind {
    OBSTACLE_WRITER,
    OBSTACLE_MOUNT_POINT,
    OBSTACLE_KINDS,
};

enum {
    OBSTACLES_MAX_NAMED = 1000, /* Of each kind. */
    OBSTACLES_MAX_ATTEMPTS =
        3, /* At finding a moment in which no file in the way is open for writing. */
};

struct obstacle {
    enum obstacle_kind kind;
    uint64_t id;
    char *path;
};

struct obstacles {
    /* The caller sets these three and zeroes the rest. */
    struct fs *fs;
    const char *const *mount_points; /* Paths from the root, in the order of strcmp. */
    size_t mount_point_count;

    uint64_t counts[OBSTACLE_KINDS];
    VEC(struct obstacle) named;
};

/* Returns whether there could be any at or below a path, whose inode is `top`. That costs far less
 * than the preview of a plan. */
int obstacles_may_exist(const struct obstacles *o, const char *path, const struct fs_attr *top,
                        vv_error *err);

int obstacles_check(struct obstacles *o, const struct step *step, vv_error *err);

/* Waits a moment for the writers to close their files, and returns whether they did. The kernel
 * reports a close only after the program has gone on, and a save takes a moment too. */
bool obstacles_await_closing(const struct obstacles *o);

/* Likewise, for all who have one file open. */
void obstacles_await_readers(struct fs *fs, uint64_t id);

/* Fails with -EBUSY for a mount point, and unless forced with -ETXTBSY for a writer. */
int obstacles_refuse(const struct obstacles *o, bool is_forced, vv_error *err);

void obstacles_clear(struct obstacles *o); /* Frees what has been found. */
