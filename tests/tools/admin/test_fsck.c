/* The fsck command: what it prints, and its exit status. tests/fs/fsck has the checks themselves.
 */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/admin/admin_rig.h"

enum {
    REPAIRED = 1,
    DAMAGED = 4,
    COULD_NOT_CHECK = 8,
};

/* Of a program that must end with `status`. Good until the next call. */
static const char *output_of(int status, const char *const argv[]) {
    static struct command_result result;
    if (command_run(&result, argv) != status)
        test_fail("status %d: %s%s", result.status, result.out, result.err);
    return result.out;
}

static void assert_says(int status, const char *words, const char *const argv[]) {
    assert_contains(output_of(status, argv), words);
}

static void assert_cannot_check(const char *words, const char *const argv[]) {
    assert_one_line((enum cli_status)COULD_NOT_CHECK, words, argv);
}

static void make_store_and_replica(struct mount_rig *rig) {
    mount_rig_mount(rig, NULL);
    noise_write("mnt/a\nb\xff", 1);
    mount_rig_unmount(rig);
    cli_ok(VARVE("copy", "store", "replica"));
}

static void test_fsck_of_a_clean_store_writes_nothing(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    noise_write("mnt/file", 1);
    assert_says(0, "/store is clean\n", VARVE("fsck", "mnt"));
    assert_cannot_check("unmount it to repair", VARVE("fsck", "store", "--repair"));
    mount_rig_kill(rig);

    char *const before = describe_files("store");
    const json_t *const report = cli_json(VARVE("fsck", "store", "--json"));
    assert_string_equal(string_field(report, "outcome"), "clean");
    assert_int_equal(json_array_size(json_object_get(report, "findings")), 0);
    assert_says(0, "is clean\n", VARVE("fsck", "store", "--repair"));
    assert_files_unchanged("store", before);
}

static void test_fsck_names_a_damaged_path_and_mends_it_from_a_replica(void **state) {
    struct mount_rig *const rig = *state;
    make_store_and_replica(rig);
    const struct path pack = first_match("store/*.pack");
    flip_middle_byte(pack.text);
    char *const before = describe_files("store");
    assert_says(DAMAGED, "    /a\\x0ab\\xff  (from 2", VARVE("fsck", "store"));
    assert_files_unchanged("store", before);

    mount_rig_mount(rig, NULL);
    cli_ok(VARVE("branch", "create", "mnt", "trial"));
    json_t *const report = json_loads(output_of(DAMAGED, VARVE("fsck", "mnt", "--json")),
                                      JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(report);
    const json_t *const lost = row_with(json_object_get(report, "findings"), "table", "varve.fs");
    assert_string_equal(string_field(lost, "kind"), "lost-blob");
    assert_contains(pack.text, string_field(lost, "file"));
    const json_t *const path = row_with(json_object_get(lost, "paths"), "path", "/a\\x0ab\\xff");
    assert_true(json_is_true(json_object_get(path, "present")));
    const json_t *const inherited =
        row_with(json_object_get(report, "findings"), "branch", "trial");
    row_with(json_object_get(inherited, "paths"), "path", "/.varve/branches/trial/a\\x0ab\\xff");
    json_decref(report);
    mount_rig_unmount(rig);

    assert_says(REPAIRED, "is repaired\n", VARVE("fsck", "store", "--repair", "--from", "replica"));
    assert_says(0, "is clean\n", VARVE("fsck", "store"));
    mount_rig_mount(rig, NULL);
    assert_noise("mnt/a\nb\xff", 1);
}

static void test_copy_keeps_what_a_repair_gave_up(void **state) {
    struct mount_rig *const rig = *state;
    make_store_and_replica(rig);
    assert_sys(unlink(first_match("store/*.pack").text));
    assert_refused(rig, "run 'varve fsck'", VARVE("copy", "store", "replica"));
    assert_says(REPAIRED, "as lost has not come back\n", VARVE("fsck", "store", "--repair"));
    assert_says(0, "as lost has not come back\n", VARVE("fsck", "store"));
    assert_refused(rig, "has given up", VARVE("copy", "store", "replica"));
    cli_ok(VARVE("copy", "store", "replica", "--overwrite"));
    cli_ok(VARVE("copy", "store", "replica"));
    assert_says(0, "is clean\n", VARVE("fsck", "replica"));
}

static void test_repair_refuses_the_replica_of_another_store(void **state) {
    make_store_and_replica(*state);
    cli_ok(VARVE("init", "other"));
    assert_sys(unlink(first_match("store/*.pack").text));
    char *const before = describe_files("store");
    assert_cannot_check("of another store", VARVE("fsck", "store", "--repair", "--from", "other"));
    assert_files_unchanged("store", before);
}

static void
test_copy_keeps_the_replica_of_a_tree_that_a_repair_had_to_piece_together(void **state) {
    struct mount_rig *const rig = *state;
    make_store_and_replica(rig);
    const json_t *const files =
        json_object_get(cli_json(VARVE("inspect", "files", "store", "--json")), "files");
    const json_t *const names = row_with(files, "family", "entry");
    assert_sys(unlink(path_format("store/%s.region", string_field(names, "region")).text));
    assert_sys(truncate(path_format("store/%s", string_field(names, "name")).text, 100));
    assert_says(REPAIRED, "nothing tells what it held", VARVE("fsck", "store", "--repair"));
    assert_refused(rig, "has given up", VARVE("copy", "store", "replica"));
}

static void test_repair_does_not_make_an_empty_store_of_one_without_tables(void **state) {
    make_store_and_replica(*state);
    cli_ok(ARGV("sh", "-c", "rm store/*.cells store/*.region"));
    assert_says(DAMAGED, "is damaged", VARVE("fsck", "store"));
    assert_cannot_check("no table is left", VARVE("fsck", "store", "--repair"));
    assert_one_line(CLI_FAILED, "run 'varve fsck'", VARVE("mount", "store", "mnt"));
}

static void test_mount_that_fails_from_damage_points_to_fsck(void **state) {
    struct mount_rig *const rig = *state;
    make_store_and_replica(rig);
    assert_sys(unlink(first_match("store/*.region").text));
    assert_one_line(CLI_FAILED, "run 'varve fsck'", VARVE("mount", "store", "mnt"));
    assert_says(DAMAGED, ".region", VARVE("fsck", "store"));
    assert_says(REPAIRED, "mended: ", VARVE("fsck", "store", "--repair"));
    mount_rig_mount(rig, NULL);
    assert_noise("mnt/a\nb\xff", 1);
}

static void test_fsck_that_cannot_check_does_not_pass_for_a_repair(void **state) {
    (void)state;
    cli_ok(VARVE("init", "store"));
    assert_sys(mkdir("other", 0700));
    text_write("other/file", "");
    char *const before = describe_files(".");
    assert_cannot_check("neither a store", VARVE("fsck", "missing"));
    assert_cannot_check("no store", VARVE("fsck", "mnt", "--repair"));
    assert_cannot_check("not a varve store", VARVE("fsck", "other", "--repair"));
    assert_cannot_check("only for --repair", VARVE("fsck", "store", "--from", "other"));
    assert_cannot_check("not a replica", VARVE("fsck", "store", "--repair", "--from", "other"));
    assert_cannot_check("itself", VARVE("fsck", "store", "--repair", "--from", "store"));
    assert_cannot_check("cannot write the output",
                        ARGV("sh", "-c", "\"$0\" fsck store >/dev/full", varve_command));
    assert_files_unchanged(".", before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_fsck_of_a_clean_store_writes_nothing),
        CLI_TEST(test_fsck_names_a_damaged_path_and_mends_it_from_a_replica),
        CLI_TEST(test_copy_keeps_what_a_repair_gave_up),
        CLI_TEST(test_repair_refuses_the_replica_of_another_store),
        CLI_TEST(test_copy_keeps_the_replica_of_a_tree_that_a_repair_had_to_piece_together),
        CLI_TEST(test_repair_does_not_make_an_empty_store_of_one_without_tables),
        CLI_TEST(test_mount_that_fails_from_damage_points_to_fsck),
        CLI_TEST(test_fsck_that_cannot_check_does_not_pass_for_a_repair),
    };
    return RUN_TESTS(tests);
}
