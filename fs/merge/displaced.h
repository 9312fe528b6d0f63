/* What the parent must give up where the user takes the branch's side: whatever has the name that
 * is needed, and all of a repository or database that is taken whole. */
#pragma once

#include "fs/merge/pairings.h"

struct displacing {
    struct counterparts *counterparts;
    int (*visit)(void *context, uint64_t id, struct fs_name name, bool is_directory, vv_error *err);
    void *context;
};

/* `place` is where the pairing's file is to be, in a directory of the parent; or nowhere. It also
 * visits names that other changes account for. */
int displaced_list(struct displacing *d, const struct pairing *p, struct fs_name place,
                   vv_error *err);
