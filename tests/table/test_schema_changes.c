/* What alter, truncate and drop promise, and what they refuse. */
#include <stdio.h>

#include "tests/table/store_rig.h"

static const struct varve_query every_version = {.versions = VARVE_ALL_VERSIONS};

static int alter(struct store_rig *t, struct varve_family family) {
    return varve_table_alter(t->table, &family, 1, &test_error);
}

static int put_to_family(struct store_rig *t, uint32_t family, int64_t version) {
    const struct varve_column column = {slice_of_string("row"), family, SLICE_EMPTY};
    varve_put(t->batch, t->table, &column, version, slice_of_string("value"));
    return varve_batch_commit(t->batch, NULL, &test_error);
}

static size_t count_as_of(struct varve_table *table, int64_t as_of) {
    return count_cells(table,
                       &(struct varve_query){.versions = VARVE_ALL_VERSIONS, .as_of = as_of});
}

/* From the memstore, the log, a flushed file and a compacted one. */
static void assert_count_stays(struct store_rig *t, size_t count) {
    assert_int_equal(count_cells(t->table, &every_version), count);
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_int_equal(count_cells(t->table, &every_version), count);
    assert_ok(varve_flush(t->db, &test_error));
    assert_int_equal(count_cells(t->table, &every_version), count);
    assert_ok(varve_compact(t->table, &test_error));
    assert_int_equal(count_cells(t->table, &every_version), count);
}

static void test_raising_versions_brings_back_nothing(void **state) {
    struct store_rig *const t = *state;
    assert_ok(alter(t, (struct varve_family){.name = "f", .versions = 3}));
    for (int64_t version = 1; version <= 4; version++) assert_ok(put_to_family(t, 0, version));
    const int64_t with_three = varve_last_commit(t->db);
    assert_ok(alter(t, (struct varve_family){.name = "f", .versions = 2}));
    assert_ok(alter(t, (struct varve_family){.name = "f", .versions = VARVE_ALL_VERSIONS}));
    assert_count_stays(t, 2);
    assert_int_equal(count_as_of(t->table, with_three), 3);
    assert_int_equal(varve_table_schema_at(t->table, with_three)->families[0].versions, 3);
}

static void test_raising_a_ttl_saves_only_what_has_not_expired(void **state) {
    struct store_rig *const t = *state;
    assert_ok(alter(t, (struct varve_family){.name = "f", .ttl_ns = 10 * VV_NS_PER_S}));
    store_rig_put(t, "old", "expires");
    mem_env_pass_time(t->env, 8 * VV_NS_PER_S);
    const int64_t with_both = store_rig_put(t, "new", "is saved");
    mem_env_pass_time(t->env, 8 * VV_NS_PER_S);
    assert_ok(alter(t, (struct varve_family){.name = "f"}));
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);
    assert_count_stays(t, 1);
    assert_row_holds(t, "new", VARVE_PRESENT, "is saved");
    assert_row_holds(t, "old", with_both, "expires");
}

/* Version 5 was never visible, which the flush of it and version 3 cannot tell by itself. */
static void test_removing_a_ttl_keeps_a_cell_that_an_expiry_made_room_for(void **state) {
    struct store_rig *const t = *state;
    assert_ok(alter(t, (struct varve_family){.name = "f", .ttl_ns = 10 * VV_NS_PER_S}));
    assert_ok(put_to_family(t, 0, 9));
    assert_ok(varve_flush(t->db, &test_error));
    mem_env_pass_time(t->env, 6 * VV_NS_PER_S);
    assert_ok(put_to_family(t, 0, 5));
    mem_env_pass_time(t->env, 6 * VV_NS_PER_S);
    assert_ok(put_to_family(t, 0, 3));
    assert_ok(alter(t, (struct varve_family){.name = "f"}));
    assert_count_stays(t, 1);
    const struct varve_query lowest = {.has_version_range = true, .max_version = 3};
    assert_int_equal(count_cells(t->table, &lowest), 1);
}

static void test_dropped_family_takes_nothing_and_comes_back_empty(void **state) {
    struct store_rig *const t = *state;
    const struct varve_schema *const first = varve_table_schema(t->table);
    assert_ok(alter(t, (struct varve_family){.name = "g"}));
    assert_int_equal(first->family_count, 1); /* A schema never changes. */
    assert_ok(put_to_family(t, 0, 1));
    const int64_t before = varve_last_commit(t->db);
    assert_ok(alter(t, (struct varve_family){.name = "f", .is_dropped = true}));
    assert_fails_saying(put_to_family(t, 0, 2), -ENOENT, "'f'");
    assert_fails_saying(varve_set(t->table, &(struct varve_column){.row = slice_of_string("row")},
                                  SLICE_EMPTY, &test_error),
                        -ENOENT, "'f'");
    uint32_t index = 0;
    assert_fails_saying(varve_family_find(varve_table_schema(t->table), "f", &index, &test_error),
                        -ENOENT, "'f'");
    assert_ok(varve_family_find(varve_table_schema(t->table), "g", &index, &test_error));
    assert_int_equal(index, 1);
    assert_ok(alter(t, (struct varve_family){.name = "f"}));
    assert_count_stays(t, 0);
    assert_ok(put_to_family(t, 0, 0));
    assert_count_stays(t, 1);
    assert_int_equal(count_as_of(t->table, before), 1);
}

static void test_batch_that_was_filled_before_a_drop_changes_nothing(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    assert_ok(alter(t, (struct varve_family){.name = "g"}));
    varve_put(t->batch, t->table, &column, 1, SLICE_EMPTY);
    assert_ok(alter(t, (struct varve_family){.name = "f", .is_dropped = true}));
    assert_fails(put_to_family(t, 1, 1), -ENOENT);
    assert_count_stays(t, 0);

    const struct varve_family family = {.name = "f"};
    const struct varve_schema schema = {.name = "u", .families = &family, .family_count = 1};
    struct varve_table *other = NULL;
    assert_ok(varve_table_create(t->db, &schema, &other, &test_error));
    varve_put(t->batch, other, &column, 1, SLICE_EMPTY);
    assert_ok(varve_table_drop(other, &test_error));
    assert_fails_saying(put_to_family(t, 1, 1), -ENOENT, "'u'");
    assert_count_stays(t, 0);
}

static void test_row_delete_reaches_a_family_that_is_added_before_its_commit(void **state) {
    struct store_rig *const t = *state;
    varve_delete_row(t->batch, t->table, slice_of_string("row"));
    assert_ok(alter(t, (struct varve_family){.name = "g"}));
    const struct varve_column column = {slice_of_string("row"), 1, SLICE_EMPTY};
    assert_ok(varve_set(t->table, &column, SLICE_EMPTY, &test_error));
    store_rig_commit(t);
    assert_count_stays(t, 0);

    assert_ok(alter(t, (struct varve_family){.name = "g", .is_dropped = true}));
    varve_delete_row(t->batch, t->table, column.row);
    const struct varve_family families[] = {{.name = "g"}, {.name = "h"}};
    assert_ok(varve_table_alter(t->table, families, VV_COUNT(families), &test_error));
    assert_ok(varve_set(t->table, &column, SLICE_EMPTY, &test_error));
    assert_ok(put_to_family(t, 2, 1)); /* Comes later in the batch, and so stays. */
    assert_count_stays(t, 1);
    assert_int_equal(count_cells(t->table, &(struct varve_query){.families = 1U << 2}), 1);
}

static void test_bad_alter_is_refused_whole(void **state) {
    static const struct {
        struct varve_family family;
        const char *words;
    } refusals[] = {
        {{.name = "f", .version_unit = VARVE_UNIT_S}, "unit"},
        {{.name = "f", .versions = VARVE_MAX_VERSIONS + 1}, "10000"},
        {{.name = "f", .ttl_ns = -1}, "ttl"},
        {{.name = "f", .bloom = (enum varve_bloom)(VARVE_BLOOM_COLUMN + 1)}, ""},
        {{.name = "f", .access = {.is_set = true, .mode = 0777}}, "mode"},
        {{.name = "a:b"}, "name"},
        {{.name = "good"}, "good"},
    };
    struct store_rig *const t = *state;
    const struct varve_schema *const schema = varve_table_schema(t->table);
    struct varve_family pair[2] = {{.name = "good"}};
    for (size_t i = 0; i < VV_COUNT(refusals); i++) {
        pair[1] = refusals[i].family;
        assert_refused(varve_table_alter(t->table, pair, 2, &test_error), refusals[i].words);
    }
    pair[1] = (struct varve_family){.name = "absent", .is_dropped = true};
    assert_fails_saying(varve_table_alter(t->table, pair, 2, &test_error), -ENOENT, "absent");
    assert_refused(alter(t, (struct varve_family){.name = "f", .is_dropped = true}), "famil");
    assert_ptr_equal(varve_table_schema(t->table), schema);
    store_rig_reopen(t);
    assert_int_equal(varve_table_schema(t->table)->family_count, 1);
}

static void test_dropped_families_count_towards_the_limit(void **state) {
    struct store_rig *const t = *state;
    char names[VARVE_MAX_FAMILIES - 1][8];
    struct varve_family families[VV_COUNT(names)];
    for (unsigned i = 0; i < VV_COUNT(names); i++) {
        (void)snprintf(names[i], sizeof names[i], "f%u", i);
        families[i] = (struct varve_family){.name = names[i]};
    }
    assert_ok(varve_table_alter(t->table, families, VV_COUNT(families), &test_error));
    assert_ok(alter(t, (struct varve_family){.name = "f62", .is_dropped = true}));
    assert_refused(alter(t, (struct varve_family){.name = "another"}), "64");
    assert_ok(alter(t, (struct varve_family){.name = "f62"}));
    assert_ok(put_to_family(t, VARVE_MAX_FAMILIES - 1, 1));
    assert_count_stays(t, 1);
}

static int try_to_change(void *count, struct varve_table *table) {
    if (strncmp(varve_table_schema(table)->name, "varve.", strlen("varve.")) != 0) return 0;
    assert_fails(varve_table_alter(table, &(struct varve_family){.name = "g"}, 1, &test_error),
                 -EPERM);
    assert_fails(varve_table_truncate(table, &test_error), -EPERM);
    assert_fails(varve_table_drop(table, &test_error), -EPERM);
    ++*(size_t *)count;
    return 0;
}

static int stop_listing(void *count, struct varve_table *table) {
    (void)table;
    return ++*(int *)count + 6;
}

static void test_system_tables_are_listed_but_cannot_be_changed(void **state) {
    struct store_rig *const t = *state;
    size_t count = 0;
    assert_ok(varve_table_list(t->db, VARVE_PRESENT, try_to_change, &count, &test_error));
    assert_true(count > 0);
    assert_int_equal(varve_table_list(t->db, VARVE_PRESENT, stop_listing, &(int){0}, &test_error),
                     7);
}

static void test_dropped_table_reads_its_past_and_refuses_all_else(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    const int64_t before = store_rig_put(t, "row", "1");
    assert_ok(varve_split(t->table, column.row, &test_error));
    assert_ok(varve_table_drop(t->table, &test_error));
    struct varve_table *found = NULL;
    struct varve_cell *cell = NULL;
    struct varve_scan *scan = NULL;
    assert_fails(varve_table_find(t->db, "t", &found, &test_error), -ENOENT);
    assert_fails(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error), -ENOENT);
    assert_fails(varve_get_many(t->table, &column, 1, VARVE_PRESENT, &cell, &test_error), -ENOENT);
    assert_fails(varve_scan_open(t->table, &every_version, &scan, &test_error), -ENOENT);
    assert_fails(put_to_family(t, 0, 1), -ENOENT);
    varve_delete_row(t->batch, t->table, column.row);
    assert_fails(varve_batch_commit(t->batch, NULL, &test_error), -ENOENT);
    assert_fails(varve_increment(t->table, &column, 1, NULL, &test_error), -ENOENT);
    assert_fails(alter(t, (struct varve_family){.name = "g"}), -ENOENT);
    assert_fails(varve_table_truncate(t->table, &test_error), -ENOENT);
    assert_fails(varve_table_drop(t->table, &test_error), -ENOENT);
    assert_fails(varve_split(t->table, slice_of_string("a"), &test_error), -ENOENT);
    assert_fails(varve_merge(t->table, column.row, &test_error), -ENOENT);
    assert_fails(varve_compact(t->table, &test_error), -ENOENT);
    assert_null(varve_table_schema_at(t->table, VARVE_PRESENT));
    assert_row_holds(t, "row", before, "1");

    store_rig_cut_power(t);
    store_rig_open(t); /* Makes another of that name. */
    assert_row_holds(t, "row", VARVE_PRESENT, NULL);
    assert_null(varve_table_schema_at(t->table, before));
    assert_ok(varve_table_find_at(t->db, "t", before, &t->table, &test_error));
    assert_row_holds(t, "row", before, "1");
}

static int create_split(struct store_rig *t, const vv_slice *rows, size_t count) {
    struct varve_schema schema = *varve_table_schema(t->table);
    schema.name = "split";
    struct varve_table *table = NULL;
    return varve_table_create_split(t->db, &schema, rows, count, &table, &test_error);
}

static void test_table_may_start_with_1000_splits_and_no_more(void **state) {
    static uint32_t keys[VARVE_MAX_SPLITS + 1];
    static const uint8_t long_key[VARVE_MAX_KEY + 1];
    struct store_rig *const t = *state;
    const struct varve_status before = store_rig_status(t);
    vv_slice rows[VV_COUNT(keys)];
    for (uint32_t i = 0; i < VV_COUNT(keys); i++) {
        keys[i] = i * 40503; /* In no order. */
        rows[i] = slice_of(&keys[i], sizeof *keys);
    }
    assert_refused(create_split(t, rows, VARVE_MAX_SPLITS + 1), "1000");
    assert_refused(create_split(t, &(vv_slice){long_key, sizeof long_key}, 1), "row");
    assert_int_equal(store_rig_status(t).tables, before.tables);
    assert_ok(create_split(t, rows, VARVE_MAX_SPLITS));
    assert_fails(create_split(t, rows, 1), -EEXIST);
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_int_equal(store_rig_status(t).regions, before.regions + VARVE_MAX_SPLITS + 1);
}

static void test_merge_needs_a_region_that_starts_at_the_row(void **state) {
    struct store_rig *const t = *state;
    const vv_slice row = slice_of_string("m");
    const uint32_t regions = store_rig_status(t).regions;
    store_rig_put(t, "a", "left");
    store_rig_put(t, "z", "right");
    assert_ok(varve_split(t->table, row, &test_error));
    assert_fails(varve_merge(t->table, slice_of_string("n"), &test_error), -ENOENT);
    assert_true(varve_merge(t->table, SLICE_EMPTY, &test_error) < 0);
    assert_ok(varve_merge(t->table, row, &test_error));
    assert_fails(varve_merge(t->table, row, &test_error), -ENOENT);
    assert_count_stays(t, 2);
    assert_int_equal(store_rig_status(t).regions, regions);
}

/* The bytes that it reads stand for the time that it takes. */
static void test_changes_read_none_of_a_large_table(void **state) {
    struct store_rig *const t = *state;
    for (uint64_t i = 0; i < 20000; i++) {
        const uint64_t noise = i * UINT64_C(0x9e3779b97f4a7c15);
        const vv_slice bytes = slice_of(&noise, sizeof noise);
        varve_put(t->batch, t->table, &(struct varve_column){.row = bytes}, 1, bytes);
    }
    store_rig_commit(t);
    assert_ok(varve_flush(t->db, &test_error));
    store_rig_reopen(t);
    const uint64_t size = store_rig_status(t).live_bytes;
    const uint64_t before = mem_env_bytes_read(t->env);
    assert_ok(alter(t, (struct varve_family){.name = "f", .ttl_ns = VV_NS_PER_DAY}));
    assert_ok(varve_table_truncate(t->table, &test_error));
    assert_int_equal(count_cells(t->table, &every_version), 0);
    assert_ok(varve_table_drop(t->table, &test_error));
    assert_in_range(mem_env_bytes_read(t->env) - before, 0, size / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_raising_versions_brings_back_nothing),
        STORE_TEST(test_raising_a_ttl_saves_only_what_has_not_expired),
        STORE_TEST(test_removing_a_ttl_keeps_a_cell_that_an_expiry_made_room_for),
        STORE_TEST(test_dropped_family_takes_nothing_and_comes_back_empty),
        STORE_TEST(test_batch_that_was_filled_before_a_drop_changes_nothing),
        STORE_TEST(test_row_delete_reaches_a_family_that_is_added_before_its_commit),
        STORE_TEST(test_bad_alter_is_refused_whole),
        STORE_TEST(test_dropped_families_count_towards_the_limit),
        STORE_TEST(test_system_tables_are_listed_but_cannot_be_changed),
        STORE_TEST(test_dropped_table_reads_its_past_and_refuses_all_else),
        STORE_TEST(test_table_may_start_with_1000_splits_and_no_more),
        STORE_TEST(test_merge_needs_a_region_that_starts_at_the_row),
        STORE_TEST(test_changes_read_none_of_a_large_table),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
