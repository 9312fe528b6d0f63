/* Works out, without changing anything, how many bytes a policy would free and how many each
 * snapshot alone keeps. */
#include "region/catalog/table_handle.h"
#include "region/retention/reclaim.h"
#include "region/retention/thinning.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "table/holders.h"
#include "table/size_limit.h"
#include "table/snapshots.h"

/* A holder is the number of a snapshot, or else this one, for what a discard would take. */
enum {
    HELD_BY_DISCARDED = HELD_BY_SEVERAL - 1
};

struct holdings {
    struct varve *db;
    time_list snapshots;
    struct rules *rules;                   /* What the policies and the clones would keep. */
    const struct planned_discard *discard; /* May be NULL. */
    uint64_t *bytes;                       /* By holder. */
};

static blob_mark holder_by_rules(const struct holdings *h, const struct stored_put *put) {
    if (reclaim_is_needed(h->rules, put)) return HELD_BY_SEVERAL;
    const size_t first = time_list_seek(&h->snapshots, put->cell->committed);
    const size_t end = time_list_seek(&h->snapshots, put->cell->ended);
    if (end <= first || put->is_destroyed || put->table->schema->no_history) return HELD_BY_NONE;
    return end - first == 1 && end < HELD_BY_DISCARDED ? (blob_mark)end : HELD_BY_SEVERAL;
}

static bool is_taken(const struct holdings *h, const struct stored_put *put) {
    const struct planned_discard *const d = h->discard;
    const struct varve_cell *const cell = put->cell;
    return d && put->table->id == d->table && d->list->families >> cell->column.family & 1 &&
           discards_take(d->list, &rules_for(h->rules, retention_rule_id(put->table))->readable,
                         cell->column.row, (struct interval){cell->committed, cell->ended});
}

static blob_mark holder_of(void *context, const struct stored_put *put) {
    const struct holdings *const h = context;
    const blob_mark holder = holder_by_rules(h, put);
    return holder != HELD_BY_NONE && is_taken(h, put) ? HELD_BY_DISCARDED : holder;
}

static int measure(struct holdings *h, const struct varve_retention *policy,
                   struct time_window evicted, vv_error *err) {
    const struct thinning thinning = {policy, evicted, .named = &(time_list){0}};
    if (snapshots_get_times(h->db, &h->snapshots, err) < 0 ||
        thinning_plan(h->db->regions, &thinning, &h->rules, err) < 0)
        return vv_error_code(err);
    return holders_measure(h->db, holder_of, h, &h->bytes, err);
}

static void holdings_free(struct holdings *h) {
    VEC_FREE(&h->snapshots);
    rules_release(h->rules);
    free(h->bytes);
}

int holdings_estimate(struct varve *db, const struct varve_retention *policy,
                      struct time_window evicted, uint64_t *bytes, vv_error *err) {
    struct holdings h = {.db = db};
    const int status = measure(&h, policy, evicted, err);
    if (status == 0) *bytes = h.bytes[HELD_BY_NONE];
    holdings_free(&h);
    return status;
}

int holdings_estimate_discard(struct varve *db, const struct varve_retention *policy,
                              const struct planned_discard *discard, uint64_t *bytes,
                              vv_error *err) {
    struct holdings h = {.db = db, .discard = discard};
    const int status = measure(&h, policy, (struct time_window){0}, err);
    if (status == 0) *bytes = h.bytes[HELD_BY_DISCARDED];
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
    return l->visit(l->context, name, time, is_measured ? l->holdings->bytes[i + 1] : 0);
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
