/* Checks that every directory entry has its link back from the inode, and the reverse, in constant
 * memory. An entry adds a hash of its name and times to one of many sums, and its link subtracts
 * the same hash. Only the few inodes whose sum does not come to 0 need looking up. */
#pragma once

#include "fs/fsck/pass.h"
#include "fs/history/links.h"

/* One half of a name: a directory entry, or the link back to it. */
struct name_cell {
    struct link_name name;
    uint64_t id;
    uint32_t type; /* 0 from a link. */
};

static inline bool is_name_cell(const struct varve_cell *cell) {
    return cell->column.family == FAMILY_ENTRY || cell->column.family == FAMILY_LINK;
}

/* -EBADMSG unless an inode could have that name. */
int name_cell_decode(const struct varve_cell *cell, struct name_cell *out, vv_error *err);

/* Whether the pass meets both of its halves. */
static inline bool name_is_covered(const struct pass *p, const struct name_cell *half) {
    return pass_covers(p, half->id) && pass_covers(p, half->name.dir);
}

enum {
    NAME_PAIR_SUMS = 1 << 16
};

struct name_pairs { /* Start it zeroed. */
    uint64_t sums[NAME_PAIR_SUMS];
};

/* A link's type is to be set to its inode's. */
void name_pairs_add(struct name_pairs *pairs, const struct name_cell *half, bool is_entry,
                    struct period period);

/* Notes each entry or link that lacks its other half, and each entry of the wrong type. */
int name_pairs_verify(const struct name_pairs *pairs, const struct pass *p, vv_error *err);
