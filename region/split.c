/* Splits a region in two. The halves share its files until compactions rewrite them. */
#include "base/arena.h"
#include "base/log.h"
#include "region/catalog/schema.h"
#include "region/catalog_table.h"
#include "region/layout.h"
#include "region/maintenance.h"
#include "region/set_state.h"

/* A young table splits early, so that its work spreads; a large one keeps its regions few. */
#define BYTES_PER_REGION_OF_TABLE (4 * VV_MIB)

/* ---- Telling from the files' indexes how a region's bytes are spread over its rows ---- */

enum {
    SAMPLES = 256,        /* About this many rows stand for the region, to bound memory. */
    SMALLEST_HALF_IN = 8, /* A more lopsided cut would soon have to be made again. */
};

/* All of a block's bytes count as being in its last row. */
static bool has_row(const struct region *r, vv_slice row) {
    return slice_compare(row, r->from_row) >= 0 && slice_before_end(row, r->end_row);
}

struct sample {
    vv_slice row;
    uint64_t bytes;
};

struct sampling {
    const struct region *region;
    vv_error *err;
    uint64_t stride;
    uint64_t pending;
    uint64_t total;
    struct arena rows;
    VEC(struct sample) samples;
};

static int sample_block(void *context, vv_slice last_row, uint32_t bytes, vv_error *err) {
    struct sampling *s = context;
    if (!has_row(s->region, last_row)) return 0;
    s->pending += bytes;
    if (s->pending < s->stride) return 0;
    uint8_t *space = arena_alloc(&s->rows, last_row.len);
    if (!space) return vv_fail_memory(err);
    const struct sample sample = {slice_copy_to(&space, last_row), s->pending};
    s->total += s->pending;
    s->pending = 0;
    return VEC_PUSH(&s->samples, sample) ? 0 : vv_fail_memory(err);
}

static int sample_run(void *context, const struct run *run) {
    struct sampling *s = context;
    return sorted_file_visit_blocks(run->file, sample_block, s, s->err);
}

static int compare_samples(const void *left, const void *right) {
    return slice_compare(((const struct sample *)left)->row, ((const struct sample *)right)->row);
}

/* The shortest prefix of `high` that sorts after `low`. A boundary outlives its row, even an erased
 * one, so it should reveal little of it. */
static vv_slice separator(vv_slice low, vv_slice high) {
    return slice_of(high.ptr, slice_shared_len(low, high) + 1);
}

static vv_slice choose_middle(const struct sampling *s) {
    vv_slice best = SLICE_EMPTY;
    uint64_t best_half = s->total / SMALLEST_HALF_IN;
    uint64_t before = 0;
    for (size_t i = 0; i < s->samples.len; before += s->samples.at[i++].bytes) {
        const uint64_t half = VV_MIN(before, s->total - before);
        if (i == 0 || half <= best_half) continue;
        if (slice_equal(s->samples.at[i - 1].row, s->samples.at[i].row)) continue;
        best = separator(s->samples.at[i - 1].row, s->samples.at[i].row);
        best_half = half;
    }
    return best;
}

/* Returns 1 and a row that cuts the region about in half, or 0 if one row holds nearly all. */
static int find_split_row(const struct region *r, struct buf *row, vv_error *err) {
    struct sampling s = {.region = r, .err = err, .stride = region_bytes(r) / SAMPLES};
    int status = region_visit_runs(r, sample_run, &s);
    if (status == 0) {
        VEC_SORT(&s.samples, compare_samples);
        buf_set(row, choose_middle(&s));
        status = row->failed ? vv_fail_memory(err) : row->len > 0;
    }
    VEC_FREE(&s.samples);
    arena_free(&s.rows);
    return status;
}

struct bytes_around_row {
    const struct region *region;
    vv_slice row;
    uint64_t before;
    uint64_t total;
};

static int add_block_bytes(void *context, vv_slice last_row, uint32_t bytes, vv_error *err) {
    (void)err;
    struct bytes_around_row *s = context;
    if (!has_row(s->region, last_row)) return 0;
    s->total += bytes;
    if (slice_compare(last_row, s->row) < 0) s->before += bytes;
    return 0;
}

/* How much of one of the region's runs lies before a row. */
static int run_bytes_before(const struct region *r, const struct run *run, vv_slice row,
                            uint64_t *bytes, vv_error *err) {
    struct bytes_around_row s = {.region = r, .row = row};
    if (sorted_file_visit_blocks(run->file, add_block_bytes, &s, err) < 0)
        return vv_error_code(err);
    const double fraction = s.total ? (double)s.before / (double)s.total : 0;
    *bytes = VV_MIN((uint64_t)(fraction * (double)run->bytes), run->bytes);
    return 0;
}

/* ---- Splitting ---- */

struct halving {
    const struct region *whole;
    struct region *halves[2];
    vv_error *err;
};

static int divide_run(void *context, const struct run *run) {
    const struct halving *h = context;
    const vv_slice row = h->halves[1]->from_row;
    const bool in_half[2] = {sorted_file_overlaps(run->file, h->whole->from_row, row),
                             sorted_file_overlaps(run->file, row, h->whole->end_row)};
    uint64_t low = in_half[0] ? run->bytes : 0;
    if (in_half[0] && in_half[1] && run_bytes_before(h->whole, run, row, &low, h->err) < 0)
        return vv_error_code(h->err);
    const uint64_t bytes[2] = {low, run->bytes - low};

    for (size_t i = 0; i < 2; i++)
        if (in_half[i] && !region_add_file(h->halves[i], run->file, bytes[i]))
            return vv_fail_memory(h->err);
    return 0;
}

static struct region *new_half(struct env *env, const struct region *whole, vv_slice from_row,
                               vv_slice end_row) {
    struct region *half =
        region_new(object_new_id(env), whole->table, whole->family_count, from_row, end_row);
    if (half) half->through = whole->through;
    return half;
}

static int cut_locked(struct varve_table *t, vv_slice row, bool is_chosen, vv_error *err) {
    struct env *const env = t->set->env;
    const size_t index = table_locate(t, row);
    const struct region *const whole = t->regions.at[index];
    const uint64_t whole_id = whole->id;
    if (whole->is_remote) return shared_refuse(t, whole, err);
    if (slice_equal(whole->from_row, row)) return 0;
    struct halving h = {
        whole,
        {new_half(env, whole, whole->from_row, row), new_half(env, whole, row, whole->end_row)},
        err};
    int status = h.halves[0] && h.halves[1] ? layout_reserve(t, err) : vv_fail_memory(err);
    if (status == 0) status = region_visit_runs(whole, divide_run, &h);
    if (status == 0) {
        h.halves[0]->has_chosen_start = whole->has_chosen_start;
        h.halves[1]->has_chosen_start = is_chosen;
        status = catalog_enter(t, &(struct catalog_entry){.regions = h.halves, .count = 2}, err);
    }
    if (status < 0) {
        region_release(h.halves[0]);
        region_release(h.halves[1]);
        return vv_wrap(err, "split table '%s'", t->schema->name);
    }
    layout_split(t, index, h.halves[0], h.halves[1]);
    object_remove(env, OBJECT_MANIFEST, whole_id);
    return 0;
}

/* The caller holds compact_mu. */
static int cut(struct varve_table *t, vv_slice row, bool is_chosen, vv_error *err) {
    if (shared_begin_change(t->set, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&t->set->layout_mu);
    const int status = cut_locked(t, row, is_chosen, err);
    pthread_mutex_unlock(&t->set->layout_mu);
    shared_end_change(t->set);
    return status;
}

int region_set_split(struct varve_table *table, vv_slice row, vv_error *err) {
    if (table->id == CATALOG_TABLE) return vv_fail(err, -EINVAL, "the catalog is one region");
    if (table_check_exists(table, err) < 0 || schema_check_key(row, "row key", err) < 0)
        return vv_error_code(err);
    pthread_mutex_lock(&table->set->compact_mu);
    const int status = cut(table, row, true, err);
    pthread_mutex_unlock(&table->set->compact_mu);
    workers_wake_compactor(&table->set->workers);
    return status;
}

uint64_t split_size_limit(const struct varve_table *t) {
    const uint64_t chosen = t->set->options.region_bytes;
    return chosen ? chosen
                  : VV_MIN(t->set->options.max_region_bytes,
                           BYTES_PER_REGION_OF_TABLE * t->regions.len);
}

static int split_if_oversized(void *context, struct varve_table *t, struct region *r) {
    (void)context;
    const uint64_t bytes = region_bytes(r);
    if (t->id == CATALOG_TABLE || r->hints.is_backing_off || bytes <= split_size_limit(t) ||
        bytes < r->hints.unsplittable_bytes + r->hints.unsplittable_bytes / 4)
        return 0;
    vv_error err;
    struct buf row = {0};
    const int found = find_split_row(r, &row, &err);
    if (found == 0) {
        r->hints.unsplittable_bytes = bytes;
    } else if (found < 0 || cut(t, buf_slice(&row), false, &err) < 0) {
        r->hints.is_backing_off = true;
        vv_log(VV_LOG_ERROR, "%s", err.msg);
    }
    buf_free(&row);
    return found != 0;
}

bool split_next_oversized(struct region_set *set) {
    pthread_mutex_lock(&set->compact_mu);
    const bool found = !set->has_stopped && set_visit_regions(set, split_if_oversized, NULL);
    pthread_mutex_unlock(&set->compact_mu);
    return found;
}
