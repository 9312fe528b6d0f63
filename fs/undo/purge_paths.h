/* The paths from which a purge takes something. A dry run lists them all. Those outside the purged
 * path that keep other versions are reported as holders. */
#pragma once

#include "fs/undo/purge.h"
#include "fs/undo/purge_set.h"

/* Start it zeroed, but for `set`, `request` and `result`. */
struct affected_paths {
    struct purge_set *set;
    const struct purge_request *request;
    struct purge_result *result;
    struct sorter *previewed;
    struct sorter *former; /* Paths outside that keep other versions. */
    struct buf mount_path;
};

int affected_paths_open(struct affected_paths *a, vv_error *err);
void affected_paths_close(struct affected_paths *a);

/* Notes a path of the selected tree for the preview, in a dry run. */
int affected_paths_add(struct affected_paths *a, const char *path, bool is_directory,
                       vv_error *err);

/* Before the erasure: adds every path that history knows of, and gives the preview: by tree and
 * path, those at or below the purged path first. */
int affected_paths_find(struct affected_paths *a, vv_error *err);

/* After the erasure: visits the holders of kind PURGE_FORMER_PATH. */
int affected_paths_report(struct affected_paths *a, vv_error *err);
