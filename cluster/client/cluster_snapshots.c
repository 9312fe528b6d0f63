/* A client's snapshots. They need no master: a pin keeps the time readable until the snapshot's row
 * has been committed. */
#include "table/snapshots.h"

#include "cluster/client/client.h"

int cluster_snapshot_find(struct varve *db, const char *name, int64_t *time, vv_error *err) {
    struct varve_table *table = NULL;
    if (client_system_table(client_of(db), SNAPSHOTS_TABLE, &table, err) < 0)
        return vv_error_code(err);
    return snapshots_find(table, name, time, err);
}

int cluster_snapshot_list(struct varve *db, varve_snapshot_visitor *visit, void *context,
                          vv_error *err) {
    struct varve_table *table = NULL;
    if (client_system_table(client_of(db), SNAPSHOTS_TABLE, &table, err) < 0)
        return vv_error_code(err);
    return snapshots_visit(table, visit, context, err);
}

/* Puts the name or, with a time of 0, deletes it; but only if its row is still the one that was
 * committed at `made`, or with 0 is still missing. */
static int commit(struct client *c, const char *name, int64_t made, int64_t time, vv_error *err) {
    struct varve_table *table = NULL;
    struct varve_batch *batch = NULL;
    if (client_system_table(c, SNAPSHOTS_TABLE, &table, err) < 0 ||
        client_new_system_batch(c, &batch, err) < 0)
        return vv_error_code(err);
    const struct varve_column column = {.row = slice_of_string(name)};
    uint8_t value[sizeof time];
    store_u64(value, (uint64_t)time);
    varve_require_commit(batch, table, &column, made);
    if (time)
        varve_put(batch, table, &column, 0, slice_of(value, sizeof value));
    else
        varve_delete_column(batch, table, &column);
    const int status = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    return status;
}

static int create(struct client *c, const char *name, int64_t time, vv_error *err) {
    struct varve_pin *pin = NULL;
    const int found = cluster_snapshot_find(client_handle(c), name, &(int64_t){0}, err);
    int status = found > 0 ? -ECANCELED : found;
    if (status == 0) status = cluster_fix_past(client_handle(c), time, err);
    if (status == 0) status = pins_add(&c->pins, NULL, time, PIN_AT_ONCE, &pin, err);
    if (status == 0) status = commit(c, name, 0, time, err);
    varve_unpin(pin);
    if (status != -ECANCELED) return status;
    return vv_fail(err, -EEXIST, "there is a snapshot '%s' already", name);
}

int cluster_snapshot_create(struct varve *db, const char *name, int64_t time, int64_t *fixed,
                            vv_error *err) {
    struct client *const c = client_of(db);
    if (snapshots_check_name(name, err) < 0 || client_check_writable(c, err) < 0 ||
        (time == VARVE_PRESENT && client_ping_all(c, err) < 0))
        return vv_error_code(err);
    if (time == VARVE_PRESENT) time = client_now(c);
    if (create(c, name, time, err) < 0) return vv_error_code(err);
    if (fixed) *fixed = time;
    return 0;
}

static int delete_unless_locked(struct client *c, const char *name, vv_error *err) {
    struct varve_table *table = NULL;
    int64_t made = 0;
    if (client_check_writable(c, err) < 0 ||
        client_system_table(c, SNAPSHOTS_TABLE, &table, err) < 0 ||
        client_refresh_rules(c, true, err) < 0 ||
        snapshots_check_deletion(table, mirror_of(c), name, &made, err) < 0)
        return vv_error_code(err);
    return commit(c, name, made, 0, err);
}

int cluster_snapshot_delete(struct varve *db, const char *name, vv_error *err) {
    const bool is_name = snapshots_check_name(name, err) == 0;
    const int status = is_name ? delete_unless_locked(client_of(db), name, err) : -ECANCELED;
    return status == -ECANCELED ? vv_fail(err, -ENOENT, "there is no snapshot '%s'", name) : status;
}
