/* What only root can arrange: other users, other mounts, and a machine without FUSE. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/machine.h"

static void assert_nobody_is_refused(const struct mount_rig *rig) {
    assert_refused(rig, "owner or root", VARVE_AS_NOBODY("status", "store"));
    assert_refused(rig, "owner or root", VARVE_AS_NOBODY("snapshot", "create", "store", "a"));
    assert_refused(rig, "owner or root", VARVE_AS_NOBODY("unmount", "mnt"));
    assert_string_equal(cli_ok(VARVE("snapshot", "list", "store"))->out, "");
}

static void test_daemon_serves_no_other_user(void **state) {
    let_nobody_in();
    mount_rig_mount(*state, "allow_other");
    assert_nobody_is_refused(*state);

    /* As after a careless chmod -R: now only the daemon's own check is left. */
    assert_sys(chmod("store", 0755));
    assert_sys(chmod("store/control.sock", 0666));
    assert_nobody_is_refused(*state);
}

static void test_store_stays_its_owners_after_root_has_used_it(void **state) {
    let_nobody_in();
    cli_ok(ARGV("install", "-d", "-o", NOBODY, "-g", NOBODY, "store"));
    cli_ok(VARVE_AS_NOBODY("init", "store"));
    cli_mount(*state);
    cli_ok(VARVE("snapshot", "create", "mnt", "roots"));
    mount_rig_kill(*state);
    assert_contains(cli_ok(VARVE_AS_NOBODY("snapshot", "list", "store"))->out, "\troots\n");
}

static void test_unmount_says_so_if_a_bind_mount_keeps_the_store_open(void **state) {
    require_root();
    cli_mount(*state);
    assert_sys(mkdir("bound", 0755));
    cli_ok(ARGV("mount", "--bind", "mnt", "bound"));
    assert_one_line(CLI_FAILED, "bind mount", VARVE("unmount", "mnt"));
    text_write("bound/file", "still served");
    cli_ok(VARVE("unmount", "bound"));
    assert_int_equal(mount_rig_wait(*state), 0);
}

static void test_store_on_read_only_media_mounts_read_only(void **state) {
    struct mount_rig *const rig = *state;
    require_root();
    cli_mount(rig);
    text_write("mnt/file", "kept");
    mount_rig_kill(rig); /* So the store has a log to recover from. */
    cli_ok(ARGV("mount", "--bind", "-o", "ro", "store", "store"));
    assert_refused(rig, "-o ro", VARVE("mount", "store", "mnt"));
    assert_string_equal(cli_ok(VARVE("mount", "store", "mnt", "-o", "ro"))->err, "");
    assert_contains(cli_ok(VARVE("log", "mnt"))->out, "file");
    assert_one_line(CLI_FAILED, "only reading", VARVE("snapshot", "create", "mnt", "s"));
    assert_text("mnt/file", "kept");
    assert_text("mnt/.snapshots/now/file", "kept");
    cli_ok(VARVE("unmount", "mnt"));
    cli_ok(ARGV("umount", "store"));
}

static void test_unmount_waits_for_the_daemon_of_a_read_only_store(void **state) {
    (void)state;
    require_root();
    require_fuse();
    cli_ok(VARVE("init", "store"));
    cli_ok(ARGV("mount", "--bind", "-o", "ro", "store", "store"));
    cli_ok(VARVE("mount", "store", "mnt", "-o", "ro"));
    assert_sys(mkdir("bound", 0755));
    cli_ok(ARGV("mount", "--bind", "mnt", "bound"));
    assert_one_line(CLI_FAILED, "bind mount", VARVE("unmount", "mnt"));
    cli_ok(VARVE("unmount", "bound"));
    cli_ok(ARGV("umount", "store"));
}

static void test_other_filesystems_are_neither_covered_nor_unmounted(void **state) {
    require_root();
    require_fuse();
    cli_ok(ARGV("mount", "-t", "tmpfs", "tmpfs", "mnt"));
    assert_refused(*state, "already", VARVE("mount", "store", "mnt"));
    assert_refused(*state, "not a varve mount", VARVE("unmount", "mnt"));
}

static void test_machine_without_dev_fuse_is_refused(void **state) {
    require_root();
    /* Only the command sees this /dev, in a mount namespace of its own. */
    static const char script[] = "mount -t tmpfs tmpfs /dev && mknod /dev/null c 1 3 && "
                                 "exec \"$0\" mount store mnt";
    assert_refused(*state, "/dev/fuse",
                   ARGV("unshare", "--mount", "sh", "-c", script, varve_command));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_daemon_serves_no_other_user),
        CLI_TEST(test_store_stays_its_owners_after_root_has_used_it),
        CLI_TEST(test_unmount_says_so_if_a_bind_mount_keeps_the_store_open),
        CLI_TEST(test_store_on_read_only_media_mounts_read_only),
        CLI_TEST(test_unmount_waits_for_the_daemon_of_a_read_only_store),
        CLI_TEST(test_other_filesystems_are_neither_covered_nor_unmounted),
        CLI_TEST(test_machine_without_dev_fuse_is_refused),
    };
    return RUN_TESTS(tests);
}
