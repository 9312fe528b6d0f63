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

struct sorter {
    size_t budget_bytes;
    size_t held_bytes;
    VEC(struct record *) held;
    struct record *lower_bound; /* The last record of the previous part. */
    /* Once records have been dropped for lack of room: the last that this part holds. */
    const struct record *upper_bound;
    struct buf record;
};

static vv_slice bytes_of(const struct record *r) {
    return slice_of(r->bytes, r->len);
}

static int compare_records(const void *left, const void *right) {
    return slice_compare(bytes_of(*(struct record *const *)left),
                         bytes_of(*(struct record *const *)right));
}

/* Sorts, and keeps the first distinct records, up to the one that reaches the limit. */
static void trim(struct sorter *s, size_t limit_bytes) {
    VEC_SORT(&s->held, compare_records);
    size_t len = 0;
    bool is_cut = s->upper_bound != NULL;
    s->held_bytes = 0;
    for (size_t i = 0; i < s->held.len; i++) {
        struct record *const r = s->held.at[i];
        const bool is_repeat = len > 0 && compare_records(&s->held.at[len - 1], &r) == 0;
        if (is_repeat || (len > 0 && s->held_bytes >= limit_bytes)) {
            is_cut |= !is_repeat;
            free(r);
            continue;
        }
        s->held.at[len++] = r;
        s->held_bytes += RECORD_OVERHEAD + r->len;
    }
    s->held.len = len;
    s->upper_bound = is_cut && len > 0 ? s->held.at[len - 1] : NULL;
}

struct buf *sorter_new_record(struct sorter *sorter) {
    buf_clear(&sorter->record);
    return &sorter->record;
}

int sorter_add(struct sorter *sorter, vv_error *err) {
    if (buf_check(&sorter->record, err) < 0) return vv_error_code(err);
    const vv_slice bytes = buf_slice(&sorter->record);
    if (sorter->lower_bound && slice_compare(bytes, bytes_of(sorter->lower_bound)) <= 0) return 0;
    if (sorter->upper_bound && slice_compare(bytes, bytes_of(sorter->upper_bound)) >= 0) return 0;

    struct record *const r = malloc(sizeof *r + bytes.len);
    if (!r || !VEC_PUSH(&sorter->held, r)) {
        free(r);
        return vv_fail_memory(err);
    }
    r->len = bytes.len;
    uint8_t *space = r->bytes;
    (void)slice_copy_to(&space, bytes);
    sorter->held_bytes += RECORD_OVERHEAD + r->len;
    if (sorter->held_bytes > sorter->budget_bytes) trim(sorter, sorter->budget_bytes / 4 * 3);
    return 0;
}

static void end_part(struct sorter *s) {
    free(s->lower_bound);
    s->lower_bound = s->upper_bound ? s->held.at[--s->held.len] : NULL;
    while (s->held.len > 0) free(s->held.at[--s->held.len]);
    s->held_bytes = 0;
    s->upper_bound = NULL;
}

int sorter_run(const struct sorter_job *job, vv_error *err) {
    struct sorter s = {.budget_bytes = job->budget_bytes};
    int rc;
    do {
        rc = job->produce(job->context, &s, err);
        trim(&s, SIZE_MAX);
        for (size_t i = 0; rc == 0 && i < s.held.len; i++)
            rc = job->consume(job->context, bytes_of(s.held.at[i]), err);
        end_part(&s);
    } while (rc == 0 && s.lower_bound);
    free(s.lower_bound);
    VEC_FREE(&s.held);
    buf_free(&s.record);
    return rc;
}

const char *sorter_take_string(struct cursor *record) {
    return (const char *)cursor_take(record, strlen((const char *)record->rest.ptr) + 1).ptr;
}
