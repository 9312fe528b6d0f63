#include "region/cell/lifespans.h"

void lifespans_init(struct lifespans *l, const struct gc_rules *gc_rules,
                    enum lifespan_input input) {
    *l = (struct lifespans){.gc_rules = gc_rules, .input = input};
}

void lifespans_free(struct lifespans *l) {
    buf_free(&l->key);
    range_deletes_free(&l->ranges);
    VEC_FREE(&l->column_deletes);
    VEC_FREE(&l->version_deletes);
    version_counter_free(&l->versions);
}

static int enter_row(struct lifespans *l, vv_slice row, vv_error *err) {
    if (l->in_row && slice_equal(slice_of(l->key.ptr, l->row_len), row)) return 0;
    buf_set(&l->key, row);
    l->row_len = row.len;
    l->in_row = true;
    l->has_dead_tombstone = false;
    l->in_column = false;
    range_deletes_clear(&l->ranges);
    return buf_check(&l->key, err);
}

/* Returns 1 if it is a new one. */
static int enter_column(struct lifespans *l, vv_slice qualifier, vv_error *err) {
    if (l->in_column && slice_equal(slice_from(buf_slice(&l->key), l->row_len), qualifier))
        return 0;
    l->key.len = l->row_len;
    buf_put(&l->key, qualifier);
    l->in_column = true;
    l->column_deletes.len = l->version_deletes.len = l->version_deletes_passed = 0;
    l->has_put = false;
    version_counter_clear(&l->versions);
    if (buf_check(&l->key, err) < 0 || range_deletes_move_to(&l->ranges, qualifier, err) < 0)
        return vv_error_code(err);
    return 1;
}

int64_t lifespans_column_deleted(const struct lifespans *l, int64_t born) {
    const int64_t by_range = delete_times_first_after(&l->ranges.times, born);
    const int64_t by_name = delete_times_first_after(&l->column_deletes, born);
    return VV_MIN(by_range, by_name);
}

/* Puts and version tombstones share one order, so the last tombstone before the put is the one. */
static int64_t version_deleted(struct lifespans *l, const struct cell *put) {
    const struct version_delete *const deletes = l->version_deletes.at;
    size_t passed = l->version_deletes_passed;
    while (passed < l->version_deletes.len &&
           (deletes[passed].version > put->version ||
            (deletes[passed].version == put->version && deletes[passed].born > put->born)))
        passed++;
    l->version_deletes_passed = passed;
    const bool hit = passed > 0 && deletes[passed - 1].version == put->version;
    return hit ? deletes[passed - 1].born : CELL_ALIVE;
}

static int apply_version_limit(struct lifespans *l, struct span *span, vv_error *err) {
    if (span->born >= l->gc_rules->limited_until) return 0;
    int64_t end = CELL_ALIVE; /* When `rules` ceased to hold. */
    for (const struct gc_rules *rules = l->gc_rules; rules && end > span->born;
         end = rules->since, rules = rules->earlier) {
        const struct span part = {VV_MAX(span->born, rules->since), VV_MIN(span->died, end)};
        if (version_counter_find_limit(&l->versions, rules->versions, part, &span->died, err) < 0)
            return vv_error_code(err);
    }
    return version_counter_add(&l->versions, *span, err);
}

/* A cell from before the latest GC rules may have pushed out older cells under the earlier ones.
 * Without those cells, nothing tells whether it is safe to drop, short of a truncation. */
static bool predates_gc_rules(const struct lifespans *l, const struct cell *cell) {
    return l->input == LIFESPANS_NEWER_PART && cell->born < l->gc_rules->since;
}

static int end_put(struct lifespans *l, const struct cell *put, int64_t *died, vv_error *err) {
    /* A version tombstone may delete this put. If it were dropped, the older version that it had
     * pushed out would come back. */
    if (l->input == LIFESPANS_NEWER_PART && l->version_deletes.len > 0) return 0;
    if (predates_gc_rules(l, put)) return 0;

    const int64_t deleted = version_deleted(l, put);
    const int64_t expired = gc_rules_expiry(l->gc_rules, put->born);
    struct span span = {put->born, VV_MIN(*died, VV_MIN(deleted, expired))};
    if (l->has_put && l->last_put.version == put->version)
        span.died = VV_MIN(span.died, l->last_put.born);
    l->has_put = true;
    l->last_put = (struct version_delete){put->version, put->born};
    if (apply_version_limit(l, &span, err) < 0) return vv_error_code(err);
    *died = span.died;
    return 0;
}

static int end_in_column(struct lifespans *l, const struct cell *cell, int64_t *died,
                         vv_error *err) {
    const int64_t deleted = lifespans_column_deleted(l, cell->born);
    /* A cell from a history file brings its own death, since the tombstone or put that ended it may
     * be gone. */
    *died = VV_MIN(deleted, cell->died);
    if (cell_is_put(cell)) return end_put(l, cell, died, err);
    const struct version_delete version_delete = {cell->version, cell->born};
    const bool noted = cell->kind == CELL_DELETE_COLUMN
                           ? VEC_PUSH(&l->column_deletes, cell->born)
                           : VEC_PUSH(&l->version_deletes, version_delete);
    return noted ? 0 : vv_fail_memory(err);
}

static void end_tombstone(struct lifespans *l, const struct cell *tombstone, int64_t *died) {
    /* One from a history file cannot take over from an older one. What took over from it in turn
     * may be gone, since a clone keeps the oldest. */
    l->has_dead_tombstone |= tombstone->died != CELL_ALIVE;
    if (l->input == LIFESPANS_WHOLE)
        *died = tombstone->born;
    else if (l->has_dead_tombstone)
        *died = tombstone->died;
}

int lifespans_next(struct lifespans *l, const struct cell *cell, int64_t *died, vv_error *err) {
    /* Whether a put was ever visible depends on older cells that expire meanwhile. */
    if (l->input == LIFESPANS_NEWER_PART && l->gc_rules->ttl_ns != 0) {
        *died = gc_rules_truncation(l->gc_rules, cell->born);
        return 0;
    }
    if (enter_row(l, cell->row, err) < 0) return vv_error_code(err);
    int is_new_column = 0;
    if (cell->kind == CELL_DELETE_RANGE) {
        if (range_deletes_add(&l->ranges, cell, died, err) < 0) return vv_error_code(err);
    } else {
        is_new_column = enter_column(l, cell->qualifier, err);
        if (is_new_column < 0 || end_in_column(l, cell, died, err) < 0) return vv_error_code(err);
    }
    if (!cell_is_put(cell)) end_tombstone(l, cell, died);
    if (predates_gc_rules(l, cell)) *died = gc_rules_truncation(l->gc_rules, cell->born);
    return is_new_column;
}
