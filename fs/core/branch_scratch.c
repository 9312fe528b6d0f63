#include "fs/core/branch_scratch.h"

#include "base/log.h"
#include "fs/core/fs_state.h"
#include "table/system_tables.h"

enum {
    BATCH_BYTES = 1 << 20, /* Other writers wait for the whole of a commit. */
    BYTES_PER_CELL = 64,
};

static int ensure_table(struct varve *db, const char *name, struct varve_table **out,
                        vv_error *err) {
    const struct branch_table_name table = branch_table_name(BRANCH_SCRATCH_PREFIX, name);
    const struct varve_schema schema = rows_schema(table.text, true);
    return system_tables_ensure(db, &schema, out, err);
}

int branch_scratch_ensure(struct fs *tree, vv_error *err) {
    if (tree->rows.scratch) return 0;
    struct varve_table *table = NULL;
    /* Under the lock, so that a branch that is being deleted leaves no table behind. */
    pthread_rwlock_rdlock(&tree->commit_lock);
    const int rc = tree->state == TREE_IS_DELETED
                       ? vv_fail(err, -ESTALE, "the branch has been deleted")
                       : ensure_table(tree->rows.db, tree->branch.name, &table, err);
    if (rc == 0) tree->rows.scratch = table;
    pthread_rwlock_unlock(&tree->commit_lock);
    return rc;
}

/* The main tree's table may have any number of purge marks, which this does not read. */
static int has_entries(struct varve_table *table, vv_error *err) {
    const struct varve_query entries = {.families = FAMILY_BIT(FAMILY_ENTRY)};
    struct varve_scan *scan = NULL;
    int rc = varve_scan_open(table, &entries, &scan, err);
    if (rc == 0) rc = varve_scan_next(scan, &(struct varve_cell){0}, err);
    varve_scan_close(scan);
    return rc;
}

static bool is_purge_mark(const struct varve_column *column) {
    return column->family == FAMILY_META &&
           slice_equal(column->qualifier, slice_of_string(ROWS_PURGED));
}

static int copy_cells(struct varve_table *from, struct varve_table *to, struct varve_batch *batch,
                      vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    size_t bytes = 0;
    int rc = varve_scan_open(from, &(struct varve_query){0}, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        if (is_purge_mark(&cell.column)) continue;
        rows_put_copy(batch, to, &cell.column, &cell);
        bytes += BYTES_PER_CELL + cell.column.row.len + cell.column.qualifier.len + cell.value.len;
        if (bytes < BATCH_BYTES) continue;
        bytes = 0;
        rc = varve_batch_commit(batch, NULL, err);
    }
    if (rc == 0) rc = varve_batch_commit(batch, NULL, err);
    varve_scan_close(scan);
    return rc;
}

int branch_scratch_copy(const struct rows *parent, const char *name, vv_error *err) {
    int rc = parent->scratch ? has_entries(parent->scratch, err) : 0;
    if (rc <= 0) return rc;
    struct varve_table *copy = NULL;
    struct varve_batch *batch = NULL;
    rc = ensure_table(parent->db, name, &copy, err);
    if (rc == 0) rc = system_tables_batch_new(parent->db, &batch, err);
    if (rc == 0) rc = copy_cells(parent->scratch, copy, batch, err);
    varve_batch_free(batch);
    if (rc == 0) rc = varve_sync(parent->db, err);
    return rc < 0 ? vv_wrap(err, "copy the directories without history") : 0;
}

int branch_scratch_list_changed(const struct rows *branch, branch_scratch_visitor *visit,
                                void *context, vv_error *err) {
    struct varve_table *parent = NULL;
    int64_t forked = 0;
    if (!branch->scratch || !varve_table_origin(branch->table, &parent, &forked)) return 0;
    const struct varve_query attrs = {.families = FAMILY_BIT(FAMILY_META)};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(branch->scratch, &attrs, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        rc = cell.committed > forked ? visit(context, rows_id_of(cell.column.row), err) : 0;
    varve_scan_close(scan);
    return rc;
}

static int stop_at_first(void *context, uint64_t id, vv_error *err) {
    (void)context, (void)id, (void)err;
    return 1;
}

int branch_scratch_has_changed(const struct rows *branch, vv_error *err) {
    return branch_scratch_list_changed(branch, stop_at_first, NULL, err);
}

int branch_scratch_delete(struct varve *db, const char *name, vv_error *err) {
    struct varve_table *table = NULL;
    const int rc = varve_table_find(
        branch_catalog(db), branch_table_name(BRANCH_SCRATCH_PREFIX, name).text, &table, err);
    if (rc < 0) return rc == -ENOENT ? 0 : rc;
    return system_tables_destroy(table, err);
}

struct collection {
    struct varve *db;
    vv_error err;
};

static int collect(void *context, struct varve_table *table) {
    struct collection *const c = context;
    const char *const name = branch_name_in(BRANCH_SCRATCH_PREFIX, table);
    if (!name) return 0;
    struct varve_table *branch = NULL;
    const int rc = varve_table_find(
        branch_catalog(c->db), branch_table_name(BRANCH_TABLE_PREFIX, name).text, &branch, &c->err);
    return rc == -ENOENT ? branch_scratch_delete(c->db, name, &c->err) : rc;
}

void branch_scratch_collect(struct varve *db) {
    struct collection c = {.db = db};
    if (varve_table_list(branch_catalog(db), VARVE_PRESENT, collect, &c, &c.err) < 0)
        vv_log(VV_LOG_WARNING, "a deleted branch keeps some space until the next mount: %s",
               c.err.msg);
}
