/* Repairs the present of each tree, in ordinary batches, once the store's files have been repaired.
 */
#pragma once

#include "fs/fsck/inode_counts.h"
#include "fs/fsck/report.h"
#include "table/fsck.h"

/* Nobody else may use the store. Adds to `losses` what it finds wrong with the past. */
int repair_tree(struct report *t, struct loss_records *losses, vv_error *err);

/* ---- For the steps of a repair ---- */

/* Each step leaves the counts of directories for the next round to correct. */

struct repair_state {
    struct report *report;
    const struct rows *rows;      /* Of the tree at hand. */
    const struct rows *main_rows; /* They have the counter of ids. */
    struct loss_records *losses;
    struct varve_batch *batch;
    uint64_t commits;
    bool has_marked;
};

/* Records, durably and once, that the tree is inconsistent until this repair ends. */
static inline int repair_mark(struct repair_state *m, vv_error *err) {
    if (m->has_marked) return 0;
    m->has_marked = true;
    const int64_t now = varve_last_commit(m->rows->db);
    const struct loss mark = {
        .kind = LOSS_COHERENCE, .from = now, .newest = now, .until = VARVE_FOREVER};
    if (loss_records_add(m->losses, &mark, err) < 0) return vv_error_code(err);
    return fsck_save_losses(m->rows->db, m->losses, err);
}

/* Commits the batch, once it is on record that the tree is inconsistent until the repair ends. */
static inline int repair_commit(struct repair_state *m, vv_error *err) {
    m->commits++;
    return repair_mark(m, err) < 0 ? vv_error_code(err) : varve_batch_commit(m->batch, NULL, err);
}

/* Repairs entries and links, and deletes malformed cells. The pass needs no visitors. */
int repair_names(struct repair_state *m, struct pass pass, vv_error *err);

/* Repairs attributes, once the names are sound. Only the first round reports anything: later ones
 * correct the counts of the directories that it changed. */
int repair_inodes(struct repair_state *m, struct pass pass, bool is_first_round, vv_error *err);

/* Gives the inode one name, in lost+found, in place of those it has; or leaves it if it is there.
 * Stores its attributes, and commits. */
int lost_found_take(struct repair_state *m, struct fs_attr *attr, vv_error *err);

/* Puts a copy of the file's data there, for its owner alone, and commits. */
int lost_found_copy(struct repair_state *m, const struct inode_summary *file, vv_error *err);

/* Whether a pending loss may have taken cells of the inode's content or attributes. If none may,
 * the cells are sound, whatever the attributes count. */
bool content_may_be_lost(const struct rows *rows, uint64_t id);

/* If the losses are known to have spared a part of the file, makes the other chunks fail, and
 * returns 1. The attributes are left to the caller. */
int lost_chunks_block(struct repair_state *m, const struct inode_summary *file, vv_error *err);

/* Returns whether a pending loss may have left the file with bytes that it never had together. */
int content_may_be_stale(const struct repair_state *m, const struct inode_summary *file,
                         vv_error *err);
