/* A cluster's store that an earlier varve wrote must read as it did. All its processes were killed,
 * so the logs of three servers and of the mount are still to be recovered. */
#include "tests/tools/admin/fixture.h"

#define FIXTURE_NAME "trial"

static void test_format_1_cluster_reads_whole(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    fixture_unpack(FIXTURES "format-1-cluster.tar.gz");
    /* An import keeps the namespace, which is the store's name. So this can run only once on the
     * same engines. */
    cli_ok(ARGV("rados", "--pool", CLUSTER_POOL, "import", "pool"));
    cluster_rig_name(&rig->cluster, rig->folder.text);
    const char *const address = rig->cluster.store.text;
    rig->store = path_format("%.*s/" FIXTURE_NAME, (int)(strrchr(address, '/') - address), address);
    rig->cluster.store = rig->store;
    cli_ok(VARVE("init", rig->store.text, "--pool", CLUSTER_POOL, "--reattach"));
    cluster_rig_start(&rig->cluster);

    const char *const cells = "\"$0\" table scan \"$1\" fruit --versions all | cut -f 1,4";
    assert_string_equal(cli_ok(ARGV("sh", "-c", cells, varve_command, rig->store.text))->out,
                        "apple\tred\napple\tgreen\nlemon\tyellow\nplum\tblue\n");
    assert_fixture_reads_whole(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_format_1_cluster_reads_whole),
    };
    return RUN_TESTS(tests);
}
