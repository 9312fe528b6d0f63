/* A discard frees past values, and no read then gives other bytes than it did. */
#include "base/env/object.h"
#include "region/set_state.h"
#include "table/discard.h"
#include "table/fsck.h"
#include "tests/table/store_rig.h"

enum {
    BLOB_BYTES = 100000
};

static struct discard_sizes discard_with(struct store_rig *t, struct discard_options options,
                                         const char *row, struct intervals lost) {
    options.table = t->table;
    options.families = 1;
    const struct discarded_rows rows = {slice_of_string(row), slice_of(row, strlen(row) + 1), lost};
    struct discard_sizes sizes = {0};
    struct discard *d = NULL;
    assert_ok(discard_open(t->db, &options, &d, &test_error));
    assert_ok(discard_add(d, &rows, &sizes, &test_error));
    assert_ok(discard_apply(d, &test_error));
    discard_close(d);
    return sizes;
}

static struct discard_sizes discard(struct store_rig *t, const char *row, int64_t from,
                                    int64_t until) {
    const struct interval lost = {from, until};
    return discard_with(t, (struct discard_options){0}, row, (struct intervals){&lost, 1});
}

static void assert_discarded(struct store_rig *t, const char *row, int64_t time) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    assert_fails_saying(varve_get(t->table, &column, time, &cell, &test_error), -ENODATA,
                        "discarded");
}

static size_t count_versions(struct store_rig *t) {
    return count_cells(t->table, &(struct varve_query){.kind = VARVE_SCAN_HISTORY});
}

static int64_t delete_row(struct store_rig *t, const char *row) {
    varve_delete_row(t->batch, t->table, slice_of_string(row));
    return store_rig_commit(t);
}

/* The flush knows only that the first value was dead by the third. */
static void test_value_goes_if_its_exact_life_is_lost_wherever_it_lies(void **state) {
    struct store_rig *const t = *state;
    const int64_t first = store_rig_put_blob(t, "row", 1, BLOB_BYTES);
    const int64_t other = store_rig_put_blob(t, "other", 2, BLOB_BYTES);
    assert_ok(varve_flush(t->db, &test_error));
    const int64_t second = store_rig_put(t, "row", "second");
    store_rig_put(t, "row", "third");
    store_rig_put(t, "other", "later");
    assert_int_equal(discard(t, "row", 0, second).taken, BLOB_BYTES);
    assert_true(store_rig_gc(t) > BLOB_BYTES * 9 / 10);

    store_rig_cut_power(t);
    store_rig_open(t);
    assert_discarded(t, "row", first);
    assert_row_holds(t, "row", second, "second");
    assert_row_holds(t, "row", VARVE_PRESENT, "third");
    (void)assert_row_holds_blob(t, "other", other, 2);
    assert_store_is_clean(t->db);
}

static void test_present_stays_whatever_is_lost(void **state) {
    struct store_rig *const t = *state;
    const int64_t time = store_rig_put(t, "row", "present");
    assert_int_equal(discard(t, "row", 0, VARVE_FOREVER).taken, 0);
    assert_row_holds(t, "row", time, "present");
}

static void test_markers_coalesce_across_deletions_and_rounds(void **state) {
    struct store_rig *const t = *state;
    int64_t times[40];
    for (size_t i = 0; i < VV_COUNT(times); i++) {
        times[i] = store_rig_put(t, "row", "old");
        if (i % 3 == 0) delete_row(t, "row");
        if (i % 7 == 0) assert_ok(varve_flush(t->db, &test_error));
        if (i % 10 == 0) discard(t, "row", 0, times[i]);
    }
    discard(t, "row", 0, store_rig_put(t, "row", "new"));
    assert_int_equal(count_versions(t), 2);
    for (size_t i = 0; i < VV_COUNT(times); i++) assert_discarded(t, "row", times[i]);
    assert_row_holds(t, "row", times[0] - 1, NULL);
}

static void test_snapshots_pins_and_the_lock_keep_what_they_see(void **state) {
    struct store_rig *const t = *state;
    const int64_t named = store_rig_put(t, "row", "named");
    const int64_t pinned = store_rig_put(t, "row", "pinned");
    const int64_t lost = store_rig_put(t, "row", "lost");
    const int64_t empty = delete_row(t, "row");
    const int64_t also_lost = store_rig_put(t, "row", "lost");
    const int64_t locked = store_rig_put(t, "row", "locked");
    struct varve_pin *pin = NULL;
    assert_ok(varve_snapshot_create(t->db, "named", named, NULL, &test_error));
    assert_ok(varve_snapshot_create(t->db, "empty", empty, NULL, &test_error));
    assert_ok(varve_pin(t->db, t->table, pinned, &pin, &test_error));
    const struct varve_policy forever = {.all_ns = VARVE_FOREVER};
    assert_ok(varve_retention_set_with_lock(t->db, NULL, &forever, VV_NS_PER_HOUR, &test_error));
    mem_env_pass_time(t->env, 2 * VV_NS_PER_HOUR);

    const struct discard_sizes sizes = discard(t, "row", 0, store_rig_put(t, "row", "new"));
    varve_unpin(pin);
    assert_int_equal(sizes.taken, strlen("lostlost"));
    assert_int_equal(sizes.spared, strlen("namedpinnedlocked"));
    assert_row_holds(t, "row", named, "named");
    assert_row_holds(t, "row", pinned, "pinned");
    assert_discarded(t, "row", lost);
    assert_row_holds(t, "row", empty, NULL);
    assert_discarded(t, "row", also_lost);
    assert_row_holds(t, "row", locked, "locked");
}

static void test_marker_cannot_be_put(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    varve_put_reference(t->batch, t->table, &column, VARVE_AUTO_VERSION, &DISCARDED_BLOB);
    assert_fails(varve_batch_commit(t->batch, NULL, &test_error), -ENODATA);
}

static void test_dropped_cell_does_not_bring_an_older_one_back(void **state) {
    struct store_rig *const t = *state;
    const int64_t first = store_rig_put(t, "row", "first");
    assert_ok(varve_flush(t->db, &test_error));
    const int64_t second = store_rig_put(t, "row", "second");
    const struct interval lost = {second, store_rig_put(t, "row", "third")};
    discard_with(t, (struct discard_options){.drops_cells = true}, "row",
                 (struct intervals){&lost, 1});
    assert_row_holds(t, "row", first, "first");
    assert_row_holds(t, "row", second, NULL);
    assert_int_equal(count_versions(t), 2);
}

static void test_discard_reaches_its_rows_in_every_region(void **state) {
    struct store_rig *const t = *state;
    static const char *const rows[] = {"a", "c", "e", "g"};
    int64_t then = 0;
    for (size_t i = 0; i < VV_COUNT(rows); i++) then = store_rig_put(t, rows[i], "old");
    for (size_t i = 0; i < VV_COUNT(rows); i++) store_rig_put(t, rows[i], "new");
    assert_ok(varve_flush(t->db, &test_error));
    for (size_t i = 1; i < VV_COUNT(rows); i++)
        assert_ok(varve_split(t->table, slice_of_string(rows[i]), &test_error));

    const struct interval lost = {0, VARVE_FOREVER};
    const struct discarded_rows ranges[] = {
        {slice_of_string("a"), slice_of_string("d"), {&lost, 1}},
        {slice_of_string("g"), slice_of_string("h"), {&lost, 1}}};
    struct discard *d = NULL;
    assert_ok(discard_open(t->db, &(struct discard_options){.table = t->table, .families = 1}, &d,
                           &test_error));
    for (size_t i = 0; i < VV_COUNT(ranges); i++)
        assert_int_equal(discard_add(d, &ranges[i], NULL, &test_error), 1);
    assert_ok(discard_apply(d, &test_error));
    discard_close(d);
    assert_discarded(t, "a", then);
    assert_discarded(t, "c", then);
    assert_row_holds(t, "e", then, "old");
    assert_discarded(t, "g", then);
}

static int ignore_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context, (void)finding, (void)err;
    return 0;
}

/* A repair takes every file that has the region's rows, also one that only a neighbour lists. */
static void test_lost_manifest_does_not_uncover_a_markers_times(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "y", "so that the next flush keeps its tombstones");
    assert_ok(varve_flush(t->db, &test_error));
    for (int i = 0; i < 2; i++) {
        store_rig_put(t, "z", "neighbour");
        store_rig_put(t, "a", "first");
        delete_row(t, "a");
    }
    assert_ok(varve_flush(t->db, &test_error));
    assert_ok(varve_split(t->table, slice_of_string("m"), &test_error));
    const int64_t second = store_rig_put(t, "a", "second");
    discard(t, "a", 0, store_rig_put(t, "a", "third"));
    const uint64_t region = t->table->regions.at[0]->id;
    store_rig_close(t);
    object_remove(t->env, OBJECT_MANIFEST, region);
    assert_ok(fsck_repair(t->env, &(struct repair_options){.reporter = {ignore_finding, NULL}},
                          &test_error));
    store_rig_open(t);
    assert_discarded(t, "a", second);
}

static bool has_file(struct env *env, const char *name) {
    for (size_t i = 0; mem_env_name(env, i); i++)
        if (strcmp(mem_env_name(env, i), name) == 0) return true;
    return false;
}

/* Copies those of the replaced sorted files whose bits are set, and returns how many there are. */
static unsigned bring_back(struct env *before, struct env *after, unsigned chosen) {
    unsigned count = 0;
    for (size_t i = 0; mem_env_name(before, i); i++) {
        const char *const name = mem_env_name(before, i);
        if (!strstr(name, ".cells") || has_file(after, name)) continue;
        if (chosen >> count++ & 1) assert_ok(env_copy(before, name, after, name, &test_error));
    }
    return count;
}

/* A crash can leave any of the files that a discard has replaced. */
static void test_replaced_files_do_not_uncover_a_markers_times_in_a_repair(void **state) {
    struct store_rig *const t = *state;
    const int64_t kept = store_rig_put(t, "a", "kept");
    int64_t lost[8];
    for (size_t i = 0; i < VV_COUNT(lost); i++) {
        if (i % 2 == 0) assert_ok(varve_flush(t->db, &test_error));
        lost[i] = i == 3 ? delete_row(t, "a") : store_rig_put(t, "a", "lost");
        if (i == 1) discard(t, "a", lost[0], lost[1]);
    }
    const int64_t other = store_rig_put(t, "b", "other");
    store_rig_put(t, "b", "present");
    const int64_t last = store_rig_put(t, "a", "present");
    assert_ok(varve_flush(t->db, &test_error));
    struct env *const before = mem_env_clone(t->env);
    discard(t, "a", lost[0], last);
    const uint64_t region = t->table->regions.at[0]->id;
    store_rig_close(t);

    struct env *const after = t->env;
    for (unsigned chosen = 0; chosen < 1U << bring_back(before, after, 0); chosen++) {
        t->env = mem_env_clone(after);
        (void)bring_back(before, t->env, chosen);
        object_remove(t->env, OBJECT_MANIFEST, region);
        assert_ok(fsck_repair(t->env, &(struct repair_options){.reporter = {ignore_finding, NULL}},
                              &test_error));
        store_rig_open(t);
        assert_row_holds(t, "a", kept, "kept");
        for (size_t i = 0; i < VV_COUNT(lost); i++) assert_discarded(t, "a", lost[i]);
        assert_row_holds(t, "b", other, "other");
        assert_row_holds(t, "a", VARVE_PRESENT, "present");
        assert_row_holds(t, "b", VARVE_PRESENT, "present");
        store_rig_close(t);
        mem_env_free(t->env);
    }
    t->env = after;
    store_rig_open(t);
    mem_env_free(before);
}

static int set_up(void **state) {
    static const struct varve_family family = {.name = "f", .version_unit = VARVE_UNIT_NS};
    store_rig_setup(state);
    struct store_rig *const t = *state;
    assert_ok(varve_table_drop(t->table, &test_error));
    const struct varve_schema schema = {.name = "t", .families = &family, .family_count = 1};
    return varve_table_create(t->db, &schema, &t->table, &test_error);
}

#define DISCARD_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, store_rig_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        DISCARD_TEST(test_value_goes_if_its_exact_life_is_lost_wherever_it_lies),
        DISCARD_TEST(test_present_stays_whatever_is_lost),
        DISCARD_TEST(test_markers_coalesce_across_deletions_and_rounds),
        DISCARD_TEST(test_snapshots_pins_and_the_lock_keep_what_they_see),
        DISCARD_TEST(test_marker_cannot_be_put),
        DISCARD_TEST(test_dropped_cell_does_not_bring_an_older_one_back),
        DISCARD_TEST(test_lost_manifest_does_not_uncover_a_markers_times),
        DISCARD_TEST(test_replaced_files_do_not_uncover_a_markers_times_in_a_repair),
        DISCARD_TEST(test_discard_reaches_its_rows_in_every_region),
    };
    return RUN_TESTS(tests);
}
