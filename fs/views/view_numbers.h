/* Gives views the small numbers that go into node ids, and stores them so that inode numbers and
 * file handles outlast a mount. Any thread may call anything. */
#pragma once

#include "fs/core/branch_rows.h"
#include "fs/views/node.h"

struct view {
    uint32_t number;
    uint32_t generation;
    int64_t time;    /* For a branch's present, the time of its fork. */
    uint32_t branch; /* The number of the present of the branch that it shows, or else 0. */
};

struct view_numbers;

/* Numbers run from 1 to `supply`, and are then reused, oldest first. A store must always be opened
 * with the same supply. Borrows `db`. */
int view_numbers_open(struct varve *db, uint32_t supply, struct view_numbers **out, vv_error *err);
void view_numbers_close(struct view_numbers *n); /* Accepts NULL. */

/* Each way of writing a time is a view of its own, because the kernel lets a directory have only
 * one name. -EOVERFLOW once half the supply has been handed out since opening. */
int view_numbers_assign(struct view_numbers *n, int64_t time, const char *name, struct view *out,
                        vv_error *err);

/* The same for a branch's past. `branch` is as in struct view. */
int view_numbers_assign_in(struct view_numbers *n, uint32_t branch, int64_t time, const char *name,
                           struct view *out, vv_error *err);

/* The same for a branch's present. Each `incarnation` is another view of it. */
int view_numbers_assign_branch(struct view_numbers *n, const struct fs_branch_info *branch,
                               uint32_t incarnation, struct view *out, vv_error *err);

/* Whether half of what may be handed out since opening has been. */
bool view_numbers_are_scarce(struct view_numbers *n);

/* Returns 1 and the view, or 0 if none has that number. */
int view_numbers_find(struct view_numbers *n, uint32_t number, struct view *out, vv_error *err);

/* Likewise, the name that it was assigned under, or the branch's. */
int view_numbers_name(struct view_numbers *n, uint32_t number, char out[static FS_MAX_NAME + 1],
                      vv_error *err);

/* -EBADMSG, with the reason, if two stored views could get one number, or one view two. May run
 * beside a mount. */
int view_numbers_check(struct varve *db, vv_error *err);

/* Empties the stored list, which nobody may have open. That costs only the old numbers. */
int view_numbers_forget_all(struct varve *db, vv_error *err);
