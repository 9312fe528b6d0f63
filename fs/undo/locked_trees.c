#include "fs/undo/locked_trees.h"

#include "fs/core/branches.h"
#include "fs/core/undo_ops.h"

int trees_lock(struct fs *any, struct locked_trees *out, vv_error *err) {
    *out = (struct locked_trees){.main_tree = fs_main_tree(any)};
    fs_branches_lock(any);
    if (trees_list(fs_rows(out->main_tree), &out->list, err) < 0) return vv_error_code(err);
    if (!VEC_RESERVE(&out->open, out->list.len)) return vv_fail_memory(err);
    for (struct stored_tree *tree = out->list.at; tree < out->list.at + out->list.len; tree++) {
        struct fs *fs = NULL;
        if (fs_branch_open(any, tree->name, &fs, err) < 0) return vv_error_code(err);
        undo_ops_begin(fs);
        out->open.at[out->open.len++] = fs;
        tree->rows.scratch = fs_rows(fs)->scratch;
    }
    return 0;
}

void trees_unlock(struct locked_trees *trees) {
    while (trees->open.len > 0) {
        struct fs *const fs = trees->open.at[--trees->open.len];
        undo_ops_end(fs);
        fs_branch_release(fs);
    }
    fs_branches_unlock(trees->main_tree);
    VEC_FREE(&trees->open);
    VEC_FREE(&trees->list);
}
