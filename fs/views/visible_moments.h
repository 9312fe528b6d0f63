/* Limits a directory's moments to the changes that its views would show to another user. */
#pragma once

#include "fs/history/dir_moments.h"
#include "fs/views/access_cache.h"

/* Its fields are private. It points into itself. */
struct visible_moments {
    struct access_rules rules;
    struct caller caller;
    struct access_cache *cache;
    struct moment_filter filter;
};

/* Gives `dir` its filter, unless the caller may see everything. Close it in any case. */
int visible_moments_open(const struct access_rules *rules, struct caller caller,
                         struct dir_past *dir, struct visible_moments *out, vv_error *err);
void visible_moments_close(struct visible_moments *m);
