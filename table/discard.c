#include "table/discard.h"

#include <stdlib.h>

#include "base/cancel.h"
#include "region/catalog/table_handle.h"
#include "region/commit.h"
#include "region/inherited_times.h"
#include "region/retention/discard.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "table/fsck.h"
#include "table/guarded_calls.h"
#include "table/snapshots.h"
#include "table/system_tables.h"

enum {
    MAX_QUEUE_BYTES = 32 << 20,
    WORTH_REWRITING_IN = 8,     /* It has to free one part in this many of what it rewrites, */
    FIXED_COST_BYTES = 1 << 20, /* and a flush and some syncs count as this much. */
};

struct discard {
    struct varve *db;
    struct discard_options options;
    struct varve_table *stored; /* The table in the embedded store, also in a cluster. */
    struct rules *rules;
    struct discards list;
    size_t queue_bytes;
    uint64_t queue_gain;
};

/* The pins are read before the snapshots, since whoever makes a snapshot pins its time until the
 * snapshot's row is there. The same goes for a clone and its fork time. */
static int find_protected(struct discard *d, vv_error *err) {
    rules_release(d->rules);
    d->rules = system_hold_rules(d->db);
    d->list.spared.len = 0;
    if (!d->options.is_exact && (system_list_remote_pins(d->db, &d->list.spared, err) < 0 ||
                                 discard_note_protected(d->stored, &d->list, err) < 0 ||
                                 snapshots_get_times(d->db, &d->list.spared, err) < 0))
        return vv_error_code(err);
    return inherited_times_add(d->stored, &d->list.spared, err);
}

int discard_open(struct varve *db, const struct discard_options *options, struct discard **out,
                 vv_error *err) {
    const struct varve_schema *const schema = varve_table_schema(options->table);
    VV_ASSERT(!schema->no_history);
    struct discard *const d = calloc(1, sizeof *d);
    if (!d) return vv_fail_memory(err);
    *d = (struct discard){.db = db,
                          .options = *options,
                          .list = {.families = options->families,
                                   .drops_cells = options->drops_cells,
                                   .locked_from = VARVE_FOREVER}};
    if (varve_table_find(system_store(db), schema->name, &d->stored, err) < 0 ||
        find_protected(d, err) < 0) {
        discard_close(d);
        return vv_error_code(err);
    }
    d->list.keeps_tombstones = d->stored->parent != NULL;
    *out = d;
    return 0;
}

void discard_close(struct discard *d) {
    if (!d) return;
    rules_release(d->rules);
    discards_free(&d->list);
    free(d);
}

/* ---- Queueing ---- */

struct survey {
    struct discard_sizes sizes;
    uint64_t gain;        /* The values and keys that would go. */
    struct interval hull; /* Of the cells to take, and of the markers that they may join. */
    bool has_inherited;   /* A clone's own cells of these rows lie over some of an ancestor's. */
};

static void survey_cell(const struct discard *d, struct intervals lost,
                        const struct varve_cell *cell, struct survey *s) {
    const struct interval life = {cell->committed, cell->ended};
    if (life.from <= d->stored->fork.time) {
        s->has_inherited |= life.until > d->stored->fork.time;
        return;
    }
    const struct rule *const rule = rules_for(d->rules, retention_rule_id(d->stored));
    if (!intervals_cover(lost, &rule->readable, life)) return;
    const uint64_t size = cell->is_blob ? cell->blob.size : cell->value.len;
    if (discards_spare(&d->list, life)) {
        s->sizes.spared += size;
        return;
    }
    s->sizes.taken += size;
    if (d->list.drops_cells || !is_discarded(cell))
        s->gain += size + cell_raw_size(cell->column.row, cell->column.qualifier, SLICE_EMPTY);
    s->hull = (struct interval){VV_MIN(s->hull.from, life.from), VV_MAX(s->hull.until, life.until)};
}

static int survey_rows(const struct discard *d, const struct discarded_rows *rows, struct survey *s,
                       vv_error *err) {
    const struct varve_query query = {.kind = VARVE_SCAN_HISTORY,
                                      .from_row = rows->first,
                                      .to_row = rows->end,
                                      .families = d->list.families,
                                      .lengths_only = true};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = varve_scan_open(d->options.table, &query, &scan, err);
    while (status == 0 && (status = varve_scan_next(scan, &cell, err)) > 0) {
        survey_cell(d, rows->lost, &cell, s);
        status = cancel_check(err);
    }
    varve_scan_close(scan);
    return status;
}

static struct intervals intervals_within(struct intervals list, struct interval hull) {
    for (; list.len > 1 && list.at[0].until <= hull.from; list.len--) list.at++;
    while (list.len > 1 && list.at[list.len - 1].from >= hull.until) list.len--;
    return list;
}

int discard_add(struct discard *d, const struct discarded_rows *rows, struct discard_sizes *sizes,
                vv_error *err) {
    struct survey s = {.hull = {VARVE_FOREVER, 0}};
    if (rows->lost.len == 0) return 0;
    if (survey_rows(d, rows, &s, err) < 0) return vv_error_code(err);
    if (s.has_inherited && d->list.drops_cells) return 0; /* The ancestor's would show through. */
    if (sizes) {
        sizes->taken += s.sizes.taken;
        sizes->spared += s.sizes.spared;
    }
    if (s.gain == 0) return 0;
    d->queue_gain += s.gain;
    const struct discarded_rows queued = {rows->first, rows->end,
                                          intervals_within(rows->lost, s.hull)};
    d->queue_bytes +=
        sizeof queued + queued.first.len + queued.end.len + queued.lost.len * sizeof s.hull;
    return discards_add(&d->list, &queued) ? 1 : vv_fail_memory(err);
}

bool discard_is_full(const struct discard *d) {
    return d->queue_bytes >= MAX_QUEUE_BYTES;
}

bool discard_is_worthwhile(const struct discard *d) {
    const uint64_t cost = FIXED_COST_BYTES + discard_count_rewritten(d->stored, &d->list);
    return discard_is_full(d) || d->queue_gain >= cost / WORTH_REWRITING_IN;
}

/* ---- Applying ---- */

/* On a full disk, the blobs of one region may be the room that another's rewrite lacks. */
static bool has_made_room(struct varve *db) {
    uint64_t freed = 0;
    vv_error ignored;
    return guarded_gc(&authority_full, db, &freed, &ignored) == 0 && freed > 0;
}

/* The background collector looks for garbage only after a commit. This one changes nothing. */
static void prompt_collector(struct varve *store) {
    const struct mutation nothing = {.kind = CELL_DELETE_COLUMN,
                                     .table = store->blobs.index->id,
                                     .column.row = slice_of_string("-")};
    struct system_batch batch = {.set = store->regions};
    vv_error ignored;
    (void)system_batch_end(&batch, system_batch_add(&batch, &nothing, &ignored), &ignored);
}

static void empty_queue(struct discard *d) {
    discards_clear(&d->list);
    d->queue_bytes = d->queue_gain = 0;
}

int discard_apply(struct discard *d, vv_error *err) {
    struct varve *const store = system_store(d->db);
    if (d->list.rows.len == 0) return 0;
    if (system_tables_are_remote(d->db))
        return vv_fail(err, -EROFS, "only the mount that has the lease can discard history");
    /* A local store shows new rules just before it stores them, and no crash may bring back a time
     * that the caller took for lost. */
    if (d->options.is_exact && store == d->db && system_thin(store, err) < 0)
        return vv_error_code(err);
    int status = 0;
    do {
        /* A check or a copy must not see half of it. */
        fsck_hold_past(store);
        /* A clone of the present that is made from here on needs the cells that are alive now. */
        const int64_t present = varve_last_commit(store);
        status = find_protected(d, err);
        d->list.locked_from = VV_MIN(d->list.locked_from, present);
        if (status == 0) status = discard_rewrite(d->stored, &d->list, err);
        fsck_release_past(store);
    } while (status == -ENOSPC && has_made_room(d->db));
    prompt_collector(store);
    empty_queue(d);
    return status;
}

/* ---- Dry runs ---- */

int discard_plan_rules(struct varve *db, const struct varve_retention *policy, struct rules **out,
                       vv_error *err) {
    struct system_view view;
    time_list named = {0};
    struct rules *planned = NULL;
    if (system_view_open(db, SYSTEM_VIEW_TO_READ, &view, err) < 0) return vv_error_code(err);
    int status = snapshots_get_times(view.db, &named, err);
    if (status == 0)
        status = thinning_plan(
            view.db->regions, &(struct thinning){.policy = policy, .named = &named}, &planned, err);
    VEC_FREE(&named);
    status = system_view_close(&view, status, err);
    if (status == 0)
        *out = planned;
    else
        rules_release(planned);
    return status;
}

int discard_estimate(struct discard *d, const struct varve_retention *policy, uint64_t *bytes,
                     vv_error *err) {
    struct system_view view;
    uint64_t more = 0;
    if (d->list.rows.len == 0) return 0;
    if (system_view_open(d->db, SYSTEM_VIEW_TO_READ, &view, err) < 0) return vv_error_code(err);
    const struct planned_discard planned = {d->stored->id, &d->list};
    const int status = holdings_estimate_discard(view.db, policy, &planned, &more, err);
    *bytes += more;
    empty_queue(d);
    return system_view_close(&view, status, err);
}
