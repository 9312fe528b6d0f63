#include "cluster/client/changes_table.h"

#include "cluster/metastore/change_index.h"

enum {
    SECONDS_IN_ADVANCE = 3,
    ROWS_PER_BATCH = 10000,
};

/* The metastore is read first. A second leaves it only after it has been written to the table, so
 * in this order none can be missed. */
int client_visit_seconds(void *shared, int64_t from, second_visitor *visit, void *context,
                         vv_error *err) {
    struct client *const c = VV_CONTAINER(shared, struct client, mirror);
    uint8_t row[sizeof(uint64_t)];
    const struct varve_query query = {.from_row = changes_row_of(from, row)};
    struct varve_table *table = NULL;
    struct varve_scan *scan = NULL;
    time_list posted = {0};
    int status = change_index_list(c->cluster->pool, &posted, err);
    if (status == 0) status = client_system_table(c, CHANGES_TABLE, &table, err);
    if (status == 0) status = varve_scan_open(table, &query, &scan, err);
    size_t next = time_list_seek(&posted, from / VV_NS_PER_S * VV_NS_PER_S);
    for (int64_t written = 0; status == 0 && written != VARVE_FOREVER;) {
        struct varve_cell cell;
        written = VARVE_FOREVER;
        status = varve_scan_next(scan, &cell, err);
        if (status > 0) status = changes_second_of(cell.column.row, &written, err);
        for (; status == 0 && next < posted.len && posted.at[next] <= written; next++)
            if (posted.at[next] < written) status = visit(context, posted.at[next], err);
        if (status == 0 && written != VARVE_FOREVER) status = visit(context, written, err);
    }
    varve_scan_close(scan);
    VEC_FREE(&posted);
    return status;
}

static int write_rows(struct client *c, const time_list *seconds, bool are_put, vv_error *err) {
    struct varve_table *table = NULL;
    struct varve_batch *batch = NULL;
    int status = client_system_table(c, CHANGES_TABLE, &table, err);
    if (status == 0) status = client_new_system_batch(c, &batch, err);
    for (size_t i = 0; status == 0 && i < seconds->len; i++) {
        uint8_t row[sizeof(uint64_t)];
        const struct varve_column column = {.row = changes_row_of(seconds->at[i], row)};
        if (are_put)
            varve_put(batch, table, &column, VARVE_AUTO_VERSION, SLICE_EMPTY);
        else
            varve_delete_column(batch, table, &column);
        if ((i + 1) % ROWS_PER_BATCH == 0 || i + 1 == seconds->len)
            status = varve_batch_commit(batch, NULL, err);
    }
    varve_batch_free(batch);
    return status;
}

static int add_second(void *list, int64_t second, vv_error *err) {
    return VEC_PUSH((time_list *)list, second) ? 0 : vv_fail_memory(err);
}

int client_write_seconds(struct client *c, time_list *written, vv_error *err) {
    time_list seconds = {0};
    int status = change_index_list(c->cluster->pool, &seconds, err);
    const int64_t now = client_now(c) / VV_NS_PER_S * VV_NS_PER_S;
    const bool is_busy = seconds.len > 0 && seconds.at[seconds.len - 1] >= now - VV_NS_PER_S;
    for (int i = 0; written && is_busy && status == 0 && i < SECONDS_IN_ADVANCE; i++)
        status = add_second(&seconds, now + i * VV_NS_PER_S, err);
    time_list_sort_unique(&seconds);
    if (status == 0) status = write_rows(c, &seconds, true, err);
    if (status == 0) status = change_index_remove(&c->writer, &seconds, err);
    for (size_t i = 0; written && status == 0 && i < seconds.len; i++)
        status = add_second(written, seconds.at[i], err);
    if (written) time_list_sort_unique(written);
    VEC_FREE(&seconds);
    return status;
}

int client_prune_seconds(struct client *c, vv_error *err) {
    time_list needless = {0};
    int status = client_write_seconds(c, NULL, err);
    if (status == 0) status = changes_visit_needless(mirror_of(c), add_second, &needless, err);
    if (status == 0) status = write_rows(c, &needless, false, err);
    VEC_FREE(&needless);
    return status;
}
