/* Keeps a plain copy up to date with a store's present, which may go on changing. Each pass
 * compares the copy with the store and rewrites what differs, so it verifies the pass before. */
#pragma once

#include "fs/undo/id_map.h"
#include "tools/extract/extract.h"

/* The caller sets the first three, and zeroes the rest. */
struct mirror {
    const struct staging *staging;
    const struct target *target; /* The mount, whose path the copy will have. */
    bool drops_privileges;

    /* Of the last pass. */
    int64_t began_at; /* The last commit before it, or 0 if there has been none. */
    bool was_clean;   /* It found nothing to change. */
    struct amount amount;
    struct id_map written; /* The inodes whose copies it made, unless there were too many. */
    bool wrote_many;
};

/* What it has written is durable when it returns. It reads the bytes of a file again only if that
 * has changed, or has not been compared yet. The store may be reopened between passes. */
int mirror_update(struct mirror *m, struct varve *db, vv_error *err);

/* Whether the whole copy is verified to be what the store holds now. */
bool mirror_is_current(const struct mirror *m, struct varve *db);

void mirror_free(struct mirror *m);
