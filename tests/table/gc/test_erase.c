/* What is erased leaves every time and every file. */
#include "region/catalog/erasures.h"
#include "table/system_tables.h"
#include "tests/table/store_rig.h"

#define SECRET "correct horse battery staple"
#define SECRET_KEY "key of the secret"

static void stop_compressing(struct store_rig *t) {
    t->options.compress_level = VARVE_NO_COMPRESSION;
    store_rig_reopen(t);
}

static bool is_on_disk(struct store_rig *t, const char *text) {
    return mem_env_search(t->env, slice_of_string(text)) != NULL;
}

static void put_secret_blob(struct store_rig *t, const char *row) {
    const struct varve_column column = {.row = slice_of_string(row)};
    varve_put_blob(t->batch, t->table, &column, VARVE_AUTO_VERSION,
                   slice_of_string(SECRET " in a blob"));
}

static int erase_row(struct store_rig *t, const char *row) {
    return varve_erase(t->db, &(struct varve_erasure){t->table, column_in(row), true}, 1,
                       &test_error);
}

static void test_erased_row_is_in_no_file_and_no_snapshot(void **state) {
    struct store_rig *const t = *state;
    stop_compressing(t);
    store_rig_put_blob(t, "other", 1, 100000);
    put_secret_blob(t, SECRET_KEY);
    const int64_t first = store_rig_put(t, SECRET_KEY, SECRET " in history");
    assert_ok(varve_snapshot_create(t->db, "s", first, NULL, &test_error));
    varve_delete_row(t->batch, t->table, slice_of_string(SECRET_KEY));
    store_rig_put(t, SECRET_KEY, SECRET " in a live file");
    assert_ok(varve_flush(t->db, &test_error));
    assert_ok(varve_split(t->table, slice_of_string("l"), &test_error)); /* Both share the file. */
    store_rig_put(t, SECRET_KEY, SECRET " in the log");
    assert_true(is_on_disk(t, SECRET " in a blob") && is_on_disk(t, SECRET " in the log"));

    assert_ok(erase_row(t, SECRET_KEY));
    assert_false(is_on_disk(t, SECRET) || is_on_disk(t, SECRET_KEY));
    assert_row_holds(t, SECRET_KEY, first, NULL);
    (void)assert_row_holds_blob(t, "other", first, 1);
    store_rig_put(t, SECRET_KEY, "new");
    store_rig_reopen(t);
    assert_row_holds(t, SECRET_KEY, VARVE_PRESENT, "new");
}

static void test_erased_column_leaves_its_row(void **state) {
    struct store_rig *const t = *state;
    stop_compressing(t);
    const struct varve_erasure place = {
        t->table, {slice_of_string("row"), 0, slice_of_string(SECRET_KEY)}, false};
    varve_put(t->batch, t->table, &place.column, 1, slice_of_string(SECRET));
    const int64_t time = store_rig_put(t, "row", "stays");
    assert_ok(varve_flush(t->db, &test_error));
    varve_delete_column(t->batch, t->table, &place.column);
    store_rig_commit(t);
    assert_true(is_on_disk(t, SECRET));
    assert_ok(varve_erase(t->db, &place, 1, &test_error));
    assert_false(is_on_disk(t, SECRET) || is_on_disk(t, SECRET_KEY));
    assert_row_holds(t, "row", time, "stays");
}

static void test_blob_stays_until_its_last_holder_is_erased(void **state) {
    struct store_rig *const t = *state;
    stop_compressing(t);
    put_secret_blob(t, "one");
    put_secret_blob(t, "two");
    store_rig_commit(t);
    assert_ok(erase_row(t, "one"));
    assert_true(is_on_disk(t, SECRET));
    assert_ok(erase_row(t, "two"));
    assert_false(is_on_disk(t, SECRET));
}

static void test_erasure_takes_what_a_failed_write_left_in_a_pack(void **state) {
    struct store_rig *const t = *state;
    stop_compressing(t);
    for (uint64_t seed = 1; !is_on_disk(t, SECRET); seed++) {
        store_rig_put_blob(t, "other", seed, 100);
        assert_ok(varve_sync(t->db, &test_error));
        mem_env_fail_call(t->env, 1, MEM_FAULT_SHORT_WRITE);
        put_secret_blob(t, "row");
        assert_fails(varve_batch_commit(t->batch, NULL, &test_error), -ENOSPC);
    }
    put_secret_blob(t, "row");
    store_rig_commit(t);
    assert_ok(erase_row(t, "row"));
    assert_false(is_on_disk(t, SECRET));
}

static void test_erasure_that_damage_holds_up_does_not_stop_collection(void **state) {
    struct store_rig *const t = *state;
    stop_compressing(t);
    assert_ok(varve_split(t->table, slice_of_string("c"), &test_error));
    store_rig_put(t, "a", "to be damaged");
    store_rig_put(t, "b", SECRET);
    store_rig_reopen(t);
    const vv_slice mark = slice_of_string("to be damaged");
    const struct buf *const file = mem_env_content(t->env, mem_env_search(t->env, mark));
    *(uint8_t *)memmem(file->ptr, file->len, mark.ptr, mark.len) ^= 1;
    assert_fails_saying(erase_row(t, "b"), -EBADMSG, "not yet all gone");

    store_rig_retain(t, "all:0");
    store_rig_put_blob(t, "c", 1, 100000);
    store_rig_put(t, "c", "small");
    assert_fails(varve_gc(t->db, NULL, &test_error), -EBADMSG);
    assert_true(store_rig_status(t).is_erasing);
    assert_int_equal(store_rig_status(t).blob_bytes, 0);
}

static void test_erasure_of_nothing_takes_the_cells_that_no_scan_can_name(void **state) {
    struct store_rig *const t = *state;
    stop_compressing(t);
    store_rig_retain(t, "all:0");
    store_rig_put(t, "other", "stays");
    (void)store_rig_gc(t);
    put_secret_blob(t, SECRET_KEY);
    varve_delete_row(t->batch, t->table, slice_of_string(SECRET_KEY)); /* It was never visible. */
    store_rig_commit(t);
    assert_ok(varve_flush(t->db, &test_error));
    assert_int_equal(count_cells(t->table, &(struct varve_query){.kind = VARVE_SCAN_HISTORY}), 1);
    assert_true(is_on_disk(t, SECRET) && is_on_disk(t, SECRET_KEY));
    assert_ok(varve_erase(t->db, NULL, 0, &test_error));
    assert_false(is_on_disk(t, SECRET) || is_on_disk(t, SECRET_KEY));
    assert_row_holds(t, "other", VARVE_PRESENT, "stays");
}

static void test_stores_system_tables_cannot_be_erased(void **state) {
    struct store_rig *const t = *state;
    assert_ok(varve_table_find(t->db, "varve.snapshots", &t->table, &test_error));
    assert_fails(erase_row(t, "s"), -EPERM);
}

/* ---- Lists, which only the filesystem's tables take ---- */

static void use_system_table(struct store_rig *t) {
    struct varve_schema schema = *varve_table_schema(t->table);
    schema.name = "varve.listed";
    assert_ok(system_tables_ensure(t->db, &schema, &t->table, &test_error));
    varve_batch_free(t->batch);
    assert_ok(system_tables_batch_new(t->db, &t->batch, &test_error));
}

static int erase_list(struct store_rig *t, const struct buf *list) {
    const struct varve_erasure target = erasure_list_target(t->table, list);
    return system_tables_erase(t->db, &target, 1, &test_error);
}

static void add_rows(struct buf *list, const char *first, const char *end) {
    erasure_list_add_rows(list, slice_of_string(first), slice_of_string(end));
}

static void test_list_takes_its_rows_and_no_neighbours_even_across_a_power_cut(void **state) {
    static const struct {
        const char *row;
        bool goes;
    } rows[] = {{"a", false},  {"b", true}, {"bz", true}, {"c", true},  {"d", false}, {"e", true},
                {"ea", false}, {"f", true}, {"g", true},  {"gz", true}, {"h", false}};
    struct store_rig *const t = *state;
    stop_compressing(t);
    struct buf list = {0};
    add_rows(&list, "g", "h");
    erasure_list_add_row(&list, slice_of_string("e"));
    add_rows(&list, "b", "c");
    add_rows(&list, "c", "d");
    erasure_list_add_column(&list, column_in("f"));
    unsigned resumed = 0;
    for (uint64_t call = 1, has_struck = true; has_struck; call += 1 + call / 3) {
        use_system_table(t);
        for (size_t i = 0; i < VV_COUNT(rows); i++) {
            store_rig_put(t, rows[i].row, rows[i].goes ? SECRET : "stays");
            if (i % 2) assert_ok(varve_flush(t->db, &test_error));
        }
        assert_ok(varve_sync(t->db, &test_error));
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        (void)erase_list(t, &list);
        has_struck = mem_env_disarm(t->env);
        store_rig_cut_power(t);
        store_rig_open(t);
        use_system_table(t);
        const bool is_pending = store_rig_status(t).is_erasing;
        resumed += is_pending;
        const bool has_begun = is_pending || !is_on_disk(t, SECRET);
        for (size_t i = 0; i < VV_COUNT(rows); i++)
            assert_row_holds(t, rows[i].row, VARVE_PRESENT,
                             !rows[i].goes ? "stays"
                             : has_begun   ? NULL
                                           : SECRET);
        (void)store_rig_gc(t);
        assert_int_equal(is_on_disk(t, SECRET), !has_begun);
        assert_true(has_struck || has_begun);
    }
    assert_true(resumed > 0);
    buf_free(&list);
}

static void test_list_is_refused_if_it_is_malformed_or_for_a_users_table(void **state) {
    struct store_rig *const t = *state;
    struct buf list = {0};
    add_rows(&list, "a", "c");
    assert_fails(erase_list(t, &list), -EINVAL);
    use_system_table(t);
    store_rig_put(t, "b", "stays");
    add_rows(&list, "b", "d");
    assert_fails(erase_list(t, &list), -EBADMSG);
    list.len--;
    assert_fails(erase_list(t, &list), -EINVAL);
    assert_row_holds(t, "b", VARVE_PRESENT, "stays");
    buf_free(&list);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_erased_row_is_in_no_file_and_no_snapshot),
        STORE_TEST(test_erased_column_leaves_its_row),
        STORE_TEST(test_blob_stays_until_its_last_holder_is_erased),
        STORE_TEST(test_erasure_takes_what_a_failed_write_left_in_a_pack),
        STORE_TEST(test_erasure_that_damage_holds_up_does_not_stop_collection),
        STORE_TEST(test_erasure_of_nothing_takes_the_cells_that_no_scan_can_name),
        STORE_TEST(test_stores_system_tables_cannot_be_erased),
        STORE_TEST(test_list_takes_its_rows_and_no_neighbours_even_across_a_power_cut),
        STORE_TEST(test_list_is_refused_if_it_is_malformed_or_for_a_users_table),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
