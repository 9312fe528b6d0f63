#include "tests/lib/library_rig.h"

struct client client_open(const char *path) {
    static const struct varve_family families[] = {{.name = "a", .versions = VARVE_ALL_VERSIONS},
                                                   {.name = "b", .versions = VARVE_ALL_VERSIONS},
                                                   {.name = "c", .versions = VARVE_ALL_VERSIONS}};
    const struct varve_schema schema = {"t", families, VV_COUNT(families), false};
    const struct varve_options options = {.mode = VARVE_OPEN_OR_CREATE,
                                          .lock_wait_ms = PATIENCE_MS};
    struct client c = {0};
    assert_ok(varve_open(path, &options, &c.db, &test_error));
    assert_ok(varve_table_ensure(c.db, &schema, &c.table, &test_error));
    assert_ok(varve_batch_new(c.db, &c.batch, &test_error));
    return c;
}

struct client client_mount(struct mount_rig *rig) {
    mount_rig_mount(rig, NULL);
    return client_open(rig->mount.text);
}

void client_close(struct client *c) {
    varve_batch_free(c->batch);
    assert_ok(varve_close(c->db, &test_error));
    *c = (struct client){0};
}

struct varve_column column_of(const char *row, uint32_t family, const char *qualifier) {
    return (struct varve_column){slice_of_string(row), family, slice_of_string(qualifier)};
}

int64_t client_commit(const struct client *c) {
    int64_t time = 0;
    assert_ok(varve_batch_commit(c->batch, &time, &test_error));
    return time;
}

int64_t client_put(const struct client *c, const char *row, const char *value) {
    const struct varve_column column = column_of(row, 0, "");
    varve_put(c->batch, c->table, &column, 1, slice_of_string(value));
    return client_commit(c);
}

void assert_row(const struct client *c, const char *row, int64_t as_of, const char *value) {
    const struct varve_column column = column_of(row, 0, "");
    struct varve_cell *cell = NULL;
    assert_int_equal(assert_ok(varve_get(c->table, &column, as_of, &cell, &test_error)),
                     value != NULL);
    if (cell && value) assert_slice_equal(cell->value, slice_of_string(value));
    varve_cell_free(cell);
}
