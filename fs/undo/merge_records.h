/* What has been merged from each branch: the table "varve.merges", which keeps no history and holds
 * no names, and the snapshots that keep the bases. docs/format.md has the layouts.
 *
 * A branch's merges are numbered from 1. Each that was finished and has not been undone gives a
 * *base*: the time at which it read the branch. Base 0 is the fork. Whatever is missing here only
 * makes more changes count as unmerged. Reads return 1, or 0 for something that is not there. */
#pragma once

#include "fs/history/who.h"

#define MERGE_SNAPSHOT_PREFIX "varve.merge-"

struct merge_records {
    const struct rows *rows;   /* The branch's. */
    struct varve_table *table; /* NULL while the store has none. */
    uint32_t branch;           /* The ids of the two tables. */
    uint32_t parent;
    int64_t forked;
    uint32_t last;     /* The highest number so far. */
    uint32_t base;     /* The number of the newest base. */
    int64_t base_time; /* Nothing pins it. */

    int64_t read_time; /* Of the merge that is being recorded. */
    struct varve_batch *batch;
    size_t batch_cells;
};

/* Start `out` zeroed, and close it whatever the outcome. Closing drops what is not committed. */
int merge_records_open(const struct rows *branch, struct merge_records *out, vv_error *err);
void merge_records_close(struct merge_records *r);

int merge_records_get_time(const struct merge_records *r, uint32_t base, int64_t *out,
                           vv_error *err);

/* A *withdrawn* merge gives no base, since it was not finished or has been undone. Gives the first
 * time after both `after` and the base at which one has read the branch. Nothing pins it. */
int merge_records_find_withdrawn(const struct merge_records *r, int64_t after, int64_t *out,
                                 vv_error *err);

/* One name of an inode. */
struct link_ref {
    uint64_t id;
    uint64_t name_hash;
};

uint64_t link_name_hash(const struct rows *rows, struct fs_name name);
struct link_ref link_ref_of(const struct rows *rows, uint64_t id, struct fs_name name);

/* What a link of the branch stood for in the parent, when a merge last dealt with it; unless that
 * merge's number is `after` or lower. */
int merge_records_get_counterpart(const struct merge_records *r, struct link_ref link,
                                  uint32_t after, struct link_ref *out, vv_error *err);

/* A change that the newest base has, but the parent has not got. An id of 0 stands for no file. */
struct pending_change {
    struct link_ref to;   /* At the newest base. */
    struct link_ref from; /* At the earlier one of this number. */
    uint32_t base;
};

int merge_records_get_pending(const struct merge_records *r, struct link_ref to,
                              struct pending_change *out, vv_error *err);

typedef int pending_visitor(void *context, const struct pending_change *change, vv_error *err);
int merge_records_list_pending(const struct merge_records *r, pending_visitor *visit, void *context,
                               vv_error *err);

/* ---- Recording a merge. The caller holds the parent's undo lock. ---- */

/* Takes the next number for a merge that the actor makes, and keeps the time at which it has read
 * the branch. The caller pins that. */
int merge_records_begin(struct merge_records *r, uint32_t actor, int64_t time, vv_error *err);

int merge_records_put_counterpart(struct merge_records *r, struct link_ref link,
                                  struct link_ref counterpart, vv_error *err);
int merge_records_put_pending(struct merge_records *r, const struct pending_change *change,
                              vv_error *err);

/* If the merge is whole, it gives the new base. Releases the bases that are no longer needed, and
 * is durable when it returns. */
int merge_records_finish(struct merge_records *r, bool is_whole, vv_error *err);

/* For an undo in the tree, within its run, or a restore: the first merge into the tree that the
 * matcher chooses, and all later ones of that branch, no longer give bases. */
int merge_records_revert(struct fs *tree, struct who_matcher *matcher, vv_error *err);

/* Releases all that is kept for branches that have been deleted. */
int merge_records_sweep(struct varve *db, vv_error *err);
