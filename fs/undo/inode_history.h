/* One inode's timeline since the start of a choice, in memory: its changes with their authors, and
 * the names that it has had. Consecutive writes by one side count as one change. */
#pragma once

#include "base/arena.h"
#include "fs/history/compare.h"
#include "fs/undo/choice.h"
#include "fs/undo/id_map.h"

#define NO_INDEX SIZE_MAX

struct inode_change {
    int64_t before; /* The last time without it. */
    int64_t time;
    uint32_t actor;
    enum author author;
    bool is_start; /* It only says how things stood when the choice began. */
    bool is_about_names;
};

/* A period in which the inode had one name. */
struct binding {
    struct fs_name name;
    size_t first; /* The changes that began and ended it. The second is NO_INDEX if it lasts. */
    size_t last;
    size_t renamed_to; /* The binding that follows, or NO_INDEX. */
    bool is_renamed_from_another;
    bool is_taken; /* For the caller. */
};

struct inode_history { /* Start it zeroed. It can hold one inode after another. */
    uint64_t id;
    uint32_t type;      /* The S_IFMT bits, or 0 if there has been no such inode. */
    bool has_chosen;    /* Some change is not BY_OTHER. */
    bool has_links;     /* It has had several names at once. */
    bool was_staged;    /* It was made before it got a name, as restore and undo make them. */
    bool holds_history; /* As a directory, at the end. */
    size_t name_count;  /* At the end. */
    /* A file as the first chosen change found it, which saves reading that again; or an id of 0. */
    struct inode_version before_chosen;
    VEC(struct inode_change) changes; /* Oldest first. There are none while it has no name. */
    VEC(struct binding) bindings;     /* In the order of their beginnings. */

    /* Private. */
    struct arena names;
    struct id_map open_bindings;
};

/* Reads up to the inode's time, which the caller pins. */
int inode_history_load(struct inode_history *h, struct choice *choice, struct fs_ref inode,
                       vv_error *err);
void inode_history_free(struct inode_history *h);

/* The binding of that name which began at that time, or NO_INDEX. */
size_t inode_history_find(const struct inode_history *h, struct fs_name name, int64_t time);

/* Whether the changes from `first` to `last` are all chosen, or all others'. */
bool inode_history_is_one_sided(const struct inode_history *h, size_t first, size_t last);
