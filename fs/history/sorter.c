/* Records are gathered until the budget is used up, and are then sorted and spilled as a run. In a
 * run, a record has the number of bytes that it shares with the one before, and then the rest. */
#include "fs/history/sorter.h"

#include "base/arena.h"
#include "base/cancel.h"
#include "base/vec.h"
#include "table/db.h"

#define BUDGET_BYTES (16 * VV_MIB)

enum {
    RECORD_OVERHEAD = 2 * sizeof(vv_slice), /* Its place in the array, and in qsort's copy. */
    BLOCK_BYTES = 32 << 10,
    FAN_IN = 64, /* So many runs of one level are merged into one of the next. */
};

struct run {
    size_t next_block;
    size_t end_block;
    unsigned level;
    struct buf block;
    struct cursor rest; /* Of the block. */
    struct buf record;  /* The first that has not been passed on. */
};

struct sorter {
    struct env *env;
    size_t budget_bytes;
    struct spill_limits limits;
    bool is_reading;
    struct buf record; /* The one that is being added, or else the last that was merged. */

    struct arena bytes;
    VEC(vv_slice) held;
    size_t next_held;

    struct spill *spill;    /* NULL while everything fits. */
    VEC(struct run) runs;   /* Levels never rise along it. */
    VEC(struct run *) heap; /* The runs that are being merged. The least record is first. */
    bool has_merged_any;
};

int sorter_open_limited(struct env *env, size_t budget_bytes, struct spill_limits limits,
                        struct sorter **out, vv_error *err) {
    struct sorter *const s = malloc(sizeof *s);
    if (!s) return vv_fail_memory(err);
    *s = (struct sorter){.env = env, .budget_bytes = budget_bytes, .limits = limits};
    *out = s;
    return 0;
}

int sorter_open(const struct rows *rows, struct sorter **out, vv_error *err) {
    return sorter_open_limited(system_store(rows->db)->env, BUDGET_BYTES, SPILL_LIMITS, out, err);
}

static void drop_runs_from(struct sorter *s, size_t first) {
    while (s->runs.len > first) {
        struct run *const run = &s->runs.at[--s->runs.len];
        buf_free(&run->block);
        buf_free(&run->record);
    }
}

static void drop_held(struct sorter *s) {
    arena_free(&s->bytes);
    VEC_FREE(&s->held);
    s->next_held = 0;
}

void sorter_close(struct sorter *sorter) {
    if (!sorter) return;
    drop_held(sorter);
    drop_runs_from(sorter, 0);
    VEC_FREE(&sorter->runs);
    VEC_FREE(&sorter->heap);
    spill_close(sorter->spill);
    buf_free(&sorter->record);
    free(sorter);
}

/* ---- The two sources of sorted records. Each returns as sorter_next does. ---- */

typedef int record_source(struct sorter *s, vv_slice *out, vv_error *err);

static int next_held(struct sorter *s, vv_slice *out, vv_error *err) {
    (void)err;
    if (s->next_held == s->held.len) return 0;
    *out = s->held.at[s->next_held++];
    while (s->next_held < s->held.len && slice_equal(*out, s->held.at[s->next_held]))
        s->next_held++;
    return 1;
}

/* Returns whether the run has another record. */
static int advance(struct sorter *s, struct run *run, vv_error *err) {
    if (!cursor_more(&run->rest)) {
        if (run->next_block == run->end_block) return 0;
        if (spill_read(s->spill, run->next_block++, &run->block, err) < 0)
            return vv_error_code(err);
        run->rest = cursor_over(buf_slice(&run->block));
    }
    run->record.len = cursor_varint(&run->rest);
    buf_put(&run->record, cursor_sized(&run->rest));
    return run->record.failed ? vv_fail_memory(err) : 1;
}

static bool comes_before(const struct run *a, const struct run *b) {
    return slice_compare(buf_slice(&a->record), buf_slice(&b->record)) < 0;
}

static void sift_down(struct sorter *s, size_t at) {
    struct run **const heap = s->heap.at;
    for (size_t child; (child = 2 * at + 1) < s->heap.len; at = child) {
        child += child + 1 < s->heap.len && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], heap[at])) return;
        struct run *const parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static int begin_merge(struct sorter *s, size_t first_run, vv_error *err) {
    s->has_merged_any = false;
    for (struct run *run = s->runs.at + first_run; run < s->runs.at + s->runs.len; run++) {
        const int has_record = advance(s, run, err);
        if (has_record < 0) return has_record;
        if (has_record && !VEC_PUSH(&s->heap, run)) return vv_fail_memory(err);
    }
    for (size_t at = s->heap.len / 2; at-- > 0;) sift_down(s, at);
    return 0;
}

static int next_merged(struct sorter *s, vv_slice *out, vv_error *err) {
    while (s->heap.len > 0) {
        struct run *const least = s->heap.at[0];
        const bool is_new =
            !s->has_merged_any || !slice_equal(buf_slice(&least->record), buf_slice(&s->record));
        if (is_new) buf_set(&s->record, buf_slice(&least->record));
        s->has_merged_any = true;
        const int has_more = s->record.failed ? vv_fail_memory(err) : advance(s, least, err);
        if (has_more < 0) return has_more;
        if (!has_more) s->heap.at[0] = s->heap.at[--s->heap.len];
        sift_down(s, 0);
        *out = buf_slice(&s->record);
        if (is_new) return 1;
    }
    return 0;
}

/* ---- Spilling ---- */

static int write_block(struct sorter *s, struct buf *block, vv_error *err) {
    int rc = buf_check(block, err);
    if (rc == 0) rc = cancel_check(err);
    if (rc == 0 && block->len > 0) rc = spill_write(s->spill, buf_slice(block), err);
    buf_clear(block);
    return rc;
}

/* Writes all that the source has as one run, which takes the place of those from `index` on. */
static int write_run(struct sorter *s, record_source *next, size_t index, unsigned level,
                     vv_error *err) {
    struct run run = {.next_block = spill_count(s->spill), .level = level};
    struct buf block = {0};
    struct buf last = {0};
    int rc = 0;
    for (vv_slice record; rc == 0 && (rc = next(s, &record, err)) > 0;) {
        last.len = slice_shared_len(buf_slice(&last), record);
        const vv_slice rest = slice_from(record, last.len);
        buf_put_varint(&block, last.len);
        buf_put_sized(&block, rest);
        buf_put(&last, rest);
        rc = block.len < BLOCK_BYTES ? buf_check(&last, err) : write_block(s, &block, err);
    }
    if (rc == 0) rc = write_block(s, &block, err);
    buf_free(&block);
    buf_free(&last);
    if (rc < 0) return rc;
    run.end_block = spill_count(s->spill);
    drop_runs_from(s, index);
    return VEC_PUSH(&s->runs, run) ? 0 : vv_fail_memory(err);
}

static int spill_held(struct sorter *s, vv_error *err) {
    if (!s->spill && spill_open(s->env, s->limits, &s->spill, err) < 0) return vv_error_code(err);
    VEC_SORT(&s->held, slice_compare_at);
    int rc = write_run(s, next_held, s->runs.len, 0, err);
    drop_held(s);
    /* Each run takes a block of memory in the last merge, so their number has to stay small. */
    while (rc == 0 && s->runs.len >= FAN_IN) {
        const size_t first = s->runs.len - FAN_IN;
        const unsigned level = s->runs.at[first].level;
        if (level != s->runs.at[s->runs.len - 1].level) break;
        rc = begin_merge(s, first, err);
        if (rc == 0) rc = write_run(s, next_merged, first, level + 1, err);
    }
    return rc;
}

/* ---- Adding and reading ---- */

struct buf *sorter_new_record(struct sorter *sorter) {
    VV_ASSERT(!sorter->is_reading);
    buf_clear(&sorter->record);
    return &sorter->record;
}

int sorter_add(struct sorter *sorter, vv_error *err) {
    if (buf_check(&sorter->record, err) < 0 || cancel_check(err) < 0) return vv_error_code(err);
    uint8_t *space = arena_alloc(&sorter->bytes, VV_MAX(sorter->record.len, 1));
    if (!space || !VEC_PUSH(&sorter->held, slice_copy_to(&space, buf_slice(&sorter->record))))
        return vv_fail_memory(err);
    const uint64_t used_bytes = sorter->bytes.used_bytes + sorter->held.len * RECORD_OVERHEAD;
    return used_bytes < sorter->budget_bytes ? 0 : spill_held(sorter, err);
}

static int begin_reading(struct sorter *s, vv_error *err) {
    s->is_reading = true;
    if (s->spill) return spill_held(s, err) < 0 ? vv_error_code(err) : begin_merge(s, 0, err);
    VEC_SORT(&s->held, slice_compare_at);
    return 0;
}

int sorter_next(struct sorter *sorter, vv_slice *record, vv_error *err) {
    if (cancel_check(err) < 0 || (!sorter->is_reading && begin_reading(sorter, err) < 0))
        return vv_error_code(err);
    return sorter->spill ? next_merged(sorter, record, err) : next_held(sorter, record, err);
}

int sorter_drain(struct sorter *sorter, sorter_visitor *visit, void *context, vv_error *err) {
    int rc = 0;
    for (vv_slice record; rc == 0 && (rc = sorter_next(sorter, &record, err)) > 0;)
        rc = visit(context, record, err);
    return rc;
}

int sorter_run(const struct sorter_job *job, vv_error *err) {
    struct sorter *sorter = NULL;
    int rc = sorter_open(job->rows, &sorter, err);
    if (rc == 0) rc = job->produce(job->context, sorter, err);
    if (rc == 0) rc = sorter_drain(sorter, job->consume, job->context, err);
    sorter_close(sorter);
    return rc;
}
