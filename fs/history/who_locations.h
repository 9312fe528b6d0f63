/* Where directories are in the two trees that a diff of chosen changes compares: the one without
 * those changes, and the one with them. Only a chosen rename makes the two differ. Any other
 * directory is where it was last, so that nobody else's rename shows; or, if that name is hidden,
 * where it was last seen. One thread at a time. */
#pragma once

#include "fs/history/dir_links.h"
#include "fs/history/id_set.h"
#include "fs/history/visibility.h"
#include "fs/history/who_window.h"

struct who_locations { /* Start it zeroed but for the first three. */
    struct who_window *window;
    struct dir_links links;
    struct visibility visibility;
    struct id_set seen_last; /* Directories whose last link is known to have been visible. */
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

/* Returns whether the directory could be seen to have that name. */
int who_locations_was_seen_as(struct who_locations *locations, uint64_t dir, struct fs_name name,
                              vv_error *err);

enum path_form {
    PATH_OLD,
    PATH_NEW,
    /* Equal for two names if one stands in the old tree for what the other does in the new. It is
     * the path from the nearest renamed directory, so a directory that was made again matches. */
    PATH_KEY,
};

/* Returns 1 and writes the name's path as a string; or 0 if a purge has left it none, or none
 * may be seen. The name itself is not checked. */
int who_locations_get_path(struct who_locations *locations, enum path_form form,
                           struct fs_name name, struct buf *out, vv_error *err);
