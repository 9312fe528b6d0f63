#include "region/catalog/erasures.h"

#include <stdatomic.h>

#include "base/bisect.h"
#include "base/cursor.h"
#include "base/env/object.h"
#include "base/vec.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"

/* As a target's family. The first two are stored. */
enum {
    WHOLE_ROW = VARVE_MAX_FAMILIES,
    ROW_RANGE, /* The qualifier is the row at which it ends. */
    LIST,      /* The qualifier is more targets, without their table. */
};

struct target {
    uint32_t table;
    struct varve_column column;
};

typedef VEC(uint32_t) target_index; /* Offsets into `stored`, in the order of the targets there. */

struct erasures {
    _Atomic uint32_t holders;
    int64_t through;
    struct buf stored;
    target_index points; /* Single rows and columns. */
    target_index ranges;
};

/* The id under which a table's targets are listed. */
static uint32_t id_of(const struct varve_table *t) {
    return t->parent && schema_is_system(t->schema) ? table_root(t)->id : t->id;
}

/* ---- Lists ---- */

void erasure_list_add_column(struct buf *list, struct varve_column column) {
    buf_put_sized(list, column.row);
    buf_put_varint(list, column.family);
    buf_put_sized(list, column.qualifier);
}

static struct varve_column take_column(struct cursor *c) {
    struct varve_column column = {.row = cursor_sized(c)};
    column.family = cursor_bounded(c, ROW_RANGE);
    column.qualifier = cursor_sized(c);
    return column;
}

void erasure_list_add_row(struct buf *list, vv_slice row) {
    erasure_list_add_column(list, (struct varve_column){row, WHOLE_ROW, SLICE_EMPTY});
}

void erasure_list_add_rows(struct buf *list, vv_slice first, vv_slice end) {
    erasure_list_add_column(list, (struct varve_column){first, ROW_RANGE, end});
}

struct varve_erasure erasure_list_target(struct varve_table *table, const struct buf *list) {
    return (struct varve_erasure){table, {SLICE_EMPTY, LIST, buf_slice(list)}, false};
}

bool erasure_is_list(const struct varve_erasure *target) {
    return !target->whole_row && target->column.family == LIST;
}

/* ---- Finding targets ---- */

static struct target take_target(struct cursor *c) {
    struct target target = {.table = cursor_bounded(c, UINT32_MAX)};
    target.column = take_column(c);
    return target;
}

static struct target target_at(const struct erasures *e, uint32_t offset) {
    struct cursor c = cursor_over(slice_from(buf_slice(&e->stored), offset));
    return take_target(&c);
}

static int compare_rows(struct target a, uint32_t table, vv_slice row) {
    const int order = VV_ORDER(a.table, table);
    return order ? order : slice_compare(a.column.row, row);
}

static int compare_targets(struct target a, struct target b) {
    int order = compare_rows(a, b.table, b.column.row);
    if (order == 0) order = VV_ORDER(a.column.family, b.column.family);
    return order ? order : slice_compare(a.column.qualifier, b.column.qualifier);
}

static int compare_offsets(const void *left, const void *right, void *e) {
    return compare_targets(target_at(e, *(const uint32_t *)left),
                           target_at(e, *(const uint32_t *)right));
}

/* Returns whether any target sorts no later than `key`, and gives the last of those. */
static bool find_last(const struct erasures *e, const target_index *index, struct target key,
                      struct target *out) {
    size_t i;
    BISECT(i, index->len, compare_targets(target_at(e, index->at[i]), key) <= 0);
    if (i > 0) *out = target_at(e, index->at[i - 1]);
    return i > 0;
}

/* It sorts after every target that begins at the row. */
static struct target end_of_row(uint32_t table, vv_slice row) {
    return (struct target){table, {row, LIST, SLICE_EMPTY}};
}

static bool ends_after(struct target range, uint32_t table, vv_slice row) {
    return range.table == table && slice_compare(range.column.qualifier, row) > 0;
}

static bool has_range_between(const struct erasures *e, uint32_t table, vv_slice first_row,
                              vv_slice last_row) {
    struct target range;
    return find_last(e, &e->ranges, end_of_row(table, last_row), &range) &&
           ends_after(range, table, first_row);
}

/* ---- Making, saving and loading ---- */

static void sort_index(struct erasures *e, target_index *index) {
    if (index->len > 1) qsort_r(index->at, index->len, sizeof *index->at, compare_offsets, e);
}

static int decode(struct erasures *e, vv_error *err) {
    struct cursor c = cursor_over(buf_slice(&e->stored));
    e->through = (int64_t)cursor_u64(&c);
    while (cursor_more(&c)) {
        const uint32_t offset = (uint32_t)(e->stored.len - c.rest.len);
        const bool is_range = take_target(&c).column.family == ROW_RANGE;
        target_index *const index = is_range ? &e->ranges : &e->points;
        if (!VEC_PUSH(index, offset)) return vv_fail_memory(err);
    }
    sort_index(e, &e->points);
    sort_index(e, &e->ranges);
    for (size_t i = 1; i < e->ranges.len; i++) {
        const struct target next = target_at(e, e->ranges.at[i]);
        c.bad |= ends_after(target_at(e, e->ranges.at[i - 1]), next.table, next.column.row);
    }
    const bool is_empty = e->points.len + e->ranges.len == 0;
    return c.bad || is_empty ? vv_fail(err, -EBADMSG, "malformed erasures") : 0;
}

/* Takes the bytes over. */
static int adopt(struct buf *stored, struct erasures **out, vv_error *err) {
    struct erasures *e = stored->failed ? NULL : calloc(1, sizeof *e);
    if (!e) {
        buf_free(stored);
        return vv_fail_memory(err);
    }
    atomic_init(&e->holders, 1);
    e->stored = *stored;
    if (decode(e, err) < 0) {
        erasures_release(e);
        return vv_error_code(err);
    }
    *out = e;
    return 0;
}

/* Returns whether it is well formed. */
static bool put_target(struct buf *stored, const struct varve_erasure *target) {
    if (!erasure_is_list(target)) {
        buf_put_varint(stored, id_of(target->table));
        if (target->whole_row)
            erasure_list_add_row(stored, target->column.row);
        else
            erasure_list_add_column(stored, target->column);
        return true;
    }
    struct cursor list = cursor_over(target->column.qualifier);
    while (cursor_more(&list)) {
        buf_put_varint(stored, id_of(target->table));
        erasure_list_add_column(stored, take_column(&list));
    }
    return !list.bad;
}

int erasures_new(const struct varve_erasure *targets, size_t count, int64_t through,
                 struct erasures **out, vv_error *err) {
    struct buf stored = {0};
    buf_put_u64(&stored, (uint64_t)through);
    for (size_t i = 0; i < count; i++) {
        if (put_target(&stored, &targets[i])) continue;
        buf_free(&stored);
        return vv_fail(err, -EINVAL, "a malformed list of keys to erase");
    }
    if (stored.len <= FRAME_MAX_PAYLOAD) return adopt(&stored, out, err);
    buf_free(&stored);
    return vv_fail(err, -E2BIG, "the keys to erase are over the limit of 1 GiB");
}

struct erasures *erasures_hold(struct erasures *e) {
    if (e) e->holders++;
    return e;
}

void erasures_release(struct erasures *e) {
    if (!e || --e->holders > 0) return;
    buf_free(&e->stored);
    VEC_FREE(&e->points);
    VEC_FREE(&e->ranges);
    free(e);
}

int erasures_save(struct env *env, const struct erasures *e, vv_error *err) {
    /* An older varve then refuses the store until the erasure is over, and does not take the list
     * for a damaged one that a repair may drop. */
    const uint32_t format = e->ranges.len > 0 ? FORMAT_WITH_ROW_RANGES : FORMAT_ORIGINAL;
    return object_save_in_format(env, OBJECT_ERASURES, 0, format, &e->stored, err);
}

int erasures_load(struct env *env, struct erasures **out, vv_error *err) {
    struct buf stored = {0};
    const int status = object_load(env, OBJECT_ERASURES, 0, &stored, err);
    if (status == 0) return adopt(&stored, out, err);
    buf_free(&stored);
    *out = NULL;
    if (status == -EMEDIUMTYPE) err->code = -EBADMSG;
    return status == -ENOENT ? 0 : vv_error_code(err);
}

/* ---- Applying ---- */

bool erasures_touch(const struct erasures *e, const struct varve_table *t, vv_slice first_row,
                    vv_slice last_row) {
    const uint32_t table = id_of(t);
    struct target point;
    return has_range_between(e, table, first_row, last_row) ||
           (find_last(e, &e->points, end_of_row(table, last_row), &point) &&
            compare_rows(point, table, first_row) >= 0);
}

static bool lists(const struct erasures *e, struct target wanted) {
    struct target found;
    return find_last(e, &e->points, wanted, &found) && compare_targets(found, wanted) == 0;
}

static bool is_erased(const struct erasures *e, uint32_t table, uint32_t family,
                      const struct cell *cell) {
    if (cell->born > e->through) return false;
    return has_range_between(e, table, cell->row, cell->row) ||
           lists(e, (struct target){table, {cell->row, WHOLE_ROW, SLICE_EMPTY}}) ||
           (cell->kind != CELL_DELETE_RANGE &&
            lists(e, (struct target){table, {cell->row, family, cell->qualifier}}));
}

int erasures_find(const struct erasures *e, const struct varve_table *t, uint32_t family,
                  struct iter *source, vv_error *err) {
    if (!source) return vv_fail_memory(err);
    const uint32_t table = id_of(t);
    const struct position start = position_of_row(SLICE_EMPTY);
    int found = source->ops->seek(source, &start, err);
    while (found > 0 && !is_erased(e, table, family, &source->cell))
        found = source->ops->next(source, err);
    iter_close(source);
    return found;
}

struct filter {
    struct iter iter;
    struct iter *source;
    const struct erasures *erasures;
    uint32_t table;
    uint32_t family;
};

static int settle(struct filter *f, int found, vv_error *err) {
    while (found > 0 && is_erased(f->erasures, f->table, f->family, &f->source->cell))
        found = f->source->ops->next(f->source, err);
    if (found > 0) f->iter.cell = f->source->cell;
    return found;
}

static int filter_seek(struct iter *it, const struct position *at_least, vv_error *err) {
    struct filter *f = VV_CONTAINER(it, struct filter, iter);
    return settle(f, f->source->ops->seek(f->source, at_least, err), err);
}

static int filter_next(struct iter *it, vv_error *err) {
    struct filter *f = VV_CONTAINER(it, struct filter, iter);
    return settle(f, f->source->ops->next(f->source, err), err);
}

static int filter_fetch(struct iter *it, vv_error *err) {
    struct filter *f = VV_CONTAINER(it, struct filter, iter);
    if (iter_fetch(f->source, err) < 0) return vv_error_code(err);
    it->cell = f->source->cell;
    return 0;
}

static void filter_close(struct iter *it) {
    struct filter *f = VV_CONTAINER(it, struct filter, iter);
    iter_close(f->source);
    free(f);
}

struct iter *erasures_filter(const struct erasures *e, const struct varve_table *t, uint32_t family,
                             struct iter *source) {
    static const struct iter_ops ops = {filter_seek, filter_next, filter_close, filter_fetch};
    if (!e || !source) return source;
    struct filter *f = malloc(sizeof *f);
    if (!f) {
        iter_close(source);
        return NULL;
    }
    *f = (struct filter){{.ops = &ops}, source, e, id_of(t), family};
    return &f->iter;
}
