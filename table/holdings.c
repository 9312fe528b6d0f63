/* Works out, without changing anything, how many bytes a policy would free and how many each
 * snapshot alone keeps. */
#include "region/catalog/table_handle.h"
#include "region/retention/reclaim.h"
#include "region/retention/thinning.h"
#include "table/db.h"
#include "table/size_limit.h"
#include "table/snapshots.h"

/* A holder says who needs a cell or a blob: nobody, only the snapshot of this number, only what a
 * discard would take, or several. */
enum {
    HELD_BY_NONE = 0,
    HELD_BY_DISCARDED = UINT16_MAX - 1,
    HELD_BY_SEVERAL = UINT16_MAX,
};

struct holdings {
    struct varve *db;
    time_list snapshots;
    struct rules *rules;                   /* What the policies alone would keep. */
    const struct planned_discard *discard; /* May be NULL. */
    const struct mark_bitmap *marks;
    double *cell_bytes; /* Both by holder. */
    uint64_t *blob_bytes;
};

static blob_mark holder_by_rules(const struct holdings *h, const struct stored_put *put) {
    if (reclaim_is_needed(h->rules, put)) return HELD_BY_SEVERAL;
    const size_t first = time_list_seek(&h->snapshots, put->cell->committed);
    const size_t end = time_list_seek(&h->snapshots, put->cell->ended);
    if (end <= first || put->table->schema->no_history) return HELD_BY_NONE;
    return end - first == 1 && end < HELD_BY_DISCARDED ? (blob_mark)end : HELD_BY_SEVERAL;
}

static bool is_taken(const struct holdings *h, const struct stored_put *put) {
    const struct planned_discard *const d = h->discard;
    const struct varve_cell *const cell = put->cell;
    return d && put->table->id == d->table && d->list->families >> cell->column.family & 1 &&
           discards_take(d->list, &rules_for(h->rules, d->table)->readable, cell->column.row,
                         (struct interval){cell->committed, cell->ended});
}

static blob_mark holder_of(const struct holdings *h, const struct stored_put *put) {
    const blob_mark holder = holder_by_rules(h, put);
    return holder != HELD_BY_NONE && is_taken(h, put) ? HELD_BY_DISCARDED : holder;
}

static int count_cell(void *context, const struct stored_put *put, vv_error *err) {
    (void)err;
    const struct holdings *h = context;
    h->cell_bytes[holder_of(h, put)] += put->bytes;
    return 0;
}

static int mark_blob(void *context, const struct stored_put *put, vv_error *err) {
    (void)err;
    const struct holdings *h = context;
    blob_mark *const mark =
        put->cell->is_blob ? mark_bitmap_find(h->marks, &put->cell->blob) : NULL;
    const blob_mark holder = mark ? holder_of(h, put) : HELD_BY_NONE;
    if (holder != HELD_BY_NONE)
        *mark = *mark == HELD_BY_NONE || *mark == holder ? holder : HELD_BY_SEVERAL;
    return 0;
}

static int count_blobs(void *context, struct mark_bitmap *c, vv_error *err) {
    struct holdings *h = context;
    h->marks = c;
    int status = reclaim_visit_puts(h->db->regions, mark_blob, h, err);
    for (size_t i = 0; status == 0 && i < c->packs.len; i++) {
        status = mark_bitmap_sum_sizes(h->db->packs, &c->packs.at[i], h->blob_bytes,
                                       HELD_BY_SEVERAL, err);
        if (status == -EBADMSG) status = 0; /* Collected meanwhile. */
    }
    return status;
}

static int measure(struct holdings *h, const struct varve_policy *policy,
                   struct time_window evicted, vv_error *err) {
    const struct thinning thinning = {policy, evicted, &(time_list){0}};
    h->cell_bytes = calloc(HELD_BY_SEVERAL + 1, sizeof *h->cell_bytes);
    h->blob_bytes = calloc(HELD_BY_SEVERAL + 1, sizeof *h->blob_bytes);
    if (!h->cell_bytes || !h->blob_bytes) return vv_fail_memory(err);
    if (snapshots_get_times(h->db, &h->snapshots, err) < 0 ||
        thinning_plan(h->db->regions, &thinning, &h->rules, err) < 0 ||
        reclaim_visit_puts(h->db->regions, count_cell, h, err) < 0)
        return vv_error_code(err);
    return mark_bitmap_build(h->db->packs, count_blobs, h, err);
}

static uint64_t held_by(const struct holdings *h, size_t holder) {
    return holder < HELD_BY_SEVERAL ? (uint64_t)h->cell_bytes[holder] + h->blob_bytes[holder] : 0;
}

static void holdings_free(struct holdings *h) {
    VEC_FREE(&h->snapshots);
    rules_release(h->rules);
    free(h->cell_bytes);
    free(h->blob_bytes);
}

int holdings_estimate(struct varve *db, const struct varve_policy *policy,
                      struct time_window evicted, uint64_t *bytes, vv_error *err) {
    struct holdings h = {.db = db};
    const int status = measure(&h, policy, evicted, err);
    if (status == 0) *bytes = held_by(&h, HELD_BY_NONE);
    holdings_free(&h);
    return status;
}

int holdings_estimate_discard(struct varve *db, const struct varve_policy *policy,
                              const struct planned_discard *discard, uint64_t *bytes,
                              vv_error *err) {
    struct holdings h = {.db = db, .discard = discard};
    const int status = measure(&h, policy, (struct time_window){0}, err);
    if (status == 0) *bytes = held_by(&h, HELD_BY_DISCARDED);
    holdings_free(&h);
    return status;
}

struct listing {
    const struct holdings *holdings;
    varve_holding_visitor *visit;
    void *context;
};

static int add_bytes(void *context, const char *name, int64_t time) {
    const struct listing *l = context;
    const time_list *const times = &l->holdings->snapshots;
    const size_t i = time_list_seek(times, time);
    const bool is_measured = i + 1 < HELD_BY_DISCARDED && i < times->len && times->at[i] == time;
    return l->visit(l->context, name, time, is_measured ? held_by(l->holdings, i + 1) : 0);
}

int embedded_snapshot_holdings(struct varve *db, varve_holding_visitor *visit, void *context,
                               vv_error *err) {
    const int has_any = snapshots_exist(db, err);
    if (has_any <= 0) return has_any;
    struct holdings h = {.db = db};
    int status = measure(&h, NULL, (struct time_window){0}, err);
    if (status == 0)
        status = varve_snapshot_list(db, add_bytes, &(struct listing){&h, visit, context}, err);
    holdings_free(&h);
    return status;
}
