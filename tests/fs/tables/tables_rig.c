#include "tests/fs/tables/tables_rig.h"

struct varve *open_store(const struct mount_rig *rig) {
    struct varve *db = NULL;
    const struct varve_options options = {.mode = VARVE_OPEN_OR_CREATE};
    assert_ok(varve_open(rig->store.text, &options, &db, &test_error));
    return db;
}

void close_store(struct varve *db) {
    assert_ok(varve_close(db, &test_error));
}

struct varve_table *make_table(struct varve *db, const char *name) {
    static const struct varve_family families[] = {
        [F] = {.name = "f"}, [MANY] = {.name = "many", .versions = VARVE_ALL_VERSIONS}};
    struct varve_table *table = NULL;
    const struct varve_schema schema = {name, families, VV_COUNT(families), false};
    assert_ok(varve_table_create(db, &schema, &table, &test_error));
    return table;
}

struct varve_table *find_table(struct varve *db, const char *name) {
    struct varve_table *table = NULL;
    assert_ok(varve_table_find(db, name, &table, &test_error));
    return table;
}

void put_version(struct varve *db, struct varve_table *table, struct varve_column column,
                 int64_t version, vv_slice value) {
    struct varve_batch *batch = NULL;
    assert_ok(varve_batch_new(db, &batch, &test_error));
    varve_put(batch, table, &column, version, value);
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
}

void put_cell(struct varve *db, struct varve_table *table, const char *row, const char *qualifier,
              const char *value) {
    put_version(db, table, (struct varve_column){TEXT(row), F, TEXT(qualifier)}, VARVE_AUTO_VERSION,
                TEXT(value));
}

void enter_with_table(struct mount_rig *rig, const char *options) {
    struct varve *const db = open_store(rig);
    (void)make_table(db, "t");
    close_store(db);
    mounted_enter(rig, options);
}

void check_script(const char *script, const char *wanted, const char *words, const char *file,
                  int line) {
    struct command_result result = {0};
    const int status =
        command_run(&result, ARGV("env", "LC_ALL=C", "bash", "-eo", "pipefail", "-c", script));
    const bool is_right = wanted ? status == 0 && !*result.err && strcmp(result.out, wanted) == 0
                                 : status != 0 && strstr(result.err, words);
    if (!is_right)
        test_fail_at(file, line, "status %d, output '%s', errors '%s'", status, result.out,
                     result.err);
    command_result_free(&result);
}
