/* Whether, and by which names, the root led to a directory. Each answer is kept with the period for
 * which it holds, so asking about every directory of a tree takes time in proportion to their
 * number, however deep it is. One thread at a time. */
#pragma once

#include "base/vec.h"
#include "fs/history/dir_links.h"
#include "fs/undo/id_map.h"

/* A negative result ends the search and is returned. */
typedef int ancestor_visitor(void *context, uint64_t dir, struct fs_name link, vv_error *err);

struct reachability {
    uint64_t dir;
    struct period period;
    bool has_path;
};

struct ancestry { /* Start it zeroed but for the first three. */
    struct dir_links links;
    ancestor_visitor *visit; /* May be NULL. */
    void *context;

    VEC(struct reachability) answers; /* The last for each directory. */
    struct id_map numbers;            /* From a directory to 1 more than its index in those. */
    VEC(struct reachability) climbed;
};

void ancestry_free(struct ancestry *a);

/* Returns whether a path led to the directory at some time in the period, and visits the link of
 * each directory on such a path. It may leave out a link that an earlier call has visited. */
int ancestry_search(struct ancestry *a, uint64_t dir, struct period within, vv_error *err);
