/* What things cost, in bytes stored and bytes read: blobs, history and splits. */
#include <stdio.h>

#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    BLOB_BYTES = 64 << 10,
    VALUE_BYTES = 100,
    MANY = 5000,
    SLACK_BYTES = 4096,
};

static uint64_t disk_bytes(struct store_rig *t) {
    struct env_space space;
    assert_ok(t->env->ops->space(t->env, &space, &test_error));
    return space.total_bytes - space.free_bytes;
}

static struct varve_blob put_blob(struct store_rig *t, const char *row, vv_slice bytes) {
    const struct varve_column column = column_in(row);
    varve_put_blob(t->batch, t->table, &column, VARVE_AUTO_VERSION, bytes);
    store_rig_commit(t);
    struct varve_cell *cell = NULL;
    assert_int_equal(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error), 1);
    assert_true(cell->is_blob && cell->blob.size == bytes.len);
    const struct varve_blob blob = cell->blob;
    varve_cell_free(cell);

    static uint8_t copy[BLOB_BYTES];
    assert_ok(varve_blob_read(t->db, &blob, 0, blob.size, copy, &test_error));
    assert_slice_equal(slice_of(copy, blob.size), bytes);
    return blob;
}

static void test_blob_is_stored_once_however_often_it_is_put(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(1);
    static uint8_t bytes[BLOB_BYTES];
    rng_fill(&rng, bytes, sizeof bytes);
    const struct varve_column twin = column_in("twin");
    varve_put_blob(t->batch, t->table, &twin, 1, slice_of(bytes, sizeof bytes));
    put_blob(t, "in the same batch", slice_of(bytes, sizeof bytes));
    put_blob(t, "in the next", slice_of(bytes, sizeof bytes));
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);
    store_rig_open(t);
    put_blob(t, "after recovery", slice_of(bytes, sizeof bytes));
    store_rig_reopen(t);
    put_blob(t, "after a flush", slice_of(bytes, sizeof bytes));
    assert_in_range(store_rig_status(t).blob_bytes, BLOB_BYTES, BLOB_BYTES + SLACK_BYTES);
    assert_true(disk_bytes(t) < 2 * BLOB_BYTES);

    bytes[BLOB_BYTES - 1] ^= 1;
    put_blob(t, "one bit apart", slice_of(bytes, sizeof bytes));
    assert_true(store_rig_status(t).blob_bytes >= 2 * BLOB_BYTES);
}

static void test_blob_is_compressed_unless_that_is_turned_off(void **state) {
    struct store_rig *const t = *state;
    static uint8_t bytes[BLOB_BYTES];
    put_blob(t, "zeros", slice_of(bytes, sizeof bytes));
    assert_true(store_rig_status(t).blob_bytes < SLACK_BYTES);
    t->options.compress_level = VARVE_NO_COMPRESSION;
    store_rig_reopen(t);
    put_blob(t, "fewer zeros", slice_of(bytes, sizeof bytes - 1));
    assert_true(store_rig_status(t).blob_bytes >= BLOB_BYTES);
}

static void test_blob_read_stays_within_the_blob(void **state) {
    struct store_rig *const t = *state;
    put_blob(t, "empty", SLICE_EMPTY);
    const struct varve_blob blob = put_blob(t, "row", slice_of_string("0123456789"));
    char out[16];
    assert_ok(varve_blob_read(t->db, &blob, 10, 0, out, &test_error));
    assert_true(varve_blob_read(t->db, &blob, 5, 6, out, &test_error) < 0);
    assert_true(varve_blob_read(t->db, &blob, UINT32_MAX, 2, out, &test_error) < 0);
}

enum change {
    PUT,
    DELETE,
};

static void change_row(struct store_rig *t, enum change change, uint32_t number, struct rng *rng) {
    char row[32];
    snprintf(row, sizeof row, "row %08u", number);
    const struct varve_column column = column_in(row);
    uint8_t value[VALUE_BYTES];
    rng_fill(rng, value, sizeof value);
    if (change == PUT)
        varve_put(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of(value, sizeof value));
    else
        varve_delete_row(t->batch, t->table, column.row);
    store_rig_commit(t);
    mem_env_pass_time(t->env, VV_NS_PER_MS);
}

static void change_rows(struct store_rig *t, enum change change, struct rng *rng) {
    for (uint32_t i = 0; i < MANY; i++) change_row(t, change, i, rng);
}

/* With cold caches. */
static uint64_t bytes_read_by_scan(struct store_rig *t, size_t cells) {
    store_rig_reopen(t);
    const uint64_t before = mem_env_bytes_read(t->env);
    assert_int_equal(count_cells(t->table, &(struct varve_query){0}), cells);
    return mem_env_bytes_read(t->env) - before;
}

static void test_old_versions_leave_the_live_files_at_a_flush(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(2);
    for (uint32_t i = 0; i < MANY; i++) change_row(t, PUT, 0, &rng);
    assert_true(bytes_read_by_scan(t, 1) < SLACK_BYTES);
    assert_true(store_rig_status(t).history_bytes > (MANY - 1) * VALUE_BYTES);
}

static void test_deleted_rows_leave_the_live_files_at_a_compaction(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(3);
    change_rows(t, PUT, &rng);
    const int64_t full = store_rig_put(t, "survivor", "here");
    assert_true(bytes_read_by_scan(t, MANY + 1) > MANY * VALUE_BYTES);
    change_rows(t, DELETE, &rng);
    assert_ok(varve_compact(t->table, &test_error));
    assert_true(bytes_read_by_scan(t, 1) < SLACK_BYTES);
    assert_true(store_rig_status(t).live_bytes < 2 * SLACK_BYTES);
    assert_int_equal(count_cells(t->table, &(struct varve_query){.as_of = full}), MANY + 1);
}

static void test_many_tombstones_bring_on_a_compaction(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(4);
    t->options.memstore_bytes = 64 * VV_KIB;
    store_rig_reopen(t);
    change_rows(t, PUT, &rng);
    change_rows(t, DELETE, &rng);
    for (uint32_t i = 0; i < MANY / 4; i++) change_row(t, PUT, MANY, &rng);
    assert_true(bytes_read_by_scan(t, 1) < MANY * VALUE_BYTES / 4);
}

static void test_table_without_history_gives_the_space_back(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(5);
    struct varve_schema schema = *varve_table_schema(t->table);
    schema.name = "forgetful";
    schema.no_history = true;
    assert_ok(varve_table_create(t->db, &schema, &t->table, &test_error));
    change_rows(t, PUT, &rng);
    assert_ok(varve_flush(t->db, &test_error));
    change_rows(t, DELETE, &rng);
    assert_ok(varve_compact(t->table, &test_error));
    assert_true(disk_bytes(t) < 4 * SLACK_BYTES);
}

static void test_split_copies_nothing(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(6);
    change_rows(t, PUT, &rng);
    assert_ok(varve_flush(t->db, &test_error));
    const uint64_t before = mem_env_bytes_read(t->env);
    assert_ok(varve_split(t->table, slice_of_string("row 00002500"), &test_error));
    assert_true(mem_env_bytes_read(t->env) - before < MANY * VALUE_BYTES / 10);
    assert_int_equal(count_cells(t->table, &(struct varve_query){0}), MANY);
}

static void test_bloom_filter_spares_reads_of_absent_rows(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(7);
    change_rows(t, PUT, &rng);
    t->options.cache_bytes = 4 * VV_MIB;
    store_rig_reopen(t);
    const uint64_t before = mem_env_bytes_read(t->env);
    for (uint32_t i = 0; i < MANY; i += 100) {
        char row[32];
        snprintf(row, sizeof row, "row %08u and a half", i);
        assert_row_holds(t, row, VARVE_PRESENT, NULL);
    }
    assert_true(mem_env_bytes_read(t->env) - before < MANY * VALUE_BYTES / 4);
}

enum {
    LARGE_BYTES = 256 << 10,
    LARGE_COLUMNS = 4,
};

static vv_slice large_value(uint8_t qualifier) {
    static uint8_t bytes[LARGE_BYTES];
    struct rng rng = rng_for_test(qualifier);
    rng_fill(&rng, bytes, sizeof bytes);
    return slice_of(bytes, sizeof bytes);
}

/* With cold caches. It must find `cells` large values. */
static uint64_t bytes_read_by(struct store_rig *t, struct varve_query query, size_t cells) {
    store_rig_reopen(t);
    const uint64_t before = mem_env_bytes_read(t->env);
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    assert_ok(varve_scan_open(t->table, &query, &scan, &test_error));
    for (size_t i = 0; i < cells; i++) {
        assert_int_equal(varve_scan_next(scan, &cell, &test_error), 1);
        const uint8_t qualifier = cell.column.qualifier.ptr[0];
        assert_int_equal(cell.version, -qualifier);
        assert_int_equal(cell.value.len, LARGE_BYTES);
        if (!query.lengths_only) assert_slice_equal(cell.value, large_value(qualifier));
    }
    assert_int_equal(varve_scan_next(scan, &cell, &test_error), 0);
    varve_scan_close(scan);
    return mem_env_bytes_read(t->env) - before;
}

static void test_read_loads_only_the_large_values_that_it_yields(void **state) {
    struct store_rig *const t = *state;
    uint8_t qualifier = 0;
    struct varve_column column = {.row = slice_of_string("row"), .qualifier = {&qualifier, 1}};
    for (; qualifier < (uint8_t)LARGE_COLUMNS; qualifier++) {
        varve_put(t->batch, t->table, &column, -qualifier, large_value(qualifier));
        store_rig_commit(t);
        assert_ok(varve_flush(t->db, &test_error));
    }
    qualifier = 1;
    const struct varve_query one = {
        .from_row = column.row, .one_row = true, .columns = &column, .column_count = 1};
    const struct varve_query lengths = {.lengths_only = true};
    const struct varve_query backward = {.lengths_only = true, .reverse = true};
    const struct varve_query filtered = {.lengths_only = true,
                                         .filter = {VARVE_EQUAL, large_value(qualifier)}};
    assert_true(bytes_read_by(t, filtered, 1) > LARGE_COLUMNS * LARGE_BYTES);
    for (int compactions = 0; compactions < 2; compactions++) {
        assert_in_range(bytes_read_by(t, one, 1), LARGE_BYTES, LARGE_BYTES + SLACK_BYTES);
        assert_true(bytes_read_by(t, lengths, LARGE_COLUMNS) < SLACK_BYTES);
        assert_true(bytes_read_by(t, backward, LARGE_COLUMNS) < SLACK_BYTES);
        assert_true(bytes_read_by(t, (struct varve_query){0}, LARGE_COLUMNS) >
                    LARGE_COLUMNS * LARGE_BYTES);
        assert_ok(varve_compact(t->table, &test_error));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_blob_is_stored_once_however_often_it_is_put),
        STORE_TEST(test_blob_is_compressed_unless_that_is_turned_off),
        STORE_TEST(test_blob_read_stays_within_the_blob),
        STORE_TEST(test_old_versions_leave_the_live_files_at_a_flush),
        STORE_TEST(test_deleted_rows_leave_the_live_files_at_a_compaction),
        STORE_TEST(test_many_tombstones_bring_on_a_compaction),
        STORE_TEST(test_table_without_history_gives_the_space_back),
        STORE_TEST(test_read_loads_only_the_large_values_that_it_yields),
        STORE_TEST(test_split_copies_nothing),
        STORE_TEST(test_bloom_filter_spares_reads_of_absent_rows),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
