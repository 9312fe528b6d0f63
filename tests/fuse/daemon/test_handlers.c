/* status, snapshot and inspect, which must do the same whether or not the store is mounted. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/cli.h"

static const char *list_snapshots(const char *target) {
    return cli_ok(VARVE("snapshot", "list", target))->out;
}

/* Returns the time that the command reports. `at` may be NULL. */
static struct path create_snapshot(const char *target, const char *name, const char *at) {
    const char *const notice =
        cli_ok(VARVE("snapshot", "create", target, name, at ? "--at" : NULL, at))->err;
    const char *const time = strrchr(notice, ' ');
    assert_non_null(time);
    return path_format("%.*s", (int)strcspn(time + 1, "\n"), time + 1);
}

static void test_status_tells_whether_and_where_a_store_is_mounted(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    text_write("mnt/file", "a commit");
    const json_t *status = cli_json(VARVE("status", "mnt", "--json"));
    assert_true(json_is_true(json_object_get(status, "mounted")));
    assert_int_equal(number_field(status, "pid"), rig->daemon);
    assert_string_equal(string_field(status, "store"), rig->store.text);
    assert_string_equal(string_field(status, "mount_point"), rig->mount.text);
    assert_true(strcmp(string_field(status, "created"), string_field(status, "last_commit")) < 0);
    const struct path created = path_format("%s", string_field(status, "created"));
    assert_contains(cli_ok(VARVE("status", "store"))->out, rig->mount.text);

    mount_rig_unmount(rig);
    status = cli_json(VARVE("status", "store", "--json"));
    assert_true(json_is_false(json_object_get(status, "mounted")));
    assert_true(json_is_null(json_object_get(status, "pid")));
    assert_string_equal(string_field(status, "created"), created.text);
    assert_true(number_field(status, "live_bytes") > 0);
    assert_contains(cli_ok(VARVE("status", "store"))->out, "not mounted");
}

static void test_status_is_json_also_for_a_path_that_is_not_utf8(void **state) {
    (void)state;
    cli_ok(VARVE("init", "caf\xe9"));
    assert_contains(string_field(cli_json(VARVE("status", "caf\xe9", "--json")), "store"),
                    "/caf\\xe9");
}

static void check_snapshot_commands(const char *target) {
    assert_string_equal(list_snapshots(target), "");
    const struct path first = create_snapshot(target, "z", NULL);
    const struct path second = create_snapshot(target, "tab\there", "now");
    assert_string_equal(create_snapshot(target, "by-name", "z").text, first.text);
    assert_string_equal(create_snapshot(target, "by-time", second.text).text, second.text);
    cli_ok(VARVE("snapshot", "delete", target, "by-time"));

    const struct {
        const char *words;
        const char *const *argv;
    } refusals[] = {
        {"already", VARVE("snapshot", "create", target, "z")},
        {"time", VARVE("snapshot", "create", target, "yesterday")},
        {"time", VARVE("snapshot", "create", target, "2026-12-25")},
        {"a/b", VARVE("snapshot", "create", target, "a/b")},
        {"255", VARVE("snapshot", "create", target, path_format("x%0255d", 0).text)},
        {"future", VARVE("snapshot", "create", target, "a", "--at", "2200-01-01")},
        {"before", VARVE("snapshot", "create", target, "a", "--at", "1w-ago")},
        {"2020-02-30", VARVE("snapshot", "create", target, "a", "--at", "2020-02-30")},
        {"'soon' is neither", VARVE("snapshot", "create", target, "a", "--at", "soon")},
        {"by-time", VARVE("snapshot", "delete", target, "by-time")},
    };
    for (size_t i = 0; i < VV_COUNT(refusals); i++) {
        assert_one_line(CLI_FAILED, refusals[i].words, refusals[i].argv);
    }
    assert_string_equal(list_snapshots(target),
                        path_format("%s\t0 B\tby-name\n%s\t0 B\tz\n%s\t0 B\ttab\\x09here\n",
                                    first.text, first.text, second.text)
                            .text);
}

static void test_snapshot_commands_work_on_an_unmounted_store(void **state) {
    (void)state;
    cli_ok(VARVE("init", "store"));
    check_snapshot_commands("store");
}

static void test_snapshot_commands_work_on_a_mounted_store(void **state) {
    cli_mount(*state);
    check_snapshot_commands("store");
}

static void test_snapshot_commands_work_on_a_mount_point(void **state) {
    cli_mount(*state);
    assert_sys(symlink("mnt", "link"));
    check_snapshot_commands("link/");
}

static void test_snapshot_holds_writes_to_a_file_that_is_still_open(void **state) {
    cli_mount(*state);
    /* The command starts before the file is opened: a child that closed it would commit it. */
    assert_sys(mkfifo("go", 0600));
    const pid_t command = command_start(
        ARGV("sh", "-c", "cat go && exec \"$0\" snapshot create mnt a", varve_command),
        STDOUT_FILENO, STDERR_FILENO);
    const int fd = assert_sys(open("mnt/file", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    assert_int_equal(write(fd, "before", 6), 6);
    text_write("go", "");
    assert_int_equal(command_wait(command), 0);
    assert_int_equal(write(fd, " after", 6), 6);
    assert_sys(close(fd));
    assert_text("mnt/.snapshots/a/file", "before");
}

static void test_snapshot_at_a_relative_time_holds_the_tree_of_then(void **state) {
    cli_mount(*state);
    text_write("mnt/file", "old");
    sleep(2);
    text_write("mnt/file", "new");
    create_snapshot("mnt", "a", "2s-ago");
    assert_text("mnt/.snapshots/a/file", "old");
}

static void test_snapshot_commands_and_the_mount_see_each_other_at_once(void **state) {
    cli_mount(*state);
    text_write("mnt/file", "first");
    assert_errno(access("mnt/.snapshots/a", F_OK), ENOENT);
    create_snapshot("mnt", "a", NULL);
    assert_text("mnt/.snapshots/a/file", "first");
    cli_ok(VARVE("snapshot", "delete", "mnt", "a"));
    assert_errno(access("mnt/.snapshots/a", F_OK), ENOENT);

    text_write("mnt/file", "second");
    assert_sys(mkdir("mnt/.snapshots/a", 0755));
    assert_contains(list_snapshots("mnt"), "Z\t0 B\ta\n");
    assert_text("mnt/.snapshots/a/file", "second");
}

static void test_commands_at_once_on_an_unmounted_store_take_turns(void **state) {
    (void)state;
    static const char *const names[] = {"a", "b", "c", "d"};
    cli_ok(VARVE("init", "store"));
    pid_t commands[VV_COUNT(names)];
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        commands[i] = command_start(VARVE("snapshot", "create", "store", names[i]), STDOUT_FILENO,
                                    STDERR_FILENO);
    }
    for (size_t i = 0; i < VV_COUNT(names); i++) assert_int_equal(command_wait(commands[i]), 0);
    const char *const listed = list_snapshots("store");
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        assert_contains(listed, path_format("\t%s\n", names[i]).text);
    }
}

static void make_table_of_two_regions(void) {
    const struct varve_options options = {.mode = VARVE_CREATE_NEW};
    const struct varve_family family = {.name = "f"};
    const struct varve_schema schema = {.name = "fruit", .families = &family, .family_count = 1};
    const struct varve_column column = {.row = slice_of_string("apple")};
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    struct varve_batch *batch = NULL;
    assert_ok(varve_open("store", &options, &db, &test_error));
    assert_ok(varve_table_create(db, &schema, &table, &test_error));
    assert_ok(varve_split(table, slice_of("m\0\033", 3), &test_error));
    assert_ok(varve_batch_new(db, &batch, &test_error));
    varve_put(batch, table, &column, VARVE_AUTO_VERSION, slice_of_string("red"));
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
    assert_ok(varve_flush(db, &test_error));
    assert_ok(varve_close(db, &test_error));
}

static void check_regions(const char *target) {
    const json_t *const regions = cli_json(VARVE("inspect", "regions", target, "--json"));
    const json_t *fruit[2] = {NULL};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(regions); i++) {
        const json_t *const region = json_array_get(regions, i);
        if (strcmp(string_field(region, "table"), "fruit") != 0) continue;
        assert_true(count < VV_COUNT(fruit));
        fruit[count++] = region;
    }
    assert_sys(access(path_format("store/%s.region", string_field(fruit[0], "id")).text, F_OK));
    assert_string_equal(string_field(fruit[0], "from_row"), "");
    assert_string_equal(string_field(fruit[0], "to_row"), "6d001b");
    assert_int_equal(number_field(fruit[0], "live_files"), 1);
    assert_true(number_field(fruit[0], "live_bytes") > 0);
    assert_string_equal(string_field(fruit[1], "from_row"), "6d001b");
    assert_string_equal(string_field(fruit[1], "to_row"), "");
    assert_int_equal(number_field(fruit[1], "live_files"), 0);

    const char *const text = cli_ok(VARVE("inspect", "regions", target))->out;
    assert_contains(text, "(start) to \"m\\x00\\x1b\"\n");
    assert_contains(text, "\"m\\x00\\x1b\" to (end)\n");
}

static void test_inspect_regions_shows_ranges_files_and_sizes(void **state) {
    make_table_of_two_regions();
    check_regions("store");
    cli_mount(*state);
    check_regions("mnt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_status_tells_whether_and_where_a_store_is_mounted),
        CLI_TEST(test_status_is_json_also_for_a_path_that_is_not_utf8),
        CLI_TEST(test_snapshot_commands_work_on_an_unmounted_store),
        CLI_TEST(test_snapshot_commands_work_on_a_mounted_store),
        CLI_TEST(test_snapshot_commands_work_on_a_mount_point),
        CLI_TEST(test_snapshot_holds_writes_to_a_file_that_is_still_open),
        CLI_TEST(test_snapshot_at_a_relative_time_holds_the_tree_of_then),
        CLI_TEST(test_snapshot_commands_and_the_mount_see_each_other_at_once),
        CLI_TEST(test_commands_at_once_on_an_unmounted_store_take_turns),
        CLI_TEST(test_inspect_regions_shows_ranges_files_and_sizes),
    };
    return RUN_TESTS(tests);
}
