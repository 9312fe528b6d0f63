/* Copies a file or a tree out of a view by ordinary calls, for a user who cannot open the store.
 * The mount then decides what they may read. The copy is as `cp -a` would make it, but never more
 * open than the original, and without privileges. */
#pragma once

#include "fs/history/exclude_globs.h"
#include "tools/extract/staging.h"

struct view_copy {
    struct excludes *excludes;
    const struct staging *staging; /* NULL for a dry run, which lists what it would make. */
    bool touches;
    bool is_partial; /* What is damaged, or cannot be made, is left out with a notice. */

    /* The outcome. Start it zeroed. */
    uint64_t created;
    uint64_t bytes;
    uint64_t denied; /* These are left out in any case. */
    uint64_t skipped;
    bool can_be_partial; /* `is_partial` would have got past the failure. */
};

/* Marks the excludes that match something below `source`. */
int view_copy_find_excluded(struct view_copy *c, const char *source, vv_error *err);

/* Gives the copy `name` in the staging directory. Messages call it `shown`. */
int view_copy_run(struct view_copy *c, const char *source, const char *name, const char *shown,
                  vv_error *err);
