#include "fs/core/branch_rows.h"

#include <stdio.h>

#include "table/system_tables.h"

#define ALPHANUMERICS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

int branch_check_name(const char *name, vv_error *err) {
    const size_t len = strlen(name);
    if (len == 0) return vv_fail(err, -EINVAL, "a branch needs a name");
    if (len > FS_MAX_BRANCH_NAME)
        return vv_fail(err, -ENAMETOOLONG, "a branch's name has at most %d bytes",
                       FS_MAX_BRANCH_NAME);
    if (strspn(name, ALPHANUMERICS "_-.") == len && name[0] != '.' && name[0] != '-') return 0;
    return vv_fail(err, -EINVAL,
                   "bad branch name '%s': use letters, digits, '_' and, but not first, '-' and '.'",
                   name);
}

struct branch_table_name branch_table_name(const char *prefix, const char *name) {
    struct branch_table_name table;
    (void)snprintf(table.text, sizeof table.text, "%s%s", prefix, name);
    return table;
}

const char *branch_name_in(const char *prefix, const struct varve_table *table) {
    const char *const name = varve_table_schema(table)->name;
    const size_t len = strlen(prefix);
    return strncmp(name, prefix, len) == 0 ? name + len : NULL;
}

bool branch_describe(struct varve_table *table, struct fs_branch_info *out) {
    struct varve_table *parent = NULL;
    *out =
        (struct fs_branch_info){.name = branch_name_in(BRANCH_TABLE_PREFIX, table), .table = table};
    if (!out->name || !varve_table_origin(table, &parent, &out->forked)) return false;
    out->parent = branch_name_in(BRANCH_TABLE_PREFIX, parent);
    return true;
}

/* Leaves *out NULL if there is none. */
static int find_table(struct varve *db, const char *prefix, const char *name,
                      struct varve_table **out, vv_error *err) {
    const int rc = varve_table_find(db, branch_table_name(prefix, name).text, out, err);
    return rc == -ENOENT ? 0 : rc;
}

/* Returns whether the branch is still being prepared, or a crash has stopped that. */
static int is_unfinished(struct varve *db, const char *name, vv_error *err) {
    struct varve_table *table = NULL;
    const int rc = find_table(db, BRANCH_UNFINISHED_PREFIX, name, &table, err);
    return rc < 0 ? rc : table != NULL;
}

struct listing {
    struct varve *db;
    fs_branch_visitor *visit;
    void *context;
    vv_error *err;
};

static int visit_table(void *context, struct varve_table *table) {
    const struct listing *const l = context;
    struct fs_branch_info branch;
    if (!branch_describe(table, &branch)) return 0;
    const int is_hidden = is_unfinished(l->db, branch.name, l->err);
    return is_hidden ? VV_MIN(is_hidden, 0) : l->visit(l->context, &branch, l->err);
}

int branch_rows_list(struct varve *db, fs_branch_visitor *visit, void *context, vv_error *err) {
    return varve_table_list(db, VARVE_PRESENT, visit_table,
                            &(struct listing){db, visit, context, err}, err);
}

static int find_rows(const struct rows *main_tree, struct varve *db, const char *name,
                     struct rows *out, vv_error *err) {
    struct varve_table *table = NULL;
    struct varve_table *scratch = NULL;
    if (branch_check_name(name, err) == 0 &&
        (find_table(db, BRANCH_TABLE_PREFIX, name, &table, err) < 0 ||
         find_table(db, BRANCH_SCRATCH_PREFIX, name, &scratch, err) < 0))
        return vv_error_code(err);
    if (!table) return vv_fail(err, -ENOENT, "there is no branch '%s'", name);
    *out = (struct rows){main_tree->db, table, scratch, main_tree->marks, main_tree->seed};
    return 0;
}

struct varve *branch_catalog(struct varve *db) {
    return system_tables_are_remote(db) ? db : system_store(db);
}

int branch_rows_find(const struct rows *main_tree, const char *name, struct rows *out,
                     vv_error *err) {
    if (find_rows(main_tree, main_tree->db, name, out, err) < 0) return vv_error_code(err);
    const int is_hidden = is_unfinished(main_tree->db, name, err);
    return is_hidden > 0 ? vv_fail(err, -ENOENT, "there is no branch '%s' yet", name) : is_hidden;
}

int branch_rows_open(const struct rows *main_tree, const char *name, struct rows *out,
                     vv_error *err) {
    return find_rows(main_tree, branch_catalog(main_tree->db), name, out, err);
}
