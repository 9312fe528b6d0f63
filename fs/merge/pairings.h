/* Puts each change of a branch beside its counterpart in the parent, with all else that the engine
 * must be told about it. */
#pragma once

#include "fs/merge/resolutions.h"
#include "fs/undo/merge_file.h"

/* Without either side of a change, it removes what is in the way of one that is taken. */
struct pairing {
    struct branch_change change;
    uint64_t key;    /* Of a directory, or 0. */
    uint64_t theirs; /* The counterpart, or 0. */
    struct fs_name their_name;

    struct file_change file; /* For a new hard link, that of one of the inode's other names. */
    uint64_t linked;         /* As in merge_entry. */
    unsigned resolutions;
    enum conflict veto;
};

typedef int pairing_visitor(void *context, const struct pairing *pairing, vv_error *err);

/* Lists the changes, and visits those that a merge has to deal with, the ignored directories too.
 * No two have the same counterpart and name, and those with one counterpart come together. */
int pairings_list(struct counterparts *c, struct fs *parent, const struct resolutions *resolutions,
                  pairing_visitor *visit, void *context, vv_error *err);
