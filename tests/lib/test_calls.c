/* The public API through a mount. What does not depend on one is run on the store itself too. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "rpc/server/call_handlers.h"
#include "tests/lib/library_rig.h"

static void both_ways(struct mount_rig *rig, void (*check)(const struct client *c)) {
    struct client c = client_open(path_join(rig->folder.text, "unmounted").text);
    check(&c);
    client_close(&c);
    c = client_mount(rig);
    check(&c);
    client_close(&c);
}

static void check_batches(const struct client *c) {
    const struct varve_column x = column_of("x", 0, "");
    const struct varve_column y = column_of("y", 0, "");
    const int64_t first = client_put(c, "x", "1");
    assert_int_equal(client_commit(c), first);
    assert_int_equal(varve_last_commit(c->db), first);

    varve_put(c->batch, c->table, &y, 1, slice_of_string("2"));
    varve_require_value(c->batch, c->table, &x,
                        &(struct varve_filter){VARVE_GREATER, slice_of_string("1")});
    assert_fails(varve_batch_commit(c->batch, NULL, &test_error), -ECANCELED);
    varve_put(c->batch, c->table, &y, 1, slice_of_string("2"));
    varve_put(c->batch, c->table, &(struct varve_column){x.row, .family = 3}, 1, x.row);
    assert_fails_saying(varve_batch_commit(c->batch, NULL, &test_error), -EINVAL, "family");
    assert_row(c, "y", VARVE_PRESENT, NULL);

    varve_require_commit(c->batch, c->table, &x, first);
    varve_delete_row(c->batch, c->table, x.row);
    client_put(c, "y", "2");
    assert_row(c, "x", VARVE_PRESENT, NULL);
    assert_row(c, "x", first, "1");

    struct varve_cell *cells[2];
    assert_ok(varve_get_many(c->table, (struct varve_column[]){x, y}, 2, VARVE_PRESENT, cells,
                             &test_error));
    assert_null(cells[0]);
    assert_slice_equal(cells[1]->value, slice_of_string("2"));
    varve_cell_free(cells[1]);
}

static void test_batches_apply_wholly_and_only_if_their_conditions_hold(void **state) {
    both_ways(*state, check_batches);
}

static void check_atomics(const struct client *c) {
    const struct varve_column x = column_of("x", 0, "");
    const vv_slice four = slice_of_string("4");
    int64_t sum = 0;
    assert_int_equal(varve_compare_and_set(c->table, &x, &SLICE_EMPTY, four, &test_error), 0);
    assert_int_equal(varve_compare_and_set(c->table, &x, NULL, four, &test_error), 1);
    assert_ok(varve_append(c->table, &x, four, &test_error));
    assert_int_equal(varve_compare_and_set(c->table, &x, &four, four, &test_error), 0);
    assert_ok(varve_increment(c->table, &x, -50, &sum, &test_error));
    assert_int_equal(sum, -6);
    assert_ok(varve_set(c->table, &x, slice_of_string("six"), &test_error));
    assert_fails(varve_increment(c->table, &x, 1, &sum, &test_error), -EDOM);
    assert_row(c, "x", VARVE_PRESENT, "six");
}

static void test_atomic_changes_build_on_each_other(void **state) {
    both_ways(*state, check_atomics);
}

static int find_table(void *wanted, struct varve_table *table) {
    return table == wanted;
}

static int count_region(void *count, const struct varve_region *region) {
    *(int *)count += strcmp(region->table, "u") == 0;
    return 0;
}

static void check_tables(const struct client *c) {
    const struct varve_family f = {
        .name = "f", .ttl_ns = VV_NS_PER_DAY, .access = {true, 7, 8, 0640}};
    const vv_slice rows[] = {slice_of_string("m"), slice_of_string("g")};
    struct varve_table *u = NULL;
    struct varve_table *found = NULL;
    assert_fails(
        varve_table_create(c->db, &(struct varve_schema){NULL, &f, 1, false}, &u, &test_error),
        -EINVAL);
    assert_ok(varve_table_create_split(c->db, &(struct varve_schema){"u", &f, 1, false}, rows, 2,
                                       &u, &test_error));
    assert_ok(varve_split(u, slice_of_string("t"), &test_error));
    assert_ok(varve_merge(u, rows[0], &test_error));
    assert_ok(varve_compact(u, &test_error));
    int regions = 0;
    assert_ok(varve_region_list(c->db, count_region, &regions, &test_error));
    assert_int_equal(regions, 3);

    const struct varve_schema *const before = varve_table_schema(u);
    const int64_t then = varve_now(c->db);
    assert_ok(varve_table_alter(u, &(struct varve_family){.name = "g"}, 1, &test_error));
    assert_string_equal(varve_table_schema(u)->families[1].name, "g");
    assert_int_equal(before->families[0].access.mode, 0640);
    assert_int_equal(varve_table_schema_at(u, then)->family_count, 1);
    assert_ok(varve_table_drop(u, &test_error));
    assert_fails(varve_table_find(c->db, "u", &found, &test_error), -ENOENT);
    assert_fails(
        varve_scan_open(u, &(struct varve_query){0}, &(struct varve_scan *){0}, &test_error),
        -ENOENT);
    assert_int_equal(varve_table_list(c->db, VARVE_PRESENT, find_table, u, &test_error), 0);
    assert_int_equal(varve_table_list(c->db, then, find_table, u, &test_error), 1);

    client_put(c, "x", "1");
    assert_ok(varve_table_truncate(c->table, &test_error));
    assert_row(c, "x", VARVE_PRESENT, NULL);
}

static void test_tables_are_made_changed_and_dropped(void **state) {
    both_ways(*state, check_tables);
}

static int is_snapshot_at(void *time, const char *name, int64_t listed) {
    return strcmp(name, "s") == 0 && listed == *(int64_t *)time;
}

static void check_past(const struct client *c) {
    const int64_t unnamed = client_put(c, "x", "1");
    client_put(c, "x", "2");
    int64_t named = 0;
    int64_t found = 0;
    assert_ok(varve_snapshot_create(c->db, "s", VARVE_PRESENT, &named, &test_error));
    assert_int_equal(varve_snapshot_find(c->db, "s", &found, &test_error), 1);
    assert_int_equal(found, named);
    assert_int_equal(varve_snapshot_list(c->db, is_snapshot_at, &named, &test_error), 1);
    assert_true(varve_time_ago(c->db, VV_NS_PER_DAY) < unnamed);
    assert_true(varve_time_ago(c->db, INT64_MIN) > named);
    assert_fails(varve_fix_past(c->db, named + VV_NS_PER_DAY, &test_error), -ERANGE);
    client_put(c, "x", "3");

    struct varve_policy policy = {0};
    assert_false(varve_retention_get(c->db, c->table, &policy));
    assert_int_equal(policy.all_ns, 2 * VV_NS_PER_DAY);
    assert_ok(varve_retention_set(c->db, c->table, &(struct varve_policy){0}, &test_error));
    assert_true(varve_retention_get(c->db, c->table, &policy));
    assert_ok(varve_gc(c->db, NULL, &test_error));
    assert_int_equal(varve_readable_after(c->db, c->table, unnamed), named);
    assert_row(c, "x", named, "2");

    const struct varve_erasure place = {c->table, column_of("x", 0, ""), false};
    assert_ok(varve_erase(c->db, &place, 1, &test_error));
    assert_row(c, "x", named, NULL);
    assert_ok(varve_snapshot_delete(c->db, "s", &test_error));
    assert_int_equal(varve_snapshot_find(c->db, "s", &found, &test_error), 0);
}

static void test_past_is_named_thinned_and_erased(void **state) {
    both_ways(*state, check_past);
}

static void check_no_history(const struct client *c) {
    const struct varve_family f = {.name = "f"};
    struct client plain = *c;
    assert_ok(varve_table_create(c->db, &(struct varve_schema){"n", &f, 1, true}, &plain.table,
                                 &test_error));
    const int64_t removed = client_put(c, "x", "1");
    client_put(c, "x", "2");
    client_put(&plain, "x", "3");
    assert_ok(varve_retention_set(c->db, NULL, &(struct varve_policy){0}, &test_error));
    assert_ok(varve_gc(c->db, NULL, &test_error));
    const struct varve_query query = {.as_of = removed};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    assert_fails(varve_scan_open(c->table, &query, &scan, &test_error), -ERANGE);
    assert_ok(varve_scan_open(plain.table, &query, &scan, &test_error));
    assert_int_equal(varve_scan_next(scan, &cell, &test_error), 1);
    assert_slice_equal(cell.value, slice_of_string("3"));
    varve_scan_close(scan);
}

static void test_table_without_history_shows_the_present_at_a_removed_time(void **state) {
    both_ways(*state, check_no_history);
}

static void check_system_tables(const struct client *c) {
    const struct varve_family f = {.name = "f"};
    const struct varve_column x = column_of("x", 0, "");
    struct varve_table *t = NULL;
    assert_fails(varve_table_ensure(c->db, &(struct varve_schema){"varve.new", &f, 1, false}, &t,
                                    &test_error),
                 -EPERM);
    assert_ok(varve_table_find(c->db, "varve.fs", &t, &test_error));
    varve_delete_row(c->batch, t, x.row);
    assert_fails_saying(varve_batch_commit(c->batch, NULL, &test_error), -EPERM, "varve.fs");
    assert_fails(varve_increment(t, &x, 1, NULL, &test_error), -EPERM);
    assert_fails(varve_erase(c->db, &(struct varve_erasure){t, x, true}, 1, &test_error), -EPERM);
    assert_fails(varve_split(t, x.row, &test_error), -EPERM);
    assert_fails(varve_merge(t, x.row, &test_error), -EPERM);
    assert_fails(varve_table_truncate(t, &test_error), -EPERM);
}

static void test_filesystems_table_cannot_be_changed(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    check_system_tables(&c);
    client_close(&c);
    mount_rig_unmount(rig);
    c = client_open(rig->store.text);
    check_system_tables(&c);
    client_close(&c);
}

static void test_largest_cells_and_batches_pass_and_larger_are_refused(void **state) {
    struct client c = client_mount(*state);
    uint8_t *const bytes = test_alloc(VARVE_MAX_VALUE + 1);
    for (size_t i = 0; i < VARVE_MAX_VALUE; i += 1000) bytes[i] = (uint8_t)(i / 1000);
    const vv_slice largest = slice_of(bytes, VARVE_MAX_VALUE);
    const struct varve_column columns[] = {column_of("1", 0, ""), column_of("2", 0, ""),
                                           column_of("3", 0, ""), column_of("4", 0, "")};
    varve_put(c.batch, c.table, columns, 1, slice_of(bytes, VARVE_MAX_VALUE + 1));
    assert_fails_saying(varve_batch_commit(c.batch, NULL, &test_error), -E2BIG, "16 MiB");
    for (size_t i = 0; i < 4; i++) varve_put(c.batch, c.table, &columns[i], 1, largest);
    assert_fails_saying(varve_batch_commit(c.batch, NULL, &test_error), -E2BIG, "64 MiB");
    for (size_t i = 0; i < 3; i++) varve_put(c.batch, c.table, &columns[i], 1, largest);
    varve_put_blob(c.batch, c.table, &columns[3], 1, largest);
    client_commit(&c);

    struct varve_cell *cells[4];
    assert_ok(varve_get_many(c.table, columns, 4, VARVE_PRESENT, cells, &test_error));
    for (size_t i = 0; i < 3; i++) assert_true(slice_equal(cells[i]->value, largest));
    uint8_t *const read = test_alloc(VARVE_MAX_VALUE);
    assert_ok(varve_blob_read(c.db, &cells[3]->blob, 1, VARVE_MAX_VALUE - 1, read, &test_error));
    assert_int_equal(memcmp(read, bytes + 1, VARVE_MAX_VALUE - 1), 0);
    assert_fails(varve_blob_read(c.db, &cells[3]->blob, 0, UINT32_MAX, read, &test_error), -EINVAL);
    varve_put_reference(c.batch, c.table, columns, 2, &cells[3]->blob);
    client_commit(&c);
    assert_int_equal(varve_compare_and_set(c.table, columns, &largest, largest, &test_error), 1);
    for (size_t i = 0; i < 4; i++) varve_cell_free(cells[i]);
    free(read);
    free(bytes);
    client_close(&c);
}

static void test_snapshot_holds_a_write_to_a_file_that_is_still_open(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    const int fd = assert_sys(open(path_join(rig->mount.text, "f").text, O_CREAT | O_WRONLY, 0600));
    assert_sys(write(fd, "text", 4));
    assert_ok(varve_snapshot_create(c.db, "s", VARVE_PRESENT, NULL, &test_error));
    assert_sys(close(fd));
    assert_file_holds(path_join(rig->mount.text, ".snapshots/s/f").text, slice_of_string("text"));
    client_close(&c);
}

static int open_with(const struct path *path, struct varve_options options, struct varve **out) {
    return varve_open(path->text, &options, out, &test_error);
}

static void test_options_keep_their_meaning_on_a_mounted_store(void **state) {
    struct mount_rig *const rig = *state;
    struct client c = client_mount(rig);
    client_put(&c, "x", "1");
    struct client reader = {0};
    assert_fails_saying(
        open_with(&rig->store, (struct varve_options){.exclusive = true}, &reader.db), -EBUSY,
        "mounted at");
    assert_fails(
        open_with(&rig->mount, (struct varve_options){.mode = VARVE_CREATE_NEW}, &reader.db),
        -EEXIST);
    assert_fails(
        open_with(&rig->mount, (struct varve_options){.secret = slice_of_string("s")}, &reader.db),
        -EKEYREJECTED);
    assert_fails_saying(varve_change_secret(c.db, slice_of_string("s"), &test_error), -EOPNOTSUPP,
                        "mount");

    assert_ok(open_with(&rig->store, (struct varve_options){.read_only = true}, &reader.db));
    assert_ok(varve_table_find(reader.db, "t", &reader.table, &test_error));
    assert_ok(varve_batch_new(reader.db, &reader.batch, &test_error));
    varve_delete_row(reader.batch, reader.table, slice_of_string("x"));
    assert_fails(varve_batch_commit(reader.batch, NULL, &test_error), -EROFS);
    assert_fails(varve_table_drop(reader.table, &test_error), -EROFS);
    varve_delete_row(c.batch, reader.table, slice_of_string("x"));
    assert_fails_saying(varve_batch_commit(c.batch, NULL, &test_error), -EINVAL, "another store");
    assert_row(&reader, "x", VARVE_PRESENT, "1");
    struct varve_status status;
    assert_ok(varve_status(reader.db, &status, &test_error));
    assert_int_equal(status.last_commit, varve_last_commit(c.db));
    client_close(&reader);

    reader = client_open(path_join(rig->folder.text, "unmounted").text);
    varve_delete_row(reader.batch, c.table, slice_of_string("x"));
    assert_fails_saying(varve_batch_commit(reader.batch, NULL, &test_error), -EINVAL,
                        "another store");
    assert_fails(varve_pin(reader.db, c.table, 1, &(struct varve_pin *){0}, &test_error), -EINVAL);
    client_close(&reader);
    client_close(&c);
}

static void test_pins_are_limited(void **state) {
    struct client c = client_mount(*state);
    struct varve_pin *pins[CALLER_MAX_PINS];
    const int64_t now = varve_now(c.db);
    for (size_t i = 0; i < VV_COUNT(pins); i++)
        assert_ok(varve_pin(c.db, NULL, now, &pins[i], &test_error));
    assert_fails_saying(varve_pin(c.db, NULL, now, pins, &test_error), -EMFILE, "1024");
    varve_unpin(pins[0]);
    assert_ok(varve_pin(c.db, NULL, now, pins, &test_error));
    for (size_t i = 0; i < VV_COUNT(pins); i++) varve_unpin(pins[i]);
    client_close(&c);
}

static void *count_to_100(void *db) {
    const struct varve_column x = column_of("x", 0, "");
    struct varve_table *table = NULL;
    vv_error err;
    for (int i = 0; i < 100; i++)
        if (varve_table_find(db, "t", &table, &err) < 0 ||
            varve_increment(table, &x, 1, NULL, &err) < 0)
            return db;
    return NULL;
}

static void test_threads_share_a_handle(void **state) {
    struct client c = client_mount(*state);
    pthread_t threads[4];
    for (size_t i = 0; i < VV_COUNT(threads); i++)
        assert_ok(thread_start(&threads[i], "counter", count_to_100, c.db, &test_error));
    for (size_t i = 0; i < VV_COUNT(threads); i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_row(&c, "x", VARVE_PRESENT, "400");
    client_close(&c);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_batches_apply_wholly_and_only_if_their_conditions_hold),
        MOUNT_TEST(test_atomic_changes_build_on_each_other),
        MOUNT_TEST(test_tables_are_made_changed_and_dropped),
        MOUNT_TEST(test_past_is_named_thinned_and_erased),
        MOUNT_TEST(test_table_without_history_shows_the_present_at_a_removed_time),
        MOUNT_TEST(test_filesystems_table_cannot_be_changed),
        MOUNT_TEST(test_largest_cells_and_batches_pass_and_larger_are_refused),
        MOUNT_TEST(test_snapshot_holds_a_write_to_a_file_that_is_still_open),
        MOUNT_TEST(test_options_keep_their_meaning_on_a_mounted_store),
        MOUNT_TEST(test_pins_are_limited),
        MOUNT_TEST(test_threads_share_a_handle),
    };
    return RUN_TESTS(tests);
}
