#include "region/repair/retimed_iter.h"

#include "region/cell/iter.h"
#include "region/changed_seconds.h"
#include "region/region_set.h"

struct retimed {
    struct iter iter;
    const struct retiming *how;
    const struct region *region;
    enum retimed_part part;
    const struct gc_rules *gc_rules;
    int64_t unit_ns;
    bool rows_are_times;
    bool values_are_times;
    struct iter_scope scope;
    struct iter *source;
    struct lifespans as_it_was;
    /* Ignores the GC rules, to find when a cell that expired would have been deleted. */
    struct lifespans by_deletes;
    int64_t last_second;
    uint8_t time_bytes[sizeof(uint64_t)];
};

static struct retimed *as_retimed(struct iter *it) {
    return VV_CONTAINER(it, struct retimed, iter);
}

bool retimed_rows_move(const struct varve_table *t) {
    return strcmp(t->schema->name, CHANGES_TABLE) == 0;
}

/* Returns whether the cell is a put that was ever visible, and then has set its death. */
static int settle_death(struct retimed *r, struct cell *cell, vv_error *err) {
    const int64_t expiry = gc_rules_expiry(r->gc_rules, cell->born);
    int64_t died = CELL_ALIVE;
    int64_t deleted = CELL_ALIVE;
    if (lifespans_next(&r->as_it_was, cell, &died, err) < 0) return vv_error_code(err);
    /* Once a cell is in history as expired, compactions keep no trace of a later delete. So it may
     * come back only if there cannot have been one. */
    if (cell->died == expiry && expiry >= r->how->unchanged_since) cell->died = CELL_ALIVE;
    if (lifespans_next(&r->by_deletes, cell, &deleted, err) < 0) return vv_error_code(err);
    cell->died = died == expiry ? deleted : died;
    return cell_is_put(cell) && died > cell->born;
}

/* Whether its ttl has ended it, though by the true time that has not run out. */
static bool is_left_expired(const struct retimed *r, const struct cell *cell) {
    if (cell->died == CELL_ALIVE || cell->died != gc_rules_expiry(r->gc_rules, cell->born))
        return false;
    const struct gc_rules *const gc_rules = gc_rules_at(r->gc_rules, cell->died);
    return gc_rules->cleared != cell->died &&
           gc_rules->ttl_ns > r->how->true_now - time_map_apply(&r->how->map, cell->born);
}

/* Whether a version has to move with the clock: an automatic one, or one that a program took from
 * the store's clock just before its commit. If that stayed in the future, it would hide every new
 * put. */
static bool is_from_the_clock(const struct retimed *r, const struct cell *cell) {
    const struct time_map *const map = &r->how->map;
    const int64_t automatic = cell->born / r->unit_ns;
    return cell->version == automatic ||
           (map->count > 0 && cell->version < automatic &&
            cell->version > r->how->true_now / r->unit_ns &&
            cell->version >= map->cuts[map->count - 1].end / r->unit_ns);
}

/* Maps the end of the unit, since its start may lie within a cut. */
static int64_t map_in_units(const struct time_map *map, int64_t count, int64_t unit_ns) {
    return time_map_apply(map, (count + 1) * unit_ns - 1) / unit_ns;
}

/* Returns whether the row is still needed: the seconds on either side of a cut may become one. */
static int map_second(struct retimed *r, struct cell *cell, vv_error *err) {
    int64_t second = 0;
    if (changes_second_of(cell->row, &second, err) < 0) return vv_error_code(err);
    second = map_in_units(&r->how->map, second / VV_NS_PER_S, VV_NS_PER_S) * VV_NS_PER_S;
    if (cell->died != CELL_ALIVE || second == r->last_second) return false;
    r->last_second = second;
    cell->row = changes_row_of(second, r->time_bytes);
    return true;
}

/* Returns whether the source's cell is to be yielded, and then has mapped it. */
static int take(struct retimed *r, vv_error *err) {
    const struct time_map *const map = &r->how->map;
    struct cell *const cell = &r->iter.cell;
    *cell = r->source->cell;
    const int was_visible = settle_death(r, cell, err);
    if (was_visible <= 0) return was_visible;
    const int64_t version =
        is_from_the_clock(r, cell) ? map_in_units(map, cell->version, r->unit_ns) : cell->version;
    if ((version != cell->version) != (r->part == RETIMED_MOVED_VERSIONS)) return false;
    if (r->how->left_expired && is_left_expired(r, cell)) ++*r->how->left_expired;
    cell->version = version;
    cell->born = time_map_apply(map, cell->born);
    cell->died = time_map_apply_to_end(map, cell->died);
    if (r->values_are_times && cell->value.len == sizeof r->time_bytes) {
        store_u64(r->time_bytes, (uint64_t)time_map_apply(map, (int64_t)load_u64(cell->value.ptr)));
        cell->value = slice_of(r->time_bytes, sizeof r->time_bytes);
    }
    return r->rows_are_times ? map_second(r, cell, err) : true;
}

static int find_next(struct retimed *r, int found, vv_error *err) {
    while (found > 0 && (found = take(r, err)) == 0) found = r->source->ops->next(r->source, err);
    return found;
}

static int retimed_seek(struct iter *it, const struct position *at_least, vv_error *err) {
    (void)at_least;
    struct retimed *const r = as_retimed(it);
    const struct position start = position_of_row(r->region->from_row);
    return find_next(r, r->source->ops->seek(r->source, &start, err), err);
}

static int retimed_next(struct iter *it, vv_error *err) {
    struct retimed *const r = as_retimed(it);
    return find_next(r, r->source->ops->next(r->source, err), err);
}

static void retimed_close(struct iter *it) {
    struct retimed *const r = as_retimed(it);
    iter_close(r->source);
    lifespans_free(&r->as_it_was);
    lifespans_free(&r->by_deletes);
    free(r);
}

struct iter *retimed_iter(const struct retiming *how, const struct varve_table *t,
                          const struct region *region, uint32_t family, enum retimed_part part) {
    static const struct iter_ops ops = {retimed_seek, retimed_next, retimed_close, NULL};
    static const struct gc_rules unlimited = {.versions = VARVE_ALL_VERSIONS};
    struct retimed *const r = malloc(sizeof *r);
    if (!r) return NULL;
    *r = (struct retimed){
        .iter.ops = &ops,
        .how = how,
        .region = region,
        .part = part,
        .gc_rules = &t->schema_version->gc_rules[family],
        .unit_ns = version_unit_ns(t->schema->families[family].version_unit),
        .rows_are_times = retimed_rows_move(t),
        .values_are_times = strcmp(t->schema->name, SNAPSHOTS_TABLE) == 0,
        .scope = scope_of_all(region->end_row),
    };
    lifespans_init(&r->as_it_was, r->gc_rules, LIFESPANS_WHOLE);
    lifespans_init(&r->by_deletes, &unlimited, LIFESPANS_WHOLE);
    const struct family_store *const files = &region->families[family];
    r->source = merge_iter_new(family_store_file_count(files, &r->scope));
    if (!r->source) {
        retimed_close(&r->iter);
        return NULL;
    }
    family_store_add_sources(files, r->source, region->from_row, &r->scope);
    return &r->iter;
}
