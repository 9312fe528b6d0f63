/* A node's answers to gets and scans. */
#include "cluster/regionserver/state.h"
#include "rpc/get_codec.h"
#include "rpc/scan_pages.h"

static int read_cells(struct exchange *x, struct varve_table *table) {
    struct coder asked = {.in = cursor_over(slice_of_field(x->call->packed))};
    if (x->call->method == CLUSTER__METHOD__GET)
        return get_answer(table, &asked, x->call->time, &x->packed, &x->err);
    uint64_t row_number = 0;
    const int status =
        piece_answer(table, &asked, (uint64_t)x->call->number, &x->packed, &row_number, &x->err);
    x->answer.number = (int64_t)row_number;
    return status;
}

int exchange_read(struct exchange *x) {
    const Cluster__Call *const call = x->call;
    /* A batch that is prepared here may have been seen elsewhere. A read of a given time waits for
     * it by itself, if it has to. */
    if (call->method != CLUSTER__METHOD__SCAN && call->time == VARVE_PRESENT)
        (void)shared_barrier(regions_of(x->node));
    if (call->method == CLUSTER__METHOD__HELLO) {
        exchange_describe(x);
        return 0;
    }
    struct varve_table *table = NULL;
    if (shared_store_find_table(&x->node->shared, call->table, &table, &x->err) < 0)
        return vv_error_code(&x->err);
    if (call->method == CLUSTER__METHOD__REACH)
        return shared_check_range(table, slice_of_field(call->row), slice_of_field(call->end_row),
                                  &x->err);
    /* A table without history is read in the present, whatever the time. */
    if (varve_table_schema(table)->no_history) (void)shared_barrier(regions_of(x->node));
    return read_cells(x, table);
}
