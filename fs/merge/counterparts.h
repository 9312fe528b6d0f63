/* Finds what the files and directories of a branch are in its parent by now. A merge gives the
 * parent copies under ids of their own, which fs/undo/merge_records.h remembers, and the parent's
 * later changes are followed from there. Memory grows with the directories concerned. */
#pragma once

#include "base/arena.h"
#include "fs/merge/branch_changes.h"

/* A directory of the branch. */
struct dir_pair {
    vv_slice change; /* For branch_change_take. */
    uint64_t key;    /* As in fs/undo/merge.h. It is no inode's id if the parent has none. */
    uint64_t theirs; /* The parent's directory, or 0. */
    struct fs_name their_name;
    uint64_t landing; /* Once known: see counterparts_find_landing. */
    bool lands_exactly;
    bool is_settled; /* Until then `theirs` may still be found, and `key` change. */
};

struct counterparts {
    const struct rows *branch;
    const struct rows *parent;
    struct branch_changes *changes;
    struct tracker tracker; /* Of the parent. */

    VEC(struct dir_pair *) dirs;
    struct id_map by_id; /* In the branch, at any time. */
    struct id_map by_key;
    struct arena memory;
    struct buf record;
};

/* Pins the parent's present. Start `out` zeroed, do not move it, and close it whatever the outcome.
 */
int counterparts_open(const struct rows *parent, struct branch_changes *changes,
                      struct counterparts *out, vv_error *err);
void counterparts_close(struct counterparts *c);

static inline int64_t counterparts_present(const struct counterparts *c) {
    return tracker_present(&c->tracker);
}

static inline struct branch_change dir_pair_change(const struct dir_pair *pair) {
    struct branch_change change;
    struct cursor c = cursor_over(pair->change);
    branch_change_take(&c, &change);
    return change;
}

/* Give it every directory that branch_changes_list visits, before any of the calls below. */
int counterparts_add_directory(struct counterparts *c, const struct branch_change *change,
                               vv_error *err);

/* Looks by path for a counterpart that history does not lead to, as after an undo. */
int counterparts_settle(struct counterparts *c, struct dir_pair *pair, vv_error *err);

/* Of the directory that holds a link, which must exist. It adds that to `dirs` if need be, and
 * settles it. */
int counterparts_get_directory(struct counterparts *c, const struct branch_link *link,
                               struct dir_pair **out, vv_error *err);

/* Gives a link's name with the key of its directory; or nowhere, if it does not exist. */
int counterparts_get_place(struct counterparts *c, const struct branch_link *link,
                           struct fs_name *out, vv_error *err);

/* NULL if no directory that has been asked about has that key. */
static inline struct dir_pair *counterparts_find_key(const struct counterparts *c, uint64_t key) {
    return id_map_get_pointer(&c->by_key, key);
}

int counterparts_find_file(struct counterparts *c, const struct branch_change *change,
                           struct followed *out, vv_error *err);

/* Sets the pair's `landing` to the parent's directory that would get its entries: its counterpart,
 * or one that has its name. If there is neither, it is the nearest above. */
int counterparts_find_landing(struct counterparts *c, struct dir_pair *pair, vv_error *err);
