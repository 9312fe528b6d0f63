/* `varve restore --to` a place outside the store. The command reads the store and writes the copy
 * itself, with the caller's rights. There is no undo out there, so it replaces nothing. */
#pragma once

#include "fs/history/exclude_globs.h"
#include "tools/extract/staging.h"
#include "tools/history/exclude_flag.h"

struct outside_restore {
    const struct user_path *source;
    const char *destination; /* Resolved. */
    const Wire__When *at;
    const struct exclude_list *excludes;
    bool is_dry_run;
    bool is_partial;
    bool takes_nearest;
    bool touches;
};

int restore_outside(const struct outside_restore *request, vv_error *err);

/* ---- For the two ways to read: restore_outside.c opens the store, and restore_from_view.c is for
 * those who may not ---- */

int outside_restore_from_view(const struct outside_restore *request, const char *staging_path,
                              vv_error *err);

int outside_check_free(const char *path, bool is_for_directory, vv_error *err);
int outside_check_matched(const struct excludes *excludes, const struct exclude_list *list,
                          vv_error *err);

/* Opens `staging` as an empty directory, calls `fill`, and then deletes it. */
typedef int staging_filler(void *context, vv_error *err);
int outside_stage(const char *path, struct staging *staging, staging_filler *fill, void *context,
                  vv_error *err);

struct outside_outcome {
    uint64_t created;
    uint64_t bytes;
    uint64_t skipped;
    bool can_be_partial;
};

/* Takes and returns the result of the copy, and tells the user of it. */
int outside_conclude(const struct outside_restore *request, int rc, struct outside_outcome outcome,
                     vv_error *err);
