/* Local stores that an earlier varve wrote must read as they did. */
#include <stdlib.h>

#include "fs/fsck/fs_check.h"
#include "tests/tools/admin/fixture.h"

static void read_whole(struct mount_rig *rig, const char *archive, const char *key_file) {
    fixture_unpack(archive);
    assert_sys(setenv("VARVE_KEY_FILE", key_file, 1));
    const json_t *const status = cli_json(VARVE("status", "store", "--json"));
    assert_true(number_field(status, "regions") > number_field(status, "tables"));
    assert_true(number_field(status, "history_bytes") > 0);
    assert_true(number_field(status, "log_bytes") > 0);
    assert_fixture_reads_whole(rig);
}

static void test_format_1_reads_whole(void **state) {
    read_whole(*state, FIXTURES "format-1.tar.gz", "");
}

static void test_format_1_encrypted_reads_whole(void **state) {
    read_whole(*state, FIXTURES "format-1-encrypted.tar.gz", FIXTURES "passphrase");
}

static void test_repair_gives_back_the_history_that_an_earlier_one_hid(void **state) {
    static const char *const files[] = {"changed", "unchanged"};
    struct command_result result = {0};
    assert_sys(unsetenv("VARVE_KEY_FILE"));
    fixture_unpack(FIXTURES "wrongly-repaired.tar.gz");
    assert_int_equal(RUN_VARVE(&result, "fsck", "store"), FSCK_DAMAGED);
    assert_contains(result.out, "copy/unchanged");
    assert_int_equal(RUN_VARVE(&result, "fsck", "store", "--repair"), FSCK_REPAIRED);
    command_result_free(&result);
    const json_t *const report = cli_json(VARVE("fsck", "store", "--json"));
    assert_int_equal(json_array_size(json_object_get(report, "findings")), 0);

    mount_rig_mount(*state, NULL);
    for (size_t i = 0; i < VV_COUNT(files); i++)
        cli_ok(ARGV("cmp", "mnt/original/changed",
                    path_join("mnt/.snapshots/restored/copy", files[i]).text));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_format_1_reads_whole),
        CLI_TEST(test_format_1_encrypted_reads_whole),
        CLI_TEST(test_repair_gives_back_the_history_that_an_earlier_one_hid),
    };
    return RUN_TESTS(tests);
}
