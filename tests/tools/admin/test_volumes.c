/* Stores on shares and on exFAT. Each bindfs mount of one folder stands for a machine that has
 * mounted a share: it has its own locks of directories, and neither O_TMPFILE nor fallocate. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/env/local.h"
#include "table/embedded.h"
#include "tests/support/small_disk.h"
#include "tests/tools/admin/admin_rig.h"
#include "tests/tools/machine.h"

enum locking {
    LOCKS_REACH_THE_SERVER,
    LOCKS_ARE_GIVEN_AWAY, /* As when a server has given up on a machine that lives on. */
};

static void shell(const char *script) {
    cli_ok(ARGV("bash", "-ec", script, varve_command));
}

static void require_program(const char *name) {
    require_root();
    require_fuse();
    struct command_result result = {0};
    const int status = command_run(&result, ARGV("sh", "-c", "command -v $0", name));
    command_result_free(&result);
    if (status != 0) test_cannot_run("this takes bindfs, exfat-fuse and exfatprogs");
}

/* Like NFS, it remembers a file's size and times for a minute. */
static void mount_share(const char *server, const char *dir, enum locking locking) {
    require_program("bindfs");
    shell(path_format(
              "mkdir -p %s %s; bindfs --multithreaded %s -o attr_timeout=60,entry_timeout=60 %s %s",
              server, dir, locking == LOCKS_REACH_THE_SERVER ? "--enable-lock-forwarding" : "",
              server, dir)
              .text);
}

/* The rig's store is then on machine "a". Machine "b" has the mount point "other". */
static void set_up_two_machines(struct mount_rig *rig, enum locking locking) {
    mount_share("server", "a", locking);
    mount_share("server", "b", locking);
    assert_sys(mkdir("other", 0755));
    rig->store = path_join(rig->folder.text, "a/store");
}

static void write_synced(const char *path, uint64_t seed) {
    noise_write(path, seed);
    cli_ok(ARGV("sync", path));
}

static int open_as(const char *store, bool read_only) {
    struct varve *db = NULL;
    const int rc =
        varve_open(store, &(struct varve_options){.read_only = read_only}, &db, &test_error);
    return rc < 0 ? rc : varve_close(db, &test_error);
}

static void test_writer_keeps_every_other_machine_out(void **state) {
    struct mount_rig *const rig = *state;
    set_up_two_machines(rig, LOCKS_REACH_THE_SERVER);
    mount_rig_mount(rig, NULL);
    write_synced("mnt/before", 1);
    const struct path note = path_format("in use by process %d on ", rig->daemon);
    assert_fails_saying(open_as("b/store", false), -EBUSY, note.text);
    assert_fails_saying(open_as("b/store", true), -EBUSY, note.text);
    assert_fails(open_as("server/store", false), -EBUSY);
    assert_one_line(CLI_FAILED, note.text, VARVE("mount", "b/store", "other", "-o", "ro"));
    write_synced("mnt/after", 2);
    mount_rig_kill(rig);

    cli_ok(VARVE("mount", "b/store", "other"));
    assert_noise("other/before", 1);
    assert_noise("other/after", 2);
    cli_ok(VARVE("unmount", "other"));
}

static void test_machine_that_takes_over_goes_by_no_size_that_it_saw_earlier(void **state) {
    struct mount_rig *const rig = *state;
    set_up_two_machines(rig, LOCKS_REACH_THE_SERVER);
    mount_rig_mount(rig, NULL);
    write_synced("mnt/before", 1);
    shell("ls -l b/store || (($? == 1))"); /* A file may be compacted away meanwhile. */
    write_synced("mnt/after", 2);
    mount_rig_kill(rig);

    cli_ok(VARVE("mount", "b/store", "other"));
    assert_noise("other/after", 2);
    write_synced("other/last", 3);
    cli_ok(VARVE("unmount", "other"));
    cli_ok(VARVE("fsck", "a/store"));
    mount_rig_mount(rig, NULL);
    assert_noise("mnt/last", 3);
}

static void assert_readers_share_and_keep_writers_out(struct mount_rig *rig, const char *on_b) {
    mount_rig_mount(rig, "ro");
    assert_fails(open_as(on_b, false), -EBUSY);
    cli_ok(VARVE("mount", on_b, "other", "-o", "ro"));
    assert_one_line(CLI_FAILED, "reader on another machine",
                    VARVE("snapshot", "create", "mnt", "s"));
    cli_ok(VARVE("unmount", "other"));
    assert_fails(open_as(on_b, false), -EBUSY);
}

static void test_readers_share_a_store_and_keep_writers_out(void **state) {
    struct mount_rig *const rig = *state;
    set_up_two_machines(rig, LOCKS_REACH_THE_SERVER);
    cli_ok(VARVE("init", "server/store"));
    assert_readers_share_and_keep_writers_out(rig, "b/store");
    mount_rig_unmount(rig);

    /* Release 0.1.0 made no lock file. The new name is one that neither machine has cached. */
    shell("rm server/store/varve.lock; mv server/store server/old");
    rig->store = path_join(rig->folder.text, "a/old");
    assert_readers_share_and_keep_writers_out(rig, "b/old");
    shell("for i in {1..100}; do $0 snapshot create mnt s && exit; sleep 0.1; done; exit 1");
    assert_fails(open_as("b/old", true), -EBUSY);
}

static void test_lock_of_the_directory_alone_keeps_a_writer_out(void **state) {
    (void)state;
    cli_ok(VARVE("init", "store"));
    const int dir = assert_sys(open("store", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    assert_sys(flock(dir, LOCK_EX)); /* As a daemon of release 0.1.0 does. */
    assert_fails(open_as("store", false), -EBUSY);
    assert_fails(open_as("store", true), -EBUSY);
    assert_sys(close(dir));
}

static void test_writer_that_has_lost_its_lock_promises_and_changes_nothing(void **state) {
    struct mount_rig *const rig = *state;
    set_up_two_machines(rig, LOCKS_ARE_GIVEN_AWAY);
    mount_rig_mount(rig, NULL);
    write_synced("mnt/first", 1);
    cli_ok(VARVE("mount", "b/store", "other"));
    write_synced("other/second", 2);

    /* A compaction may notice the loss first. Then nothing is accepted, and closing loses nothing.
     */
    const bool is_accepted = mkdir("mnt/late", 0755) == 0;
    shell("! sync mnt/late");
    shell("! $0 gc mnt");
    if (is_accepted) {
        assert_one_line(CLI_FAILED, "lost the store's lock", VARVE("unmount", "mnt"));
        assert_int_equal(mount_rig_wait(rig), CLI_FAILED);
    } else {
        shell("umount mnt");
        (void)mount_rig_wait(rig);
    }
    write_synced("other/third", 3);
    cli_ok(VARVE("unmount", "other"));

    cli_ok(VARVE("fsck", "server/store"));
    mount_rig_mount(rig, NULL);
    assert_noise("mnt/first", 1);
    assert_noise("mnt/second", 2);
    assert_noise("mnt/third", 3);
}

static void test_reader_that_a_writer_has_overtaken_does_not_start_writing(void **state) {
    struct mount_rig *const rig = *state;
    set_up_two_machines(rig, LOCKS_ARE_GIVEN_AWAY);
    mount_rig_mount(rig, NULL);
    write_synced("mnt/first", 1);
    /* A reader may fail to open a store that changes meanwhile. */
    assert_sys(kill(rig->daemon, SIGSTOP));
    struct command_result mounting = {0};
    const int status = command_run(&mounting, VARVE("mount", "b/store", "other", "-o", "ro"));
    command_result_free(&mounting);
    assert_sys(kill(rig->daemon, SIGCONT));
    assert_int_equal(status, 0);
    write_synced("mnt/second", 2);
    assert_one_line(CLI_FAILED, "another machine has written",
                    VARVE("snapshot", "create", "other", "s"));
    cli_ok(VARVE("unmount", "other"));
    write_synced("mnt/third", 3);
}

static void test_reader_beside_a_writer_does_not_report_damage(void **state) {
    struct mount_rig *const rig = *state;
    set_up_two_machines(rig, LOCKS_ARE_GIVEN_AWAY);
    mount_rig_mount(rig, NULL);
    write_synced("mnt/first", 1);
    struct env *env = NULL;
    assert_ok(env_local_open_shared("b/store", 0, &env, &test_error));
    write_synced("mnt/second", 2);
    mount_rig_kill(rig);
    /* It stands for a file that the writer replaces between the reader's stat and its read. */
    shell("truncate -s -1 b/store/logs");
    struct varve *db = NULL;
    const struct varve_options reading = {.read_only = true};
    assert_fails_saying(embedded_open(env, &reading, EMBEDDED_INLINE, &db, &test_error), -ESTALE,
                        "another machine has written");
    env->ops->destroy(env);
}

static void test_store_that_cannot_be_locked_can_only_be_read(void **state) {
    cli_ok(VARVE("init", "store"));
#define WITHOUT_LOCKS(...)                                                                         \
    ARGV("env", "ASAN_OPTIONS=detect_leaks=0", "strace", "-fo/dev/null", "-P", "store/varve.lock", \
         "--quiet=all", "-einject=fcntl:error=ENOLCK", varve_command, __VA_ARGS__)
    assert_refused(*state, "cannot lock a file", WITHOUT_LOCKS("snapshot", "create", "store", "s"));
    cli_ok(WITHOUT_LOCKS("fsck", "store"));
}

static uint64_t free_mib(const char *dir) {
    struct statvfs volume;
    assert_sys(statvfs(dir, &volume));
    return volume.f_bavail * volume.f_frsize / VV_MIB;
}

/* Fills the store's disk, which has 64 MiB, and has it make room again. */
static void assert_full_disk_recovers(struct mount_rig *rig, const char *disk) {
    const uint64_t free_at_first = free_mib(disk);
    mount_rig_mount(rig, NULL);
    write_synced("mnt/kept", 1);
    assert_true(free_mib(disk) <= free_at_first - 7);
    mount_rig_kill(rig);
    shell(path_format("for i in {1..100}; do (($(du -sk %s | cut -f1) < 2048)) && exit; sleep 0.1; "
                      "done; exit 1",
                      rig->store.text)
              .text);

    mount_rig_mount(rig, NULL);
    shell("for ((n = 0; n < 300; n++)); do head -c 256K /dev/urandom >mnt/f$n || break; done;"
          "((n > 100 && n < 300)); rm mnt/f*[02468];"
          "$0 retain mnt all:0 --yes; $0 gc mnt; head -c 8M /dev/urandom >mnt/new; sync mnt/new");
    assert_noise("mnt/kept", 1);
    mount_rig_unmount(rig);
    cli_ok(VARVE("fsck", rig->store.text));
}

static void test_full_share_recovers(void **state) {
    struct mount_rig *const rig = *state;
    small_disk_mount(rig, DISK_TMPFS, 64);
    mount_share("disk", "share", LOCKS_REACH_THE_SERVER);
    rig->store = path_join(rig->folder.text, "share/store");
    assert_full_disk_recovers(rig, "disk");
    /* A host that compresses would store zeros in no space. */
    shell("(($(gzip <disk/store/varve.reserve | wc -c) >= 1048576))");

    text_write("disk/store/.nfs0000000000a1b2c300000001", "the reserve of a machine that stopped");
    mount_rig_mount(rig, NULL);
    assert_errno(access("disk/store/.nfs0000000000a1b2c300000001", F_OK), ENOENT);
}

static void mount_exfat(struct mount_rig *rig) {
    require_program("mount.exfat-fuse");
    require_program("mkfs.exfat");
    if (access("/dev/loop-control", W_OK) < 0) test_cannot_run("there are no loop devices");
    shell("truncate -s 64M image; mkfs.exfat image; mkdir stick; mount -t exfat-fuse -o loop image "
          "stick");
    rig->store = path_join(rig->folder.text, "stick/store");
}

static void test_full_exfat_recovers(void **state) {
    mount_exfat(*state);
    assert_full_disk_recovers(*state, "stick");
}

static void test_commands_reach_a_mount_from_exfat_but_other_users_do_not(void **state) {
    struct mount_rig *const rig = *state;
    mount_exfat(rig);
    let_nobody_in();
    assert_contains(cli_ok(VARVE("init", "stick/store"))->err, "keeps no permissions");
    mount_rig_mount(rig, "allow_other");
    assert_errno(access("stick/store/control.sock", F_OK), ENOENT);
    noise_write("mnt/file", 1);
    shell("$0 snapshot create mnt first; rm mnt/file; $0 restore mnt/file --at first;"
          "$0 log mnt/file; $0 fsck stick/store; $0 gc mnt; $0 copy mnt stick/replica;"
          "$0 table create mnt t f; $0 table put stick/store t row f:q value;"
          "$0 mount stick/store $(mkdir then && echo then) -o at=first; cmp then/file mnt/file;"
          "$0 unmount then");
    assert_int_equal(number_field(cli_json(VARVE("status", "mnt", "--json")), "pid"), rig->daemon);
    assert_one_line(CLI_FAILED, "permission denied", VARVE_AS_NOBODY("log", "mnt"));
    assert_one_line(CLI_FAILED, "permission denied",
                    VARVE_AS_NOBODY("snapshot", "delete", "stick/store", "first"));
    mount_rig_unmount(rig);
    mount_rig_mount(rig, NULL);
    assert_noise("mnt/.snapshots/first/file", 1);
    assert_text("mnt/.tables/t/row/f/q", "value");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_writer_keeps_every_other_machine_out),
        CLI_TEST(test_machine_that_takes_over_goes_by_no_size_that_it_saw_earlier),
        CLI_TEST(test_readers_share_a_store_and_keep_writers_out),
        CLI_TEST(test_lock_of_the_directory_alone_keeps_a_writer_out),
        CLI_TEST(test_writer_that_has_lost_its_lock_promises_and_changes_nothing),
        CLI_TEST(test_reader_that_a_writer_has_overtaken_does_not_start_writing),
        CLI_TEST(test_reader_beside_a_writer_does_not_report_damage),
        CLI_TEST(test_store_that_cannot_be_locked_can_only_be_read),
        CLI_TEST(test_full_share_recovers),
        CLI_TEST(test_full_exfat_recovers),
        CLI_TEST(test_commands_reach_a_mount_from_exfat_but_other_users_do_not),
    };
    return RUN_TESTS(tests);
}
