#include "fs/history/sorter.h"

#include "base/cursor.h"
#include "base/vec.h"

enum {
    RECORD_OVERHEAD = 40 /* The allocator's, and a place in the array. */
};

struct record {
    size_t len;
    uint8_t bytes[];
};

struct order {
    size_t budget_bytes;
    size_t held_bytes;
    VEC(struct record *) held;
    struct record *floor; /* The last one of the part before. */
    /* Once some were dropped: the last that this part has room for. */
    const struct record *ceiling;
    struct buf draft;
};

static vv_slice bytes_of(const struct record *r) {
    return slice_of(r->bytes, r->len);
}

static int compare_records(const void *left, const void *right) {
    return slice_compare(bytes_of(*(struct record *const *)left),
                         bytes_of(*(struct record *const *)right));
}

/* Sorts, and keeps the first distinct records, up to the one that reaches the limit. */
static void trim(struct order *o, size_t limit_bytes) {
    VEC_SORT(&o->held, compare_records);
    size_t len = 0;
    bool is_cut = o->ceiling != NULL;
    o->held_bytes = 0;
    for (size_t i = 0; i < o->held.len; i++) {
        struct record *const r = o->held.at[i];
        const bool is_repeat = len > 0 && compare_records(&o->held.at[len - 1], &r) == 0;
        if (is_repeat || (len > 0 && o->held_bytes >= limit_bytes)) {
            is_cut |= !is_repeat;
            free(r);
            continue;
        }
        o->held.at[len++] = r;
        o->held_bytes += RECORD_OVERHEAD + r->len;
    }
    o->held.len = len;
    o->ceiling = is_cut && len > 0 ? o->held.at[len - 1] : NULL;
}

struct buf *order_draft(struct order *order) {
    buf_clear(&order->draft);
    return &order->draft;
}

int order_add(struct order *order, vv_error *err) {
    if (buf_check(&order->draft, err) < 0) return vv_error_code(err);
    const vv_slice bytes = buf_slice(&order->draft);
    if (order->floor && slice_compare(bytes, bytes_of(order->floor)) <= 0) return 0;
    if (order->ceiling && slice_compare(bytes, bytes_of(order->ceiling)) >= 0) return 0;

    struct record *const r = malloc(sizeof *r + bytes.len);
    if (!r || !VEC_PUSH(&order->held, r)) {
        free(r);
        return vv_fail_memory(err);
    }
    r->len = bytes.len;
    uint8_t *space = r->bytes;
    (void)slice_copy_to(&space, bytes);
    order->held_bytes += RECORD_OVERHEAD + r->len;
    if (order->held_bytes > order->budget_bytes) trim(order, order->budget_bytes / 4 * 3);
    return 0;
}

static void end_part(struct order *o) {
    free(o->floor);
    o->floor = o->ceiling ? o->held.at[--o->held.len] : NULL;
    while (o->held.len > 0) free(o->held.at[--o->held.len]);
    o->held_bytes = 0;
    o->ceiling = NULL;
}

int order_run(const struct order_job *job, vv_error *err) {
    struct order o = {.budget_bytes = job->budget_bytes};
    int rc;
    do {
        rc = job->produce(job->context, &o, err);
        trim(&o, SIZE_MAX);
        for (size_t i = 0; rc == 0 && i < o.held.len; i++)
            rc = job->consume(job->context, bytes_of(o.held.at[i]), err);
        end_part(&o);
    } while (rc == 0 && o.floor);
    free(o.floor);
    VEC_FREE(&o.held);
    buf_free(&o.draft);
    return rc;
}

const char *order_take_string(struct cursor *record) {
    return (const char *)cursor_take(record, strlen((const char *)record->rest.ptr) + 1).ptr;
}
