/* The space of what directories no longer keep comes back, on real mounts. */
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

enum {
    LOOK_MS = 50,
    PATIENCE_MS = 60000,
};

static void rewrite(const char *path) {
    for (uint64_t seed = 0; seed < 4; seed++) noise_write(path, seed, VV_MIB);
}

static void test_gc_frees_a_directorys_past_on_any_store(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    shell("mkdir mnt/db; echo 1 >mnt/other; varve retain mnt all:0 --path mnt/db --yes");
    for (int is_mounted = 1; is_mounted >= 0; is_mounted--) {
        assert_sys(setenv("target", is_mounted ? "mnt" : rig->store.text, 1));
        rewrite("mnt/db/f");
        shell("echo 2 >>mnt/other");
        if (!is_mounted) mount_rig_unmount(rig);
        shell("varve gc $target; varve fsck $target");
        const json_t *const status = cli_json(VARVE("status", getenv("target"), "--json"));
        assert_in_range(number_field(status, "blob_bytes"), VV_MIB, VV_MIB * 3 / 2);
    }
    mount_rig_mount(rig, NULL);
    assert_string_equal(shell("ls mnt/.versions/other | wc -l"), "3\n");
}

static void test_dry_run_counts_what_a_directory_has_lost_and_no_shared_content(void **state) {
    mount_rig_mount(*state, NULL);
    shell("mkdir mnt/target; varve ignore add mnt target");
    rewrite("mnt/target/f");
    noise_write("mnt/kept", 0, VV_MIB);
    assert_contains(cli_ok(VARVE("gc", "mnt", "--dry-run"))->out, "about 2.0 MiB");
    assert_true(store_bytes("store") > 4 * VV_MIB);
}

static void test_idle_mount_frees_a_directorys_past_by_itself(void **state) {
    mount_rig_mount(*state, NULL);
    shell("mkdir mnt/db; varve retain mnt all:1s --path mnt/db --yes");
    rewrite("mnt/db/f");
    for (int waited = 0; store_bytes("store") > 2 * VV_MIB; waited += LOOK_MS) {
        assert_true(waited < PATIENCE_MS);
        usleep(LOOK_MS * 1000);
    }
    noise_write("wanted", 3, VV_MIB);
    shell("cmp wanted mnt/db/f");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_gc_frees_a_directorys_past_on_any_store),
        CLI_TEST(test_dry_run_counts_what_a_directory_has_lost_and_no_shared_content),
        CLI_TEST(test_idle_mount_frees_a_directorys_past_by_itself),
    };
    return RUN_TESTS(tests);
}
