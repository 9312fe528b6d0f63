/* Frees what the policies of directories and the ignore rules no longer keep. Thinning decides
 * which times each directory has lost (fs/history/retained.h), and this discards the contents that
 * only such times see. The store's next collection then frees their blobs. Rounds may overlap, and
 * one that a crash has stopped is finished by the next that looks at everything. A round covers the
 * main tree and every branch, whichever it is given. */
#pragma once

#include "fs/history/id_set.h"
#include "fs/history/retained.h"

/* What the rules had lost at the last round, so that the next need look only at what changed in the
 * times that they have lost since. Start it zeroed. One thread at a time. */
struct expiry {
    VEC(struct expiry_rule) rules;        /* In order of id. */
    VEC(struct expiry_backlog) postponed; /* What the last round left for later, by tree. */
    uint64_t discarded_bytes;             /* By that round, before compression and deduplication. */
};

void expiry_free(struct expiry *memory);

/* Whether a directory has ever had a policy, or been ignored. If not, a round does nothing. */
bool expiry_has_rules(struct varve *db);

enum expiry_flag {               /* Bits. */
    EXPIRY_THINS_FIRST = 1 << 0, /* Otherwise it goes by the last thinning. */
    /* Also removes the inodes whose whole life is lost, and the rules of such directories. That
     * waits for any restore, undo or purge. */
    EXPIRY_DROPS_INODES = 1 << 1,
    EXPIRY_MAY_POSTPONE = 1 << 2, /* While there is too little to free for what it would write. */
};

/* One round. Without a `memory` it looks at everything. */
int expiry_run(struct fs *fs, struct expiry *memory, unsigned flags, vv_error *err);

/* About how many bytes that would add to what varve_gc_estimate_tiers says of the same policy. */
int expiry_estimate(const struct rows *rows, const struct varve_retention *policy, uint64_t *bytes,
                    vv_error *err);
