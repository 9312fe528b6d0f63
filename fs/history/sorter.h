/* Sorts records in bounded memory. When they do not all fit, it has them produced again for each
 * further part, rather than spill names to a file that neither encryption nor purge would reach. */
#ifndef VARVE_FS_HISTORY_SORTER_H
#define VARVE_FS_HISTORY_SORTER_H

#include "base/buf.h"

#define ORDER_BUDGET_BYTES (24 * VV_MIB)

struct order;

struct order_job {
    /* Adds every record, in any order. */
    int (*produce)(void *context, struct order *order, vv_error *err);
    /* Gets them in byte order, equal ones once. A non-zero result ends the job and is returned. */
    int (*consume)(void *context, vv_slice record, vv_error *err);
    void *context;
    size_t budget_bytes;
};

int order_run(const struct order_job *job, vv_error *err);

/* Gives an empty buffer to write a record into, which order_add then takes. */
struct buf *order_draft(struct order *order);
int order_add(struct order *order, vv_error *err);

/* A string within a record. It sorts before those that it is a prefix of. */
static inline void order_put_string(struct buf *record, const char *string) {
    buf_put(record, slice_of(string, strlen(string) + 1));
}

struct cursor;
const char *order_take_string(struct cursor *record);

#endif
