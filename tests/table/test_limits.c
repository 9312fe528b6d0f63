/* Schemas, and what the store refuses. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/table/store_rig.h"

static uint8_t zeros[VARVE_MAX_VALUE + 1];

static int create_table(struct store_rig *t, const char *name, struct varve_family family) {
    const struct varve_schema schema = {.name = name, .families = &family, .family_count = 1};
    struct varve_table *table = NULL;
    return varve_table_create(t->db, &schema, &table, &test_error);
}

static void test_schema_keeps_its_settings_and_gains_defaults(void **state) {
    struct store_rig *const t = *state;
    char name[] = "chosen";
    const struct varve_family chosen = {
        name, 7, 9, VARVE_UNIT_US, VARVE_BLOOM_NONE, 4096, .uncompressed = true};
    const struct varve_family families[] = {{.name = "plain"}, chosen};
    const struct varve_schema schema = {"Az09_-.", families, VV_COUNT(families), true};
    struct varve_table *table = NULL;
    assert_ok(varve_table_create(t->db, &schema, &table, &test_error));
    name[0] = 'X'; /* The store has its own copy. */
    assert_string_equal(varve_table_schema(table)->families[1].name, "chosen");
    store_rig_cut_power(t);
    store_rig_open(t);

    assert_ok(varve_table_find(t->db, schema.name, &table, &test_error));
    const struct varve_schema *const stored = varve_table_schema(table);
    assert_string_equal(stored->name, schema.name);
    assert_true(stored->no_history && stored->family_count == 2);
    const struct varve_family *family = &stored->families[0];
    assert_true(family->versions == 1 && family->ttl_ns == 0 && !family->uncompressed);
    assert_true(family->version_unit == VARVE_UNIT_MS && family->bloom == VARVE_BLOOM_ROW);
    assert_int_equal(family->block_bytes, 16 * VV_KIB);
    family = &stored->families[1];
    assert_string_equal(family->name, "chosen");
    assert_true(family->versions == 7 && family->ttl_ns == 9 && family->uncompressed);
    assert_true(family->version_unit == VARVE_UNIT_US && family->bloom == VARVE_BLOOM_NONE);
    assert_int_equal(family->block_bytes, 4096);
}

static void test_table_names_are_taken_once(void **state) {
    struct store_rig *const t = *state;
    struct varve_table *table = NULL;
    assert_fails_saying(varve_table_find(t->db, "absent", &table, &test_error), -ENOENT, "absent");
    assert_null(table);
    assert_fails(create_table(t, "t", (struct varve_family){.name = "other"}), -EEXIST);
    assert_ok(varve_table_ensure(t->db, varve_table_schema(t->table), &table, &test_error));
    assert_ptr_equal(table, t->table);
}

static void test_bad_schemas_are_refused_and_leave_no_table(void **state) {
    struct store_rig *const t = *state;
    const uint32_t tables = store_rig_status(t).tables;
    const struct varve_family good = {.name = "f"};
    char long_name[VARVE_MAX_NAME + 2] = {0};
    memset(long_name, 'n', VARVE_MAX_NAME + 1);
    const char *const bad_names[] = {"", "a b", "a/b", "a:b", "a\n", "caf\xc3\xa9", long_name};
    for (size_t i = 0; i < VV_COUNT(bad_names); i++) {
        assert_refused(create_table(t, bad_names[i], good), "name");
        assert_refused(create_table(t, "u", (struct varve_family){.name = bad_names[i]}), "name");
    }
    assert_refused(create_table(t, "u", (struct varve_family){.name = "f", .ttl_ns = -1}), "ttl");
    const struct varve_family too_many = {.name = "f", .versions = VARVE_MAX_VERSIONS + 1};
    assert_refused(create_table(t, "u", too_many), "10000");

    const struct varve_family twins[] = {good, good};
    struct varve_schema schema = {.name = "u", .families = twins, .family_count = 2};
    struct varve_table *table = NULL;
    assert_refused(varve_table_create(t->db, &schema, &table, &test_error), "famil");
    schema.family_count = 0;
    assert_refused(varve_table_create(t->db, &schema, &table, &test_error), "famil");
    store_rig_reopen(t);
    assert_int_equal(store_rig_status(t).tables, tables);
    assert_ok(create_table(t, long_name + 1, (struct varve_family){.name = long_name + 1}));
}

static void test_table_may_have_64_families_and_no_more(void **state) {
    struct store_rig *const t = *state;
    char names[VARVE_MAX_FAMILIES + 1][8];
    struct varve_family families[VARVE_MAX_FAMILIES + 1];
    for (uint32_t i = 0; i <= VARVE_MAX_FAMILIES; i++) {
        snprintf(names[i], sizeof names[i], "f%u", i);
        families[i] = (struct varve_family){.name = names[i]};
    }
    struct varve_schema schema = {"wide", families, VARVE_MAX_FAMILIES + 1, false};
    struct varve_table *table = NULL;
    assert_refused(varve_table_create(t->db, &schema, &table, &test_error), "64");
    schema.family_count--;
    assert_ok(varve_table_create(t->db, &schema, &table, &test_error));
    struct varve_column column = column_in("row");
    for (; column.family < VARVE_MAX_FAMILIES; column.family++)
        varve_put(t->batch, table, &column, 1, SLICE_EMPTY);
    store_rig_commit(t);
    assert_ok(varve_flush(t->db, &test_error));
    assert_int_equal(count_cells(table, &(struct varve_query){0}), VARVE_MAX_FAMILIES);
    assert_int_equal(count_cells(table, &(struct varve_query){.families = UINT64_C(1) << 63}), 1);
    varve_delete_row(t->batch, table, column.row);
    store_rig_commit(t);
    assert_int_equal(count_cells(table, &(struct varve_query){0}), 0);
}

/* The batch's good operations go with the bad one, and the batch can be used again. */
static void assert_put_refused(struct store_rig *t, struct varve_column column, size_t value_len,
                               const char *words) {
    const struct varve_column good = column_in("good");
    varve_put(t->batch, t->table, &good, 1, SLICE_EMPTY);
    varve_put(t->batch, t->table, &column, 1, slice_of(zeros, value_len));
    varve_put(t->batch, t->table, &good, 2, SLICE_EMPTY);
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), words);
    varve_put_blob(t->batch, t->table, &column, 1, slice_of(zeros, value_len));
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), words);
    store_rig_put(t, "next", "fine");
    assert_int_equal(count_cells(t->table, &(struct varve_query){0}), 1);
}

static void test_batch_is_refused_whole_naming_the_limit(void **state) {
    struct store_rig *const t = *state;
    const vv_slice key = slice_of_string("k");
    const vv_slice long_key = slice_of(zeros, VARVE_MAX_KEY + 1);
    assert_put_refused(t, (struct varve_column){SLICE_EMPTY, 0, key}, 1, "row");
    assert_put_refused(t, (struct varve_column){long_key, 0, key}, 1, "row");
    assert_put_refused(t, (struct varve_column){key, 0, long_key}, 1, "qualifier");
    assert_put_refused(t, (struct varve_column){key, 1, key}, 1, "family");
    assert_put_refused(t, (struct varve_column){key, 0, key}, VARVE_MAX_VALUE + 1, "16");

    const struct varve_column column = column_in("big");
    for (int64_t i = 0; i < VARVE_MAX_BATCH / VARVE_MAX_VALUE; i++)
        varve_put(t->batch, t->table, &column, i, slice_of(zeros, VARVE_MAX_VALUE));
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), "batch");
    assert_row_holds(t, "big", VARVE_PRESENT, NULL);
}

static void test_deletes_check_their_arguments_too(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    store_rig_put(t, "row", "kept");
    varve_delete_row(t->batch, t->table, SLICE_EMPTY);
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), "row");
    varve_delete_family(t->batch, t->table, column.row, 1);
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), "family");
    varve_delete_columns(t->batch, t->table, &column, slice_of(zeros, VARVE_MAX_KEY + 1));
    assert_refused(varve_batch_commit(t->batch, NULL, &test_error), "qualifier");
    store_rig_reopen(t);
    assert_row_holds(t, "row", VARVE_PRESENT, "kept");
}

static void assert_largest_cell(struct store_rig *t, const struct varve_column *column) {
    struct varve_cell *cell = NULL;
    assert_int_equal(assert_ok(varve_get(t->table, column, VARVE_PRESENT, &cell, &test_error)), 1);
    assert_slice_equal(cell->column.row, column->row);
    assert_slice_equal(cell->column.qualifier, column->qualifier);
    assert_slice_equal(cell->value, slice_of(zeros, VARVE_MAX_VALUE));
    varve_cell_free(cell);
}

static void test_cell_at_every_limit_survives_the_log_a_split_and_a_compaction(void **state) {
    struct store_rig *const t = *state;
    const vv_slice key = slice_of(zeros, VARVE_MAX_KEY);
    const struct varve_column column = {key, 0, key};
    varve_put(t->batch, t->table, &column, 1, slice_of(zeros, VARVE_MAX_VALUE));
    store_rig_commit(t);
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_largest_cell(t, &column);
    assert_ok(varve_split(t->table, key, &test_error));
    assert_ok(varve_compact(t->table, &test_error));
    store_rig_reopen(t);
    assert_largest_cell(t, &column);
}

static void test_empty_batch_gives_the_last_commit_time(void **state) {
    struct store_rig *const t = *state;
    const int64_t time = store_rig_put(t, "row", "value");
    mem_env_pass_time(t->env, VV_NS_PER_S);
    assert_int_equal(store_rig_commit(t), time);
    assert_int_equal(varve_last_commit(t->db), time);
}

static void test_reads_and_splits_check_their_arguments(void **state) {
    struct store_rig *const t = *state;
    struct varve_column column = column_in("row");
    column.family = 1;
    struct varve_cell *cell = NULL;
    assert_refused(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error), "family");
    assert_refused(varve_split(t->table, slice_of(zeros, VARVE_MAX_KEY + 1), &test_error), "row");

    const uint32_t regions = store_rig_status(t).regions;
    assert_ok(varve_split(t->table, column.row, &test_error));
    assert_ok(varve_split(t->table, column.row, &test_error));
    assert_int_equal(store_rig_status(t).regions, regions + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_schema_keeps_its_settings_and_gains_defaults),
        STORE_TEST(test_table_names_are_taken_once),
        STORE_TEST(test_bad_schemas_are_refused_and_leave_no_table),
        STORE_TEST(test_table_may_have_64_families_and_no_more),
        STORE_TEST(test_batch_is_refused_whole_naming_the_limit),
        STORE_TEST(test_deletes_check_their_arguments_too),
        STORE_TEST(test_cell_at_every_limit_survives_the_log_a_split_and_a_compaction),
        STORE_TEST(test_empty_batch_gives_the_last_commit_time),
        STORE_TEST(test_reads_and_splits_check_their_arguments),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
