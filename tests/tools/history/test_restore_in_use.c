/* Restoring or purging a tree that other programs are using. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "tests/support/small_disk.h"
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

/* Returns what the command said, which is good until the next call. */
static const char *refusal(const char *const argv[]) {
    static struct command_result result;
    assert_int_equal(command_run(&result, argv), CLI_FAILED);
    assert_string_equal(result.out, "");
    return result.err;
}

/* ---- Open files ---- */

static void test_file_open_for_writing_is_refused_before_any_change(void **state) {
    cli_mount(*state);
    shell("cd mnt; echo 1 >a; echo 1 >z; mkdir .snapshots/s; echo 2 >a; echo 2 >z; mkdir new");
    static const char *const paths[] = {"a", "new/log"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        const struct path path = path_join("mnt", paths[i]);
        const int fd = assert_sys(open(path.text, O_CREAT | O_WRONLY | O_CLOEXEC, 0644));
        const char *const said = refusal(VARVE("restore", "mnt", "--at", "s"));
        assert_contains(said, path_format("(pid %d) has '/", getpid()).text);
        assert_contains(said, path_format("/%s' open", path.text).text);
        assert_contains(said, "--force");
        assert_contains(cli_ok(VARVE("restore", "mnt", "--at", "s", "--dry-run"))->err, "open for");
        assert_string_equal(shell("cat mnt/a mnt/z; varve snapshot list mnt | wc -l"), "2\n2\n1\n");
        assert_sys(close(fd));
    }
    assert_string_equal(shell("varve restore mnt --at s >undo; cat mnt/*"), "1\n1\n");
}

static void test_readers_and_writers_of_what_stays_are_no_obstacle(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; echo 1 >read; echo 1 >log; echo 1 >same; mkdir .snapshots/s; "
              "echo 2 >read; echo 2 >log; chmod 600 same; exec 3<read 4>>log 5>>same; "
              "varve restore . --at s --exclude log >../undo; echo 3 >&5; cat read - log same <&3"),
        "1\n2\n2\n1\n3\n");
}

static void test_mapping_is_an_obstacle_and_what_is_stored_after_force_is_kept(void **state) {
    cli_mount(*state);
    shell("cd mnt; echo old >f; mkdir .snapshots/s; echo new >f");
    const int fd = assert_sys(open("mnt/f", O_RDWR | O_CLOEXEC));
    char *const bytes = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    assert_sys(close(fd));
    assert_contains(refusal(VARVE("restore", "mnt/f", "--at", "s")),
                    path_format("(pid %d) has '/", getpid()).text);
    assert_contains(cli_ok(VARVE("restore", "mnt/f", "--at", "s", "--force"))->err, ".versions");
    bytes[0] = 'f';
    assert_sys(munmap(bytes, 4));
    mount_rig_unmount(*state);
    cli_mount(*state);
    assert_string_equal(shell("cat mnt/f mnt/.versions/f/*-unlinked-*"), "old\nfew\n");
}

static void test_file_that_has_changed_only_through_a_mapping_is_noticed(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir d; echo old >d/f; mkdir .snapshots/s");
    const int fd = assert_sys(open("mnt/d/f", O_RDWR | O_CLOEXEC));
    char *const bytes = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    assert_sys(close(fd));
    /* A child's copy of the mapping would be written back as the child starts its program. */
    assert_sys(madvise(bytes, 4, MADV_DONTFORK));
    assert_contains(cli_ok(VARVE("restore", "mnt/d", "--at", "s"))->err, "nothing needed");
    bytes[0] = 'a';
    assert_contains(refusal(VARVE("restore", "mnt/d", "--at", "s")), "/d/f' open");
    bytes[1] = 'n';
    shell("varve restore mnt/d --at s --force >undo");
    assert_sys(munmap(bytes, 4));
    assert_string_equal(shell("cat mnt/d/f; source undo >redo; cat mnt/d/f"), "old\nand\n");
}

static void test_open_database_stops_a_restore_and_a_closed_one_goes_back(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; sqlite3 db 'pragma journal_mode=wal; create table t(x); "
              "insert into t values(1)' >/dev/null; mkdir .snapshots/s; "
              "sqlite3 db 'insert into t values(2)' "
              "'.shell varve restore . --at s 2>../said || true' 'insert into t values(3)'; "
              "grep -q 'sqlite3 (pid' ../said; sqlite3 db 'select sum(x) from t'; "
              "varve restore . --at s >../undo; sqlite3 db 'select sum(x) from t'"),
        "6\n1\n");
}

static void test_database_goes_back_together_with_its_journal(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; sum() { sqlite3 \"$1\" 'select sum(x) from t'; }; "
              "sqlite3 db 'pragma journal_mode=wal; create table t(x); insert into t values(1)' "
              "'.shell mkdir .snapshots/s' 'insert into t values(2)' "
              "'.shell varve restore db --at s 2>../said || true' '.shell kill -9 $PPID' "
              ">/dev/null || true; grep -q 'sqlite3 (pid' ../said; test -s db-wal; "
              "varve restore db --at s --to copy >../undo; sum copy; "
              "varve restore db --at s >../undo; sum db; source ../undo >../redo; sum db"),
        "1\n1\n3\n");
}

static void test_mount_point_is_never_removed(void **state) {
    require_root();
    cli_mount(*state);
    shell("cd mnt; echo 1 >a; mkdir .snapshots/s; echo 2 >a; mkdir -p new/m; "
          "mount -t tmpfs none new/m");
    assert_contains(refusal(VARVE("restore", "mnt", "--at", "s", "--force")),
                    "/new/m' is a mount point");
    assert_text("mnt/a", "2\n");
    /* The kernel would not protect one in another namespace, but detach it. */
    shell("umount mnt/new/m; mkdir bound; coproc unshare -m sh -c "
          "'mount --bind mnt/new bound && mount -t tmpfs none bound/m && echo up && read end'; "
          "read -r up <&\"${COPROC[0]}\"; ! varve restore mnt --at s 2>said || exit; "
          "grep -q \"/new/m' is a mount\" said; varve restore mnt --at s --exclude m >undo; "
          "echo >&\"${COPROC[1]}\"; wait; test -d mnt/new/m");
    assert_text("mnt/a", "1\n");
}

/* ---- Watchers ---- */

static int watch(const char *dir) {
    const int fd = assert_sys(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    assert_sys(inotify_add_watch(fd, dir, IN_CREATE | IN_MOVED_TO | IN_DELETE | IN_ATTRIB));
    return fd;
}

/* An event reads "+name", "-name" or "mname". Closes the descriptor. */
static void assert_heard(int fd, const char *const wanted[]) {
    _Alignas(struct inotify_event) char bytes[64 << 10];
    const ssize_t len = read(fd, bytes, sizeof bytes);
    assert_sys(close(fd));
    struct buf heard = {0};
    size_t count = 0;
    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *const event = (const void *)(bytes + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->len == 0) continue;
        const char *const sign = event->mask & IN_DELETE   ? "-"
                                 : event->mask & IN_ATTRIB ? "m"
                                                           : "+";
        buf_put(&heard, slice_of_string(path_format(" %s%s ", sign, event->name).text));
        count++;
    }
    buf_put_u8(&heard, '\0');
    for (; *wanted; wanted++, count--)
        assert_contains((const char *)heard.ptr, path_format(" %s ", *wanted).text);
    assert_int_equal(count, 0);
    buf_free(&heard);
}

#define SPOIL_D                                                                                    \
    "mkdir mnt/d; cd mnt/d; mkdir tree; for f in same changed gone mode tree/f; do echo 1 >$f; "   \
    "done; ln same twin; ln -s same link; chmod 555 .; mkdir ../.snapshots/s; chmod 755 .; "       \
    "echo 2 >changed; rm -r gone tree twin; chmod 600 mode; touch -h -d 2001-01-01 link; "         \
    "mkdir newer; echo 2 >new; chmod 555 ."
#define REPAIRS ARGV("+changed", "+gone", "+tree", "+twin", "mmode", "mlink", "-newer", "-new")

static void test_watchers_hear_of_each_name_that_changes(void **state) {
    cli_mount(*state);
    shell(SPOIL_D);
    const int fd = watch("mnt/d");
    cli_ok(VARVE("restore", "mnt", "--at", "s"));
    assert_heard(fd, REPAIRS);
    assert_string_equal(shell("ls -A mnt/.versions/d | xargs; stat -c %h mnt/d/same"),
                        "changed gone link mode new newer same tree twin\n2\n");
}

static void test_watchers_hear_when_the_store_or_a_bind_mount_is_named(void **state) {
    require_root();
    cli_mount(*state);
    shell(SPOIL_D "; cd ../..; mkdir bound; mount --bind mnt/d bound");
    int fd = watch("mnt/d");
    shell("varve restore bound --at s >undo");
    assert_heard(fd, REPAIRS);
    shell("source undo >redo; umount bound");
    fd = watch("mnt/d");
    cli_ok(VARVE("restore", "store/d", "--at", "s"));
    assert_heard(fd, REPAIRS);
}

static void test_watchers_hear_of_each_name_that_a_purge_removes(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir -p d/sub; touch d/key d/sub/key d/stays");
    const int fd = watch("mnt/d");
    shell("exec 3>>mnt/d/key; varve purge mnt/d/key --yes; varve purge mnt/d/sub --yes");
    assert_heard(fd, ARGV("-key", "-sub"));
}

static void test_purge_is_stopped_by_neither_a_mount_point_nor_its_commands_death(void **state) {
    require_root();
    cli_mount(*state);
    /* A second purge has to wait for the first. */
    assert_string_equal(shell("mkdir -p mnt/d mnt/e/m; touch mnt/d/{1..600}; "
                              "mount -t tmpfs none mnt/e/m; "
                              "strace -qq -o trace -e inject=unlinkat:signal=KILL:when=300 "
                              "varve purge mnt/d --yes || true; grep -q SIGKILL trace; "
                              "varve purge mnt/e --yes; ls -A mnt/.versions"),
                        "");
}

#define WITHOUT_PRIVILEGE "setpriv --bounding-set -dac_override,-dac_read_search,-fowner,-chown "

static void test_owner_restores_in_a_read_only_directory_and_watchers_hear(void **state) {
    require_root();
    cli_mount(*state);
    shell(SPOIL_D);
    const int fd = watch("mnt/d");
    shell(WITHOUT_PRIVILEGE "varve restore mnt/d --at s >undo; "
                            "! " WITHOUT_PRIVILEGE "touch mnt/d/x 2>said || exit; "
                            "test $(stat -c %a mnt/d) = 555");
    assert_heard(fd, REPAIRS);
}

static void test_steps_that_the_kernel_refuses_are_taken_all_the_same(void **state) {
    require_root();
    cli_mount(*state);
    shell("cd mnt; mkdir -p theirs/sub mine; touch {theirs,theirs/sub,mine}/{1..300}; "
          "chown -R 7:8 theirs; chmod 700 theirs; describe() { find . -printf '%p %m %U %T@\\n' | "
          "sort; }; describe >../good; mkdir .snapshots/s; rm {theirs,mine}/1*; "
          "chown 9 theirs/2* mine/2*; mv theirs/sub theirs/moved; " WITHOUT_PRIVILEGE
          "varve restore . --at s >../undo; describe | diff ../good -");
}

/* ---- Interruptions and failures ---- */

static void test_restore_is_finished_when_its_command_is_killed(void **state) {
    cli_mount(*state);
    /* A second restore has to wait for the first. */
    assert_string_equal(shell("mkdir mnt/.snapshots/s; touch mnt/{1..600}; "
                              "strace -qq -o trace -e inject=unlinkat:signal=KILL:when=300 "
                              "varve restore mnt --at s || true; grep -q SIGKILL trace; "
                              "varve restore mnt --at s; ls mnt"),
                        "");
}

static void test_first_interruption_lets_the_command_finish(void **state) {
    cli_mount(*state);
    shell(
        "mkdir mnt/.snapshots/s; touch mnt/{1..600}; ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 "
        "strace -qq -o trace -e inject=unlinkat:signal=TERM:when=100 "
        "varve restore mnt --at s >undo 2>said; grep -q SIGTERM trace; grep -q '600 removed' said");
}

/* Signals the daemon while a restore's command is suspended part way, and lets that go on once the
 * daemon has exited. The command's output is in the files "undo" and "said". */
static void end_daemon_during_restore(const struct mount_rig *rig, const char *signal_name) {
    shell(path_format("mkdir mnt/.snapshots/s; touch mnt/{1..600}; : >trace; "
                      "ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 "
                      "strace -D -qq -o trace -e inject=unlinkat:signal=STOP:when=100 "
                      "varve restore mnt --at s >undo 2>said & "
                      "until grep -q 'stopped by' trace; do sleep 0.02; done; kill -%s %d; "
                      "while grep -qsE 'State:.[^Z]' /proc/%d/task/*/status; do sleep 0.02; done; "
                      "kill -CONT $!; ! wait $!",
                      signal_name, rig->daemon, rig->daemon)
              .text);
}

static void test_daemon_that_stops_part_way_still_says_how_to_undo(void **state) {
    mount_rig_mount(*state, NULL);
    end_daemon_during_restore(*state, "TERM");
    assert_int_equal(mount_rig_wait(*state), 0);
    mount_rig_mount(*state, NULL);
    assert_string_equal(shell("grep -q '100 removed' said; source undo >redo; ls mnt | wc -l"),
                        "600\n");
}

static void test_daemon_that_is_killed_part_way_is_named_as_the_cause(void **state) {
    mount_rig_mount(*state, NULL);
    end_daemon_during_restore(*state, "KILL");
    mount_rig_kill(*state);
    assert_contains(shell("cat said"), "the daemon stopped before it had answered");
}

static void test_restore_on_a_full_disk_counts_only_what_it_did(void **state) {
    struct mount_rig *const rig = *state;
    small_disk_mount(rig, DISK_TMPFS, 200);
    mount_rig_mount(rig, NULL);
    shell("cd mnt; echo one >doc; mkdir .snapshots/s; rm doc; "
          "while head -c 4M /dev/urandom >filler; do :; done 2>/dev/null");
    const char *const said = refusal(VARVE("restore", "mnt/doc", "--at", "s"));
    assert_contains(said, "space");
    assert_null(strstr(said, "created"));
    assert_string_equal(shell("ls mnt; varve snapshot list mnt | wc -l"), "filler\n1\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_file_open_for_writing_is_refused_before_any_change),
        CLI_TEST(test_readers_and_writers_of_what_stays_are_no_obstacle),
        CLI_TEST(test_mapping_is_an_obstacle_and_what_is_stored_after_force_is_kept),
        CLI_TEST(test_file_that_has_changed_only_through_a_mapping_is_noticed),
        CLI_TEST(test_open_database_stops_a_restore_and_a_closed_one_goes_back),
        CLI_TEST(test_database_goes_back_together_with_its_journal),
        CLI_TEST(test_mount_point_is_never_removed),
        CLI_TEST(test_watchers_hear_of_each_name_that_changes),
        CLI_TEST(test_watchers_hear_when_the_store_or_a_bind_mount_is_named),
        CLI_TEST(test_watchers_hear_of_each_name_that_a_purge_removes),
        CLI_TEST(test_purge_is_stopped_by_neither_a_mount_point_nor_its_commands_death),
        CLI_TEST(test_owner_restores_in_a_read_only_directory_and_watchers_hear),
        CLI_TEST(test_steps_that_the_kernel_refuses_are_taken_all_the_same),
        CLI_TEST(test_restore_is_finished_when_its_command_is_killed),
        CLI_TEST(test_first_interruption_lets_the_command_finish),
        CLI_TEST(test_daemon_that_stops_part_way_still_says_how_to_undo),
        CLI_TEST(test_daemon_that_is_killed_part_way_is_named_as_the_cause),
        CLI_TEST(test_restore_on_a_full_disk_counts_only_what_it_did),
    };
    return RUN_TESTS(tests);
}
