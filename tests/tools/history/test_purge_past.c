/* `varve purge --history-only`, on real mounts. */
#include "tests/support/small_disk.h"
#include "tests/tools/history/history_rig.h"

#define PURGE_PAST(path) VARVE("purge", path, "--history-only", "--yes")

/* Saves 4 MiB of past in each of two ways, and leaves $then in the middle of that. */
static void run_away(void) {
    shell("mkdir mnt/d; echo one >mnt/other");
    for (uint64_t i = 0; i < 5; i++) {
        noise_write("mnt/d/in-place", i, VV_MIB);
        noise_write("mnt/d/tmp", 100 + i, VV_MIB);
        shell("mv mnt/d/tmp mnt/d/renamed");
        if (i == 2) mark("then");
    }
    shell("echo two >mnt/other; cp -r mnt/d present");
}

static void assert_clean(void) {
    shell("varve fsck mnt; diff -r present mnt/d");
}

static void test_past_of_a_file_is_freed_and_its_present_kept_on_any_store(void **state) {
    mount_rig_mount(*state, NULL);
    run_away();
    assert_refused(*state, "--yes", VARVE("purge", "mnt/d", "--history-only"));
    const struct command_result *const dry =
        cli_ok(VARVE("purge", "mnt/d", "--history-only", "--dry-run"));
    assert_string_equal(dry->out, "M\td/in-place\nM\td/renamed\nM\td/tmp\n");
    assert_contains(dry->err, "would discard 8.0 MiB of history in 5 files");

    assert_contains(cli_ok(PURGE_PAST("mnt/d/renamed"))->err, "4.0 MiB of history in 4 files");
    assert_string_equal(
        shell("cd mnt; ls .versions/d/renamed | wc -l; varve log d/renamed | wc -l; "
              "wc -c <.snapshots/$then/d/in-place"),
        "1\n1\n1048576\n");
    assert_contains(cli_ok(PURGE_PAST("mnt/d"))->err, "4.0 MiB of history in 1 file");
    assert_true(number_field(cli_json(VARVE("status", "mnt", "--json")), "blob_bytes") < 3 << 20);
    assert_string_equal(
        shell("cd mnt; ls .versions/d/in-place | wc -l; cat .snapshots/$then/other"), "1\none\n");
    assert_contains(shell("! cat mnt/.snapshots/$then/d/in-place 2>&1"), "No data available");
    assert_clean();
}

/* Small files are stored in cells, which go before the collection starts. */
static void test_report_counts_what_small_files_have_freed(void **state) {
    mount_rig_mount(*state, NULL);
    shell("for i in $(seq 50); do head -c 4000 /dev/urandom >mnt/f; done");
    mount_rig_unmount(*state);
    const char *const freed = strstr(cli_ok(PURGE_PAST("store/f"))->err, "freed ");
    assert_non_null(freed);
    assert_contains(freed, " KiB");
    assert_in_range(strtol(freed + strlen("freed "), NULL, 10), 150, 250);
}

static void test_nothing_brings_a_discarded_version_into_the_present(void **state) {
    mount_rig_mount(*state, NULL);
    run_away();
    shell("cd mnt; echo 1 >a; echo 1 >gone; "
          "varve run -- sh -c 'echo 2 >a; echo 2 >gone; rm gone; echo 2 >b'");
    cli_ok(PURGE_PAST("mnt/d"));
    cli_ok(PURGE_PAST("mnt/gone"));
    assert_contains(shell("! varve restore mnt --at $then 2>&1"), "its history was purged");
    assert_contains(shell("! varve restore mnt/d/in-place --at $then --dry-run 2>&1"),
                    "/mnt/d/in-place held at that time is gone");
    assert_contains(
        shell("! varve restore mnt/d --at $then --to mnt/new 2>&1 && test ! -e mnt/new"),
        "/mnt/d/");
    assert_contains(shell("! varve diff mnt/d/in-place $then 2>&1"), "/mnt/d/in-place held");
    assert_contains(shell("! varve diff mnt/d/renamed $then --patch 2>&1"), "is gone");
    assert_contains(shell("cd mnt; ! varve undo 2>&1"), "gone from its history");
    assert_string_equal(shell("cd mnt; cat a b other; ! cp .snapshots/$then/d/renamed copy; "
                              "wc -c <copy"),
                        "2\n2\ntwo\n0\n");
    assert_clean();
}

static void test_writer_goes_on_through_a_purge_of_its_past(void **state) {
    mount_rig_mount(*state, NULL);
    shell("exec 3>mnt/log 4>wanted\n"
          "(for i in $(seq 100); do echo line $i >&3; echo line $i >&4; sync mnt/log; done) &\n"
          "for i in 1 2 3; do varve purge mnt/log --history-only --yes; done\n"
          "wait $!; echo end >&3; echo end >&4; exec 3>&-; cmp wanted mnt/log\n"
          "for v in mnt/.versions/log/*; do cmp -n $(stat -c %s $v) $v wanted; done\n"
          "varve fsck mnt");
}

static void test_snapshots_and_other_paths_keep_their_past(void **state) {
    mount_rig_mount(*state, NULL);
    shell("cd mnt; mkdir d; for f in kept linked moved; do echo old >d/$f; done; ln d/linked link\n"
          "mkdir .snapshots/s; for f in kept linked moved; do echo middle >d/$f; done");
    mark("then");
    shell("cd mnt; for f in kept linked moved; do echo new >d/$f; done; mv d/moved .");
    const char *const said = cli_ok(PURGE_PAST("mnt/d"))->err;
    assert_contains(said, "4 B of its past stays for snapshots");
    assert_contains(said, "have a hard link outside: 2");
    assert_string_equal(shell("cd mnt/.snapshots; cat s/d/kept $then/d/{linked,moved}; "
                              "! cat $then/d/kept"),
                        "old\nmiddle\nmiddle\n");
    cli_ok(PURGE_PAST("mnt/d/linked"));
    assert_string_equal(shell("cd mnt; cat .versions/link/*"), "old\nnew\n");
}

static void test_it_is_refused_under_a_lock_and_for_a_wrong_path(void **state) {
    mount_rig_mount(*state, NULL);
    shell("echo 1 >mnt/f; echo 2 >mnt/f");
    assert_one_line(CLI_FAILED, "/typo'", PURGE_PAST("mnt/typo"));
    shell("varve retain mnt +lock:1h");
    assert_contains(shell("! varve purge mnt/f --history-only --yes 2>&1"), "locked");
    assert_string_equal(shell("cat mnt/.versions/f/*"), "1\n2\n");
}

static void test_replica_repair_and_purge_take_markers_for_no_damage(void **state) {
    mount_rig_mount(*state, NULL);
    run_away();
    shell("varve copy mnt replica; for f in a b; do echo $f >mnt/$f; echo $f$f >mnt/$f; done");
    mount_rig_unmount(*state);
    cli_ok(PURGE_PAST("store"));
    shell("varve copy store replica; varve fsck replica; rm store/*.region\n"
          "varve fsck store --repair || test $? = 1; varve fsck store");
    assert_true(store_bytes("replica") < 3 * VV_MIB);
    mount_rig_mount(*state, NULL);
    assert_contains(shell("! cat mnt/.snapshots/$then/d/in-place 2>&1"), "No data available");
    assert_null(strstr(cli_ok(VARVE("purge", "mnt/a", "--yes"))->err, "same content"));
    assert_clean();
}

/* The recipe of docs/operations.md. Large writes are stored as blobs, and small ones as cells. */
static void fill_and_free(struct mount_rig *rig, const char *write) {
    small_disk_mount(rig, DISK_TMPFS, 32);
    mount_rig_mount(rig, NULL);
    assert_sys(setenv("write", write, 1));
    assert_contains(shell("head -c 1M /dev/urandom >precious; cp precious mnt\n"
                          "exec 3<>mnt/runaway\n"
                          "while dd if=/dev/urandom of=mnt/runaway $write conv=notrunc,fsync "
                          "status=none 2>said; do :; done; cat said\n"
                          "varve du mnt; cp mnt/runaway present\n"
                          "varve purge mnt/runaway --history-only --yes\n"
                          "head -c 16M /dev/urandom >mnt/new\n"
                          "cmp present mnt/runaway; cmp precious mnt/precious; varve fsck mnt"),
                    "No space");
}

static void test_full_disk_is_freed_of_a_runaway_that_rewrites(void **state) {
    fill_and_free(*state, "bs=1M count=1");
}

static void test_full_disk_is_freed_of_a_runaway_that_patches(void **state) {
    fill_and_free(*state, "bs=4k count=64 oflag=dsync");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_past_of_a_file_is_freed_and_its_present_kept_on_any_store),
        CLI_TEST(test_report_counts_what_small_files_have_freed),
        CLI_TEST(test_nothing_brings_a_discarded_version_into_the_present),
        CLI_TEST(test_writer_goes_on_through_a_purge_of_its_past),
        CLI_TEST(test_snapshots_and_other_paths_keep_their_past),
        CLI_TEST(test_it_is_refused_under_a_lock_and_for_a_wrong_path),
        CLI_TEST(test_replica_repair_and_purge_take_markers_for_no_damage),
        CLI_TEST(test_full_disk_is_freed_of_a_runaway_that_rewrites),
        CLI_TEST(test_full_disk_is_freed_of_a_runaway_that_patches),
    };
    return RUN_TESTS(tests);
}
