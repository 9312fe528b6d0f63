/* Carries a merge out, as an undo and the merge of a branch both do: plans it, reports it, and
 * applies it in a run of its own, between two snapshots that let that run be undone. */
#pragma once

#include "fs/core/actor_rows.h"
#include "fs/undo/merge.h"

/* The error that says that there are conflicts, and nothing else is wrong. */
#define MERGE_CONFLICTS (-ENOTUNIQ)

struct merge_request {
    const struct user_rights *user;  /* The planner passes it on. */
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

struct merge_result {
    uint32_t run; /* Its own, or 0 if it has not begun to change anything. */
    uint64_t counts[MERGE_ACTIONS];
    uint64_t conflicts;
};

bool merge_has_changed(const struct merge_result *result);

/* Chooses the two sides. */
struct merge_planner {
    const char *verb; /* For messages, as "undo" and "undone". */
    const char *participle;
    const struct run *run; /* For actors_begin_run. */

    /* Opens a merge and adds its entries. Once the merge has been closed, `drop` is called, also
     * after a failure. Both may happen several times. */
    int (*plan)(void *context, struct merge **out, vv_error *err);
    void (*drop)(void *context);

    /* These come before the first step and after the last, within the run. `start` is pinned, and
     * has none of the steps. If no step is needed there is no run, and `start` is 0. */
    int (*begin)(void *context, int64_t start, vv_error *err);
    int (*finish)(void *context, const struct merge *merge, int64_t start, vv_error *err);
    void *context;
};

/* Acts for the thread's current actor, and is durable when it returns. Fills *out also when it
 * fails, which may be part way. It fails with MERGE_CONFLICTS also after doing the rest, and
 * otherwise as obstacles_refuse does. */
int merge_run(struct fs *fs, const struct merge_request *request,
              const struct merge_planner *planner, struct merge_result *out, vv_error *err);
