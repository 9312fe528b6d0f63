/* Which paths hold the bytes. paths.h has the conventions.
 *
 * Counted are the stored pieces of content and the values of extended attributes; not holes, names
 * or other attributes. A byte is live if a file that is at or below the path shows it now, and
 * history if only readable times of the past show it there. What was only appended to is no
 * history.
 *
 * A piece counts once in a report, so the lines add up to the total. An inode's go to the child
 * that held it last. A blob that several inodes share is live if any has it live, and goes to the
 * first such child by name. What a file still has after moving out of the path is not counted.
 * Sharing with other files outside the path is not seen. */
#pragma once

#include "fs/history/held_names.h"

enum {
    USAGE_MAX_LINES = 1 << 17
};

struct path_usage {
    uint64_t live_bytes;
    uint64_t history_bytes;
    /* A blob is live here for as long as any of it is. */
    uint64_t live_disk_bytes;
    uint64_t history_disk_bytes;
};

typedef int path_usage_visitor(void *context, const struct held_name *child,
                               const struct path_usage *usage);

/* Visits the names that were ever directly below the path, in byte order, after filling *total.
 * That also has what the path itself holds, as a file does, and the children beyond
 * USAGE_MAX_LINES, which are not visited. */
int history_usage(const struct rows *rows, const char *path, struct path_usage *total,
                  path_usage_visitor *visit, void *context, vv_error *err);

enum {
    USAGE_DAYS = 1 << 10
};

/* What a quota needs to know of all that was ever below a directory, wherever that was. In a
 * branch, only what was written there counts. */
struct directory_past {
    int64_t ages_from;
    /* The content that is history, by how many whole days ago it became so. The last has the rest.
     */
    uint64_t bytes_by_age[USAGE_DAYS];
    uint64_t old_cells;        /* Versions of anything, and names beyond one for each live inode. */
    uint64_t live_xattr_bytes; /* No live limit counts these. */
};

int history_measure_past(const struct rows *rows, uint64_t dir, struct directory_past *out,
                         vv_error *err);
