#include "fs/history/trees.h"

#include "base/env/mount_table.h"
#include "fs/core/branch_rows.h"

static int add_branch(void *context, const struct fs_branch_info *branch, vv_error *err) {
    tree_list *const trees = context;
    struct stored_tree tree = {.name = branch->name, .forked = branch->forked};
    const int rc = branch_rows_open(&trees->at[0].rows, branch->name, &tree.rows, err);
    /* It has been deleted since it was listed, and perhaps made again. */
    if (rc == -ENOENT || (rc >= 0 && tree.rows.table != branch->table)) return 0;
    if (rc < 0) return rc;
    for (struct varve_table *t = branch->table; varve_table_origin(t, &t, &(int64_t){0});)
        tree.depth++;
    return VEC_PUSH(trees, tree) ? 0 : vv_fail_memory(err);
}

static int compare_trees(const void *left, const void *right) {
    const struct stored_tree *const a = left;
    const struct stored_tree *const b = right;
    return a->depth != b->depth ? VV_ORDER(a->depth, b->depth) : strcmp(a->name, b->name);
}

static void find_parents(tree_list *trees) {
    for (struct stored_tree *tree = trees->at + 1; tree < trees->at + trees->len; tree++) {
        struct fs_branch_info branch;
        if (!branch_describe(tree->rows.table, &branch) || !branch.parent) continue;
        const struct stored_tree key = {.name = branch.parent, .depth = tree->depth - 1};
        const struct stored_tree *const parent =
            bsearch(&key, trees->at, trees->len, sizeof key, compare_trees);
        if (parent) tree->parent = (size_t)(parent - trees->at);
    }
}

int trees_list(const struct rows *any, tree_list *out, vv_error *err) {
    struct stored_tree main_tree = {.rows = *any};
    if (tree_forked(any) && rows_find(any->db, &main_tree.rows, err) < 0) return vv_error_code(err);
    if (!VEC_PUSH(out, main_tree)) return vv_fail_memory(err);
    if (branch_rows_list(branch_catalog(any->db), add_branch, out, err) < 0)
        return vv_error_code(err);
    VEC_SORT(out, compare_trees);
    find_parents(out);
    return 0;
}

bool tree_is_deleted(const struct stored_tree *tree) {
    struct rows now;
    vv_error ignored;
    const int rc = tree->name ? branch_rows_open(&tree->rows, tree->name, &now, &ignored) : 0;
    return rc == -ENOENT || (tree->name && rc >= 0 && now.table != tree->rows.table);
}

int64_t tree_forked(const struct rows *rows) {
    struct varve_table *parent = NULL;
    int64_t forked = 0;
    return varve_table_origin(rows->table, &parent, &forked) ? forked : 0;
}

int tree_get_mount_path(const struct stored_tree *tree, const char *path, struct buf *out,
                        vv_error *err) {
    buf_clear(out);
    if (tree->name) {
        buf_put(out, slice_of_string(MOUNT_BRANCHES_DIR "/"));
        buf_put(out, slice_of_string(tree->name));
        if (*path) buf_put_u8(out, '/');
    }
    buf_put(out, slice_of(path, strlen(path) + 1));
    return buf_check(out, err);
}
