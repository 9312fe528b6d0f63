/* What a restore leaves alone. A glob with a slash matches paths from the restored one on, and any
 * other matches names at any depth. Each name in a glob also matches itself, since that is how a
 * shell completes a name such as "[id]". */
#pragma once

#include "base/vec.h"
#include "fs/core/rows.h"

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

/* `path` is relative to what is restored. */
bool excludes_match(const struct excludes *e, const char *path);

/* Marks the globs that match something below a directory. Reads no more of the tree than could
 * hold a match for one that is still unmarked. */
int excludes_find(struct excludes *e, const struct rows *rows, struct fs_ref dir, vv_error *err);
