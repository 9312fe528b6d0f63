#include "region/catalog/erasures.h"

#include <stdatomic.h>

#include "base/cursor.h"
#include "base/env/object.h"
#include "base/vec.h"
#include "region/catalog/table_handle.h"

enum {
    WHOLE_ROW = VARVE_MAX_FAMILIES /* As a family. */
};

struct target {
    uint32_t table;
    struct varve_column column;
};

struct erasures {
    _Atomic uint32_t holders;
    int64_t through;
    struct buf stored;
    VEC(struct target) targets; /* In order. They borrow from `stored`. */
};

static int compare_rows(const struct target *a, uint32_t table, vv_slice row) {
    const int order = VV_ORDER(a->table, table);
    return order ? order : slice_compare(a->column.row, row);
}

static int compare_targets(const void *left, const void *right) {
    const struct target *a = left;
    const struct target *b = right;
    int order = compare_rows(a, b->table, b->column.row);
    if (order == 0) order = VV_ORDER(a->column.family, b->column.family);
    return order ? order : slice_compare(a->column.qualifier, b->column.qualifier);
}

static int decode(struct erasures *e, vv_error *err) {
    struct cursor c = cursor_over(buf_slice(&e->stored));
    e->through = (int64_t)cursor_u64(&c);
    while (cursor_more(&c)) {
        struct target target = {.table = cursor_bounded(&c, UINT32_MAX)};
        target.column.row = cursor_sized(&c);
        target.column.family = cursor_bounded(&c, WHOLE_ROW);
        target.column.qualifier = cursor_sized(&c);
        if (!VEC_PUSH(&e->targets, target)) return vv_fail_memory(err);
    }
    VEC_SORT(&e->targets, compare_targets);
    return c.bad || e->targets.len == 0 ? vv_fail(err, -EBADMSG, "malformed erasures") : 0;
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

int erasures_new(const struct varve_erasure *targets, size_t count, int64_t through,
                 struct erasures **out, vv_error *err) {
    struct buf stored = {0};
    buf_put_u64(&stored, (uint64_t)through);
    for (const struct varve_erasure *at = targets; at < targets + count; at++) {
        buf_put_varint(&stored, at->table->id);
        buf_put_sized(&stored, at->column.row);
        buf_put_varint(&stored, at->whole_row ? WHOLE_ROW : at->column.family);
        buf_put_sized(&stored, at->whole_row ? SLICE_EMPTY : at->column.qualifier);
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
    VEC_FREE(&e->targets);
    free(e);
}

int erasures_save(struct env *env, const struct erasures *e, vv_error *err) {
    return object_save(env, OBJECT_ERASURES, 0, &e->stored, err);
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

bool erasures_touch(const struct erasures *e, uint32_t table, vv_slice first_row,
                    vv_slice last_row) {
    size_t low = 0;
    for (size_t high = e->targets.len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_rows(&e->targets.at[middle], table, first_row) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < e->targets.len && compare_rows(&e->targets.at[low], table, last_row) <= 0;
}

struct filter {
    struct iter iter;
    struct iter *source;
    const struct erasures *erasures;
    uint32_t table;
    uint32_t family;
};

static bool lists(const struct filter *f, struct varve_column column) {
    const struct target target = {f->table, column};
    return bsearch(&target, f->erasures->targets.at, f->erasures->targets.len, sizeof target,
                   compare_targets) != NULL;
}

static bool is_erased(const struct filter *f, const struct cell *cell) {
    if (cell->born > f->erasures->through) return false;
    return lists(f, (struct varve_column){cell->row, WHOLE_ROW, SLICE_EMPTY}) ||
           (cell->kind != CELL_DELETE_RANGE &&
            lists(f, (struct varve_column){cell->row, f->family, cell->qualifier}));
}

static int settle(struct filter *f, int found, vv_error *err) {
    while (found > 0 && is_erased(f, &f->source->cell))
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

struct iter *erasures_filter(const struct erasures *e, uint32_t table, uint32_t family,
                             struct iter *source) {
    static const struct iter_ops ops = {filter_seek, filter_next, filter_close, filter_fetch};
    if (!e || !source) return source;
    struct filter *f = malloc(sizeof *f);
    if (!f) {
        iter_close(source);
        return NULL;
    }
    *f = (struct filter){{.ops = &ops}, source, e, table, family};
    return &f->iter;
}
