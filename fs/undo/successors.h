/* Decides whether the next inode to have a name is, to its user, still the same file: as after
 * `sed -i`, an editor's save, a restore or an undo. docs/reference/undo.md has the rules.
 *
 * A successor always has a higher id, so whoever goes through inodes in order of id meets each
 * file at its beginning. Memory grows with the directories that are asked about. */
#pragma once

#include "fs/history/links.h"
#include "fs/undo/inode_history.h"

struct successors { /* Start it zeroed but for the first. */
    struct choice *choice;
    struct id_map next_dirs;     /* To a directory's successor, or to itself if it has none. */
    struct id_map previous_dirs; /* The reverse, for those that have one. */
    struct id_map removed_dirs;  /* To whether a name was ever made in it, plus 1. */
    VEC(uint64_t) unsettled;
    struct inode_history dir;
    struct inode_history next_dir;

    /* The name that was looked at last. A file that is saved again and again has a long list. */
    struct link_name name;
    VEC(struct fs_ref) arrivals; /* Newest first. */
};

void successors_free(struct successors *s);

/* Such as "notes~" or "notes.bak", but not "log.1": a rotated log starts afresh. */
bool successors_is_backup_name(struct fs_name old, struct fs_name new);

/* The end of a binding. */
struct departure {
    const struct inode_history *history;
    const struct binding *binding;
    int64_t last_chosen; /* The time of the last chosen change to the file under earlier inodes. */
};

/* Returns 1 if a new inode carries on under the name, loads that into `next`, and sets *binding to
 * the index of its name. Else returns 0. */
int successors_find(struct successors *s, const struct departure *from, struct inode_history *next,
                    size_t *binding, vv_error *err);

/* Gives the key, as in merge.h, of the directory: the id of the last of its successors. */
int successors_get_key(struct successors *s, uint64_t dir, uint64_t *out, vv_error *err);

/* The directory that this one has been found to succeed, or 0. */
static inline uint64_t successors_previous_dir(const struct successors *s, uint64_t dir) {
    return id_map_get(&s->previous_dirs, dir);
}
