/* Branches, as rigs that share the store of the main one. */
#pragma once

#include "fs/core/branches.h"
#include "fs/undo/new_branch.h"
#include "tests/fs/undo/undo_rig.h"

/* NULL gives the main tree. It is good until the branch is deleted or the store is closed. */
static inline struct fs_rig rig_tree(const struct fs_rig *t, const char *name) {
    struct fs_rig tree = *t;
    assert_ok(fs_branch_open(t->fs, name, &tree.fs, &test_error));
    fs_branch_release(tree.fs);
    return tree;
}

static inline struct fs_rig rig_fork(const struct fs_rig *parent, const char *name, int64_t time) {
    assert_ok(new_branch(parent->fs, name, time, &test_error));
    return rig_tree(parent, name);
}

static inline bool rig_has_branch(const struct fs_rig *t, const char *name) {
    struct fs *branch = NULL;
    const int rc = fs_branch_open(t->fs, name, &branch, &test_error);
    fs_branch_release(branch);
    return rc != -ENOENT && assert_ok(rc) == 0;
}

#define IN_BRANCH(name, path) ".varve/branches/" name "/" path
