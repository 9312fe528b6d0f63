/* retain and gc, and what status and snapshot list say of them. */
#include <unistd.h>

#include "tests/support/small_disk.h"
#include "tests/tools/history/history_rig.h"

#define DEFAULT_POLICY "all:48h+hourly:14d+daily:90d"

enum {
    FILE_BYTES = 2 << 20,
    OVERWRITES = 16,
    PATIENCE_MS = 30000,
    LOOK_MS = 200,
};

static void overwrite(void) {
    for (uint64_t seed = 1; seed <= OVERWRITES; seed++) noise_write("mnt/file", seed, FILE_BYTES);
}

static void assert_holds_noise(const char *path, uint64_t seed) {
    noise_write("wanted", seed, FILE_BYTES);
    assert_command_ok(ARGV("cmp", "wanted", path));
}

static void check_retain(struct mount_rig *rig, const char *target) {
    assert_string_equal(cli_ok(VARVE("retain", target))->out, DEFAULT_POLICY "\n");
    assert_string_equal(cli_ok(VARVE("retain", target, "all:forever"))->out, "all:forever\n");
    assert_one_line(CLI_FAILED, "--yes", VARVE("retain", target, "all:1h"));
    assert_one_line(CLI_FAILED, "--yes", VARVE("retain", target, "all:forever+max:1G"));
    assert_one_line(CLI_FAILED, "weekly", VARVE("retain", target, "weekly:3", "--yes"));
    assert_refused(rig, "no table 'none'", VARVE("retain", target, "--table", "none"));
    assert_string_equal(cli_ok(VARVE("retain", target))->out, "all:forever\n");
    cli_ok(VARVE("retain", target, "all:1h", "--yes"));
    assert_string_equal(string_field(cli_json(VARVE("status", target, "--json")), "policy"),
                        "all:1h");
}

static void test_retain_shortens_only_with_yes_when_mounted(void **state) {
    cli_mount(*state);
    check_retain(*state, "mnt");
    mount_rig_unmount(*state);
    assert_contains(cli_ok(VARVE("status", "store"))->out, "policy       all:1h\n");
}

static void test_retain_shortens_only_with_yes_when_unmounted(void **state) {
    cli_ok(VARVE("init", "store"));
    check_retain(*state, "store");
}

static void test_table_follows_the_store_until_it_has_its_own_policy(void **state) {
    (void)state;
    const struct varve_family family = {.name = "f"};
    const struct varve_schema schema = {.name = "fruit", .families = &family, .family_count = 1};
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    cli_ok(VARVE("init", "store"));
    assert_ok(varve_open("store", NULL, &db, &test_error));
    assert_ok(varve_table_create(db, &schema, &table, &test_error));
    assert_ok(varve_close(db, &test_error));

    assert_contains(cli_ok(VARVE("retain", "store", "--table", "fruit"))->err, "follows the store");
    assert_one_line(CLI_FAILED, "--yes", VARVE("retain", "store", "all:0", "--table", "fruit"));
    cli_ok(VARVE("retain", "store", "all:0", "--table", "fruit", "--yes"));
    assert_string_equal(shell("varve retain store --table fruit 2>&1; varve retain store"),
                        "all:0\n" DEFAULT_POLICY "\n");
}

static void test_init_takes_a_policy_and_makes_nothing_with_a_bad_one(void **state) {
    assert_refused(*state, "soon", VARVE("init", "store", "--retain", "all:soon"));
    cli_ok(VARVE("init", "store", "--retain", "all:1h+max:1G"));
    assert_string_equal(cli_ok(VARVE("retain", "store"))->out, "all:1h+max:1G\n");
}

static void test_gc_leaves_the_store_within_a_tenth_of_a_fresh_one(void **state) {
    cli_mount(*state);
    noise_write("mnt/file", OVERWRITES, FILE_BYTES);
    mount_rig_unmount(*state);
    const uint64_t fresh = store_bytes("store");
    tree_remove("store");

    cli_mount(*state);
    overwrite();
    assert_contains(cli_ok(VARVE("gc", "mnt", "--dry-run"))->out, "would free about 0 B");
    assert_contains(cli_ok(VARVE("gc", "mnt", "--dry-run", "all:0"))->out, "would free about 30.");
    assert_one_line(CLI_FAILED, "only for --dry-run", VARVE("gc", "mnt", "all:0"));
    cli_ok(VARVE("gc", "mnt"));
    assert_true(store_bytes("store") > (uint64_t)OVERWRITES * FILE_BYTES);

    shell("varve retain mnt all:0 --yes; varve gc mnt");
    assert_in_range(store_bytes("store"), FILE_BYTES, fresh + fresh / 10);
    mount_rig_unmount(*state);
    cli_mount(*state);
    assert_holds_noise("mnt/file", OVERWRITES);
}

static void test_snapshot_holds_its_space_until_it_is_deleted(void **state) {
    cli_mount(*state);
    noise_write("mnt/file", 0, FILE_BYTES);
    cli_ok(VARVE("snapshot", "create", "mnt", "old"));
    overwrite();
    cli_ok(VARVE("snapshot", "create", "mnt", "new"));
    mount_rig_unmount(*state);
    assert_contains(shell("varve retain store all:0 --yes; varve gc store"), "\nfreed 30.");
    assert_contains(cli_ok(VARVE("snapshot", "list", "store"))->out, "\t2.0 MiB\told\n");
    assert_contains(cli_ok(VARVE("snapshot", "list", "store"))->out, "\t0 B\tnew\n");
    shell("varve status store | grep \"^oldest time  $(varve snapshot list store | sed "
          "'s/\t.*//;q')\"");

    cli_mount(*state);
    assert_holds_noise("mnt/.snapshots/old/file", 0);
    shell("varve snapshot delete mnt old; varve gc mnt");
    assert_in_range(store_bytes("store"), FILE_BYTES, FILE_BYTES * 3 / 2);
}

static void test_idle_mount_thins_by_itself(void **state) {
    cli_ok(VARVE("init", "store", "--retain", "all:1s"));
    cli_mount(*state);
    overwrite();
    for (int waited = 0; store_bytes("store") > 2 * FILE_BYTES; waited += LOOK_MS) {
        assert_true(waited < PATIENCE_MS);
        usleep(LOOK_MS * 1000);
    }
    assert_holds_noise("mnt/file", OVERWRITES);
}

static void test_max_that_cannot_be_met_keeps_history_and_says_so(void **state) {
    cli_ok(VARVE("init", "store", "--retain", "all:48h+max:1M"));
    cli_mount(*state);
    assert_true(
        json_is_false(json_object_get(cli_json(VARVE("status", "mnt", "--json")), "over_max")));
    shell("echo only >mnt/report; readlink mnt/.snapshots/now >then; rm mnt/report");
    noise_write("mnt/film", 0, FILE_BYTES);
    cli_ok(VARVE("gc", "mnt"));
    assert_string_equal(shell("cat mnt/.snapshots/$(cat then)/report"), "only\n");
    assert_contains(cli_ok(VARVE("status", "mnt"))->out, "over its max of 1.0 MiB");
    assert_true(
        json_is_true(json_object_get(cli_json(VARVE("status", "mnt", "--json")), "over_max")));
    shell("varve status mnt --prometheus | grep '^varve_over_max{.*} 1$'");
    mount_rig_unmount(*state);
    assert_contains(cli_ok(VARVE("gc", "store"))->err, "cannot be kept within its max");
}

static void test_status_warns_while_the_disk_is_low(void **state) {
    struct mount_rig *const rig = *state;
    const struct path filler = path_join(small_disk_mount(rig, DISK_TMPFS, 32).text, "filler");
    mount_rig_mount(rig, NULL);
    assert_null(strstr(cli_ok(VARVE("status", "mnt"))->out, "warning"));
    assert_contains(shell(path_format("! cat /dev/zero 2>&1 >'%s'", filler.text).text), "No space");
    assert_contains(cli_ok(VARVE("status", "mnt"))->out, "warning      the disk is nearly full");
    assert_true(
        json_is_true(json_object_get(cli_json(VARVE("status", "mnt", "--json")), "disk_low")));
    assert_sys(unlink(filler.text));
    assert_null(strstr(cli_ok(VARVE("status", "mnt"))->out, "warning"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_retain_shortens_only_with_yes_when_mounted),
        CLI_TEST(test_retain_shortens_only_with_yes_when_unmounted),
        CLI_TEST(test_table_follows_the_store_until_it_has_its_own_policy),
        CLI_TEST(test_init_takes_a_policy_and_makes_nothing_with_a_bad_one),
        CLI_TEST(test_gc_leaves_the_store_within_a_tenth_of_a_fresh_one),
        CLI_TEST(test_snapshot_holds_its_space_until_it_is_deleted),
        CLI_TEST(test_idle_mount_thins_by_itself),
        CLI_TEST(test_max_that_cannot_be_met_keeps_history_and_says_so),
        CLI_TEST(test_status_warns_while_the_disk_is_low),
    };
    return RUN_TESTS(tests);
}
