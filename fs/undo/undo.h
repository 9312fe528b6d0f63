/* Reverts some actors' changes and keeps everybody else's. Paths are as in fs/history/paths.h, and
 * docs/reference/undo.md has the rules. One undo, restore or purge runs at a time. */
#pragma once

#include "fs/history/who.h"
#include "fs/undo/merge.h"

/* The error that says that there are conflicts, and nothing else is wrong. */
#define UNDO_CONFLICTS (-ENOTUNIQ)

struct undo_request {
    struct who who;
    const char *const *paths; /* As in merge_options. */
    size_t path_count;
    const char *const *mount_points; /* As in obstacles.h. */
    size_t mount_point_count;

    bool is_dry_run; /* The listener gets the plan. */
    bool is_partial; /* Conflicts do not stop the rest. */
    bool is_forced;  /* Nor do files that are open for writing. */

    struct merge_listener report;
    /* Called after the conflicts and before any change, with the obstacles, of which there may be
     * none. It gets the report's context, and may be NULL. */
    int (*obstructed)(void *context, const struct obstacles *obstacles);
    struct undo_listener listener;
    struct plan_delegate delegate;
};

struct undo_result {
    uint32_t run; /* The undo's own, or 0 if it has not begun to change anything. */
    uint64_t counts[MERGE_ACTIONS];
    uint64_t conflicts;
    bool has_after_exit; /* It has come across changes that only `who.after_exit` would choose. */
    bool has_ignored;    /* And changes in ignored directories, which stay. */
};

/* Acts for the thread's current actor, and is durable when it returns. Fills *out also when it
 * fails, which may be part way. It fails with UNDO_CONFLICTS also after doing the rest, and
 * otherwise as obstacles_refuse does. */
int undo_run(struct fs *fs, const struct undo_request *request, struct undo_result *out,
             vv_error *err);

bool undo_has_changed(const struct undo_result *result);
