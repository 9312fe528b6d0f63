/* A tree_walk that knows its path, and visits only what is not excluded and what the directories
 * have kept of its time. */
#pragma once

#include "fs/core/tree_walk.h"
#include "fs/history/exclude_globs.h"
#include "fs/history/retained.h"
#include "fs/undo/walk.h"
#include "tools/common/progress.h"

enum {
    SHOWN_PATH_BYTES = 300, /* Leaves room in a message for the cause. */
};

struct shown_path {
    char text[SHOWN_PATH_BYTES];
};

struct kept_walk {
    const struct rows *rows;
    /* Pinned, or VARVE_PRESENT. It is earlier while the walk is in a directory that has given it
     * up.
     */
    int64_t as_of;
    const char *shown_top;           /* What messages call the top. */
    const struct excludes *excludes; /* May be NULL. */
    struct retained *retained;       /* NULL for the present. */
    bool takes_nearest;              /* Otherwise such a directory is a failure. */
    struct progress progress;        /* Paused for notices. */

    struct walk path;       /* Below the top. */
    uint64_t histories_off; /* Directories that looked empty, since they keep no history. */
};

/* As tree_walk. The caller has checked that the top has kept the time. */
int kept_walk_run(struct kept_walk *w, uint64_t top, void *top_state,
                  const struct tree_visitor *visitor, void *context, vv_error *err);

/* The path of the entry at hand, or its end. */
struct shown_path kept_walk_path(const struct kept_walk *w);

/* For a directory that has given up the time that was asked for. `nearest` is the last before it
 * that it has kept, or 0. Fails unless `takes_nearest`, and otherwise tells the user. */
int kept_walk_take_nearest(struct kept_walk *w, int64_t nearest, vv_error *err);
