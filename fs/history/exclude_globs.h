/* What --exclude leaves out. A glob with a slash matches paths from the command's own on, and any
 * other matches names at any depth. Each name in a glob also matches itself, since that is how a
 * shell completes a name such as "[id]". */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct exclude {
    char *names; /* A NUL ends each. */
    unsigned name_count;
    bool is_anchored;
    bool is_found; /* By excludes_find. */
};

struct excludes { /* Start it zeroed. */
    VEC(struct exclude) globs;
};

int excludes_add(struct excludes *e, const char *const *globs, size_t count, vv_error *err);
void excludes_free(struct excludes *e);

/* `path` is relative to the command's own. */
bool excludes_match(const struct excludes *e, const char *path);

/* Whether a path from the root is outside `top`, the command's own, or is excluded there, by itself
 * or with a directory above it. `e` may be NULL. */
bool excludes_hide(const struct excludes *e, const char *top, const char *path);

enum exclude_match {
    MATCH_NONE,
    MATCH_MAYBE_BELOW,
    MATCH_HERE,
};

enum exclude_match exclude_compare(const struct exclude *glob, const char *path);
