/* What a purge tells the user. The "holders" are the paths that still hold something that was
 * purged. The "affected paths" are those from which it takes something, which a dry run lists. */
#pragma once

#include "fs/undo/purge.h"
#include "fs/undo/purge_set.h"

/* Before the erasure: adds a hash of each chunk and page that the file has had. */
int holders_add_hashes(const struct rows *rows, uint64_t id, struct id_map *content_hashes,
                       vv_error *err);

/* After the erasure: visits the holders, and adds them to *count. Reads every data cell of the
 * store. */
int holders_report(const struct purge_set *set, const struct id_map *content_hashes,
                   const struct purge_request *request, uint64_t *count, vv_error *err);

/* ---- Affected paths ---- */

/* Start it zeroed, but for `set`, `request` and `result`. */
struct affected_paths {
    const struct purge_set *set;
    const struct purge_request *request;
    struct purge_result *result;
    struct id_map previewed; /* Hashes of paths. */
    struct id_map searched;  /* For each, up to when other versions have been looked for. */
    struct buf former;       /* Paths outside that keep other versions, each with a NUL. */
};

/* Previews a path, in a dry run. */
int affected_paths_add(struct affected_paths *a, const char *path, bool is_directory,
                       vv_error *err);

/* Before the erasure: adds every path that history knows of. */
int affected_paths_find(struct affected_paths *a, vv_error *err);

/* After the erasure: visits the holders of kind PURGE_FORMER_PATH. */
int affected_paths_report(const struct affected_paths *a, vv_error *err);
void affected_paths_free(struct affected_paths *a);
