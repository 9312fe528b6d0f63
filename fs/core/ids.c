#include "fs/core/ids.h"

#include "table/system_tables.h"

enum {
    IDS_PER_RESERVATION = 1 << 15
};

static int reserve_locked(struct id_source *ids, const struct rows *rows, vv_error *err) {
    uint64_t first;
    if (rows_get_id_limit(rows, &first, err) < 0) return vv_error_code(err);
    if (first >= ROWS_ID_END) return vv_fail(err, -ENOSPC, "every inode id has been used");
    const uint64_t limit = VV_MIN(first + IDS_PER_RESERVATION, ROWS_ID_END);

    struct varve_batch *batch = NULL;
    if (system_tables_batch_new(rows->db, &batch, err) < 0) return vv_error_code(err);
    rows_put_id_limit(rows, batch, limit);
    const int rc = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    /* An id can outlive a power cut that its inode does not, in a file handle or a backup's index.
     */
    if (rc < 0 || varve_sync(rows->db, err) < 0) return vv_error_code(err);
    ids->next = first;
    ids->limit = limit;
    return 0;
}

int ids_take(struct id_source *ids, const struct rows *rows, uint64_t *out, vv_error *err) {
    pthread_mutex_lock(&ids->mu);
    const int rc = ids->next < ids->limit ? 0 : reserve_locked(ids, rows, err);
    if (rc == 0) *out = ids->next++;
    pthread_mutex_unlock(&ids->mu);
    return rc;
}
