#include "region/cell/range_deletes.h"

#include "base/bisect.h"

int64_t delete_times_first_after(const delete_times *times, int64_t born) {
    size_t i;
    BISECT(i, times->len, times->at[i] > born);
    return i ? times->at[i - 1] : CELL_ALIVE;
}

void range_deletes_clear(struct range_deletes *r) {
    buf_clear(&r->keys);
    r->all.len = r->begun = r->covering.len = r->times.len = 0;
    r->nearest_end = SLICE_EMPTY;
}

void range_deletes_free(struct range_deletes *r) {
    buf_free(&r->keys);
    VEC_FREE(&r->all);
    VEC_FREE(&r->covering);
    VEC_FREE(&r->times);
}

static vv_slice key_at(const struct range_deletes *r, size_t at, size_t len) {
    return len ? slice_of(r->keys.ptr + at, len) : SLICE_EMPTY;
}

static vv_slice from_of(const struct range_deletes *r, const struct range_delete *d) {
    return key_at(r, d->from_at, d->from_len);
}

static vv_slice end_of(const struct range_deletes *r, const struct range_delete *d) {
    return key_at(r, d->from_at + d->from_len, d->end_len);
}

int range_deletes_add(struct range_deletes *r, const struct cell *tombstone, int64_t *superseded,
                      vv_error *err) {
    /* Checking only its neighbour catches the case that piles up: one range deleted repeatedly. */
    const struct range_delete *newer = r->all.len ? &r->all.at[r->all.len - 1] : NULL;
    const bool is_covered = newer && slice_equal(from_of(r, newer), tombstone->qualifier) &&
                            slice_end_within(tombstone->value, end_of(r, newer));
    *superseded = is_covered ? newer->born : CELL_ALIVE;

    const struct range_delete added = {r->keys.len, (uint32_t)tombstone->qualifier.len,
                                       (uint32_t)tombstone->value.len, tombstone->born};
    buf_put(&r->keys, tombstone->qualifier);
    buf_put(&r->keys, tombstone->value);
    return VEC_PUSH(&r->all, added) ? buf_check(&r->keys, err) : vv_fail_memory(err);
}

static int compare_latest_first(const void *left, const void *right) {
    const struct range_delete *a = left;
    const struct range_delete *b = right;
    return VV_ORDER(b->born, a->born);
}

int range_deletes_move_to(struct range_deletes *r, vv_slice qualifier, vv_error *err) {
    const size_t begun_before = r->begun;
    for (; r->begun < r->all.len; r->begun++) {
        const struct range_delete *d = &r->all.at[r->begun];
        if (slice_compare(from_of(r, d), qualifier) > 0) break;
        if (!VEC_PUSH(&r->covering, *d)) return vv_fail_memory(err);
    }
    if (r->begun == begun_before && slice_before_end(qualifier, r->nearest_end)) return 0;

    if (!VEC_RESERVE(&r->times, r->covering.len)) return vv_fail_memory(err);
    VEC_SORT(&r->covering, compare_latest_first);
    r->nearest_end = SLICE_EMPTY;
    size_t kept = 0;
    for (size_t i = 0; i < r->covering.len; i++) {
        const struct range_delete d = r->covering.at[i];
        if (!slice_before_end(qualifier, end_of(r, &d))) continue;
        if (slice_end_within(end_of(r, &d), r->nearest_end)) r->nearest_end = end_of(r, &d);
        r->covering.at[kept] = d;
        r->times.at[kept++] = d.born;
    }
    r->covering.len = r->times.len = kept;
    return 0;
}
