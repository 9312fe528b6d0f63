/* Sorts records in bounded memory. When they do not all fit, it has them produced again for each
 * further part, rather than spill names to a file that neither encryption nor purge would reach. */
#pragma once

#include "base/buf.h"

#define SORTER_BUDGET_BYTES (24 * VV_MIB)

struct sorter;

struct sorter_job {
    /* Adds every record, in any order. */
    int (*produce)(void *context, struct sorter *sorter, vv_error *err);
    /* Gets them in byte order, equal ones once. A non-zero result ends the job and is returned. */
    int (*consume)(void *context, vv_slice record, vv_error *err);
    void *context;
    size_t budget_bytes;
};

int sorter_run(const struct sorter_job *job, vv_error *err);

/* Gives an empty buffer to write a record into, which sorter_add then takes. */
struct buf *sorter_new_record(struct sorter *sorter);
int sorter_add(struct sorter *sorter, vv_error *err);

/* A string within a record. It sorts before those that it is a prefix of. */
static inline void sorter_put_string(struct buf *record, const char *string) {
    buf_put(record, slice_of(string, strlen(string) + 1));
}

struct cursor;
const char *sorter_take_string(struct cursor *record);
