/* The paths from which a purge takes something, inside the purged one and outside. */
#ifndef VARVE_FS_UNDO_LOSSES_H
#define VARVE_FS_UNDO_LOSSES_H

#include "fs/undo/purge.h"
#include "fs/undo/purge_set.h"

/* Start it with only the first three set. */
struct losses {
    const struct purge_set *set;
    const struct purge_request *request;
    struct purge_result *result;
    struct id_map previewed; /* Hashes of paths. */
    struct id_map searched;  /* For each, up to when other versions have been looked for. */
    struct buf former;       /* Paths outside that keep other versions, each with a NUL. */
};

/* Previews a path, in a dry run. */
int losses_add(struct losses *l, const char *path, bool is_directory, vv_error *err);

/* Before the erasure: adds every path that history knows of. */
int losses_find(struct losses *l, vv_error *err);

/* After it: visits the holders of kind PURGE_FORMER_PATH. */
int losses_report(const struct losses *l, vv_error *err);
void losses_free(struct losses *l);

#endif
