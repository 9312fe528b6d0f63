/* A client's atomic changes, which the row's server reads and writes. */
#include "cluster/client/once.h"
#include "rpc/protocol.h"
#include "table/batch.h"

struct update {
    struct change change;
    const struct cluster_table *table;
    vv_slice row;
    struct buf packed;
};

static int route(struct change *change, uint32_t tries, Cluster__Call *call, uint64_t *node,
                 vv_error *err) {
    (void)tries;
    const struct update *const u = VV_CONTAINER(change, struct update, change);
    call->method = CLUSTER__METHOD__UPDATE;
    call->packed = wire_bytes(buf_slice(&u->packed));
    *node = shared_owner_of(u->table->mirrored, u->row);
    return buf_check(&u->packed, err);
}

/* Returns whether the cell was replaced. */
static int update(struct varve_table *table, struct call call, const vv_slice *expected,
                  int64_t *sum, vv_error *err) {
    struct update u = {{route, .status_if_made = 1}, cluster_table_of(table), call.column.row, {0}};
    if (db_refuse_system(varve_table_schema(table), err) < 0 ||
        batch_check_value(VV_MAX(call.value.len, expected ? expected->len : 0), err) < 0)
        return vv_error_code(err);
    call.table = u.table->id;
    code_call(WRITER(&u.packed), &call);
    if (expected) buf_put_sized(&u.packed, *expected);
    const int status = once_make(u.table->client, &u.change, err);
    buf_free(&u.packed);
    if (status >= 0 && sum) *sum = u.change.number;
    return status;
}

int cluster_replace(struct varve_table *table, const struct replace_request *request, int64_t *sum,
                    vv_error *err) {
    static const enum method methods[] = {CALL_SET, CALL_INCREMENT, CALL_APPEND,
                                          CALL_COMPARE_AND_SET};
    const struct call call = {.method = methods[request->kind],
                              .number = request->delta,
                              .column = *request->column,
                              .value = request->value};
    return update(table, call, request->expected, sum, err);
}
