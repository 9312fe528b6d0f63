/* A depth-first walk of the entries below a directory, at one time. It keeps its place on the heap,
 * so a tree may have any depth, and no scan is open while a visitor runs. */
#pragma once

#include "fs/core/rows.h"

/* All of it is borrowed for the call. */
struct tree_position {
    uint64_t dir;
    const struct fs_entry *entry;
    void *dir_state; /* What `enter` left in `state` for that directory. */
    void *state;     /* Zeroed for `enter`. It moves, so keep no pointer to it. */
};

/* A negative result of either ends the walk and is returned. */
struct tree_visitor {
    /* For each entry. Returns 1 to go through its entries next, and else 0. */
    int (*enter)(void *context, const struct tree_position *at, vv_error *err);
    /* After the entries of one for which `enter` returned 1. */
    int (*leave)(void *context, const struct tree_position *at, vv_error *err);
    size_t state_size;
};

/* `top_state` is the dir_state of the top's own entries. */
int tree_walk(const struct rows *rows, struct fs_ref top, void *top_state,
              const struct tree_visitor *visitor, void *context, vv_error *err);

/* A damaged store may have a directory that is its own ancestor. A walk would then repeat itself
 * for ever, and sooner or later be in the same directory at some depth as at half of that depth.
 * It need not look for that above this depth. */
enum {
    TREE_WALK_LOOP_DEPTH = 1 << 10
};

static inline int tree_walk_fail_loop(vv_error *err) {
    return vv_fail(err, -EBADMSG, "a directory is its own ancestor");
}
