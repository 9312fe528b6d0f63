/* Reverts some actors' changes and keeps everybody else's. Paths are as in fs/history/paths.h, and
 * docs/reference/undo.md has the rules. One undo, restore or purge runs at a time. */
#pragma once

#include "fs/history/who.h"
#include "fs/undo/merge_run.h"

struct undo_request {
    struct who who;
    const char *const *paths; /* As in merge_options. */
    size_t path_count;
    struct merge_request how;
};

struct undo_result {
    struct merge_result merged;
    bool has_after_exit; /* It has come across changes that only `who.after_exit` would choose. */
    bool has_ignored;    /* And changes in ignored directories, which stay. */
};

/* As merge_run. The changes of a branch whose merge it reverts count as unmerged again. */
int undo_run(struct fs *fs, const struct undo_request *request, struct undo_result *out,
             vv_error *err);
