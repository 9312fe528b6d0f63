/* A client's gets, which go to each row's server, and its blobs, which come straight from Ceph. */
#include "cluster/client/node_calls.h"
#include "cluster/client/read_time.h"
#include "region/set_state.h"
#include "rpc/cell_block.h"
#include "table/get_and_scan.h"

/* Gets as many of the first columns as one server has and one answer holds. Returns that number. */
static int try_getting(const struct cluster_table *t, const struct varve_column *columns,
                       size_t count, int64_t as_of, struct varve_cell **out, vv_error *err) {
    if (client_check_not_destroyed(t, err) < 0) return vv_error_code(err);
    struct peer_rpc rpc = client_rpc_to(t->client, shared_owner_of(t->mirrored, columns[0].row));
    size_t taken = 1;
    while (taken < VV_MIN(count, GET_MAX_COLUMNS) &&
           shared_owner_of(t->mirrored, columns[taken].row) == rpc.node)
        taken++;
    Wire__Get *const get = WIRE_NEW(get, .columns = wire_from_columns(columns, taken),
                                    .n_columns = taken, .as_of = as_of);
    if (!get->columns) return vv_fail_memory(err);
    int status = client_try(&rpc, WIRE_CALL(GET, .get = get, .table = t->id), CALL_IDEMPOTENT, err);
    if (status == 0) status = cell_block_read_get(wire_slice(rpc.answer->cells), taken, out, err);
    peer_rpc_finish(&rpc);
    free(get->columns);
    return status;
}

static int get_some(struct varve_table *table, const struct varve_column *columns, size_t count,
                    int64_t as_of, struct varve_cell **out, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    struct retry retry = retry_begin(t->client);
    int status = 0;
    do {
        status = try_getting(t, columns, count, as_of, out, err);
    } while (retry_again(&retry, &status, err));
    return read_time_note_outcome(t->client, status);
}

int cluster_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
                struct varve_cell **out, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    if (client_check_not_future(t->client, as_of, err) < 0) return vv_error_code(err);
    if (t->id == CATALOG_TABLE) {
        if (shared_refresh(mirror_of(t->client), REFRESH_TABLES, err) < 0)
            return vv_error_code(err);
        return varve_get(t->mirrored, column, as_of, out, err);
    }
    struct varve_cell *cell = NULL;
    if (get_some(table, column, 1, as_of, &cell, err) < 0) return vv_error_code(err);
    if (cell) *out = cell;
    return cell != NULL;
}

static int pin_for_all(const struct cluster_table *t, const struct varve_column *columns,
                       size_t count, int64_t *as_of, struct varve_pin **out, vv_error *err) {
    vv_slice first = columns[0].row;
    struct buf end = {0};
    for (size_t i = 0; i < count; i++) {
        if (slice_compare(columns[i].row, first) < 0) first = columns[i].row;
        buf_raise(&end, columns[i].row);
    }
    buf_put_u8(&end, 0);
    int status = buf_check(&end, err);
    if (status == 0) status = read_time_pin(t, first, buf_slice(&end), as_of, out, err);
    buf_free(&end);
    return status;
}

int cluster_get_many(struct varve_table *table, const struct varve_column *columns, size_t count,
                     int64_t as_of, struct varve_cell **out, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    if (count == 0) return 0;
    if (t->id == CATALOG_TABLE) {
        if (shared_refresh(mirror_of(t->client), REFRESH_TABLES, err) < 0)
            return vv_error_code(err);
        return varve_get_many(t->mirrored, columns, count, as_of, out, err);
    }
    int status = 0;
    unsigned tries = 0;
    do {
        struct varve_pin *pin = NULL;
        int64_t time = as_of;
        status = pin_for_all(t, columns, count, &time, &pin, err);
        if (status == 0) status = cells_get_all(get_some, table, columns, count, time, out, err);
        varve_unpin(pin);
    } while (read_time_should_retry(as_of, status, &tries));
    return status;
}

int cluster_blob_read(struct varve *db, const struct varve_blob *blob, uint32_t offset,
                      uint32_t len, void *out, vv_error *err) {
    return varve_blob_read(system_store(db), blob, offset, len, out, err);
}
