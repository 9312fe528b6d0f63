/* Each position has a chain of its cells, newest first. A second chain through the same cells skips
 * those that a newer cell hides, so that a read of the present never walks the past. */
#include "region/memstore/memstore.h"

#include <stdlib.h>

#include "base/vec.h"
#include "region/memstore/row_filter.h"
#include "region/memstore/skiplist.h"
#include "region/sstable/bloom.h"

struct entry {
    struct entry *older;
    struct entry *relevant; /* The next older entry that this one does not hide. */
    struct entry *jump;     /* A shortcut to a much older entry, for reads of the past. */
    int64_t born;
    int64_t version;
    uint32_t value_len;
    uint32_t depth; /* How many entries of the chain are older. */
    uint8_t kind;
    bool is_cancelled; /* A later delete in its own batch covers it. */
    uint8_t value[];
};

struct memstore {
    struct skiplist positions;
    struct row_filter rows;
};

struct memstore *memstore_new(struct arena *arena) {
    struct memstore *m = arena_alloc(arena, sizeof *m);
    if (m) *m = (struct memstore){0};
    return m && skiplist_init(&m->positions, arena) ? m : NULL;
}

static struct entry *newest_at(struct skip_node *node) {
    return atomic_load_explicit(&node->item, memory_order_acquire);
}

static vv_slice value_of(const struct entry *e) {
    return slice_of(e->value, e->value_len);
}

static bool supersedes(const struct gc_rules *gc_rules, const struct cell *cell,
                       const struct entry *e) {
    switch (cell->kind) {
    case CELL_DELETE_RANGE:
        return slice_end_within(value_of(e), cell->value);
    case CELL_DELETE_COLUMN:
        return true;
    case CELL_DELETE_VERSION:
        return false; /* The put that it covers may have pushed another out, for good. */
    case CELL_VALUE:
    case CELL_BLOB:
        break;
    }
    if (e->kind < CELL_VALUE || e->is_cancelled || gc_rules->ttl_ns != 0) return false;
    /* It may have pushed another out too, under an earlier and lower limit. */
    if (e->born < gc_rules->since) return false;
    return gc_rules->versions == 1 ? e->version <= cell->version : e->version == cell->version;
}

/* A tombstone hides only what was committed before it, so it must cancel its own batch's puts. */
static void cancel_puts(struct skip_node *node, const struct cell *tombstone) {
    for (struct entry *e = newest_at(node); e && e->born == tombstone->born; e = e->older) {
        const bool covered =
            tombstone->kind != CELL_DELETE_VERSION || e->version == tombstone->version;
        if (covered && e->kind >= CELL_VALUE) e->is_cancelled = true;
    }
}

static void cancel_puts_in_range(struct memstore *m, const struct cell *tombstone) {
    const struct position first = {tombstone->row, true, tombstone->qualifier};
    struct skip_node *node = skiplist_seek(&m->positions, &first);
    for (; node; node = skip_node_next(node)) {
        const struct position at = skip_node_position(node);
        if (!slice_equal(at.row, first.row) || !slice_before_end(at.qualifier, tombstone->value))
            break;
        cancel_puts(node, tombstone);
    }
}

/* Two jumps of equal length combine into a longer one, as in a skew-binary list, so that any entry
 * is a logarithmic number of steps away. */
static void set_jump(struct entry *e) {
    e->depth = e->older ? e->older->depth + 1 : 0;
    e->jump = e->older ? e->older : e;
    if (!e->older) return;
    const struct entry *const middle = e->older->jump;
    if (e->older->depth - middle->depth == middle->depth - middle->jump->depth)
        e->jump = middle->jump;
}

static const struct entry *newest_as_of(const struct entry *e, int64_t time) {
    while (e && e->born > time) e = e->older && e->jump->born > time ? e->jump : e->older;
    return e;
}

int memstore_add(struct memstore *m, const struct cell *cell, const struct gc_rules *gc_rules,
                 vv_error *err) {
    const struct position at = position_of_cell(cell);
    struct skip_node *const node = skiplist_ensure(&m->positions, &at);
    struct entry *const e = arena_alloc(m->positions.arena, sizeof *e + cell->value.len);
    if (!node || !e ||
        (!newest_at(node) && !row_filter_add(&m->rows, m->positions.arena, bloom_hash(cell->row))))
        return vv_fail_memory(err);

    if (cell->kind == CELL_DELETE_RANGE)
        cancel_puts_in_range(m, cell);
    else if (!cell_is_put(cell))
        cancel_puts(node, cell);

    e->older = e->relevant = newest_at(node);
    while (e->relevant && supersedes(gc_rules, cell, e->relevant))
        e->relevant = e->relevant->relevant;
    set_jump(e);
    e->born = cell->born;
    e->version = cell->version;
    e->value_len = (uint32_t)cell->value.len;
    e->kind = (uint8_t)cell->kind;
    e->is_cancelled = false;
    uint8_t *value = e->value;
    (void)slice_copy_to(&value, cell->value);
    atomic_store_explicit(&node->item, e, memory_order_release);
    return 0;
}

bool memstore_is_in_scope(const struct memstore *m, const struct iter_scope *scope) {
    return m && (!scope->one_row || row_filter_may_have(&m->rows, scope->row_hash));
}

vv_slice memstore_row_before(const struct memstore *m, vv_slice end_row) {
    const struct position end = position_of_row(end_row);
    return skip_node_position(skiplist_before(&m->positions, end_row.len ? &end : NULL)).row;
}

struct found {
    const struct entry *entry;
    size_t age; /* Orders the entries of one batch. */
};

struct memstore_iter {
    struct iter iter;
    const struct memstore *memstore;
    struct iter_scope *scope;
    struct skip_node *node;
    VEC(struct found) found; /* At `node`, in the order of cells. */
    size_t yielded;
};

static struct memstore_iter *as_memstore_iter(struct iter *it) {
    return VV_CONTAINER(it, struct memstore_iter, iter);
}

static struct cell cell_of(const struct entry *e, struct position at) {
    return (struct cell){at.row,     at.qualifier,           value_of(e), e->version, e->born,
                         CELL_ALIVE, (enum cell_kind)e->kind};
}

static int compare_entries(const struct entry *a, const struct entry *b) {
    const struct cell cell_a = cell_of(a, (struct position){0});
    const struct cell cell_b = cell_of(b, (struct position){0});
    return cell_compare_within_column(&cell_a, &cell_b);
}

static int compare_found(const void *left, const void *right) {
    const struct found *a = left;
    const struct found *b = right;
    const int order = compare_entries(a->entry, b->entry);
    return order ? order : VV_ORDER(a->age, b->age);
}

static int collect_entries(struct memstore_iter *it, vv_error *err) {
    const bool all = it->scope->times != ITER_AT;
    const int64_t since = it->scope->since;
    const struct entry *e = newest_as_of(newest_at(it->node), it->scope->as_of);
    it->found.len = it->yielded = 0;
    for (; e && e->born > since; e = all || e->is_cancelled ? e->older : e->relevant) {
        const struct found found = {e, it->found.len};
        if (!e->is_cancelled && !VEC_PUSH(&it->found, found)) return vv_fail_memory(err);
        if (it->found.len > 0 && it->scope->times == ITER_CHANGED) break; /* Any one will do. */
    }
    VEC_SORT(&it->found, compare_found);
    if (it->found.len > 1) it->scope->wasted += it->found.len - 1;
    return 0;
}

/* Whether a later put in the same batch has the same version. */
static bool is_overwritten(const struct memstore_iter *it, size_t i) {
    const struct entry *const e = it->found.at[i].entry;
    return i > 0 && e->kind >= CELL_VALUE && compare_entries(it->found.at[i - 1].entry, e) == 0;
}

static bool yield_found(struct memstore_iter *it) {
    while (it->yielded < it->found.len && is_overwritten(it, it->yielded)) it->yielded++;
    if (it->yielded == it->found.len) return false;
    it->iter.cell = cell_of(it->found.at[it->yielded++].entry, skip_node_position(it->node));
    return true;
}

static int start_at(struct memstore_iter *it, struct skip_node *node, vv_error *err) {
    for (it->node = node; it->node; it->node = skip_node_next(it->node)) {
        if (!slice_before_end(skip_node_position(it->node).row, it->scope->end_row)) break;
        if (collect_entries(it, err) < 0) return vv_error_code(err);
        if (yield_found(it)) return 1;
    }
    return 0;
}

static int memstore_seek(struct iter *iter, const struct position *at_least, vv_error *err) {
    struct memstore_iter *it = as_memstore_iter(iter);
    return start_at(it, skiplist_seek(&it->memstore->positions, at_least), err);
}

static int memstore_next(struct iter *iter, vv_error *err) {
    struct memstore_iter *it = as_memstore_iter(iter);
    return yield_found(it) ? 1 : start_at(it, skip_node_next(it->node), err);
}

static void memstore_close(struct iter *iter) {
    struct memstore_iter *it = as_memstore_iter(iter);
    VEC_FREE(&it->found);
    free(it);
}

struct iter *memstore_iter(const struct memstore *m, struct iter_scope *scope) {
    static const struct iter_ops ops = {memstore_seek, memstore_next, memstore_close, NULL};
    struct memstore_iter *it = malloc(sizeof *it);
    if (!it) return NULL;
    *it = (struct memstore_iter){.iter.ops = &ops, .memstore = m, .scope = scope};
    return &it->iter;
}

struct generation *generation_new(void) {
    struct generation *g = calloc(1, sizeof *g);
    if (g) atomic_init(&g->holders, 1);
    return g;
}

struct generation *generation_hold(struct generation *g) {
    g->holders++;
    return g;
}

void generation_release(struct generation *g) {
    if (!g || --g->holders > 0) return;
    arena_free(&g->arena);
    free(g);
}
