/* Where directories are in the two trees that a diff of chosen changes compares: the one without
 * those changes, and the one with them. Only a chosen rename makes the two differ. Any other
 * directory is where it was last, so that nobody else's rename shows. One thread at a time. */
#pragma once

#include "fs/history/dir_links.h"
#include "fs/history/who_window.h"

struct who_locations { /* Start it zeroed but for the first two. */
    struct who_window *window;
    struct dir_links links;
    void *outcomes;
    size_t outcome_count;
};

void who_locations_free(struct who_locations *locations);

/* What the chosen changes did to a directory's name. */
struct dir_outcome {
    uint64_t id;
    int64_t created; /* Each is a time, or 0. */
    int64_t deleted;
    int64_t renamed; /* The first time. Only if it was neither created nor deleted. */
    struct link_name old_name;
    struct link_name new_name;
};

int who_locations_get_outcome(struct who_locations *locations, uint64_t dir,
                              struct dir_outcome *out, vv_error *err);

enum path_form {
    PATH_OLD,
    PATH_NEW,
    /* Equal for two names if one stands in the old tree for what the other does in the new. It is
     * the path from the nearest renamed directory, so a directory that was made again matches. */
    PATH_KEY,
};

/* Returns 1 and writes the name's path as a string; or 0 if a purge has left it none. */
int who_locations_get_path(struct who_locations *locations, enum path_form form,
                           struct fs_name name, struct buf *out, vv_error *err);
