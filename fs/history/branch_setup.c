#include "fs/history/branch_setup.h"

#include "fs/history/trees.h"
#include "table/cell_owner.h"

/* The cell is in the header's row. Its commit is the end. It holds no time, which a rewind of the
 * clock would not move. */
#define QUALIFIER "setup"

void branch_setup_put_end(const struct rows *rows, struct varve_batch *batch) {
    struct rows_key row;
    const struct varve_column column = {rows_id_key(&row, 0), FAMILY_META,
                                        slice_of_string(QUALIFIER)};
    varve_put(batch, rows->table, &column, VARVE_AUTO_VERSION, SLICE_EMPTY);
}

static int add_setup(const struct rows *rows, const struct varve_cell *cell, period_list *out,
                     vv_error *err) {
    struct period setup = {.until = cell->committed};
    if (!varve_table_origin(cell_owner(rows->table, cell->committed), NULL, &setup.from))
        return vv_fail(err, -EBADMSG, "the main tree has a " QUALIFIER);
    return VEC_PUSH(out, setup) ? 0 : vv_fail_memory(err);
}

static int compare_starts(const void *left, const void *right) {
    return VV_ORDER(((const struct period *)left)->from, ((const struct period *)right)->from);
}

int branch_setup_list(const struct rows *rows, period_list *out, vv_error *err) {
    if (!tree_forked(rows)) return 0;
    struct rows_key row;
    struct varve_query query = rows_inode_query(&row, fs_live(0), FAMILY_BIT(FAMILY_META));
    query.kind = VARVE_SCAN_HISTORY;
    query.from_qualifier = slice_of_string(QUALIFIER);
    query.to_qualifier = slice_of(QUALIFIER, sizeof QUALIFIER); /* The next possible. */
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(rows->table, &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        rc = add_setup(rows, &cell, out, err);
    varve_scan_close(scan);
    VEC_SORT(out, compare_starts);
    return rc;
}

int branch_setup_end(const struct rows *rows, int64_t *out, vv_error *err) {
    period_list setups = {0};
    const int rc = branch_setup_list(rows, &setups, err);
    *out = VV_MAX(tree_forked(rows), setups.len ? setups.at[setups.len - 1].until : 0);
    VEC_FREE(&setups);
    return rc;
}
