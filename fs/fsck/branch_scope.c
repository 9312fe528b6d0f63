#include "fs/fsck/branch_scope.h"

#include "fs/fsck/name_pairs.h"

struct search {
    const struct stored_tree *branch;
    int64_t as_of;
    struct id_set *ids;
};

/* An id that no inode with history could have is for a check of everything to report. */
static int add_id(const struct search *s, uint64_t id, vv_error *err) {
    const int rc = id < ROWS_ID_END ? id_set_add(s->ids, id, err)
                                    : vv_fail(err, -EBADMSG, "a cell in the wrong table");
    return VV_MIN(rc, 0);
}

static int add_both_ends(void *context, const struct varve_cell *cell, struct period period,
                         vv_error *err) {
    const struct search *const s = context;
    if (period.from <= s->branch->forked && period.until == VARVE_FOREVER) return 0;
    struct name_cell half;
    if (name_cell_decode(cell, &half, err) < 0 || add_id(s, half.id, err) < 0)
        return vv_error_code(err);
    return add_id(s, half.name.dir, err);
}

static int add_row(void *context, const struct varve_column *changed, vv_error *err) {
    const struct search *const s = context;
    if (add_id(s, rows_id_of(changed->row), err) < 0) return vv_error_code(err);
    if (changed->family != FAMILY_ENTRY && changed->family != FAMILY_LINK) return 0;
    const struct history_query query = {.cells = {.from_row = changed->row,
                                                  .one_row = true,
                                                  .families = FAMILY_BIT(changed->family),
                                                  .as_of = s->as_of},
                                        .within = {s->branch->forked, VARVE_FOREVER},
                                        .with_purged = true};
    return history_scan(&s->branch->rows, &query, add_both_ends, context, err);
}

int branch_scope_find(const struct stored_tree *branch, int64_t as_of, struct id_set *out,
                      vv_error *err) {
    struct search s = {branch, as_of, out};
    const int rc = branch->forked < as_of ? history_list_changes(&branch->rows, 0, branch->forked,
                                                                 as_of, add_row, &s, err)
                                          : 0;
    return rc < 0 ? ignore_damage(rc) : 1;
}
