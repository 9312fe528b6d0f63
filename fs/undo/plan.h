/* Applies a plan: the steps that a planner works out from two fixed times, in order, and a few
 * hundred at a time, so that a plan of any length takes little memory. The planner's thread makes
 * every call, between undo_ops_begin and undo_ops_end. */
#pragma once

#include "fs/undo/notice.h"
#include "fs/undo/obstacles.h"
#include "fs/undo/step.h"
#include "fs/undo/user_rights.h"
#include "fs/views/time_text.h"
#include "table/snapshots.h"

/* Has steps taken through the mount, where the kernel tells watchers of them. */
struct plan_delegate {
    /* Returns how many of the first steps have been tried, of which only the last may have failed.
     * After 0 the plan takes the first itself. An error ends the plan. NULL if there is no mount.
     */
    int (*offer)(void *context, struct step *steps, size_t count, vv_error *err);
    void *context;
};

struct plan_options {
    struct fs *fs;
    /* Unless NULL, each step is cut down to what this user may do, and taken at once: the next may
     * count on the room that it frees in a quota. */
    const struct user_rights *user;
    /* If set, no step is taken. Each is only checked against these, and counts as a success. */
    struct obstacles *preview;
    struct plan_delegate delegate;
    const struct undo_listener *listener;

    /* Unless NULL, a snapshot of this name keeps the undo time, from before the first step. */
    const char *undo_name;
    int64_t undo_time;

    /* Called for each step that succeeded, or that failed because of another program or for lack of
     * a right. Any other failure ends the plan, as does an error from here. */
    int (*conclude)(void *context, const struct step *step, vv_error *err);
    void *context;
};

/* A new name for such a snapshot. Retention deletes those after a day. */
struct plan_snapshot_name {
    char text[sizeof SNAPSHOTS_UNDO_PREFIX + TIME_TEXT_SIZE + sizeof ".4294967295"];
};

struct plan_snapshot_name plan_snapshot_name(struct varve *db, const struct user_rights *user);

/* Deletes all but the last few of a user's. Each keeps the whole store as it was, which only its
 * owner may have kept without bound. Does nothing for a NULL user. */
void plan_trim_snapshots(struct varve *db, const struct user_rights *user);

struct plan;

int plan_open(const struct plan_options *options, struct plan **out, vv_error *err);

/* Copies the step, which may be taken now or later. Takes over a staged copy, whatever the outcome.
 * After a failure only plan_close may follow. */
int plan_add(struct plan *plan, const struct step *step, vv_error *err);

/* Takes the steps that are waiting. */
int plan_flush(struct plan *plan, vv_error *err);

/* Drops the steps that are still waiting, with their staged copies. Deletes the undo snapshot if
 * nothing has changed. Accepts NULL. */
void plan_close(struct plan *plan);
