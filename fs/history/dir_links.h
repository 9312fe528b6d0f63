/* Where directories have been. Asking the store costs a scan of every name that a directory has
 * had, so a question about many paths keeps the answers here, in bounded memory. One thread at a
 * time. */
#pragma once

#include "fs/history/links.h"
#include "fs/history/paths.h"

struct dir_links { /* Start it zeroed but for the first two. */
    const struct rows *rows;
    int64_t as_of; /* The latest time that is asked about. The caller pins it. */
    void *tree;
    size_t held_bytes;
};

void dir_links_free(struct dir_links *cache);

struct dir_link {
    struct period period;
    struct fs_name name;
};

/* Returns 1 and the name that the directory took last, at or before its time; or 0. It may have
 * lost that since. The name is borrowed until the next call. */
int dir_links_latest(struct dir_links *cache, struct fs_ref dir, struct dir_link *out,
                     vv_error *err);

/* Returns whether the directory had a name at its time, and gives the period around that time in
 * which it had that name, or none. */
int dir_links_at(struct dir_links *cache, struct fs_ref dir, struct dir_link *out, vv_error *err);

enum time_direction {
    TIME_EARLIER,
    TIME_LATER,
};

/* Moves the directory's time to the nearest readable one at which it had a path. Returns whether
 * there is one. */
int dir_links_find_attached(struct dir_links *cache, struct fs_ref *dir,
                            enum time_direction direction, vv_error *err);

/* Climbs the tree as it was at the time asked about. */
struct climber dir_links_climber(struct dir_links *cache);
