/* Counts one inode's cells against its attributes. Every change to an inode rewrites those, so
 * comparing once for each of their versions covers all of its past. The comparison is at the last
 * instant of each version, because a restore commits a copy's attributes first, and its cells in as
 * many batches as they need. */
#ifndef VARVE_FS_FSCK_INODE_COUNTS_H
#define VARVE_FS_FSCK_INODE_COUNTS_H

#include "base/vec.h"
#include "fs/fsck/pass.h"

enum count {
    COUNT_NAMES,
    COUNT_ENTRIES,
    COUNT_SUBDIRECTORIES,
    COUNT_PAGES,
    COUNT_XATTR_BYTES,
    COUNT_TARGET_BYTES,
    COUNTS,
};

/* What an inode's cells say. All but the first three are of use only for the present. */
struct facts {
    uint64_t id;
    bool has_attr;
    struct fs_attr attr; /* The newest. */
    int64_t attr_committed;
    uint64_t counts[COUNTS];
    uint32_t known_xattrs;
    uint64_t named_in; /* The directory of one of its names. */
    uint64_t data_end;
    int64_t oldest_data; /* Commit times; 0 if it has no data. */
    int64_t newest_data;
};

/* The S_IFMT bits, from its other cells if it has no attributes; 0 if they do not tell. */
uint32_t facts_type(const struct facts *f);

struct tally { /* Start it zeroed. */
    struct facts facts;
    /* The times that it covers. With too many versions, the older ones are left for another tally.
     */
    struct past_period window;
    VEC(struct sample) samples; /* Newest first. Once sealed, they cover the window. */
    bool is_sealed;
    VEC(struct base) bases; /* The versions of the chunk at hand, newest first. */
    uint64_t chunk;
};

void tally_begin(struct tally *t, uint64_t id, struct past_period window);
void tally_free(struct tally *t);

/* Takes the inode's cells in the order of a scan. -EBADMSG for one that should not be there, which
 * is left out. */
int tally_add(struct tally *t, const struct varve_cell *cell, struct past_period period,
              vv_error *err);

/* Completes the facts, and notes each count that is wrong. */
int tally_judge(struct tally *t, const struct pass *p, vv_error *err);

#endif
