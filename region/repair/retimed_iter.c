#include "region/repair/retimed_iter.h"

#include "region/catalog/schema.h"
#include "region/cell/iter.h"
#include "region/changed_seconds.h"
#include "region/region_set.h"

struct retimed {
    struct iter iter;
    const struct retiming *how;
    const struct varve_table *table;
    const struct region *region;
    uint32_t family;
    enum retimed_part part;
    const struct gc_rules *gc_rules;
    int64_t unit_ns;
    bool rows_are_times;
    bool values_are_times;
    struct iter_scope scope; /* It ends with the first of the regions at hand to end. */
    struct iter *source;
    bool has_version_delete; /* In the column at hand. */
    struct lifespans as_it_was;
    /* Ignores the GC rules, to find when a cell that expired would have been deleted. */
    struct lifespans by_deletes;
    int64_t last_second;
    uint8_t time_bytes[sizeof(uint64_t)];
    size_t ancestor_count;
    struct iter_scope ancestor_scopes[];
};

static struct retimed *as_retimed(struct iter *it) {
    return VV_CONTAINER(it, struct retimed, iter);
}

bool retimed_rows_move(const struct varve_table *t) {
    return strcmp(t->schema->name, CHANGES_TABLE) == 0;
}

/* A version that a user chose can change places with an inherited one, or be named by a tombstone.
 * The store's own tables have only automatic versions, which stay in order. */
static bool needs_ancestors(const struct varve_table *t) {
    return t->parent && !schema_is_system(t->schema);
}

size_t retimed_part_count(const struct varve_table *t) {
    return 1 + (needs_ancestors(t) ? RETIMED_MOVED_ENDINGS : RETIMED_MOVED_VERSIONS);
}

/* Returns whether the cell is a put that was ever visible, and then has set its death. */
static int settle_death(struct retimed *r, struct cell *cell, vv_error *err) {
    const int64_t expiry = gc_rules_expiry(r->gc_rules, cell->born);
    int64_t died = CELL_ALIVE;
    int64_t deleted = CELL_ALIVE;
    const int is_new_column = lifespans_next(&r->as_it_was, cell, &died, err);
    if (is_new_column < 0) return is_new_column;
    if (is_new_column) r->has_version_delete = false;
    r->has_version_delete |= cell->kind == CELL_DELETE_VERSION;
    /* Once a cell is in history as expired, compactions keep no trace of a later delete. So it may
     * come back only if there cannot have been one. */
    if (cell->died == expiry && expiry >= r->how->unchanged_since) cell->died = CELL_ALIVE;
    if (lifespans_next(&r->by_deletes, cell, &deleted, err) < 0) return vv_error_code(err);
    if (!cell_is_put(cell)) return false;
    cell->died = died == expiry ? deleted : died;
    return died > cell->born;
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

/* Whether it is one that goes on hiding inherited cells. */
static bool is_lasting_tombstone(const struct retimed *r, const struct cell *cell) {
    return r->table->parent && cell->born > r->table->fork.time && !cell_is_put(cell) &&
           (cell->kind != CELL_DELETE_VERSION || !needs_ancestors(r->table));
}

/* Turns an inherited put into the tombstone that ends it, and returns whether it needs one: the
 * clone's version tombstones go, and its puts may no longer outrank a version that stays ahead. */
static bool make_ending(const struct retimed *r, struct cell *cell, bool has_moved) {
    const struct time_map *const map = &r->how->map;
    const bool stays_ahead =
        !has_moved && map->count > 0 && cell->version >= time_map_first_moved(map) / r->unit_ns;
    if (cell->died <= r->table->fork.time || cell->died == CELL_ALIVE ||
        (!r->has_version_delete && !stays_ahead))
        return false;
    *cell = (struct cell){cell->row,  cell->qualifier, SLICE_EMPTY,        cell->version,
                          cell->died, CELL_ALIVE,      CELL_DELETE_VERSION};
    return true;
}

/* Returns whether the source's cell is to be yielded, and then has mapped it. */
static int take(struct retimed *r, vv_error *err) {
    const struct time_map *const map = &r->how->map;
    struct cell *const cell = &r->iter.cell;
    *cell = r->source->cell;
    const int was_visible = settle_death(r, cell, err);
    if (was_visible < 0 || (!was_visible && !is_lasting_tombstone(r, cell))) return was_visible;
    /* A version tombstone gets here only in a system table, where it names an automatic version. */
    const int64_t version =
        cell->kind == CELL_DELETE_VERSION || (was_visible && is_from_the_clock(r, cell))
            ? map_in_units(map, cell->version, r->unit_ns)
            : cell->version;
    const bool has_moved = version != cell->version;
    const bool is_inherited = cell->born <= r->table->fork.time;
    static const enum retimed_part parts[2][2] = {{RETIMED_SAME_VERSIONS, RETIMED_MOVED_VERSIONS},
                                                  {RETIMED_SAME_ENDINGS, RETIMED_MOVED_ENDINGS}};
    if (r->part != parts[is_inherited][has_moved] ||
        (is_inherited && !make_ending(r, cell, has_moved)))
        return false;
    if (r->how->left_expired && cell_is_put(cell) && is_left_expired(r, cell))
        ++*r->how->left_expired;
    cell->version = version;
    cell->born = time_map_apply(map, cell->born);
    cell->died = time_map_apply_to_end(map, cell->died);
    if (r->values_are_times && cell->value.len == sizeof r->time_bytes) {
        store_u64(r->time_bytes, (uint64_t)time_map_apply(map, (int64_t)load_u64(cell->value.ptr)));
        cell->value = slice_of(r->time_bytes, sizeof r->time_bytes);
    }
    return r->rows_are_times ? map_second(r, cell, err) : true;
}

/* Starts on the rows from this one on that lie in one region of each table. No region is replaced
 * during a rewind, so none is held. */
static int open_source(struct retimed *r, vv_slice row, vv_error *err) {
    const struct family_store *stores[1 + VARVE_MAX_CLONE_DEPTH] = {
        &r->region->families[r->family]};
    r->scope = scope_of_all(r->region->end_row);
    const struct varve_table *ancestor = r->table;
    for (size_t i = 0; i < r->ancestor_count; i++) {
        ancestor = ancestor->parent;
        const struct region *const region = table_region_of(ancestor, row);
        if (!slice_end_within(r->scope.end_row, region->end_row))
            r->scope.end_row = region->end_row;
        stores[1 + i] = &region->families[r->family];
    }
    size_t count = 0;
    for (size_t i = 0; i <= r->ancestor_count; i++)
        count += family_store_file_count(stores[i], &r->scope);
    iter_close(r->source);
    r->source = merge_iter_new(count);
    if (!r->source) return vv_fail_memory(err);
    family_store_add_sources(stores[0], r->source, row, &r->scope);
    ancestor = r->table;
    for (size_t i = 0; i < r->ancestor_count; i++) {
        struct iter_scope *const scope = &r->ancestor_scopes[i];
        ancestor = ancestor->parent;
        *scope = r->scope;
        scope->as_of = scope->forked = table_reads_ancestor_at(r->table, ancestor);
        family_store_add_sources(stores[1 + i], r->source, row, scope);
    }
    const struct position start = position_of_row(row);
    return r->source->ops->seek(r->source, &start, err);
}

static int find_next(struct retimed *r, int found, vv_error *err) {
    for (;;) {
        while (found > 0 && (found = take(r, err)) == 0)
            found = r->source->ops->next(r->source, err);
        if (found != 0 || slice_equal(r->scope.end_row, r->region->end_row)) return found;
        found = open_source(r, r->scope.end_row, err);
    }
}

static int retimed_seek(struct iter *it, const struct position *at_least, vv_error *err) {
    (void)at_least;
    struct retimed *const r = as_retimed(it);
    return find_next(r, open_source(r, r->region->from_row, err), err);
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
    const size_t ancestor_count = needs_ancestors(t) ? t->depth : 0;
    struct retimed *const r = malloc(sizeof *r + ancestor_count * sizeof r->ancestor_scopes[0]);
    if (!r) return NULL;
    *r = (struct retimed){
        .iter.ops = &ops,
        .how = how,
        .table = t,
        .region = region,
        .family = family,
        .part = part,
        .gc_rules = &t->schema_version->gc_rules[family],
        .unit_ns = version_unit_ns(t->schema->families[family].version_unit),
        .rows_are_times = retimed_rows_move(t),
        .values_are_times = strcmp(t->schema->name, SNAPSHOTS_TABLE) == 0,
        .ancestor_count = ancestor_count,
    };
    lifespans_init(&r->as_it_was, r->gc_rules, LIFESPANS_WHOLE);
    lifespans_init(&r->by_deletes, &unlimited, LIFESPANS_WHOLE);
    return &r->iter;
}
