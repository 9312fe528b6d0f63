/* What inspect and status show of a store's inside. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/admin/admin_rig.h"

#define ODD_NAME "a\033[2J\xff"
#define ODD_NAME_SHOWN "a\\x1b[2J\\xff"
#define HELLO_IN_HEX "68656c6c6f"

static const json_t *result_table(const json_t *answer, const char *title) {
    const json_t *const rows = json_object_get(answer, title);
    assert_true(json_is_array(rows));
    return rows;
}

static void test_path_leads_to_the_very_bytes_in_a_pack(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    assert_sys(mkdir("mnt/dir", 0700));
    noise_write("mnt/dir/" ODD_NAME, 1);
    noise_write("wanted", 1);
    struct stat st;
    assert_sys(stat("mnt/dir/" ODD_NAME, &st));
    assert_contains(cli_ok(VARVE("inspect", "path", "mnt/dir"))->out, ODD_NAME_SHOWN);
    assert_sys(unlink("mnt/dir/" ODD_NAME));
    mount_rig_unmount(rig);

    const char *const path = "/dir/" ODD_NAME;
    const json_t *answer = cli_json(VARVE("inspect", "path", "store", path, "--json"));
    const json_t *const inode =
        row_with(result_table(answer, "inodes"), "path", "dir/" ODD_NAME_SHOWN);
    assert_int_equal(number_field(inode, "inode"), st.st_ino);
    const struct path region = path_format(
        "store/%s.region",
        string_field(row_with(result_table(answer, "cells"), "family", "entry"), "region"));
    assert_sys(access(region.text, F_OK));
    const json_t *const blob = json_array_get(result_table(answer, "blobs"), 0);
    const struct path name = path_format("%s", string_field(blob, "file"));
    const int64_t offset = number_field(blob, "offset");
    struct buf pack = file_read(path_join("store", name.text).text);
    struct buf wanted = file_read("wanted");
    assert_non_null(
        memmem(pack.ptr + offset, (size_t)number_field(blob, "bytes"), wanted.ptr, wanted.len));

    answer = cli_json(VARVE("inspect", "files", "store", name.text, "--json"));
    const json_t *const record = json_array_get(result_table(answer, "records"), 0);
    assert_int_equal(number_field(record, "offset"), offset);
    assert_int_equal(number_field(record, "raw_bytes"), wanted.len);
    buf_free(&pack);
    buf_free(&wanted);
    assert_refused(rig, "check the path", VARVE("inspect", "path", "store", "never"));
}

static void test_cell_is_shown_in_the_log_and_then_in_a_sorted_file(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    text_write("mnt/" ODD_NAME, "hello");
    const json_t *answer = cli_json(VARVE("inspect", "wal", "mnt", "--json"));
    const json_t *const put = row_with(result_table(answer, "operations"), "value", HELLO_IN_HEX);
    const struct path born = path_format("%s", string_field(put, "born"));
    assert_string_equal(
        string_field(row_with(result_table(answer, "records"), "time", born.text), "type"),
        "batch");
    assert_contains(cli_ok(VARVE("inspect", "wal", "mnt"))->out, ODD_NAME_SHOWN);
    mount_rig_unmount(rig);
    answer = cli_json(VARVE("inspect", "wal", "store", "--json"));
    assert_int_equal(json_array_size(result_table(answer, "operations")), 0);

    answer = cli_json(VARVE("inspect", "files", "store", "--json"));
    const struct path file = path_join(
        "store", string_field(row_with(result_table(answer, "files"), "family", "data"), "name"));
    answer = cli_json(VARVE("inspect", "files", "store", file.text, "--json"));
    const json_t *const cell = row_with(result_table(answer, "cells"), "value", HELLO_IN_HEX);
    assert_string_equal(string_field(cell, "born"), born.text);
    assert_int_equal(
        number_field(cell, "block"),
        number_field(row_with(result_table(answer, "blocks"), "kind", "data"), "offset"));
    assert_contains(cli_ok(VARVE("inspect", "files", "store", file.text))->out, "\"hello\"\n");
    assert_refused(rig, "no sorted file or pack", VARVE("inspect", "files", "store", "logs"));
    assert_refused(rig, "no sorted file or pack",
                   VARVE("inspect", "files", "store", "0000000000000001.pack"));
}

static double real_field(const json_t *object, const char *key) {
    return json_real_value(json_object_get(object, key));
}

static void test_status_counts_savings_and_requests(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    cli_ok(ARGV("sh", "-c", "for f in a b c; do yes | head -c 60000 >mnt/$f; done"));
    assert_sys(rename("mnt/a", "mnt/d"));
    const json_t *const status = cli_json(VARVE("status", "mnt", "--json"));
    assert_float_equal(real_field(status, "deduplication_ratio"), 3, 0.01);
    assert_true(real_field(status, "compression_ratio") > 10);
    const json_t *const creates = json_object_get(json_object_get(status, "requests"), "create");
    assert_int_equal(number_field(creates, "count"), 3);
    assert_true(number_field(creates, "mean_ns") <= number_field(creates, "p99_ns"));
    assert_contains(cli_ok(VARVE("status", "mnt"))->out, "dedup        3.00 to 1\n");

    const char *const metrics = cli_ok(VARVE("status", "mnt", "--prometheus"))->out;
    assert_contains(metrics, "# TYPE varve_request_duration_seconds histogram\n");
    assert_contains(metrics, "/store\",kind=\"create\",le=\"+Inf\"} 3\n");
    assert_contains(
        metrics,
        path_format("\nvarve_deduplication_ratio{store=\"%s\"} 3\n", rig->store.text).text);
    assert_refused(rig, "choose", VARVE("status", "mnt", "--prometheus", "--json"));
}

static void assert_mib(const json_t *status, const char *key, uint64_t mib) {
    assert_int_equal(((uint64_t)number_field(status, key) + VV_MIB / 2) / VV_MIB, mib);
}

/* On a busy machine, a cluster's node may be too slow to flush for it. */
static const json_t *exact_status(const char *target) {
    for (int tries = 0;; tries++) {
        const json_t *const status = cli_json(VARVE("status", target, "--json"));
        if (json_is_false(json_object_get(status, "space_estimated"))) return status;
        assert_true(tries < 60);
    }
}

static void test_status_tells_history_from_live_bytes_in_any_store(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    /* In whole chunks, so that a commit between two writes leaves no further history. */
    cli_ok(ARGV("sh", "-ec",
                "for i in 1 2 3 4; do dd if=/dev/urandom of=mnt/f bs=1M count=2 iflag=fullblock;"
                "done; cp mnt/f mnt/copy"));
    const json_t *status = exact_status("mnt");
    assert_mib(status, "live_bytes", 2);
    assert_mib(status, "live_logical_bytes", 4);
    assert_mib(status, "history_bytes", 6);
    assert_mib(status, "history_logical_bytes", 6);
    assert_mib(status, "garbage_bytes", 0);
    assert_int_equal(number_field(status, "stored_bytes"),
                     number_field(status, "live_bytes") + number_field(status, "history_bytes") +
                         number_field(status, "garbage_bytes") + number_field(status, "log_bytes"));
    assert_contains(cli_ok(VARVE("status", "mnt"))->out, " 6.0 MiB on disk, 6.0 MiB logical\n");
    assert_contains(cli_ok(VARVE("status", "mnt", "--prometheus"))->out,
                    path_format("\nvarve_history_bytes{store=\"%s\"} 62", rig->store.text).text);

    cli_ok(ARGV("rm", "mnt/f", "mnt/copy"));
    mount_rig_unmount(rig);
    status = exact_status(rig->store.text);
    assert_mib(status, "live_bytes", 0);
    assert_mib(status, "history_bytes", 8);
}

static void test_gc_shrinks_appended_history_in_any_store_and_its_replica_reads_it(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    cli_ok(ARGV("sh", "-ec",
                "head -c 18000 /dev/urandom | base64 -w 40 >lines;"
                "while read -r line; do echo $line >>mnt/log; done <lines;"
                "cat mnt/.versions/log/* >before"));
    cli_ok(VARVE("gc", "mnt"));
    assert_in_range(number_field(exact_status("mnt"), "history_bytes"), 1, 60000);
    mount_rig_unmount(rig);
    cli_ok(VARVE("copy", rig->store.text, "store2"));
    cli_ok(VARVE("fsck", "store2"));
    cli_ok(ARGV("grep", "-q", "diff-blocks", "store2/store"));
    cli_ok(VARVE("mount", "store2", "mnt", "-o", "ro"));
    cli_adopt_daemon(rig, "mnt");
    cli_ok(ARGV("sh", "-ec", "cat mnt/.versions/log/* | cmp - before"));
}

static void test_prometheus_label_holds_any_path(void **state) {
    (void)state;
    cli_ok(VARVE("init", "a\"\n"));
    assert_contains(cli_ok(VARVE("status", "a\"\n", "--prometheus"))->out, "/a\\\"\\\\x0a\"} 0\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_path_leads_to_the_very_bytes_in_a_pack),
        CLI_TEST(test_cell_is_shown_in_the_log_and_then_in_a_sorted_file),
        CLI_TEST(test_status_counts_savings_and_requests),
        CLI_TEST(test_status_tells_history_from_live_bytes_in_any_store),
        CLI_TEST(test_gc_shrinks_appended_history_in_any_store_and_its_replica_reads_it),
        CLI_TEST(test_prometheus_label_holds_any_path),
    };
    return RUN_TESTS(tests);
}
