/* Decides what a purge erases, once its path has been removed from the present.
 *
 * An inode is "inside" if it was ever at or below the path. It is erased unless another path still
 * needs it: it has a name now, its last name was elsewhere, or it is a directory through which
 * history reaches something that was never inside.
 *
 * Trees share their cells, so the decision is one for them all: an inode is inside if it was in any
 * tree, and stays if any tree needs it. */
#pragma once

#include "base/vec.h"
#include "fs/core/actors_removal.h"
#include "fs/history/history.h"
#include "fs/history/sorter.h"
#include "fs/history/trees.h"
#include "fs/undo/ancestry.h"
#include "fs/undo/id_map.h"

enum purge_flag { /* Bits. */
    /* It was at or below the path, or in a directory that came there later and stayed. An erased
     * inode without this bit is one that no path leads to at any time. */
    PURGE_INSIDE = 1 << 0,
    PURGE_DIRECTORY = 1 << 1,
    PURGE_NEEDED = 1 << 2, /* By some tree. */
    PURGE_ERASED = 1 << 3,

    /* These two are about the tree that was judged last. */
    PURGE_ALIVE = 1 << 4, /* It has a name now. */
    PURGE_LEFT = 1 << 5,  /* It has no name now, but its last was outside the path. */
};

struct purge_inode {
    uint64_t id;
    int64_t departure;      /* The time at which it was last inside, in that tree. */
    uint32_t present_names; /* In a dry run, how many of its names are inside. */
    uint32_t flags;         /* Of enum purge_flag. */
};

/* Start it zeroed, but for the first four. */
struct purge_set {
    const tree_list *trees;
    const char *path;
    struct name_purge *programs; /* Borrowed. It is told the name of each purged file. */
    bool is_dry_run; /* The path is still there, and is judged as if it had been removed. */

    size_t selected; /* The place of the tree that is read. */
    const struct stored_tree *tree;
    const struct rows *rows;
    const struct stored_tree *judged;
    struct moment now;
    VEC(struct purge_inode) inodes; /* By id, which is also the order of their rows. */
    /* Deleted files that stay because they are open, and no readable time says whose they were. */
    struct id_map open_pathless;
    /* The directory entries that the purged path's last component has resolved to, at any time. The
     * map goes from an entry's purge_name_hash to PURGE_INSIDE, with PURGE_NEEDED if it must stay.
     * The buffer lists their names, by purge_names_put. */
    struct id_map path_entries;
    struct buf path_entry_names;

    VEC(struct purge_unrecorded) without_history; /* One for each name, in order of the trees. */

    /* Only while it is being built, or a tree is judged. */
    size_t sorted_len; /* Of `inodes`. */
    struct sorter *bindings;
    struct ancestry needed; /* Marks what it visits. */
    struct id_map pathless; /* The flags of inodes that have yet to join the others. */
};

/* Turns to the tree at that place, for all that follows. Returns false if there is none. */
bool purge_set_select(struct purge_set *set, size_t place);

/* Adds an inode that keeps no history, and so would not be found. Call it for each of its names. */
int purge_set_add(struct purge_set *set, const struct fs_attr *inode, vv_error *err);

/* Pins the present, finds what was inside, and sets the flags of each inode. */
int purge_set_build(struct purge_set *set, vv_error *err);
void purge_set_free(struct purge_set *set);

/* Works out anew what is known for one tree at a time. Keeping that for all of them would take
 * memory for each inode in each tree. */
int purge_set_judge(struct purge_set *set, vv_error *err);

/* Whether the tree could have the inode's row. */
static inline bool purge_set_may_have(const struct purge_set *set, uint64_t id) {
    return rows_table_of(set->rows, id) != NULL;
}

/* Whether a branch has only inherited what lasted for that period, and ended before its fork. */
static inline bool purge_set_is_before_fork(const struct purge_set *set, struct period period) {
    return period.until <= set->tree->forked;
}

/* 0 for an inode that the purge has nothing to do with. */
unsigned purge_set_flags(const struct purge_set *set, uint64_t id);

static inline bool purge_set_erases_inode(const struct purge_set *set, uint64_t id) {
    return purge_set_flags(set, id) & PURGE_ERASED;
}

/* Whether the entry is one of `path_entries`, and no other path's history needs it. */
bool purge_set_erases_path_entry(const struct purge_set *set, struct fs_name name, uint64_t id);

/* The time since an inode was last inside. */
struct period purge_set_after_leaving(const struct purge_set *set, uint64_t id);

/* A list of names in a buffer. One that is taken borrows from it. */
static inline void purge_names_put(struct buf *list, struct fs_name name) {
    buf_put_varint(list, name.dir);
    buf_put_sized(list, slice_of(name.name, strlen(name.name) + 1));
}

static inline struct fs_name purge_names_take(struct cursor *list) {
    struct fs_name name = {.dir = cursor_varint(list)};
    name.name = (const char *)cursor_sized(list).ptr;
    VV_ASSERT(name.name); /* Each is stored with its NUL. */
    return name;
}

/* A hash that is never 0. `id` may be 0, for the name alone. */
uint64_t purge_name_hash(struct fs_name name, uint64_t id);

typedef int binding_visitor(void *context, const struct path_binding *binding, vv_error *err);

/* Visits each name that a directory has held, with those that an earlier purge had to leave. */
int purge_set_list_entries(const struct purge_set *set, uint64_t dir, binding_visitor *visit,
                           void *context, vv_error *err);

/* Visits each name that an inode has had within a period. */
int purge_set_list_links(const struct purge_set *set, uint64_t id, struct period within,
                         binding_visitor *visit, void *context, vv_error *err);
