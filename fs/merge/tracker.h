/* Follows a file of one tree to the present: through renames, and through the inodes that succeed
 * it by the rules of fs/undo/successors.h. It reads history only for a name that has changed. */
#pragma once

#include "fs/undo/merge_records.h"
#include "fs/undo/successors.h"

struct tracker {
    struct choice choice;
    struct successors successors;
    struct inode_history histories[2];
};

/* Pins both times, which must be readable. Start `out` zeroed, do not move it, and
 * close it whatever the outcome. */
int tracker_open(const struct rows *rows, int64_t since, int64_t present, struct tracker *out,
                 vv_error *err);
void tracker_close(struct tracker *t);

static inline int64_t tracker_present(const struct tracker *t) {
    return t->choice.present.time;
}

/* If several files lead to one, it belongs to the first in this order. */
enum found_rank {
    FOUND_UNMOVED,
    FOUND_RENAMED,
    FOUND_SUCCESSOR,
    FOUND_BY_PATH, /* A new file has its last name. */
    FOUND_RANKS,
};

struct followed {
    uint64_t id; /* 0 if it has gone. */
    struct link_name name;
    unsigned rank; /* A found_rank. Callers may add later ones. */
};

/* `likely` is the name that the link has, for all that the caller knows; its directory may be 0. If
 * history leads nowhere, as for an id of 0, a new file of that name is taken for it. */
int tracker_follow(struct tracker *t, struct link_ref link, struct fs_name likely,
                   bool is_directory, struct followed *out, vv_error *err);
