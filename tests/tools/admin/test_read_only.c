/* What only reads a store leaves every file of it as it was, and keeps nobody from writing later.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/admin/admin_rig.h"
#include "tests/tools/machine.h"

static void shell(const char *script) {
    cli_ok(ARGV("bash", "-ec", script, varve_command));
}

/* Leaves it mounted, with a log, a pack that has no index, and a deleted file that is open. */
static void fill_store(struct mount_rig *rig) {
    mount_rig_mount(rig, NULL);
    noise_write("mnt/file", 1);
    cli_ok(VARVE("snapshot", "create", "mnt", "first"));
    cli_ok(VARVE("table", "create", "mnt", "t", "f"));
    cli_ok(VARVE("table", "put", "mnt", "t", "row", "f:q", "value"));
    noise_write("mnt/file", 2);
}

static void crash(struct mount_rig *rig) {
    FILE *const deleted = fopen("mnt/deleted", "we");
    assert_non_null(deleted);
    assert_sys(unlink("mnt/deleted"));
    cli_ok(ARGV("sync", "mnt"));
    mount_rig_kill(rig);
    (void)fclose(deleted);
    /* What a kill can leave besides, and recovery would remove. */
    text_write("store/varve.draft.store", "half");
    text_write("store/00000000000000ff.cells", "unlisted");
}

/* Each is run on the store, and then through a read-only mount of it. */
static const char *const readers[] = {
    "$0 fsck $t",
    "$0 status $t",
    "$0 log $t",
    "$0 diff $t first",
    "$0 du $t",
    "$0 snapshot list $t",
    "$0 retain $t",
    "$0 gc $t --dry-run",
    "$0 inspect regions $t",
    "$0 inspect files $t",
    "$0 inspect wal $t",
    "$0 inspect path $t/file",
    "$0 table get $t t row | grep -q value",
    "$0 table scan $t t | grep -q value",
    "$0 table scan $t t --at now | grep -q value",
    "$0 copy $t replica; $0 fsck replica; $0 table get replica t row | grep -q value",
};

static void run_readers(const char *target, const char *files) {
    for (size_t i = 0; i < VV_COUNT(readers); i++) {
        shell(path_format("t=%s; %s", target, readers[i]).text);
        char *const after = describe_files("store");
        if (strcmp(after, files) != 0) test_fail("'%s' has changed the store", readers[i]);
        free(after);
    }
}

static void assert_reading_changes_nothing(struct mount_rig *rig) {
    char *const files = describe_files("store");
    run_readers("store", files);
    assert_string_equal(cli_ok(VARVE("mount", "store", "mnt", "-o", "ro"))->err, "");
    cli_adopt_daemon(rig, "mnt");
    assert_noise("mnt/file", 2);
    assert_noise("mnt/.snapshots/now/file", 2);
    assert_noise("mnt/.snapshots/first/file", 1);
    assert_text("mnt/.tables/t/row/f/q", "value");
    run_readers("mnt", files);
    mount_rig_unmount(rig);

    mount_rig_mount(rig, "at=first");
    assert_noise("mnt/file", 1);
    assert_sys(kill(rig->daemon, SIGKILL));
    assert_int_equal(mount_rig_wait(rig), COMMAND_SIGNALLED + SIGKILL);
    cli_ok(VARVE("unmount", "mnt"));
    assert_files_unchanged("store", files);

    cli_ok(VARVE("mount", "replica", "mnt", "-o", "ro"));
    assert_noise("mnt/file", 2);
    cli_ok(VARVE("unmount", "mnt"));
    cli_ok(VARVE("copy", "store", "replica"));
}

static void test_reading_leaves_a_closed_store_as_it_was(void **state) {
    fill_store(*state);
    mount_rig_unmount(*state);
    assert_sys(unlink("store/varve.lock")); /* Release 0.1.0 made none. */
    assert_reading_changes_nothing(*state);
}

static void test_reading_leaves_a_crashed_store_as_it_was(void **state) {
    fill_store(*state);
    crash(*state);
    assert_reading_changes_nothing(*state);
    mount_rig_mount(*state, NULL);
    text_write("mnt/more", "after the recovery");
    cli_ok(VARVE("copy", "mnt", "replica"));
}

static void test_present_can_be_mounted_after_the_past_of_a_crashed_store(void **state) {
    struct mount_rig *const rig = *state;
    fill_store(rig);
    crash(rig);
    mount_rig_mount(rig, "at=first");
    assert_sys(mkdir("present", 0755));
    cli_ok(VARVE("mount", "store", "present"));
    assert_errno(access("store/varve.draft.store", F_OK), ENOENT);
    assert_errno(access("store/00000000000000ff.cells", F_OK), ENOENT);
    assert_noise("present/file", 2);
    noise_write("present/file", 3);
    assert_noise("mnt/file", 1);
    cli_ok(VARVE("gc", "present"));
    assert_sys(access("store/control.sock", F_OK));
    cli_ok(VARVE("unmount", "present"));
    mount_rig_kill(rig);

    cli_ok(VARVE("fsck", "store"));
    mount_rig_mount(rig, NULL);
    assert_noise("mnt/file", 3);
}

static void test_command_that_writes_works_beside_a_read_only_mount(void **state) {
    struct mount_rig *const rig = *state;
    cli_ok(VARVE("init", "store"));
    mount_rig_mount(rig, "ro");
    cli_ok(VARVE("snapshot", "create", "mnt", "named"));
    mount_rig_unmount(rig);
    mount_rig_mount(rig, "ro");
    cli_ok(VARVE("table", "create", "store", "t", "f"));
    mount_rig_unmount(rig);
    assert_contains(cli_ok(VARVE("snapshot", "list", "store"))->out, "named");
    cli_ok(VARVE("table", "scan", "store", "t"));
}

static void test_read_only_mount_can_be_remounted_for_writing(void **state) {
    struct mount_rig *const rig = *state;
    require_root();
    cli_ok(VARVE("init", "store"));
    mount_rig_mount(rig, "ro");
    cli_ok(VARVE("mount", "store", "mnt", "-o", "remount,rw"));
    text_write("mnt/file", "written");
    mount_rig_kill(rig);
    mount_rig_mount(rig, NULL);
    assert_text("mnt/file", "written");
}

static void test_store_without_a_filesystem_is_shown_with_an_empty_one(void **state) {
    struct varve *db = NULL;
    const struct varve_family family = {.name = "f"};
    const struct varve_schema schema = {.name = "t", .families = &family, .family_count = 1};
    struct varve_table *table = NULL;
    assert_ok(
        varve_open("store", &(struct varve_options){.mode = VARVE_CREATE_NEW}, &db, &test_error));
    assert_ok(varve_table_create(db, &schema, &table, &test_error));
    assert_ok(varve_close(db, &test_error));
    char *const files = describe_files("store");
    mount_rig_mount(*state, "ro");
    assert_sys(access("mnt/.tables/t", F_OK));
    assert_one_line(CLI_FAILED, "only for reading",
                    VARVE("table", "put", "mnt", "t", "r", "f:q", "v"));
    mount_rig_unmount(*state);
    assert_files_unchanged("store", files);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_reading_leaves_a_closed_store_as_it_was),
        CLI_TEST(test_reading_leaves_a_crashed_store_as_it_was),
        CLI_TEST(test_present_can_be_mounted_after_the_past_of_a_crashed_store),
        CLI_TEST(test_command_that_writes_works_beside_a_read_only_mount),
        CLI_TEST(test_read_only_mount_can_be_remounted_for_writing),
        CLI_TEST(test_store_without_a_filesystem_is_shown_with_an_empty_one),
    };
    return RUN_TESTS(tests);
}
