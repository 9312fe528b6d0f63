/* Destroying a clone gives its space back, and erasing or discarding spares what clones show. */
#include "base/thread.h"
#include "region/catalog/erasures.h"
#include "region/catalog/table_handle.h"
#include "table/clone_sizes.h"
#include "table/system_tables.h"
#include "tests/table/clone_maintenance/clone_rig.h"

#define A "varve.a"
#define B "varve.b"

static bool is_stored(const struct store_rig *t, const char *text) {
    return mem_env_search(t->env, slice_of_string(text)) != NULL;
}

static int get(struct varve_table *table, const char *row, int64_t as_of) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    const int found = varve_get(table, &column, as_of, &cell, &test_error);
    varve_cell_free(cell);
    return found;
}

static void test_destroyed_clone_leaves_nothing_though_its_times_are_kept(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(on(t, MAIN), "row", "main");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    store_rig_put_blob(on(t, A), "blob", 1, BLOB_BYTES);
    const int64_t time = store_rig_put(t, "row", "Qx7#first");
    assert_ok(varve_snapshot_create(t->db, "s", time, NULL, &test_error));
    assert_ok(varve_flush(t->db, &test_error));
    store_rig_put_blob(t, "blob", 2, BLOB_BYTES);
    store_rig_put(t, "row", "Zk9!second");
    struct varve_table *const handle = t->table;

    destroy_table(t, A);
    assert_true(mem_env_stored_bytes(t->env) < BLOB_BYTES / 2);
    assert_fails(get(handle, "row", VARVE_PRESENT), -ENOENT);
    assert_fails(get(handle, "row", time), -ENOENT);
    assert_fails(varve_table_find_at(t->db, A, time, &t->table, &test_error), -ENOENT);
    assert_fails(system_tables_destroy(handle, &test_error), -ENOENT);
    assert_fails(system_tables_clone(handle, B, time, &t->table, &test_error), -ENOENT);

    store_rig_reopen(t);
    assert_store_is_clean(t->db);
    clone_table(t, MAIN, A, VARVE_PRESENT);
    assert_row_holds(on(t, A), "row", VARVE_PRESENT, "main");
}

static void test_only_a_system_clone_or_a_table_without_history_is_destroyed(void **state) {
    struct store_rig *const t = *state;
    clone_table(t, "t", "copy", VARVE_PRESENT);
    const char *const refused[] = {MAIN, "t", "copy", "varve.snapshots", "varve.blobs"};
    for (size_t i = 0; i < VV_COUNT(refused); i++)
        assert_fails(system_tables_destroy(on(t, refused[i])->table, &test_error), -EINVAL);

    const struct varve_schema scratch = {"varve.fs.scratch.a", &(struct varve_family){.name = "f"},
                                         1, true};
    assert_ok(system_tables_ensure(t->db, &scratch, &t->table, &test_error));
    store_rig_put_blob(on(t, scratch.name), "blob", 1, BLOB_BYTES);
    destroy_table(t, scratch.name);
    assert_true(mem_env_stored_bytes(t->env) < BLOB_BYTES / 2);
    store_rig_reopen(t);
    assert_fails(varve_table_find(t->db, scratch.name, &t->table, &test_error), -ENOENT);
}

static void test_open_scan_fails_and_shows_no_cell_that_the_clone_had_hidden(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(on(t, MAIN), "1", "shown");
    store_rig_put(t, "2", "deleted");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    delete_row(on(t, A), "2");
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    assert_ok(varve_scan_open(t->table, &(struct varve_query){0}, &scan, &test_error));
    assert_int_equal(varve_scan_next(scan, &cell, &test_error), 1);
    destroy_table(t, A);
    assert_fails(varve_scan_next(scan, &cell, &test_error), -ENOENT);
    varve_scan_close(scan);
}

static void test_descendant_keeps_what_it_reads_and_no_more(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(on(t, MAIN), "main", 1, BLOB_BYTES);
    clone_table(t, MAIN, A, VARVE_PRESENT);
    delete_row(on(t, MAIN), "main");
    store_rig_put_blob(on(t, A), "row", 2, BLOB_BYTES);
    clone_table(t, A, B, VARVE_PRESENT);
    store_rig_put_blob(on(t, A), "row", 3, BLOB_BYTES);
    store_rig_put_blob(t, "later", 4, BLOB_BYTES);

    destroy_table(t, A);
    (void)store_rig_gc(t);
    assert_in_range(mem_env_stored_bytes(t->env), 2 * BLOB_BYTES, 5 * BLOB_BYTES / 2);
    forget_history(t);
    store_rig_reopen(t);
    (void)assert_row_holds_blob(on(t, B), "main", VARVE_PRESENT, 1);
    (void)assert_row_holds_blob(t, "row", VARVE_PRESENT, 2);
    assert_row_holds(t, "later", VARVE_PRESENT, NULL);

    destroy_table(t, B);
    (void)store_rig_gc(t);
    assert_true(mem_env_stored_bytes(t->env) < BLOB_BYTES / 2);
}

static void test_clones_that_come_and_go_leave_no_files(void **state) {
    struct store_rig *const t = *state;
    const uint64_t rounds = test_setting("VARVE_ROUNDS", 100);
    store_rig_put(on(t, MAIN), "row", "main");
    store_rig_reopen(t);
    const size_t files = count_files(t->env);
    const uint64_t bytes = mem_env_stored_bytes(t->env);
    for (uint64_t i = 0; i < rounds; i++) {
        clone_table(t, MAIN, A, VARVE_PRESENT);
        store_rig_put(on(t, A), "row", "clone");
        destroy_table(t, A);
    }
    store_rig_reopen(t);
    assert_in_range(count_files(t->env), 1, files + 16);
    assert_in_range(mem_env_stored_bytes(t->env), 1, bytes + 4096 + rounds * 150);
}

static void fail_each_call_of_a_destroy(struct store_rig *t, bool is_only_logged) {
    store_rig_put(on(t, MAIN), "row", "main");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    store_rig_put_blob(on(t, A), "blob", 1, BLOB_BYTES);
    if (!is_only_logged) assert_ok(varve_flush(t->db, &test_error));
    delete_row(t, "row");
    assert_ok(varve_sync(t->db, &test_error));
    bool has_struck = true;
    for (uint64_t call = 2; has_struck; call++) {
        struct store_rig copy = *t;
        copy.env = mem_env_clone(t->env);
        store_rig_open(&copy);
        struct varve_table *const clone = on(&copy, A)->table;
        mem_env_fail_call(copy.env, call / 2, call % 2 ? MEM_FAULT_EIO : MEM_FAULT_POWER_CUT);
        const int status = system_tables_destroy(clone, &test_error);
        has_struck = mem_env_disarm(copy.env);
        store_rig_cut_power(&copy);
        store_rig_open(&copy);
        assert_store_is_clean(copy.db);
        (void)store_rig_gc(&copy);
        if (varve_table_find(copy.db, A, &copy.table, &test_error) == 0) {
            assert_true(status < 0);
            assert_row_holds(&copy, "row", VARVE_PRESENT, NULL);
            (void)assert_row_holds_blob(&copy, "blob", VARVE_PRESENT, 1);
        } else {
            assert_true(mem_env_stored_bytes(copy.env) < BLOB_BYTES / 2);
        }
        assert_row_holds(on(&copy, MAIN), "row", VARVE_PRESENT, "main");
        store_rig_close(&copy);
        mem_env_free(copy.env);
    }
}

static void test_destroy_happens_wholly_or_not_at_all(void **state) {
    fail_each_call_of_a_destroy(*state, false);
}

static void test_destroy_of_a_clone_that_only_the_log_has_is_atomic_too(void **state) {
    fail_each_call_of_a_destroy(*state, true);
}

struct collecting {
    struct varve *db;
    _Atomic bool is_done;
    int status;
};

static int ignore_size(void *context, const struct clone_size *size) {
    (void)context, (void)size;
    return 0;
}

static void *collect_and_measure(void *argument) {
    struct collecting *const c = argument;
    struct varve_status status;
    vv_error err;
    while (!c->is_done && c->status == 0) {
        c->status = varve_gc(c->db, NULL, &err);
        if (c->status == 0) c->status = varve_status(c->db, &status, &err);
        if (c->status == 0) c->status = clone_sizes_visit(c->db, ignore_size, NULL, &err);
    }
    return NULL;
}

static void test_clones_come_and_go_while_another_thread_collects(void **state) {
    struct store_rig *const t = *state;
    t->work = EMBEDDED_THREADS;
    store_rig_reopen(t);
    assert_ok(varve_retention_set(t->db, NULL, &(struct varve_policy){0}, &test_error));
    struct collecting c = {.db = t->db};
    pthread_t thread;
    assert_ok(thread_start(&thread, "collector", collect_and_measure, &c, &test_error));
    for (uint64_t i = 0; i < test_setting("VARVE_ROUNDS", 30); i++) {
        store_rig_put_blob(on(t, MAIN), "main", 2 * i, BLOB_BYTES);
        clone_table(t, MAIN, A, VARVE_PRESENT);
        delete_row(on(t, MAIN), "main");
        store_rig_put_blob(on(t, A), "own", 2 * i + 1, BLOB_BYTES);
        clone_table(t, A, B, VARVE_PRESENT);
        delete_row(on(t, A), "own");
        destroy_table(t, A);
        (void)assert_row_holds_blob(on(t, B), "main", VARVE_PRESENT, 2 * i);
        (void)assert_row_holds_blob(t, "own", VARVE_PRESENT, 2 * i + 1);
        destroy_table(t, B);
    }
    c.is_done = true;
    pthread_join(thread, NULL);
    assert_int_equal(c.status, 0);
    assert_store_is_clean(t->db);
}

static void assert_locked(struct store_rig *t, const char *name) {
    assert_fails_saying(system_tables_destroy(on(t, name)->table, &test_error), -EPERM, "locked");
}

static void test_lock_keeps_a_clone_until_it_has_been_unchanged_for_that_long(void **state) {
    struct store_rig *const t = *state;
    const int64_t old = store_rig_put(on(t, MAIN), "row", "main");
    const struct varve_policy forever = {.all_ns = VARVE_FOREVER};
    assert_ok(varve_retention_set_with_lock(t->db, NULL, &forever, VV_NS_PER_HOUR, &test_error));
    mem_env_pass_time(t->env, 2 * VV_NS_PER_HOUR);
    clone_table(t, MAIN, A, old);
    assert_locked(t, A);
    mem_env_pass_time(t->env, 50 * VV_NS_PER_MINUTE);
    delete_row(on(t, A), "row");
    mem_env_pass_time(t->env, 50 * VV_NS_PER_MINUTE);
    assert_locked(t, A);
    mem_env_pass_time(t->env, 11 * VV_NS_PER_MINUTE);
    store_rig_put(on(t, MAIN), "row", "busy");
    destroy_table(t, A);
}

/* ---- Erasing ---- */

static struct varve_erasure row_in(struct store_rig *t, const char *table, const char *row) {
    return (struct varve_erasure){on(t, table)->table, column_in(row), true};
}

static void test_erasure_reaches_what_clones_inherit_but_not_their_own_cells(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "row", "Qx7#inherited");
    clone_table(t, "t", "same", VARVE_PRESENT);
    const int64_t forked = clone_table(t, "t", "changed", VARVE_PRESENT);
    store_rig_put(on(t, "changed"), "row", "own");
    const struct varve_erasure place = row_in(t, "t", "row");
    assert_ok(varve_erase(t->db, &place, 1, &test_error));
    assert_false(is_stored(t, "Qx7#inherited"));
    assert_row_holds(on(t, "same"), "row", VARVE_PRESENT, NULL);
    assert_row_holds(on(t, "changed"), "row", VARVE_PRESENT, "own");
    assert_row_holds(t, "row", forked, NULL);
}

static void test_clone_erases_what_it_inherited_only_along_with_its_ancestor(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "row", "Qx7#inherited");
    clone_table(t, "t", "child", VARVE_PRESENT);
    clone_table(t, "child", "grandchild", VARVE_PRESENT);
    delete_row(on(t, "grandchild"), "row");
    store_rig_put(t, "own", "Zk9!own");
    store_rig_put(on(t, "t"), "own", "written after the fork");

    struct varve_erasure places[] = {row_in(t, "grandchild", "own"), row_in(t, "grandchild", "row"),
                                     row_in(t, "child", "row"), row_in(t, "t", "row")};
    assert_fails_saying(varve_erase(t->db, places, 3, &test_error), -EPERM, "from table 't'");
    assert_row_holds(on(t, "grandchild"), "own", VARVE_PRESENT, "Zk9!own");
    assert_ok(varve_erase(t->db, places, 1, &test_error));
    assert_false(is_stored(t, "Zk9!own"));
    assert_row_holds(t, "own", VARVE_PRESENT, NULL);
    places[3].whole_row = false;
    assert_ok(varve_erase(t->db, places, 4, &test_error));
    assert_false(is_stored(t, "Qx7#inherited"));
    assert_row_holds(t, "row", VARVE_PRESENT, NULL);
}

static void test_one_list_erases_from_all_clones_of_a_system_table(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(on(t, MAIN), "Wv3$key", "main");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    store_rig_put(on(t, A), "Wv3$key", "a");
    store_rig_put(t, "other", "stays");
    clone_table(t, A, B, VARVE_PRESENT);
    delete_row(on(t, B), "Wv3$key");
    destroy_table(t, A);
    assert_true(is_stored(t, "Wv3$key"));

    struct buf list = {0};
    erasure_list_add_row(&list, slice_of_string("Wv3$key"));
    const struct varve_erasure target = erasure_list_target(on(t, MAIN)->table, &list);
    assert_ok(system_tables_erase(t->db, &target, 1, &test_error));
    buf_free(&list);
    assert_false(is_stored(t, "Wv3$key"));
    assert_row_holds(on(t, B), "Wv3$key", VARVE_PRESENT, NULL);
    assert_row_holds(t, "other", VARVE_PRESENT, "stays");
}

static void test_collection_rewrites_a_clone_only_for_tombstones_that_hide_nothing(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(on(t, MAIN), "inherited", "main");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    delete_row(on(t, A), "inherited");
    delete_row(t, "Wv3$key");
    assert_ok(varve_erase(t->db, NULL, 0, &test_error));
    assert_false(is_stored(t, "Wv3$key"));

    const struct sorted_file *const file = t->table->regions.at[0]->families[0].live.at[0].file;
    const uint64_t id = sorted_file_summary(file)->id;
    (void)store_rig_gc(t);
    assert_int_equal(sorted_file_summary(t->table->regions.at[0]->families[0].live.at[0].file)->id,
                     id);
    assert_row_holds(t, "inherited", VARVE_PRESENT, NULL);
}

/* ---- Discarding ---- */

static void test_no_discard_takes_what_a_clone_has_inherited(void **state) {
    struct store_rig *const t = *state;
    const int64_t first = store_rig_put(on(t, MAIN), "row", "first");
    store_rig_put(t, "row", "second");
    clone_table(t, MAIN, A, VARVE_PRESENT);
    clone_table(t, A, B, first);
    destroy_table(t, A);
    store_rig_put(on(t, MAIN), "row", "third");
    const struct discard_sizes sizes =
        discard_row(t, "row", (struct discard_options){.drops_cells = true, .is_exact = true});
    assert_int_equal(sizes.spared, strlen("first"));
    assert_int_equal(sizes.taken, strlen("second"));
    assert_row_holds(on(t, B), "row", VARVE_PRESENT, "first");
}

static void test_discard_in_a_clone_lets_nothing_else_show(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(on(t, MAIN), "row", "inherited");
    const int64_t forked = clone_table(t, MAIN, A, VARVE_PRESENT);
    const int64_t first = store_rig_put(on(t, A), "row", "1");
    const int64_t born_here = store_rig_put(t, "new", "1");
    delete_row(t, "new");
    delete_row(t, "row");
    const int64_t second = store_rig_put(t, "row", "2");
    delete_row(t, "row");

    const struct discard_options dropping = {.drops_cells = true};
    assert_int_equal(discard_row(t, "new", dropping).taken, 1);
    assert_row_holds(t, "new", born_here, NULL);
    assert_int_equal(discard_row(t, "row", dropping).taken, 0);
    assert_row_holds(t, "row", first, "1");

    assert_int_equal(discard_row(t, "row", (struct discard_options){0}).taken, 2);
    assert_fails(get(t->table, "row", first), -ENODATA);
    assert_fails(get(t->table, "row", second), -ENODATA);
    assert_row_holds(t, "row", forked, "inherited");
    assert_row_holds(t, "row", VARVE_PRESENT, NULL);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_destroyed_clone_leaves_nothing_though_its_times_are_kept),
        STORE_TEST(test_only_a_system_clone_or_a_table_without_history_is_destroyed),
        STORE_TEST(test_open_scan_fails_and_shows_no_cell_that_the_clone_had_hidden),
        STORE_TEST(test_descendant_keeps_what_it_reads_and_no_more),
        STORE_TEST(test_clones_that_come_and_go_leave_no_files),
        STORE_TEST(test_destroy_happens_wholly_or_not_at_all),
        STORE_TEST(test_destroy_of_a_clone_that_only_the_log_has_is_atomic_too),
        STORE_TEST(test_clones_come_and_go_while_another_thread_collects),
        STORE_TEST(test_lock_keeps_a_clone_until_it_has_been_unchanged_for_that_long),
        STORE_TEST(test_erasure_reaches_what_clones_inherit_but_not_their_own_cells),
        STORE_TEST(test_clone_erases_what_it_inherited_only_along_with_its_ancestor),
        STORE_TEST(test_one_list_erases_from_all_clones_of_a_system_table),
        STORE_TEST(test_collection_rewrites_a_clone_only_for_tombstones_that_hide_nothing),
        STORE_TEST(test_no_discard_takes_what_a_clone_has_inherited),
        STORE_TEST(test_discard_in_a_clone_lets_nothing_else_show),
    };
    return RUN_TESTS(tests);
}
