/* What a branch has changed and not yet merged: how each name differs from its base
 * (fs/undo/merge_records.h). The cost follows the branch's changes since its last merge, and those
 * that are pending. Memory grows only with the directories concerned. One thread at a time. */
#pragma once

#include "fs/history/sorter.h"
#include "fs/merge/tracker.h"

/* One name of a file, or one directory. The root's is its own id and "". */
struct branch_link {
    struct inode_version version; /* Of id 0 if there is none. */
    struct fs_name name;
};

static inline struct fs_ref branch_link_inode(const struct branch_link *link) {
    return (struct fs_ref){link->version.attr.id, link->version.as_of};
}

struct branch_change {
    struct branch_link base;
    struct branch_link now;
    uint32_t base_number;
    bool is_moved;    /* It has a new name, or none, or had none. */
    unsigned differs; /* The file_differences. */
    bool is_ignored;  /* `now` is an ignored directory, in which something has changed. */
};

/* The others only say that a name is as it was, perhaps under a new inode. */
static inline bool change_is_real(const struct branch_change *change) {
    return !change->is_ignored && (change->is_moved || change->differs);
}

/* An empty one has nothing to lose, and a branch of the past starts by emptying them. */
static inline bool change_leaves_ignored_files(const struct branch_change *change) {
    return change->is_ignored && change->now.version.attr.size > 0;
}

/* The side that exists; the present one if both do. */
static inline const struct branch_link *change_last(const struct branch_change *change) {
    return change->now.version.attr.id ? &change->now : &change->base;
}

static inline bool change_is_directory(const struct branch_change *change) {
    return S_ISDIR(change_last(change)->version.attr.mode);
}

/* Whether a name has passed to another inode, and either has further names. That changes which
 * names an edit will reach, even if the bytes are the same. */
static inline bool change_alters_links(const struct branch_change *change) {
    const struct fs_attr *const base = &change->base.version.attr;
    const struct fs_attr *const now = &change->now.version.attr;
    return base->id && now->id && base->id != now->id && !change_is_directory(change) &&
           (base->nlink > 1 || now->nlink > 1);
}

struct branch_changes;

/* Pins `present`: VARVE_PRESENT, or a readable time after the base that is to stand for it. The
 * caller has committed its writes. */
int branch_changes_open(const struct rows *branch, int64_t present, struct branch_changes **out,
                        vv_error *err);
void branch_changes_close(struct branch_changes *c); /* Accepts NULL. */

int64_t branch_changes_present(const struct branch_changes *c);
struct merge_records *branch_changes_records(struct branch_changes *c);

/* Has an inode of the present visited even if it is unchanged, with all that is below it. */
int branch_changes_include(struct branch_changes *c, uint64_t id, vv_error *err);

/* Likewise for what is below each directory that has moved. */
void branch_changes_include_moved(struct branch_changes *c);

/* Call it once. Directories come first, and the names of one inode together, but for deletions
 * among them. A non-zero result ends the listing and is returned. */
typedef int branch_change_visitor(void *context, const struct branch_change *change, vv_error *err);
int branch_changes_list(struct branch_changes *c, branch_change_visitor *visit, void *context,
                        vv_error *err);

/* Changes within a sorter's record. What is taken borrows from that, and its inodes have only their
 * mtimes. */
void branch_change_put(struct buf *record, const struct branch_change *change);
void branch_change_take(struct cursor *record, struct branch_change *out);
