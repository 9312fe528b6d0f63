/* The questions of retained.h, asked about paths. paths.h has the conventions. */
#pragma once

#include "fs/history/exclude_globs.h"
#include "fs/history/history.h"
#include "fs/history/retained.h"
#include "fs/history/visibility.h"

/* Returns the state of the last directory that the path led to or through at that time, and gives
 * that directory. */
int retained_state_of_path(struct retained *r, const char *path, int64_t time, uint64_t *dir,
                           vv_error *err);

/* Gives the last time, up to the directory's, that its policy has kept; or 0. */
int retained_last_kept(struct retained *r, struct fs_ref dir, int64_t *out, vv_error *err);

/* Pins the last time, up to `time`, that the path's directory has kept. -ERANGE if there is none.
 */
int retained_pin_nearest(const struct rows *rows, const char *path, int64_t time,
                         struct moment *out, vv_error *err);

/* Fails with -ERANGE, and names it, if a visible directory below the path has given the time up.
 * `excludes` may be NULL. */
int retained_require_below(struct retained *r, const char *path, const struct excludes *excludes,
                           struct visibility visibility, int64_t time, vv_error *err);

/* Returns whether the directory was in the tree at its time, and writes its path as a string. */
int retained_find_path(struct retained *r, struct fs_ref dir, struct buf *out, vv_error *err);

/* A directory with a policy of its own, or with an ignore rule of its own. */
struct dir_policy {
    uint64_t id;
    const char *path; /* Its last. */
    bool is_deleted;
    const struct varve_retention *policy; /* NULL for an ignore rule. */
};

/* Visits those that some readable time shows, in any order. */
typedef int dir_policy_visitor(void *context, const struct dir_policy *found, vv_error *err);
int retained_list_policies(struct retained *r, dir_policy_visitor *visit, void *context,
                           vv_error *err);
