#include "fs/undo/past_contents.h"

#include "fs/history/discarded.h"
#include "table/system_tables.h"

enum {
    MARKS_PER_BATCH = 1 << 12
};

static int commit_marks(const struct past_contents *p, vv_error *err) {
    struct varve_batch *batch = NULL;
    int rc = system_tables_batch_new(p->rows->db, &batch, err);
    for (size_t i = 0; rc == 0 && i < p->queued.len;) {
        varve_batch_allow_reserve(batch);
        if (i == 0) discarded_put_store_mark(p->rows, batch);
        for (const size_t end = VV_MIN(i + MARKS_PER_BATCH, p->queued.len); i < end; i++)
            discarded_put_mark(p->rows, batch, p->queued.at[i]);
        rc = varve_batch_commit(batch, NULL, err);
    }
    varve_batch_free(batch);
    return rc;
}

/* Applying begins with a flush, so no crash leaves a marker without its mark. */
int past_contents_apply(struct past_contents *p, vv_error *err) {
    if (p->queued.len == 0) return 0;
    if (commit_marks(p, err) < 0) return vv_error_code(err);
    p->queued.len = 0;
    return discard_apply(p->discard, err);
}

int past_contents_add(struct past_contents *p, uint64_t id, vv_error *err) {
    const struct discard_options options = {.table = p->rows->table,
                                            .families = FAMILY_BIT(FAMILY_DATA)};
    const struct interval past = {tree_forked(p->rows) + 1, p->before};
    if (past.from >= past.until) return 0;
    if (!p->discard && discard_open(p->rows->db, &options, &p->discard, err) < 0)
        return vv_error_code(err);
    struct rows_key first;
    struct rows_key end;
    const struct discarded_rows row = {
        rows_id_key(&first, id), rows_id_key(&end, id + 1), {&past, 1}};
    const int is_queued = discard_add(p->discard, &row, &p->sizes, err);
    if (is_queued <= 0) return is_queued;
    if (!VEC_PUSH(&p->queued, id)) return vv_fail_memory(err);
    const bool is_due = !p->is_dry_run && discard_is_full(p->discard);
    return is_due && past_contents_apply(p, err) < 0 ? vv_error_code(err) : 1;
}

void past_contents_free(struct past_contents *p) {
    discard_close(p->discard);
    VEC_FREE(&p->queued);
}
