/* Counts one inode's cells, and compares the counts with what its attributes say. Every change to
 * an inode rewrites its attributes, so comparing once for each version of them covers all of its
 * past. The comparison is at the last instant of each version, because a restore commits a copy's
 * attributes first, and then its cells in as many batches as they need. */
#pragma once

#include "base/vec.h"
#include "fs/fsck/pass.h"

enum count {
    COUNT_NAMES,
    COUNT_ENTRIES,
    COUNT_SUBDIRECTORIES,
    COUNT_PAGES,
    COUNT_XATTR_BYTES,
    COUNT_TARGET_BYTES,
    COUNT_MARKERS, /* Of discarded content. The attributes have no such count. */
    COUNTS,
};

/* What an inode's cells say. All but the first three are of use only for the present. */
struct inode_summary {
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
uint32_t inode_summary_type(const struct inode_summary *f);

struct inode_counts { /* Start it zeroed. */
    struct inode_summary summary;
    /* The times that it covers. If there are too many versions, the older ones are left for another
     * count. */
    struct period window;
    VEC(struct sample) samples; /* Newest first. Once sealed, they cover the window. */
    bool is_sealed;
    VEC(struct base) bases; /* The versions of the chunk at hand, newest first. */
    uint64_t chunk;
};

void inode_counts_begin(struct inode_counts *t, uint64_t id, struct period window);
void inode_counts_free(struct inode_counts *t);

/* Takes the inode's cells in the order of a scan. -EBADMSG for one that should not be there, which
 * is left out. */
int inode_counts_add(struct inode_counts *t, const struct varve_cell *cell, struct period period,
                     vv_error *err);

/* Completes the summary, and notes each count that is wrong. */
int inode_counts_verify(struct inode_counts *t, const struct pass *p, vv_error *err);
