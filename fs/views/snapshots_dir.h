/* The names in .snapshots and in each .varve/snapshots, and the views that they lead to. Errors are
 * as in fs.h. */
#pragma once

#include "base/vec.h"
#include "fs/history/dir_past.h"
#include "fs/views/held_times.h"
#include "fs/views/instants.h"
#include "fs/views/shadow_copies.h"
#include "fs/views/view_numbers.h"

enum {
    SNAPSHOTS_MAX_MOMENTS = 1000
};

struct snapshots {
    struct varve *db;
    struct fs *fs;
    struct view_numbers *numbers;
    struct held_times *held_times;
    uint32_t branch; /* As in struct view. */
    struct shadow_copies shadow_copies;
};

/* Unless the time is exact, the name is a symlink to its canonical form. */
int snapshots_find_time(struct snapshots *s, pid_t thread, const char *name, struct instant *out);

struct fs_attr snapshots_link_attr(int64_t time); /* Of such a symlink, but for its id. */

/* For a name in .varve/shadow-copies, which is never a symlink. */
int snapshots_find_shadow_copy(struct snapshots *s, const char *name, int64_t *time);

/* snapshots_find_time for .snapshots, whose views have numbers. */
int snapshots_resolve(struct snapshots *s, pid_t thread, const char *name, struct view *view,
                      bool *is_link);

struct listed_snapshot {
    uint64_t cookie;
    int64_t time;
    char *name;
};

/* The names as they were when a listing began: moments are costly to find, and the choice among
 * them shifts. Start it zeroed. */
struct snapshot_listing {
    VEC(struct listed_snapshot) names;
};

void snapshot_listing_free(struct snapshot_listing *listing);

/* Fills the listing, unless it is being resumed from `cookie`. `dir` is NULL for .snapshots. */
int snapshots_start_listing(struct snapshots *s, const struct dir_past *dir,
                            struct snapshot_listing *listing, uint64_t cookie);

/* The same for a .varve/shadow-copies. */
int snapshots_start_shadow_listing(struct snapshots *s, const struct access_rules *access,
                                   struct caller caller, const struct dir_past *dir,
                                   struct snapshot_listing *listing, uint64_t cookie);

/* Returns 1 and the node id of a name's view, or 0 to leave the name out. */
typedef int snapshot_numberer(void *context, const struct listed_snapshot *listed, uint64_t *out);

/* Visits the names from just after `cookie`. */
int snapshot_listing_visit(const struct snapshot_listing *listing, uint64_t cookie,
                           snapshot_numberer *number, void *number_context, fs_entry_visitor *visit,
                           void *context);

/* As fs_list for .snapshots, with node ids. */
int snapshots_list(struct snapshots *s, struct snapshot_listing *listing, uint64_t cookie,
                   fs_entry_visitor *visit, void *context);

int snapshots_create(struct snapshots *s, const char *name);
int snapshots_delete(struct snapshots *s, const char *name);
