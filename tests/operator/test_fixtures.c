/* Local stores that an earlier varve wrote must read as they did. */
#include <stdlib.h>

#include "tests/operator/fixture.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_format_1_reads_whole),
        CLI_TEST(test_format_1_encrypted_reads_whole),
    };
    return RUN_TESTS(tests);
}
