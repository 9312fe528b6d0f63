/* The merging iterator. */
#include <stdlib.h>

#include "region/cell/iter.h"

struct merge {
    struct iter iter;
    bool started;
    bool lacks_a_source;
    size_t count;
    size_t capacity;
    /* Ordered by their cells. There are few, and one often leads for long, so this beats a heap. */
    struct iter *sources[];
};

static struct merge *as_merge(struct iter *it) {
    return VV_CONTAINER(it, struct merge, iter);
}

/* Source `i` has made a step with this result, and those after it are in order. */
static int reorder(struct merge *m, size_t i, int stepped) {
    if (stepped < 0) return stepped;
    struct iter *const moved = m->sources[i];
    for (; i + 1 < m->count; i++) {
        if (stepped && cell_compare(&moved->cell, &m->sources[i + 1]->cell) <= 0) break;
        m->sources[i] = m->sources[i + 1];
    }
    m->sources[i] = moved;
    if (!stepped) iter_close(m->sources[--m->count]);
    return 0;
}

static int yield_first(struct merge *m) {
    if (m->count == 0) return 0;
    m->iter.cell = m->sources[0]->cell;
    return 1;
}

static int merge_seek(struct iter *it, const struct position *at_least, vv_error *err) {
    struct merge *m = as_merge(it);
    if (m->lacks_a_source) return vv_fail_memory(err);
    for (size_t i = m->count; i-- > 0;) {
        struct iter *const source = m->sources[i];
        const struct position at = position_of_cell(&source->cell);
        if (m->started && position_compare(&at, at_least) >= 0) continue;
        if (reorder(m, i, source->ops->seek(source, at_least, err)) < 0) return vv_error_code(err);
    }
    m->started = true;
    return yield_first(m);
}

static int merge_next(struct iter *it, vv_error *err) {
    struct merge *m = as_merge(it);
    struct iter *const first = m->sources[0];
    if (reorder(m, 0, first->ops->next(first, err)) < 0) return vv_error_code(err);
    return yield_first(m);
}

static int merge_fetch(struct iter *it, vv_error *err) {
    struct iter *const first = as_merge(it)->sources[0];
    if (iter_fetch(first, err) < 0) return vv_error_code(err);
    it->cell = first->cell;
    return 0;
}

static void merge_close(struct iter *it) {
    struct merge *m = as_merge(it);
    for (size_t i = 0; i < m->count; i++) iter_close(m->sources[i]);
    free(m);
}

struct iter *merge_iter_new(size_t max_sources) {
    static const struct iter_ops ops = {merge_seek, merge_next, merge_close, merge_fetch};
    struct merge *m = malloc(sizeof *m + max_sources * sizeof(struct iter *));
    if (!m) return NULL;
    *m = (struct merge){.iter.ops = &ops, .capacity = max_sources};
    return &m->iter;
}

void merge_iter_add(struct iter *merge, struct iter *source) {
    struct merge *m = as_merge(merge);
    VV_ASSERT(m->count < m->capacity);
    if (source)
        m->sources[m->count++] = source;
    else
        m->lacks_a_source = true;
}
