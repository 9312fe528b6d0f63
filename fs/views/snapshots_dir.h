/* The names in .snapshots, and the views that they lead to. Errors are as in fs.h. */
#pragma once

#include "base/vec.h"
#include "fs/views/held_times.h"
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
};

/* Once this has given a view, what it holds can never change. If `is_link`, the name is a symlink
 * to the canonical form of the view's time. */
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

/* As fs_list, with node ids. */
int snapshots_list(struct snapshots *s, struct snapshot_listing *listing, uint64_t cookie,
                   fs_entry_visitor *visit, void *context);

int snapshots_create(struct snapshots *s, const char *name);
int snapshots_delete(struct snapshots *s, const char *name);
