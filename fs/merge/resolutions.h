/* Which side the user wants where the two conflict. A path holds for all that is at or below it in
 * either tree, unless a longer one does. Memory grows with what is below the paths. */
#pragma once

#include "fs/merge/counterparts.h"

struct resolution_request {
    const char *path;
    bool takes; /* The branch's side. Else the parent keeps its own. */
};

enum resolution {
    RESOLVE_KEEP = 1 << 0,
    RESOLVE_TAKE = 1 << 1,
    /* Besides: a repository or database is taken, so nothing of the parent's may stay in it. */
    RESOLVE_WHOLE = 1 << 2,
    RESOLVE_TOP = 1 << 3, /* And this is what its path names. */
};

struct resolutions {    /* Start it zeroed. */
    struct id_map ours; /* By inode. */
    struct id_map theirs;
};

/* Also has the unchanged parts of what is taken whole included in the changes. -ENOENT if a path is
 * in neither tree. */
int resolutions_load(struct resolutions *r, const struct counterparts *c,
                     const struct resolution_request *requests, size_t count, vv_error *err);
void resolutions_free(struct resolutions *r);

/* Returns the resolutions for an inode of the branch, its counterpart, and the parent's directory
 * that it is to go to. Each may be 0. */
unsigned resolutions_for(const struct resolutions *r, uint64_t ours, uint64_t theirs,
                         uint64_t their_dir);
