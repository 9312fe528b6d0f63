/* Matches entries with the links back to them. Each adds a hash of its name and times to a sum that
 * the other takes it from, so only the few inodes of a sum that is left over need looking up. */
#ifndef VARVE_FS_FSCK_NAME_PAIRS_H
#define VARVE_FS_FSCK_NAME_PAIRS_H

#include "fs/fsck/pass.h"
#include "fs/history/links.h"

/* An entry or a link. */
struct half {
    struct link_name name;
    uint64_t id;
    uint32_t type; /* 0 from a link. */
};

static inline bool half_is(const struct varve_cell *cell) {
    return cell->column.family == FAMILY_ENTRY || cell->column.family == FAMILY_LINK;
}

/* -EBADMSG unless an inode could have that name. */
int half_decode(const struct varve_cell *cell, struct half *out, vv_error *err);

enum {
    PAIRS_SUMS = 1 << 16
};

struct pairs { /* Start it zeroed. */
    uint64_t sums[PAIRS_SUMS];
};

/* A link's type is to be set to its inode's. */
void pairs_add(struct pairs *pairs, const struct half *half, bool is_entry,
               struct past_period period);

/* Notes each that lacks the other, and each entry of the wrong type. */
int pairs_judge(const struct pairs *pairs, const struct pass *p, vv_error *err);

#endif
