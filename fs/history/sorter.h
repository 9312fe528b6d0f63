/* An external merge sort: add records in any order, then read them in byte order, equal ones once.
 * Memory is bounded. What does not fit goes to base/env/spill.h, which also serves read-only
 * stores, clusters and full disks, and leaves nothing readable behind. Adding and reading are
 * cancellation points (base/cancel.h). One thread at a time. After a failure, only close it. */
#pragma once

#include "base/cursor.h"
#include "base/env/spill.h"
#include "fs/core/rows.h"

struct sorter;

int sorter_open(const struct rows *rows, struct sorter **out, vv_error *err);
void sorter_close(struct sorter *sorter); /* Accepts NULL. */

/* The same with other limits. It sorts about `budget_bytes` at a time. */
int sorter_open_limited(struct env *env, size_t budget_bytes, struct spill_limits limits,
                        struct sorter **out, vv_error *err);

/* Gives an empty buffer to write a record into, which sorter_add then takes. */
struct buf *sorter_new_record(struct sorter *sorter);
int sorter_add(struct sorter *sorter, vv_error *err);

/* Returns 1 and the next record, which is borrowed until the next call; or 0 at the end. Nothing
 * may be added after the first call. */
int sorter_next(struct sorter *sorter, vv_slice *record, vv_error *err);

/* Visits the remaining records. A non-zero result ends that, and is returned. */
typedef int sorter_visitor(void *context, vv_slice record, vv_error *err);
int sorter_drain(struct sorter *sorter, sorter_visitor *visit, void *context, vv_error *err);

/* Opens a sorter, has `produce` fill it, drains it into `consume`, and closes it. */
struct sorter_job {
    int (*produce)(void *context, struct sorter *sorter, vv_error *err);
    sorter_visitor *consume;
    void *context;
    const struct rows *rows;
};

int sorter_run(const struct sorter_job *job, vv_error *err);

/* A string within a record. It sorts before those that it is a prefix of. */
static inline void sorter_put_string(struct buf *record, const char *string) {
    buf_put(record, slice_of(string, strlen(string) + 1));
}

static inline const char *sorter_take_string(struct cursor *record) {
    const char *const string = (const char *)record->rest.ptr;
    VV_ASSERT(string);
    cursor_take(record, strlen(string) + 1);
    return string;
}
