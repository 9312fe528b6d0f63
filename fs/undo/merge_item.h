/* What the engine has decided about one entry, and how that is written into a sorter's record. */
#pragma once

#include "base/cursor.h"
#include "fs/history/links.h"
#include "fs/undo/merge_file.h"

struct merge_item {
    uint64_t serial;     /* From 1. */
    uint64_t directory;  /* As in merge_entry. */
    struct fs_name from; /* Where it is now. */
    struct fs_name to;   /* Where it belongs. Either may be nowhere. */
    struct fs_attr present;

    struct inode_version ours; /* Of its times it has only the mtime. */
    vv_slice changes;          /* Their file_changes, unless `ours` is already the outcome. */
    uint64_t linked;

    unsigned differs;  /* The file_differences between the outcome and the inode that is kept. */
    bool is_relinked;  /* It is to be another name of `linked`, which is the inode that is kept. */
    bool is_spare;     /* A directory that comes back only if something belongs in it. */
    bool is_journal;   /* Of an SQLite database. */
    bool is_git_index; /* As in file_merge. */
    bool has_edit;     /* A link that is to go, to a file whose content they have changed. */
    bool is_in_our_rows; /* `ours` is, as in file_merge. */
    bool is_waived;      /* As in merge_entry. */

    enum conflict conflict;
    struct fs_ref our_side;
    int64_t last_agreed; /* As in merged_file. */
};

static inline bool item_changes_place(const struct merge_item *item) {
    return !same_name(item->from, item->to);
}

static inline bool item_moves(const struct merge_item *item) {
    return item->from.dir && item->to.dir && item_changes_place(item);
}

/* Whether a name that exists is to lead to another inode. */
static inline bool item_is_replaced(const struct merge_item *item) {
    return item->from.dir && item->to.dir &&
           (item->is_relinked || item->differs & DIFFERS_IN_CONTENT);
}

/* Whether a file gets the present time when it is moved. Other steps would mistake that for another
 * program's change. */
static inline bool item_is_touched(const struct merge_item *item) {
    return S_ISREG(item->present.mode) && item->present.nlink == 1 && !item->differs &&
           !item->is_relinked;
}

/* The place that it is listed under. */
static inline struct fs_name item_place(const struct merge_item *item) {
    return item->to.dir ? item->to : item->from;
}

/* Parts of a record. A name is borrowed from that, and attributes keep no time but the mtime. */
void place_put(struct buf *record, struct fs_name place);
struct fs_name place_take(struct cursor *record);
void attr_put(struct buf *record, const struct fs_attr *a);
struct fs_attr attr_take(struct cursor *record);

void item_put(struct buf *record, const struct merge_item *item);
void item_take(struct cursor *record, struct merge_item *out); /* Borrows from the record. */

/* Works the outcome out again, since merged text is too large to keep. `our_rows` is as in
 * file_merge. */
int item_merge_file(const struct rows *rows, const struct rows *our_rows,
                    const struct merge_item *item, struct merged_file *out, vv_error *err);
