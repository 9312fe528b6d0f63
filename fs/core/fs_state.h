/* What the files of this folder share. docs/internals/locking.md has the lock order. */
#pragma once

#include "fs/core/branches.h"
#include "fs/core/committer.h"
#include "fs/core/directory.h"
#include "fs/core/dirty_list.h"
#include "fs/core/fault.h"
#include "fs/core/inode.h"
#include "fs/core/quotas.h"
#include "fs/core/read_ahead.h"
#include "fs/core/rows.h"

/* What all trees of a store have in common. */
struct fs_shared {
    struct fs *main_tree;
    struct id_source ids;
    struct dirty_list dirty;
    struct committer committer;
    struct read_ahead read_ahead;

    pthread_mutex_t branching_mu; /* Held while a branch is made or deleted. */
    pthread_mutex_t opening_mu;   /* Held while one is opened for the first time. */
    pthread_mutex_t branches_mu;  /* Guards the rest. */
    VEC(struct fs *) branches;    /* Those that have been opened, in order of name. */
    const char *unfinished;       /* The name of the one that is being made, or NULL. */
};

enum tree_state {
    TREE_EXISTS,
    TREE_IS_BEING_DELETED, /* That may yet fail. */
    TREE_IS_DELETED,
};

/* One tree: the main one, or a branch. */
struct fs {
    struct fs_shared *shared;
    struct inode_cache *inodes; /* These two are the same in every tree. */
    struct actors *actors;
    bool is_follower;

    struct rows rows;
    struct fs_branch_info branch; /* Its name is NULL in the main tree. */
    _Atomic uint32_t refs;        /* Of a branch. The list of open ones has one. */
    _Atomic enum tree_state state;
    size_t referenced_inodes; /* The lock of `inodes` guards it. */
    struct quotas *quotas;
    struct recent_faults faults;
    struct blocked_names blocked;
    pthread_mutex_t undo_mu; /* Held for the whole of a restore or a purge. */
    pthread_mutex_t move_mu; /* While it is held, no other thread changes a directory's parent. */
    /* Shared by each commit to the table without history, which has no instant to copy, and by
     * each use of a branch. Making a branch of this tree, or deleting it, takes it alone. */
    pthread_rwlock_t commit_lock;
    _Atomic uint64_t uses; /* How often fs_tree_end_use has been called. */
};

/* A tree that has no rows yet, or NULL if there is no memory. With a NULL `main_tree` it is that,
 * and nothing that it shares is set. */
struct fs *fs_tree_new(struct fs *main_tree);
void fs_tree_free(struct fs *tree);

/* These two hold commit_lock around a commit or an open, and count it, so that fs_branch_delete_if
 * cannot miss it. The first fails with -ESTALE in a branch that is being deleted. */
int fs_tree_begin_use(struct fs *tree);
void fs_tree_end_use(struct fs *tree);

/* Deletes the tree's orphans, if this process may write. No inode of it may be in use. */
void fs_tree_collect_orphans(struct fs *tree);

/* Ids come from the main tree's counter, so that no two trees give one to different files. */
static inline int fs_tree_take_id(struct fs *tree, uint64_t *out, vv_error *err) {
    return ids_take(&tree->shared->ids, &tree->shared->main_tree->rows, out, err);
}
