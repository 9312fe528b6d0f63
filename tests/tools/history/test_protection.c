/* History against a run, against sandboxes that may write only the mount, and under a lock.
 *
 * The tests of "any store" run on a cluster too.
 *
 * The scripts start this program again as $self: "landlock COMMAND..." runs a command in a sandbox,
 * and "library TARGET" makes the library's calls. */
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/env/dir_lock.h"
#include "rpc/target.h"
#include "rpc/unix_socket.h"
#include "tests/fs/views/shim.h"
#include "tests/support/small_disk.h"
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

/* ---- As $self ---- */

static int run_under_landlock(char **command) {
    const uint64_t changes = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                             LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
                             LANDLOCK_ACCESS_FS_MAKE_REG;
    const struct landlock_ruleset_attr handled = {.handled_access_fs = changes};
    const long rules = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    const struct landlock_path_beneath_attr mount = {changes, open("mnt", O_PATH | O_CLOEXEC)};
    if (syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &mount, 0) == 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        syscall(SYS_landlock_restrict_self, rules, 0) == 0)
        execvp(command[0], command);
    perror("landlock");
    return EXIT_FAILURE;
}

static void report(int status) {
    puts(status < 0 ? test_error.msg : "done");
}

/* Prints a line for each call. The first nine destroy history or hide cells, and the lock stops
 * three of those. */
static int call_library(const char *target) {
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    assert_ok(varve_open(target, NULL, &db, &test_error));
    assert_ok(varve_table_find(db, "t", &table, &test_error));
    const struct varve_erasure row = {table, {.row = slice_of_string("row")}, true};
    const struct varve_family brief = {.name = "f", .ttl_ns = VV_NS_PER_DAY};
    const struct varve_schema forgetful = {"u", &brief, 1, true};
    report(varve_erase(db, &row, 1, &test_error));
    report(varve_snapshot_delete(db, "kept", &test_error));
    report(varve_table_create(db, &forgetful, &(struct varve_table *){NULL}, &test_error));
    report(varve_retention_set(db, table, &(struct varve_policy){0}, &test_error));
    report(varve_retention_set_with_lock(db, NULL, &(struct varve_policy){0}, 0, &test_error));
    report(varve_table_alter(table, &brief, 1, &test_error));
    report(varve_table_truncate(table, &test_error));
    report(varve_table_drop(table, &test_error));
    report(varve_gc(db, NULL, &test_error));
    report(varve_snapshot_create(db, "more", VARVE_PRESENT, NULL, &test_error));
    return varve_close(db, &test_error) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* ---- Scripts ---- */

/* `refused WORDS COMMAND...`: the command must fail, and say those words. */
#define REFUSED                                                                                    \
    "refused() { ! said=$(\"${@:2}\" 2>&1) && [[ $said == *\"$1\"* ]] || "                         \
    "{ echo \"${*:2}: $said\" >&2; exit 1; }; }\n"

static void make_history(struct mount_rig *rig) {
    mount_rig_mount(rig, NULL);
    assert_sys(setenv("store", rig->store.text, 1));
    shell("echo old >mnt/f; varve table create mnt t f:versions=2 g; varve table put mnt t row f:q "
          "old\n"
          "mkdir mnt/.snapshots/kept mnt/cache; setfattr -n user.varve.history -v off mnt/cache");
    mark("then");
    shell("echo new >mnt/f; varve table put mnt t row f:q new");
}

static void assert_history_is_whole(void) {
    assert_string_equal(shell("varve gc mnt >/dev/null; cat mnt/.snapshots/{$then,kept}/f mnt/f"),
                        "old\nold\nnew\n");
    assert_contains(shell("varve table get mnt t row --at $then"), "old");
}

/* These go to $target. Each must fail, and say $words. */
#define ATTEMPTS_BY_COMMAND                                                                        \
    REFUSED "no() { refused \"$words\" varve \"$@\"; }\n"                                          \
            "no purge $target/f --history-only --yes\n"                                            \
            "no purge $target/f --yes; no gc $target; no snapshot delete $target kept\n"           \
            "for policy in all:0 all:forever+max:1M all:forever+lock:9y; do no retain $target "    \
            "$policy --yes; done\n"                                                                \
            "no retain $target all:0 --table t --yes; no retain $target all:1h\n"                  \
            "no table create $target u f --no-history\n"                                           \
            "no table drop $target t; no table truncate $target t\n"                               \
            "for change in f:versions=1 f:ttl=1d --drop=g; do no table alter $target t $change; "  \
            "done\n"                                                                               \
            "no copy $target replica; no copy $target replica --overwrite\n"                       \
            "[[ $($self library $target | grep -cF \"$words\") == 9 ]]\n" /* What destroys nothing \
                                                                             goes on working. */   \
            "varve retain $target all:forever; varve gc $target --dry-run; varve purge $target/f " \
            "--dry-run\n"                                                                          \
            "varve table alter $target t f:versions=3 h; varve table put $target t other f:q x\n"  \
            "varve restore $target/f --at more --to $target/g\n"

#define ATTEMPTS_IN_MOUNT                                                                          \
    "refused 'not permitted' rmdir mnt/.snapshots/kept\n"                                          \
    "refused '' mv mnt/.snapshots/kept mnt/.snapshots/other\n"                                     \
    "mkdir mnt/d; refused 'not permitted' setfattr -n user.varve.history -v off mnt/d\n"           \
    "refused cross-device perl -e 'rename q(mnt/cache), q(mnt/d) or die $!'\n"                     \
    "refused '' rmdir mnt/.tables/t\n"                                                             \
    "refused '' mv mnt/.tables/t mnt/.tables/u\n"                                                  \
    "setfattr -n user.varve.history -v off mnt/cache; mkdir mnt/.snapshots/another\n"

/* `prefix` starts a command in the confinement, whose refusals have `words`. */
static void attempt(const char *prefix, const char *target, const char *words,
                    const char *attempts) {
    assert_sys(setenv("target", target, 1));
    assert_sys(setenv("words", words, 1));
    assert_sys(setenv("attempts", attempts, 1));
    shell(path_format("%s bash -euc \"$attempts\"", prefix).text);
}

static void assert_confined_cannot_destroy(const char *prefix, const char *words) {
    shell("varve copy mnt replica");
    attempt(prefix, "mnt", words, ATTEMPTS_BY_COMMAND ATTEMPTS_IN_MOUNT);
    assert_history_is_whole();
    /* Outside it, the owner can do them all. */
    assert_string_equal(
        shell("varve copy mnt replica --overwrite; rmdir mnt/.snapshots/{another,more}\n"
              "setfattr -n user.varve.history -v off mnt/d; $self library mnt | uniq\n"
              "varve purge mnt/f --yes"),
        "done\n");
}

/* ---- Runs ---- */

#define IN_RUN "env -C mnt varve run -- env -C .."
#define INSIDE_RUN "inside 'varve run'"

static void test_run_is_refused_by_any_store_that_is_mounted(void **state) {
    make_history(*state);
    assert_confined_cannot_destroy(IN_RUN, INSIDE_RUN);
}

/* The run is one of another store, so no daemon is there to refuse it. */
static void test_run_is_refused_by_any_store_that_is_unmounted(void **state) {
    struct mount_rig *const rig = *state;
    make_history(rig);
    shell("varve copy mnt replica");
    mount_rig_unmount(rig);
    shell("mkdir other; varve mount other.varve other");
    cli_adopt_daemon(rig, "other");
    attempt("env -C other varve run -- env -C ..", rig->store.text, INSIDE_RUN,
            ATTEMPTS_BY_COMMAND "no fsck $target --repair; no clock rewind $target\n"
                                "varve init new --retain all:0; varve copy new newer");
    shell("varve unmount other");
    assert_int_equal(mount_rig_wait(rig), 0);
    mount_rig_mount(rig, NULL);
    assert_history_is_whole();
}

static void test_run_cannot_change_the_key(void **state) {
    make_history(*state);
    shell(REFUSED
          "echo one >old; echo two >new; chmod 600 old new; varve init secret --key-file old\n"
          "change='varve key change secret --key-file old --new-key-file new'\n"
          "refused \"" INSIDE_RUN "\" " IN_RUN " $change; $change");
}

static void test_process_that_outlives_its_run_is_still_refused(void **state) {
    make_history(*state);
    assert_contains(shell("mkfifo go said\n" IN_RUN
                          " setsid -f sh -c 'read x <go; exec >said 2>&1\n"
                          "varve purge mnt/f --yes; rmdir mnt/.snapshots/kept' &>/dev/null\n"
                          "echo >go; cat said"),
                    INSIDE_RUN);
    assert_history_is_whole();
}

static void test_daemon_that_a_run_has_started_obeys_its_owner(void **state) {
    struct mount_rig *const rig = *state;
    make_history(rig);
    shell("mkdir other; " IN_RUN " varve mount other.varve other; cd other\n"
          "touch f; mkdir .snapshots/{a,b}; rmdir .snapshots/a; varve snapshot delete . b\n"
          "varve table create . t f; varve table drop . t\n"
          "varve retain . all:0 --yes; varve gc .; varve purge f --yes\n"
          "cd ..; varve unmount other");
}

/* ---- Sandboxes ---- */

#define CANNOT_WRITE "cannot write the store's directory"

static void test_read_only_bind_mount_cannot_destroy_history(void **state) {
    enter_own_machine();
    make_history(*state);
    assert_confined_cannot_destroy("unshare --mount sh -ec 'for d in store replica; do mount -o "
                                   "bind,ro $d $d; done; \"$@\"' sh",
                                   CANNOT_WRITE);
}

static void test_bubblewrap_cannot_destroy_history(void **state) {
    enter_own_machine();
    make_history(*state);
    assert_confined_cannot_destroy(
        "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --bind mnt \"$PWD/mnt\"",
        CANNOT_WRITE);
}

/* A cluster's mount takes any other mount namespace for a sandbox. */
static void test_mount_namespace_is_refused_by_any_store(void **state) {
    require_root();
    make_history(*state);
    attempt("unshare --mount", "mnt", "",
            REFUSED "if [[ -d $store ]]; then mount -t tmpfs -o ro none $store; fi\n"
                    "refused sandbox varve purge mnt/f --yes\n"
                    "refused sandbox varve retain mnt all:0 --yes\n"
                    "refused sandbox varve table drop mnt t\n"
                    "refused 'not permitted' rmdir mnt/.snapshots/kept");
    assert_history_is_whole();
    shell("unshare --mount varve snapshot delete $store kept");
}

static void test_landlock_cannot_destroy_history(void **state) {
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0)
        test_cannot_run("this kernel has no Landlock");
    make_history(*state);
    assert_confined_cannot_destroy("$self landlock", CANNOT_WRITE);
}

static void test_process_that_only_looks_confined_can_prove_itself(void **state) {
    enter_own_machine();
    make_history(*state);
    shell(REFUSED "mkdir mnt/.snapshots/{a,b,c}; flagged='setpriv --no-new-privs'\n"
                  "unshare --mount rmdir mnt/.snapshots/a\n"
                  "$flagged varve snapshot delete mnt b\n"
                  "refused 'not permitted' $flagged rmdir mnt/.snapshots/c 3<store/varve.lock\n"
                  "$flagged rmdir mnt/.snapshots/c 3<>store/varve.lock\n"
                  "mv store moved; rmdir mnt/.snapshots/kept; mv moved store");
}

/* Such a daemon can see less of other processes than root's can. */
static void test_owner_without_root_is_told_from_its_sandboxes(void **state) {
    (void)state;
    enter_own_machine();
    assert_sys(setenv("attempts",
                      REFUSED "refused \"" CANNOT_WRITE "\" varve purge own/f --yes\n"
                              "refused 'not permitted' rmdir own/.snapshots/kept",
                      1));
    const char *const script =
        "mkdir own; varve mount own.varve own; touch own/f; mkdir own/.snapshots/kept\n"
        "unshare -rm bash -ec \"mount -o bind,ro own.varve own.varve; $attempts\"\n"
        "bwrap --ro-bind / / --dev /dev --bind own $PWD/own bash -ec \"$attempts\"\n"
        "rmdir own/.snapshots/kept; varve purge own/f --yes; varve unmount own";
    cli_ok(AS_NOBODY("env", "PATH=/usr/local/bin:/usr/bin", "bash", "-ec", script));
}

/* Returns the outcome of a purge that comes with a descriptor of that file. */
static int purge_showing(const char *path, int flags) {
    const int fd = assert_ok(control_connect("store", geteuid(), &test_error));
    const int shown = assert_sys(open(path, flags | O_CLOEXEC));
    struct buf frame = {0};
    assert_ok(
        wire_encode(&WIRE_REQUEST(PURGE, .purge = wire_string("f"))->base, &frame, &test_error));
    assert_ok(control_send_with(fd, frame.ptr[0], shown, &test_error));
    assert_ok(wire_send(fd, slice_from(buf_slice(&frame), 1), &test_error));
    Wire__Reply *reply = NULL;
    int rc = 0;
    while ((rc = target_receive(fd, WIRE__REPLY__KIND_NOTICE, &reply, &test_error)) == 1)
        wire__reply__free_unpacked(reply, NULL);
    buf_free(&frame);
    close(shown);
    close(fd);
    return rc;
}

static void test_only_a_writable_descriptor_of_this_store_is_proof(void **state) {
    make_history(*state);
    shell("varve init other");
    assert_fails_saying(purge_showing("store/" DIR_LOCK_FILE, O_RDONLY), -EPERM, CANNOT_WRITE);
    assert_fails_saying(purge_showing("store/" DIR_LOCK_FILE, O_PATH), -EPERM, CANNOT_WRITE);
    assert_fails_saying(purge_showing("other/" DIR_LOCK_FILE, O_RDWR), -EPERM, CANNOT_WRITE);
    assert_fails_saying(purge_showing("mnt/f", O_RDWR), -EPERM, CANNOT_WRITE);
    assert_history_is_whole();
    assert_ok(purge_showing("store/" DIR_LOCK_FILE, O_RDWR));
}

/* ---- The lock ---- */

static void test_lock_stops_the_owner_of_any_store(void **state) {
    struct mount_rig *const rig = *state;
    make_history(rig);
    assert_string_equal(shell("varve retain mnt all:0+lock:7d --yes"), "all:0+lock:7d\n");
    shell(REFUSED
          "refused locked varve purge mnt/f --yes\n"
          "[[ $(varve purge mnt/f --dry-run 2>&1) == *locked* ]]\n"
          "refused locked varve snapshot delete mnt kept\n"
          "[[ $($self library mnt | grep -c locked) == 3 ]]\n"
          "refused 'not permitted' rmdir mnt/.snapshots/kept\n"
          "mkdir mnt/d; refused 'not permitted' setfattr -n user.varve.history -v off mnt/d\n"
          "mv mnt/cache mnt/moved; refused '' getfattr -n user.varve.history mnt/moved");
    assert_history_is_whole();
    mount_rig_unmount(rig);
    shell(REFUSED "refused locked varve purge $store/f --yes\n"
                  "refused locked varve snapshot delete $store kept\n"
                  "varve retain $store all:0+max:1K --yes; varve gc $store\n"
                  "varve fsck $store --repair");
    mount_rig_mount(rig, NULL);
    assert_history_is_whole();
}

static void test_lock_can_be_added_to_the_present_policy(void **state) {
    cli_mount(*state);
    shell("varve retain mnt all:forever");
    assert_string_equal(shell("varve retain mnt +lock:7d"), "all:forever+lock:7d\n");
    assert_string_equal(shell("varve retain mnt +lock:9d"), "all:forever+lock:9d\n");
    assert_string_equal(shell("varve retain mnt +max:1T --yes 2>&1"),
                        "all:forever+max:1T+lock:9d\n");
    assert_string_equal(shell("varve retain mnt +max:2T"), "all:forever+max:2T+lock:9d\n");
    shell(REFUSED "refused 'weakens the lock' varve retain mnt +lock:1d\n"
                  "refused 'keeps less' varve retain mnt +all:30d\n"
                  "refused 'given twice' varve retain mnt +max:2T+max:3T");
    assert_string_equal(shell("varve retain mnt +daily:1y+ALL:30d --yes"),
                        "all:30d+daily:365d+max:2T+lock:9d\n");
    assert_string_equal(shell("varve table create mnt t f; varve retain mnt --table t +lock:20d"),
                        "all:30d+daily:365d+lock:20d\n");
}

static void test_lock_holds_on_a_full_disk_and_over_max(void **state) {
    struct mount_rig *const rig = *state;
    small_disk_mount(rig, DISK_TMPFS, 32);
    make_history(rig);
    shell(REFUSED "varve retain mnt all:0+max:1M+lock:1d --yes\n"
                  "refused 'No space' cp /dev/urandom mnt/flood; rm mnt/flood; varve gc mnt\n"
                  "refused 'No space' sh -c 'head -c 16M /dev/urandom >mnt/more'\n"
                  "refused locked varve purge mnt/flood --yes");
    assert_history_is_whole();
    mount_rig_kill(rig);
    mount_rig_mount(rig, NULL);
    assert_history_is_whole();
}

static void test_replica_keeps_the_lock(void **state) {
    make_history(*state);
    shell(REFUSED "varve copy mnt unlocked; varve retain mnt all:0+lock:1d --yes\n"
                  "varve copy mnt replica; varve init stranger\n"
                  "refused locked varve purge replica/f --yes\n"
                  "refused locked varve copy unlocked replica --overwrite\n"
                  "refused '' varve copy stranger replica --overwrite\n"
                  "varve gc mnt; varve copy mnt replica");
    assert_contains(shell("varve table get replica t row --at $then"), "old");
}

static void assert_is_still_locked(void) {
    shell(REFUSED "varve gc mnt; refused locked varve purge mnt/f --yes");
    assert_string_equal(shell("cat mnt/.snapshots/$then/f"), "old\n");
}

static void test_weakening_waits_for_time_that_has_really_passed(void **state) {
    const int64_t day_s = VV_NS_PER_DAY / VV_NS_PER_S;
    struct mount_rig *const rig = *state;
    struct shim *const shim = shim_start(rig);
    make_history(rig);
    shell("rmdir mnt/.snapshots/kept; varve retain mnt all:0+lock:7d --yes\n"
          "varve retain mnt all:0 --yes");
    shim->clock_offset_s += 30 * day_s;
    assert_is_still_locked();
    mount_rig_unmount(rig);
    shim->clock_offset_s -= 30 * day_s;
    shell("varve clock rewind store --yes");
    mount_rig_mount(rig, NULL);
    assert_is_still_locked();
    shim_pass_time(shim, 6 * day_s);
    assert_is_still_locked();
    shim_pass_time(shim, 2 * day_s);
    assert_string_equal(shell("varve purge mnt/f --yes; varve retain mnt"), "all:0\n");
    mount_rig_unmount(rig);
    shim_stop(shim);
}

static void test_weakening_is_shown_until_it_takes_effect(void **state) {
    (void)state;
    shell(REFUSED "varve init store --retain all:1h+lock:7d; varve table create store t f\n"
                  "refused 'weakens the lock' varve retain store all:1h+lock:1d\n"
                  "refused 'never be ended' varve retain store all:1h+lock:forever");
    assert_string_equal(shell("varve retain store all:1h+lock:1d --yes 2>&1"),
                        "varve: the lock drops to 24h in 7d\nall:1h+lock:7d\n");
    assert_contains(shell("varve retain store all:2h --table t 2>&1"), "lock:7d covers this table");
    assert_contains(shell("varve status store"), "warning      the history lock drops to 24h");
    assert_contains(shell("varve status store --prometheus | grep ^varve_lock_weakening"), "} 1\n");
    const json_t *const status = cli_json(VARVE("status", "store", "--json"));
    assert_int_equal(number_field(status, "lock_ns"), 7 * VV_NS_PER_DAY);
    assert_int_equal(number_field(status, "next_lock_ns"), VV_NS_PER_DAY);
    assert_string_equal(shell("varve retain store all:1h+lock:7d 2>&1"), "all:1h+lock:7d\n");

    shell("varve init brief --retain all:0+lock:1s; varve snapshot create brief s\n"
          "varve retain brief all:0 --yes; sleep 1.1; varve snapshot delete brief s");
    assert_string_equal(shell("varve retain brief 2>&1"), "all:0\n");
}

int main(int argc, char **argv) {
    if (argc > 2 && strcmp(argv[1], "landlock") == 0) return run_under_landlock(argv + 2);
    if (argc > 2 && strcmp(argv[1], "library") == 0) return call_library(argv[2]);
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self) || setenv("self", self, 1) < 0) return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_lock_stops_the_owner_of_any_store),
        CLI_TEST(test_lock_can_be_added_to_the_present_policy),
        CLI_TEST(test_lock_holds_on_a_full_disk_and_over_max),
        CLI_TEST(test_replica_keeps_the_lock),
        CLI_TEST(test_weakening_waits_for_time_that_has_really_passed),
        CLI_TEST(test_weakening_is_shown_until_it_takes_effect),
        CLI_TEST(test_run_is_refused_by_any_store_that_is_mounted),
        CLI_TEST(test_run_is_refused_by_any_store_that_is_unmounted),
        CLI_TEST(test_run_cannot_change_the_key),
        CLI_TEST(test_process_that_outlives_its_run_is_still_refused),
        CLI_TEST(test_daemon_that_a_run_has_started_obeys_its_owner),
        CLI_TEST(test_mount_namespace_is_refused_by_any_store),
        CLI_TEST(test_only_a_writable_descriptor_of_this_store_is_proof),
        CLI_TEST(test_landlock_cannot_destroy_history),
        CLI_TEST(test_read_only_bind_mount_cannot_destroy_history),
        CLI_TEST(test_bubblewrap_cannot_destroy_history),
        CLI_TEST(test_owner_without_root_is_told_from_its_sandboxes),
        CLI_TEST(test_process_that_only_looks_confined_can_prove_itself),
    };
    return RUN_TESTS(tests);
}
