#include "region/space.h"

#include "base/cancel.h"
#include "region/blob/mark_bitmap.h"
#include "region/inherited_times.h"
#include "region/set_state.h"

/* Who needs a cell or a blob. A blob's mark is the highest of its cells'. */
enum need {
    NEEDED_BY_NONE,
    NEEDED_BY_HISTORY,
    NEEDED_BY_PRESENT,
    NEED_COUNT,
};

enum {
    COST_PER_CELL = 64, /* Reading a cell takes about as long as unpacking this many bytes. */
    /* Each this many bytes of blobs pay for a byte of the reading, outside the budget. */
    BLOB_BYTES_PER_COST = 64,
};

struct totals {
    double bytes[NEED_COUNT]; /* On the disk, without blobs. */
    double logical_bytes[NEED_COUNT];
};

/* One pass over the set, which marks the blobs of some packs and adds up all cells. */
struct pass {
    const struct mark_bitmap *marks;
    /* Family stores with blobs have a budget of their own, since more bytes depend on them. */
    double budgets[2];
    struct totals totals;
    bool is_estimate;
    bool has_met_damage;
    bool has_missed_references; /* Then a blob without a mark need not be garbage. */
};

/* A family store, and the memstores that go with its files. */
struct family_sources {
    struct varve_table *table;
    uint32_t family;
    struct region *region;
    struct generation *generations[2];
    const struct memstore *memstores[2];
    const struct gc_rules *gc_rules;
    int64_t as_of;
    time_list inherited; /* These two are as in inherited_times.h. */
    int64_t needed_through;
};

static void hold_sources(struct family_sources *s, vv_slice row) {
    struct region_set *const set = s->table->set;
    const struct family_memory *const memory = &s->table->memory[s->family];
    pthread_mutex_lock(&set->state_mu);
    s->region = region_hold(table_region_of(s->table, row));
    const bool needs_frozen = set->frozen && s->region->through < set->frozen->through;
    s->generations[0] = generation_hold(set->active);
    s->generations[1] = needs_frozen ? generation_hold(set->frozen) : NULL;
    s->memstores[0] = memory->active;
    s->memstores[1] = needs_frozen ? memory->frozen : NULL;
    s->gc_rules = &s->table->schema_version->gc_rules[s->family];
    s->as_of = VV_MAX(set->last_commit, s->region->through);
    pthread_mutex_unlock(&set->state_mu);
}

static const struct family_store *store_of(const struct family_sources *s) {
    return &s->region->families[s->family];
}

static void mark(const struct pass *p, const struct varve_blob *blob, enum need need) {
    blob_mark *const found = mark_bitmap_find(p->marks, blob);
    if (found && *found < need) *found = (blob_mark)need;
}

/* The part of a file that is this region's. */
static double share_of(const struct run *run) {
    return VV_MIN((double)run->bytes / (double)sorted_file_summary(run->file)->bytes, 1);
}

/* ---- Whole files, by their summaries and their lists of blobs ---- */

struct file_marking {
    const struct pass *pass;
    enum need need;
};

static int mark_reference(void *context, const struct varve_blob *blob, vv_error *err) {
    (void)err;
    const struct file_marking *const m = context;
    mark(m->pass, blob, m->need);
    return 0;
}

static int count_files(struct pass *p, const run_list *runs, enum need need, vv_error *err) {
    for (const struct run *run = runs->at; run && run < runs->at + runs->len; run++) {
        const struct sorted_summary *const file = sorted_file_summary(run->file);
        p->totals.bytes[need] += (double)run->bytes;
        p->totals.logical_bytes[need] +=
            share_of(run) * (double)(file->raw_size + file->referenced_bytes);
        const int status = sorted_file_visit_references(run->file, mark_reference,
                                                        &(struct file_marking){p, need}, err);
        if (status < 0 && status != -EBADMSG) return status;
        p->has_missed_references |= status < 0;
    }
    return cancel_check(err);
}

/* ---- Cell by cell ---- */

static enum need need_of(const struct family_sources *s, const struct cell *cell, int64_t died) {
    if (cell->born > s->needed_through) return NEEDED_BY_NONE;
    if (!cell_is_put(cell) && !s->table->parent) return NEEDED_BY_NONE;
    if (!cell_is_put(cell)) died = cell->died; /* It may hide inherited cells. */
    if (time_list_overlaps(&s->inherited, cell->born, died)) return NEEDED_BY_PRESENT;
    if (died > s->as_of && s->needed_through == VARVE_FOREVER) return NEEDED_BY_PRESENT;
    return s->table->schema->no_history ? NEEDED_BY_NONE : NEEDED_BY_HISTORY;
}

/* Leaves the cells' raw sizes in totals->bytes. */
static int tally(const struct pass *p, const struct family_sources *s, struct iter *cells,
                 struct lifespans *lifespans, struct totals *totals, vv_error *err) {
    const struct position start = position_of_row(s->region->from_row);
    int found = cells->ops->seek(cells, &start, err);
    for (; found > 0; found = cells->ops->next(cells, err)) {
        const struct cell *const cell = &cells->cell;
        const bool is_blob = cell->kind == CELL_BLOB;
        struct varve_blob blob = {0};
        int64_t died = CELL_ALIVE;
        if (cancel_check(err) < 0 || lifespans_next(lifespans, cell, &died, err) < 0 ||
            (is_blob && blob_name_get(cell->value, &blob, err) < 0))
            return vv_error_code(err);
        const enum need need = need_of(s, cell, died);
        const uint64_t raw_size =
            cell_raw_size(cell->row, cell->qualifier, is_blob ? SLICE_EMPTY : cell->value);
        if (is_blob) mark(p, &blob, need);
        totals->logical_bytes[need] += (double)(raw_size + blob.size);
        if (cell->born <= s->region->through) totals->bytes[need] += (double)raw_size;
    }
    return found;
}

/* The files' bytes are divided in proportion to the raw sizes of their cells. */
static void add_totals(struct totals *sum, const struct totals *found, const run_list *runs) {
    double raw_size = 0;
    for (int need = 0; need < NEED_COUNT; need++) raw_size += found->bytes[need];
    const double scale = raw_size > 0 ? (double)run_list_bytes(runs) / raw_size : 0;
    for (int need = 0; need < NEED_COUNT; need++) {
        sum->bytes[need] += scale * found->bytes[need];
        sum->logical_bytes[need] += found->logical_bytes[need];
    }
}

/* Counts the cells of the memstores and of `runs`. If it fails, it has counted none. */
static int count_cells(struct pass *p, const struct family_sources *s, const run_list *runs,
                       vv_error *err) {
    struct iter_scope scope = scope_of_all(s->region->end_row);
    scope.as_of = s->as_of;
    scope.defers_values = true;
    struct iter *const merge = merge_iter_new(VV_COUNT(s->memstores) + runs->len);
    if (!merge) return vv_fail_memory(err);
    for (size_t i = 0; i < VV_COUNT(s->memstores); i++)
        if (s->memstores[i]) merge_iter_add(merge, memstore_iter(s->memstores[i], &scope));
    for (size_t i = 0; runs->at && i < runs->len; i++)
        merge_iter_add(merge, sorted_iter(runs->at[i].file, &scope));
    struct lifespans lifespans;
    struct totals found = {0};
    lifespans_init(&lifespans, s->gc_rules, LIFESPANS_WHOLE);
    const int status = tally(p, s, merge, &lifespans, &found, err);
    if (status == 0) add_totals(&p->totals, &found, runs);
    lifespans_free(&lifespans);
    iter_close(merge);
    return status;
}

/* ---- Choosing between the two ---- */

static bool has_unflushed_cells(const struct family_sources *s) {
    for (size_t i = 0; i < VV_COUNT(s->memstores); i++) {
        const vv_slice last = s->memstores[i]
                                  ? memstore_row_before(s->memstores[i], s->region->end_row)
                                  : SLICE_EMPTY;
        if (last.len > 0 && slice_compare(last, s->region->from_row) >= 0) return true;
    }
    return false;
}

/* A file was written without dead cells. They die of newer cells, or of the family's GC rules. */
static bool may_have_dead_cells(const struct family_sources *s) {
    const run_list *const live = &store_of(s)->live;
    if (live->len != 1 || s->needed_through != VARVE_FOREVER) return live->len > 0;
    const struct sorted_file *const file = live->at[0].file;
    const struct sorted_summary *const summary = sorted_file_summary(file);
    return summary->tombstones > 0 || s->gc_rules->ttl_ns != 0 ||
           s->gc_rules->since > summary->earliest_birth || has_unflushed_cells(s) ||
           sorted_file_exceeds(file, s->region->from_row, s->region->end_row);
}

static double cost_of(const struct run *run) {
    const struct sorted_summary *const file = sorted_file_summary(run->file);
    const double paid = (double)file->referenced_bytes / BLOB_BYTES_PER_COST;
    return share_of(run) * VV_MAX((double)(file->raw_size + file->cells * COST_PER_CELL) - paid, 0);
}

/* Pays for reading as many of the newest runs as the budget allows, and returns how many are left.
 * A file that is rewritten again and again has its dead cells in the newest. */
static size_t pay_for_newest(struct pass *p, const run_list *runs) {
    bool has_blobs = false;
    for (size_t i = 0; i < runs->len; i++)
        has_blobs |= sorted_file_summary(runs->at[i].file)->referenced_bytes > 0;
    double *const budget = &p->budgets[has_blobs];
    size_t left = runs->len;
    while (left > 0 && cost_of(&runs->at[left - 1]) <= *budget)
        *budget -= cost_of(&runs->at[--left]);
    return left;
}

/* Takes the first `unread` live runs to be all live, and reads the others. */
static int count_live(struct pass *p, const struct family_sources *s, size_t unread,
                      vv_error *err) {
    const run_list *const live = &store_of(s)->live;
    const run_list older = {.at = live->at, .len = unread};
    const run_list newer = {.at = unread < live->len ? live->at + unread : NULL,
                            .len = live->len - unread};
    if (count_cells(p, s, &newer, err) < 0) return vv_error_code(err);
    return count_files(p, &older, NEEDED_BY_PRESENT, err);
}

/* A history file is read only if a clone may show some of its cells, or some may be destroyed. */
static int count_history_run(struct pass *p, const struct family_sources *s, struct run run,
                             vv_error *err) {
    const struct sorted_summary *const file = sorted_file_summary(run.file);
    const run_list one = {.at = &run, .len = 1};
    if (file->earliest_birth > s->needed_through) return count_files(p, &one, NEEDED_BY_NONE, err);
    if (!time_list_overlaps(&s->inherited, file->earliest_birth, file->latest_death) &&
        file->origin.through <= s->needed_through)
        return count_files(p, &one, NEEDED_BY_HISTORY, err);
    struct family_sources file_alone = *s;
    file_alone.memstores[0] = file_alone.memstores[1] = NULL;
    const bool is_paid_for = pay_for_newest(p, &one) == 0;
    const int status = is_paid_for ? count_cells(p, &file_alone, &one, err) : 0;
    if (is_paid_for && status != -EBADMSG) return status;
    p->is_estimate = true;
    p->has_met_damage |= is_paid_for;
    return count_files(p, &one, NEEDED_BY_PRESENT, err);
}

static int count_family_store(struct pass *p, const struct family_sources *s, vv_error *err) {
    const struct family_store *const store = store_of(s);
    for (size_t i = 0; i < store->history.len; i++)
        if (count_history_run(p, s, store->history.at[i], err) < 0) return vv_error_code(err);
    if (!may_have_dead_cells(s)) return count_live(p, s, store->live.len, err);
    const size_t unread = pay_for_newest(p, &store->live);
    const int status = count_live(p, s, unread, err);
    p->is_estimate |= unread > 0 || status == -EBADMSG;
    p->has_met_damage |= status == -EBADMSG;
    return status == -EBADMSG ? count_live(p, s, store->live.len, err) : status;
}

static int count_family(struct pass *p, struct family_sources s, vv_error *err) {
    int status = 0;
    do {
        struct region *const previous = s.region;
        hold_sources(&s, previous ? previous->end_row : SLICE_EMPTY);
        region_release(previous);
        status = count_family_store(p, &s, err);
        for (size_t i = 0; i < VV_COUNT(s.generations); i++) generation_release(s.generations[i]);
    } while (status == 0 && s.region->end_row.len > 0);
    region_release(s.region);
    return status;
}

static int count_table(struct pass *p, struct varve_table *t, vv_error *err) {
    if (t->is_released) return 0;
    struct family_sources s = {.table = t, .needed_through = inherited_times_needed_through(t)};
    int status = inherited_times_add(t, &s.inherited, err);
    for (; status == 0 && s.family < t->schema->family_count; s.family++)
        status = count_family(p, s, err);
    VEC_FREE(&s.inherited);
    return status;
}

/* ---- The whole store ---- */

struct measuring {
    struct region_set *set;
    struct packs *packs;
    uint64_t budget;
    bool has_passed;
    bool is_estimate;
    bool has_met_damage;
    struct totals cells;
    uint64_t blob_bytes[NEED_COUNT];
};

static int measure_part(void *context, struct mark_bitmap *marks, vv_error *err) {
    struct measuring *const m = context;
    struct pass p = {.marks = marks, .budgets = {(double)m->budget, (double)m->budget}};
    struct varve_table *t = NULL;
    for (uint32_t id = CATALOG_TABLE; (t = region_set_table(m->set, id)) != NULL; id++)
        if (count_table(&p, t, err) < 0) return vv_error_code(err);
    uint64_t bytes[NEED_COUNT] = {0};
    for (size_t i = 0; i < marks->packs.len; i++) {
        const int status =
            mark_bitmap_sum_sizes(m->packs, &marks->packs.at[i], bytes, NEEDED_BY_PRESENT, err);
        if (status < 0 && status != -EBADMSG) return status; /* Else collected meanwhile. */
    }
    m->blob_bytes[NEEDED_BY_HISTORY] += bytes[NEEDED_BY_HISTORY];
    if (!p.has_missed_references) m->blob_bytes[NEEDED_BY_NONE] += bytes[NEEDED_BY_NONE];
    m->is_estimate |= p.is_estimate || p.has_missed_references;
    m->has_met_damage |= p.has_met_damage || p.has_missed_references;
    m->cells = p.totals;
    m->has_passed = true;
    return 0;
}

int space_measure(struct region_set *set, struct packs *packs, uint64_t budget, struct space *out,
                  vv_error *err) {
    struct measuring m = {.set = set, .packs = packs, .budget = budget};
    if (mark_bitmap_build(packs, measure_part, &m, err) < 0 ||
        (!m.has_passed && measure_part(&m, &(struct mark_bitmap){0}, err) < 0))
        return vv_error_code(err);
    *out = (struct space){
        .history_bytes =
            (uint64_t)m.cells.bytes[NEEDED_BY_HISTORY] + m.blob_bytes[NEEDED_BY_HISTORY],
        .garbage_bytes = (uint64_t)m.cells.bytes[NEEDED_BY_NONE] + m.blob_bytes[NEEDED_BY_NONE],
        .live_logical_bytes = (uint64_t)m.cells.logical_bytes[NEEDED_BY_PRESENT],
        .history_logical_bytes = (uint64_t)m.cells.logical_bytes[NEEDED_BY_HISTORY],
        .is_estimate = m.is_estimate,
        .has_met_damage = m.has_met_damage,
    };
    return 0;
}
