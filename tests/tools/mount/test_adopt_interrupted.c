/* An adoption that is killed, fails, or has its folder changed, at a system call of strace's
 * choosing. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/tools/mount/adopt_rig.h"

static bool was_injected(int status) {
    if (status != 0) return true;
    struct command_result result = {0};
    const bool found = command_run(&result, ARGV("grep", "-q", "INJECTED", "trace")) == 0;
    command_result_free(&result);
    return found;
}

/* Returns false if the adoption makes fewer such calls. */
static bool interrupt(const char *calls, const char *how, uint64_t nth) {
    const struct path fault = path_format("inject=%s:%s:when=%ju", calls, how, (uintmax_t)nth);
    struct command_result result = {0};
    const int status = command_run(&result, ADOPT_UNDER_STRACE("-e", fault.text));
    if (status != 0 && status != COMMAND_SIGNALLED + SIGKILL &&
        strncmp(result.err, "varve: ", 7) != 0) {
        test_fail("%s: status %d: %s", fault.text, status, result.err);
    }
    command_result_free(&result);
    return was_injected(status);
}

/* Interrupts at the first such call, then at a later one, and so on. */
static void sweep(struct mount_rig *rig, const char *calls, const char *how, uint64_t stride) {
    stride = test_setting("VARVE_STRIDE", stride);
    uint64_t nth = 1;
    for (; interrupt(calls, how, nth); nth += stride) {
        cli_ok(VARVE("adopt", "work"));
        assert_adopted(rig);
        undo_adoption();
    }
    assert_adopted(rig);
    undo_adoption();
    print_message("%s %s: %ju points\n", calls, how, (uintmax_t)((nth - 1) / stride));
    assert_true(nth > 1);
}

static void test_rerun_finishes_after_a_kill_at_any_step(void **state) {
    make_folder();
    sweep(*state, "/^mkdir", "signal=KILL", 1);
    sweep(*state, "fsync", "signal=KILL", 9);
    sweep(*state, "/^rename", "signal=KILL", 1);
    sweep(*state, "/^p?write", "signal=KILL", 23);
}

static void test_rerun_finishes_after_a_failure_at_any_step(void **state) {
    make_folder();
    sweep(*state, "fsync", "error=EIO", 7);
    sweep(*state, "getdents64", "error=EIO", 19);
    sweep(*state, "getxattr", "error=EIO", 17);
}

static int64_t stored_bytes(const char *store) {
    return number_field(cli_json(VARVE("status", store, "--json")), "blob_bytes");
}

static void test_rerun_keeps_what_is_copied_and_follows_what_has_changed(void **state) {
    make_folder();
    assert_true(interrupt("flock", "signal=KILL", 2)); /* Between copying and verifying. */
    assert_true(stored_bytes(STAGED) > 1500000);
    cli_ok(VARVE("mount", STAGED, "mnt"));
    const struct path inode =
        path_format("%s", cli_ok(ARGV("stat", "-c", "%i", "mnt/docs/random"))->out);
    cli_ok(VARVE("unmount", "mnt"));

    shell("cd work; rm -r closed link; mkdir link; echo file >closed; mv fifo renamed;"
          "cp -a hard apart; mv apart hard; ln -f docs/small empty; ln -f docs/small a*;"
          "touch -r setuid stamp; echo PROGRAM >setuid; chmod 6755 setuid; touch -r stamp setuid;"
          "setfattr -x user.text docs; setfacl -k shared; echo plain >shared/new; echo x >new");
    remember_folder();
    cli_ok(VARVE("adopt", "work"));
    assert_string_equal(cli_ok(ARGV("stat", "-c", "%i", "work/docs/random"))->out, inode.text);
    assert_adopted(*state);
}

static void test_rerun_has_only_the_ignore_rules_that_it_is_given(void **state) {
    (void)state;
    require_fuse();
    shell("mkdir -p work/first work/second; touch work/first/f work/second/f");
    struct command_result result = {0};
    command_run(&result,
                ARGV("strace", "-D", "-o", "trace", "-e", "inject=flock:signal=KILL:when=2",
                     varve_command, "adopt", "work", "--ignore", "first"));
    assert_int_equal(result.status, COMMAND_SIGNALLED + SIGKILL);
    command_result_free(&result);
    cli_ok(VARVE("adopt", "work", "--ignore", "second"));
    assert_string_equal(cli_ok(ARGV("find", "work/.snapshots/now/", "-name", "f"))->out,
                        "work/.snapshots/now/first/f\n");
}

static void assert_change_is_refused(struct mount_rig *rig, const char *const argv[],
                                     const char *change) {
    const pid_t child = start_and_stop(argv);
    shell(change);
    assert_int_equal(continue_to_end(child), CLI_FAILED);
    assert_contains(cli_ok(ARGV("cat", "message"))->out, "stop what is changing the folder");
    assert_errno(access(ASIDE, F_OK), ENOENT);
    assert_errno(access(STORE, F_OK), ENOENT);

    remember_folder();
    cli_ok(VARVE("adopt", "work"));
    assert_adopted(rig);
    undo_adoption();
}

static void test_folder_that_changes_meanwhile_stays_in_place(void **state) {
    struct mount_rig *const rig = *state;
    make_folder();
    assert_change_is_refused(rig, ADOPT_UNDER_STRACE("-e", "inject=flock:signal=STOP:when=1"),
                             "echo before the copy >work/docs/new");
    assert_change_is_refused(rig, ADOPT_UNDER_STRACE("-e", "inject=flock:signal=STOP:when=2"),
                             "echo before the verification >>work/docs/new");
    /* At the last moment, and so that only a ctime shows it. */
    const struct path work = path_join(rig->folder.text, "work");
    assert_change_is_refused(
        rig, ADOPT_UNDER_STRACE("-P", work.text, "-e", "inject=/^rename:signal=STOP:when=1"),
        "f=" ASIDE "/docs/small; touch -r $f stamp; echo SMALL >$f; touch -r stamp $f");
    assert_text("work/docs/new", "before the copy\nbefore the verification\n");
    assert_text("work/docs/small", "SMALL\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_rerun_finishes_after_a_kill_at_any_step),
        CLI_TEST(test_rerun_finishes_after_a_failure_at_any_step),
        CLI_TEST(test_rerun_keeps_what_is_copied_and_follows_what_has_changed),
        CLI_TEST(test_rerun_has_only_the_ignore_rules_that_it_is_given),
        CLI_TEST(test_folder_that_changes_meanwhile_stays_in_place),
    };
    return RUN_TESTS(tests);
}
