#include "table/inherited_erasure.h"

#include <stdlib.h>

#include "base/buf.h"
#include "base/macros.h"
#include "table/cell_owner.h"

struct places {
    const struct varve_erasure *given;
    size_t count;
    struct varve_erasure *sorted; /* NULL until it is needed. */
};

static int compare_places(const void *left, const void *right) {
    const struct varve_erasure *const a = left;
    const struct varve_erasure *const b = right;
    int order = VV_ORDER((uintptr_t)a->table, (uintptr_t)b->table);
    if (order == 0) order = slice_compare(a->column.row, b->column.row);
    if (order == 0) order = VV_ORDER(a->whole_row, b->whole_row);
    if (order != 0 || a->whole_row) return order;
    order = VV_ORDER(a->column.family, b->column.family);
    return order ? order : slice_compare(a->column.qualifier, b->column.qualifier);
}

/* Returns whether the places take in that column of the table. */
static int covers(struct places *p, struct varve_table *table, struct varve_column column,
                  vv_error *err) {
    if (!p->sorted) {
        p->sorted = reallocarray(NULL, p->count, sizeof *p->sorted);
        if (!p->sorted) return vv_fail_memory(err);
        memcpy(p->sorted, p->given, p->count * sizeof *p->sorted);
        qsort(p->sorted, p->count, sizeof *p->sorted, compare_places);
    }
    const struct varve_erasure row = {table, column, true};
    const struct varve_erasure one = {table, column, false};
    return bsearch(&row, p->sorted, p->count, sizeof row, compare_places) ||
           bsearch(&one, p->sorted, p->count, sizeof one, compare_places);
}

static int check_cell(struct places *p, struct varve_table *clone, const struct varve_cell *cell,
                      vv_error *err) {
    struct varve_table *const owner = cell_owner(clone, cell->committed);
    const int is_covered = covers(p, owner, cell->column, err);
    if (is_covered != 0) return VV_MIN(is_covered, 0);
    return vv_fail(err, -EPERM,
                   "cannot erase what table '%s' has inherited; erase it from table '%s' first",
                   varve_table_schema(clone)->name, varve_table_schema(owner)->name);
}

static int check_place(struct places *p, const struct varve_erasure *place, int64_t forked,
                       vv_error *err) {
    const struct varve_query query = {.kind = VARVE_SCAN_HISTORY,
                                      .as_of = forked,
                                      .from_row = place->column.row,
                                      .one_row = true,
                                      .columns = &place->column,
                                      .column_count = !place->whole_row,
                                      .lengths_only = true};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = varve_scan_open(place->table, &query, &scan, err);
    if (status == -ERANGE) return 0; /* It was dropped, and no time of its life is left. */
    while (status == 0 && (status = varve_scan_next(scan, &cell, err)) > 0)
        status = check_cell(p, place->table, &cell, err);
    varve_scan_close(scan);
    return status;
}

int inherited_erasure_check(const struct varve_erasure *places, size_t count, vv_error *err) {
    struct places p = {places, count, NULL};
    int status = 0;
    int64_t forked = 0;
    bool is_clone = false;
    for (size_t i = 0; status == 0 && i < count; i++) {
        if (i == 0 || places[i].table != places[i - 1].table)
            is_clone = varve_table_origin(places[i].table, NULL, &forked);
        if (is_clone) status = check_place(&p, &places[i], forked, err);
    }
    free(p.sorted);
    return status;
}
