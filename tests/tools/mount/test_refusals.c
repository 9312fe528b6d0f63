/* Bad input gets one line and a failing status, and changes nothing. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/endian.h"
#include "base/env/object.h"
#include "base/thread.h"
#include "tests/tools/cli.h"

#define NO_STORE "neither a store nor a varve mount"

static void assert_refused_as_store(const struct mount_rig *rig, const char *words) {
    require_fuse();
    assert_refused(rig, words, VARVE("mount", "store", "mnt"));
    assert_refused(rig, words, VARVE("mount", "store", "mnt", "-f"));
    assert_refused(rig, words, VARVE(rig->store.text, "mnt", "-o", "rw"));
    assert_refused(rig, words, VARVE("init", "store"));
}

static void assert_refused_as_target(const struct mount_rig *rig, const char *words) {
    assert_refused(rig, words, VARVE("status", "store"));
    assert_refused(rig, words, VARVE("snapshot", "create", "store", "a"));
    assert_refused(rig, words, VARVE("inspect", "regions", "store"));
}

static void test_store_that_holds_other_files_is_refused(void **state) {
    assert_sys(mkdir("store", 0755));
    text_write("store/thesis.tex", "years of work");
    assert_refused_as_store(*state, "other files");
    assert_refused_as_target(*state, NO_STORE);
}

static void test_store_that_is_a_file_is_refused(void **state) {
    text_write("store", "years of work");
    assert_refused_as_store(*state, "a store is a directory");
    assert_refused_as_target(*state, NO_STORE);
}

static void test_store_of_a_newer_format_is_refused(void **state) {
    cli_ok(VARVE("init", "store"));
    const struct path root = path_join("store", object_name(OBJECT_ROOT, 0).text);
    struct buf content = file_read(root.text);
    store_u32(content.ptr + HEADER_MAGIC_BYTES, FORMAT_NEWEST + 1);
    file_write(root.text, buf_slice(&content));
    buf_free(&content);
    const struct path words = path_format("format %d", FORMAT_NEWEST + 1);
    assert_refused_as_store(*state, words.text);
    assert_refused_as_target(*state, words.text);
}

static void test_store_whose_parent_is_missing_is_refused(void **state) {
    require_fuse();
    assert_refused(*state, "parent must exist", VARVE("mount", "disk/store", "mnt"));
    assert_refused(*state, "parent must exist", VARVE("init", "disk/store"));
}

static void test_init_refuses_an_existing_store(void **state) {
    cli_ok(VARVE("init", "store"));
    assert_refused(*state, "already", VARVE("init", "store"));
}

static void test_target_that_is_no_store_is_refused(void **state) {
    assert_refused_as_target(*state, NO_STORE);
    assert_sys(mkdir("store", 0755));
    assert_refused_as_target(*state, NO_STORE);
}

static void test_fstab_form_never_makes_a_store(void **state) {
    const struct mount_rig *const rig = *state;
    require_fuse();
    const char *const *const argv = VARVE(rig->store.text, rig->mount.text, "-o", "rw,dev,suid");
    assert_refused(rig, "check that its disk is mounted", argv);
    assert_sys(mkdir("store", 0755));
    assert_refused(rig, "check that its disk is mounted", argv);
}

static void test_read_only_mount_never_makes_a_store(void **state) {
    require_fuse();
    assert_refused(*state, "varve init", VARVE("mount", "typo", "mnt", "-o", "rw,ro"));
    cli_ok(VARVE("mount", "store", "mnt", "-o", "ro,rw"));
    cli_adopt_daemon(*state, "mnt");
}

static void test_mount_point_that_is_missing_is_refused(void **state) {
    require_fuse();
    assert_refused(*state, "nowhere", VARVE("mount", "store", "nowhere"));
}

static void test_mount_point_that_is_a_file_is_refused(void **state) {
    require_fuse();
    text_write("file", "");
    assert_refused(*state, "a directory", VARVE("mount", "store", "file"));
}

static void test_mount_point_that_holds_files_is_refused(void **state) {
    require_fuse();
    text_write("mnt/.hidden", "would be covered");
    assert_refused(*state, "empty", VARVE("mount", "store", "mnt"));
}

static void test_mount_point_that_is_busy_is_refused(void **state) {
    cli_mount(*state);
    assert_refused(*state, "already", VARVE("mount", "other", "mnt"));
    assert_refused(*state, "already", VARVE("mount", "store", "mnt"));
}

static void test_store_and_mount_point_may_not_hold_each_other(void **state) {
    require_fuse();
    assert_sys(symlink("mnt", "link"));
    assert_refused(*state, "inside", VARVE("mount", "mnt/store", "mnt"));
    assert_refused(*state, "inside", VARVE("mount", "link/store", "./mnt/"));
    assert_refused(*state, "mnt", VARVE("mount", "mnt", "mnt"));
    cli_ok(VARVE("init", "store"));
    assert_sys(mkdir("store/mnt", 0755));
    assert_refused(*state, "inside", VARVE("mount", "store", "store/mnt"));
}

static void test_bad_mount_options_are_refused_by_name(void **state) {
    static const char *const options[] = {
        "frob",        "ro=1",        "cache",        "cache=",        "cache=0",
        "cache=-1",    "cache=1.5",   "cache=12Q",    "cache=1 X",     "cache=99999999999T",
        "compress=20", "compress=-1", "compress=max", "region_size=x", "cachesize=1M",
    };
    require_fuse();
    for (size_t i = 0; i < VV_COUNT(options); i++) {
        assert_refused(*state, options[i],
                       VARVE("mount", "store", "mnt", "-o", path_format("rw,%s", options[i]).text));
    }
}

static void test_second_mount_waits_and_then_names_the_first(void **state) {
    struct mount_rig *const rig = *state;
    cli_mount(rig);
    text_write("mnt/file", "first");
    assert_sys(mkdir("second", 0755));
    const int64_t start_ns = thread_now_ns();
    assert_refused(rig, path_format("process %d, mounted at %s", rig->daemon, rig->mount.text).text,
                   VARVE("mount", "store", "second"));
    assert_true(thread_now_ns() - start_ns > 2 * VV_NS_PER_S);
    assert_text("mnt/file", "first");
    assert_int_equal(number_field(cli_json(VARVE("status", "store", "--json")), "pid"),
                     rig->daemon);
}

static void test_unmount_refuses_what_is_no_varve_mount(void **state) {
    assert_refused(*state, "not a varve mount", VARVE("unmount", "mnt"));
    assert_refused(*state, "not a varve mount", VARVE("unmount", "nowhere"));
    cli_mount(*state);
    assert_sys(mkdir("mnt/below", 0755));
    assert_refused(*state, "not a varve mount", VARVE("unmount", "mnt/below"));
    assert_refused(*state, "not a varve mount", VARVE("unmount", "store"));
}

static void test_unmount_refuses_while_a_file_is_open(void **state) {
    cli_mount(*state);
    const int fd = assert_sys(open("mnt/file", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    assert_refused(*state, "busy", VARVE("unmount", "mnt"));
    assert_int_equal(write(fd, "later", 5), 5);
    assert_sys(close(fd));
    mount_rig_unmount(*state);
    cli_mount(*state);
    assert_text("mnt/file", "later");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_store_that_holds_other_files_is_refused),
        CLI_TEST(test_store_that_is_a_file_is_refused),
        CLI_TEST(test_store_of_a_newer_format_is_refused),
        CLI_TEST(test_store_whose_parent_is_missing_is_refused),
        CLI_TEST(test_init_refuses_an_existing_store),
        CLI_TEST(test_target_that_is_no_store_is_refused),
        CLI_TEST(test_fstab_form_never_makes_a_store),
        CLI_TEST(test_read_only_mount_never_makes_a_store),
        CLI_TEST(test_mount_point_that_is_missing_is_refused),
        CLI_TEST(test_mount_point_that_is_a_file_is_refused),
        CLI_TEST(test_mount_point_that_holds_files_is_refused),
        CLI_TEST(test_mount_point_that_is_busy_is_refused),
        CLI_TEST(test_store_and_mount_point_may_not_hold_each_other),
        CLI_TEST(test_bad_mount_options_are_refused_by_name),
        CLI_TEST(test_second_mount_waits_and_then_names_the_first),
        CLI_TEST(test_unmount_refuses_what_is_no_varve_mount),
        CLI_TEST(test_unmount_refuses_while_a_file_is_open),
    };
    return RUN_TESTS(tests);
}
