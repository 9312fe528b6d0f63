/* varve run and varve runs. The scripts wait for each other at the pipes `go` and `done`. */
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <unistd.h>

#include "tests/fs/views/shim.h"
#include "tests/support/small_disk.h"
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

enum {
    NOT_STARTED = 125,
    PATIENCE_MS = 30000,
    HOUR_S = 3600,
};

#define IN_MOUNT(...) ARGV("env", "-C", "mnt", varve_command, __VA_ARGS__)

static void start(void **state) {
    cli_mount(*state);
    shell("mkfifo go done");
}

static int status_of(const char *const argv[]) {
    struct command_result result = {0};
    const int status = command_run(&result, argv);
    command_result_free(&result);
    return status;
}

/* Number, outcome, program, and the rest but for the start and the user. */
static const char *runs(void) {
    return shell("varve runs mnt | cut -f1,3,5- | tr '\\t' ,");
}

/* Each directory that was made, with its run. */
static const char *directories(void) {
    return shell("paste -d ' ' <(varve log mnt --who | cut -f4,7 | cut -d ' ' -f1 | tr '\\t' ' ') "
                 "<(varve log mnt --json | sed 's/.*\"after_exit\":true.*/late/; t; s/.*//') | "
                 "sed 's/ $//'");
}

/* ---- Passing things on ---- */

static void test_streams_and_status_are_the_commands(void **state) {
    start(state);
    assert_string_equal(shell("cd mnt; echo in | varve run sh -c 'cat; echo err >&2; echo 7 >&7' "
                              "7>&1 2>../err; head -n 1 ../err"),
                        "in\n7\nerr\n");
    assert_int_equal(status_of(IN_MOUNT("run", "--", "sh", "-c", "exit 42")), 42);
    assert_int_equal(status_of(IN_MOUNT("run", "--", "sh", "-c", "kill $$")),
                     COMMAND_SIGNALLED + SIGTERM);
    assert_int_equal(status_of(IN_MOUNT("run", "--", "no-such-program")), 127);
    assert_int_equal(status_of(IN_MOUNT("run", "--", "/etc/passwd")), 126);
    assert_string_equal(runs(), "1,exited 0,sh,-\n2,exited 42,sh,-\n3,killed 15,sh,-\n"
                                "4,exited 127,no-such-program,-\n5,exited 126,passwd,-\n");
    assert_string_equal(shell("cd mnt; varve run echo --name -- --help"), "--name -- --help\n");
}

static void test_command_inherits_what_it_would_have_anyway(void **state) {
    start(state);
    shell("cd mnt; trap '' USR1 CHLD; umask 027; "
          "show() { \"$@\" grep -E '^(Sig(Blk|Ign)|Umask|NSpgid|NSsid)' /proc/self/status; "
          "  \"$@\" ls /proc/self/fd; \"$@\" env -u _; \"$@\" pwd; }; "
          "show >../plain; show varve run -- >../in-run; diff ../plain ../in-run");
}

static void test_signals_reach_the_command(void **state) {
    start(state);
    assert_string_equal(
        shell(
            "exec 3<>go 4<>done; cd mnt; varve run -- bash -c 'trap \"echo usr1; echo >&4\" USR1; "
            "  trap \"echo term; exit 9\" TERM; echo >&4; while :; do read -t 0.05 <&3; done' & "
            "read <&4; kill -USR1 $!; read <&4; kill $!; wait $! || echo $?"),
        "usr1\nterm\n9\n");
}

static void test_late_sigcont_does_not_hold_up_the_exit(void **state) {
    start(state);
    shell("cd mnt; for _ in {1..20}; do varve run true & "
          "while kill -CONT $! 2>/dev/null; do :; done; wait $!; done");
}

/* Reads from the terminal up to and including the words. */
static void await(int terminal, const char *words) {
    char shown[4 * PATH_MAX] = "";
    for (size_t len = 0; !strstr(shown, words); len++) {
        struct pollfd ready = {.fd = terminal, .events = POLLIN};
        if (len + 1 == sizeof shown || poll(&ready, 1, PATIENCE_MS) != 1 ||
            read(terminal, shown + len, 1) != 1)
            test_fail("no '%s' in: %s", words, shown);
    }
}

static void type(int terminal, const char *keys, const char *answer) {
    assert_int_equal(write(terminal, keys, strlen(keys)), strlen(keys));
    await(terminal, answer);
}

static void test_interactive_program_has_the_terminal_and_job_control(void **state) {
    start(state);
    assert_sys(setenv("VARVE", varve_command, 1));
    int terminal;
    const pid_t session = assert_sys(forkpty(&terminal, NULL, NULL, NULL));
    if (session == 0)
        _exit(execlp("env", "env", "-C", "mnt", "PS1=outer> ", "HISTFILE=", "bash", "--norc",
                     "--noediting", "-i", NULL));
    await(terminal, "outer> ");
    type(terminal, "$VARVE run -- sed s/ping/pong/\nping 1\n", "pong 1");
    type(terminal, "\x1a", "Stopped");
    type(terminal, "set -b; bg\n", "Stopped"); /* Again, since it reads from the terminal. */
    type(terminal, "fg\nping 2\n", "pong 2");
    type(terminal, "\x03", "outer> ");
    type(terminal, "echo status $?\n", "status 130");

    type(terminal, "PS1=inner\\>\\  $VARVE run -- bash --norc --noediting\n", "inner> ");
    type(terminal, "sed s/ping/pong/\nping 3\n", "pong 3");
    type(terminal, "\x1a", "inner> ");
    type(terminal, "fg\nping 4\n", "pong 4");
    type(terminal, "\x03", "inner> ");
    type(terminal, "mkdir made; exit 3\n", "A made/");
    type(terminal, "echo status $?; exit 0\n", "status 3");
    assert_int_equal(command_wait(session), 0);
    assert_sys(close(terminal));
    assert_string_equal(runs(), "1,killed 2,sed,-\n2,exited 3,bash,-\n");
}

/* ---- Who is in a run ---- */

static void test_daemon_stays_in_its_run_and_holds_nothing_of_the_callers(void **state) {
    start(state);
    /* The first has lost its parent, session, environment and tag. */
    shell("cd mnt; varve run -- bash -ec '(ulimit -x 100; env -i setsid -f sh -c \""
          "  cd /; mkdir $PWD/early; echo >$PWD/../done; read x <$PWD/../go; mkdir $PWD/late; "
          "  echo >$PWD/../done\" &>/dev/null); read <../done' 2>&1 | cat");
    mount_rig_unmount(*state);
    cli_mount(*state);
    shell("mkdir mnt/other; echo >go; read <done");
    assert_string_equal(directories(), "early/ 1\nother/ -\nlate/ 1 late\n");
}

static void test_runs_nest(void **state) {
    start(state);
    shell("cd mnt; varve run --name outer -- sh -ec 'mkdir a; varve run --name inner -- sh -c \""
          "  mkdir b; (read x <../go; mkdir c; echo >../done) &\"; echo >../go; read x <../done'");
    assert_string_equal(runs(), "1,exited 0,sh,outer\n2,exited 0,sh,inner,in 1\n");
    assert_string_equal(directories(), "a/ 1\nb/ 2\nc/ 2 late\n");
    assert_contains(cli_ok(VARVE("diff", "mnt", "--run", "last"))->err, "last run is 1 (outer)");
    const struct command_result *const outer = cli_ok(VARVE("diff", "mnt", "--run", "outer"));
    assert_string_equal(outer->out, "A\ta/\nA\tb/\nA\tc/\n");
    assert_string_equal(outer->err, "");
    shell("cd mnt; $(printf 'varve run %.0s' {1..33}) true 2>../said || true; grep -q '32 deep' "
          "../said");
}

static void test_run_in_another_mount_leaves_the_outer_run_whole(void **state) {
    start(state);
    shell("mkdir other; varve mount other.varve other; cd mnt; "
          "varve run -- env -C ../other varve run -- mkdir here ../mnt/there; cd ..; "
          "varve diff other --run 1 >seen; varve unmount other");
    assert_text("seen", "A\there/\n");
    assert_string_equal(directories(), "there/ 1\n");
}

static void test_ordinary_user_needs_no_root(void **state) {
    (void)state;
    enter_own_machine();
    const char *const script =
        "mkdir own; varve mount own.varve own; cd own; varve run -- mkdir d; cd ..; "
        "varve runs own | cut -f4,5; varve diff own --run last; varve unmount own";
    assert_string_equal(cli_ok(AS_NOBODY("sh", "-ec", script))->out, "nobody\tmkdir\nA\td/\n");
}

static void test_last_and_names_mean_the_callers_own_runs(void **state) {
    let_nobody_in();
    mount_rig_mount(*state, "allow_other");
    shell("mkfifo go done; chmod 777 mnt");
    assert_one_line(CLI_FAILED, "no finished run", VARVE("diff", "mnt", "--run", "last"));
    shell("cd mnt; varve run --name job -- mkdir old; varve run --name job -- mkdir mine");
    cli_ok(AS_NOBODY("env", "-C", "mnt", "../varve", "run", "--name", "job", "mkdir", "theirs"));
    cli_ok(AS_NOBODY("env", "-C", "mnt", "../varve", "run", "--name", "only", "mkdir", "only"));
    assert_string_equal(shell("cd mnt; varve run -- sh -c 'mkdir slow; echo >../done; read x "
                              "<../go' & read <../done; "
                              "for run in last job only; do varve diff . --run $run; done; "
                              "varve runs | tail -n 1 | cut -f3; varve run -- mkdir quick; "
                              "echo >../go; wait $!; varve diff . --run last"),
                        "A\tmine/\nA\tmine/\nA\tonly/\nrunning\nA\tslow/\n");
}

/* ---- Mishaps ---- */

/* Starts a run whose command makes a directory, waits, and makes another. */
#define WAITING_RUN                                                                                \
    "env -C mnt varve run -- sh -c 'mkdir a; top=$PWD; cd ..; echo $PPID >done; read x <go; "      \
    "  mkdir $top/b; echo >done; exit 5' & read supervisor <done; "

static void test_killed_supervisor_loses_neither_changes_nor_status(void **state) {
    start(state);
    assert_string_equal(
        shell(WAITING_RUN "kill -9 $supervisor; echo >go; read <done; wait $! || echo $?"), "5\n");
    assert_string_equal(directories(), "a/ 1\nb/ 1\n");
    assert_string_equal(runs(), "1,exited 5,sh,-\n");
}

static void test_killing_varve_run_kills_the_command(void **state) {
    start(state);
    shell(WAITING_RUN "kill -9 $!; until varve runs mnt | grep -q killed; do sleep 0.02; done");
    assert_string_equal(runs(), "1,killed 9,sh,-\n");
}

static void test_run_that_nobody_ended_is_lost_but_whole(void **state) {
    start(state);
    shell(WAITING_RUN "kill -STOP $! $supervisor; kill -9 $supervisor $!; wait $! || true; "
                      "echo >go; read <done; "
                      "until varve runs mnt | grep -q lost; do sleep 0.02; done");
    assert_string_equal(shell("varve diff mnt --run last"), "A\ta/\nA\tb/\n");
}

static void test_run_goes_on_after_its_daemon_is_killed(void **state) {
    start(state);
    const char *const script = WAITING_RUN "echo >ready; wait $!";
    const pid_t run = command_start(SCRIPT(script), STDOUT_FILENO, STDERR_FILENO);
    shell("until test -e ready; do sleep 0.02; done");
    mount_rig_kill(*state);
    cli_mount(*state);
    shell("echo >go; read <done");
    assert_int_equal(command_wait(run), 5);
    assert_string_equal(directories(), "a/ 1\nb/ 1\n");
    assert_string_equal(runs(), "1,exited 5,sh,-\n");
}

static void test_end_is_recorded_once_the_mount_is_back(void **state) {
    start(state);
    assert_contains(
        shell("env -C mnt varve run -- sh -ec 'cd ..; until varve unmount mnt; do :; done; "
              "  (read x <go; mkdir mnt/late; echo >done) >/dev/null 2>&1 &' 2>&1"),
        "cannot record the end of run 1");
    assert_int_equal(mount_rig_wait(*state), 0);
    cli_mount(*state);
    shell("until varve runs mnt | grep -q exited; do sleep 0.02; done; echo >go; read <done");
    assert_string_equal(directories(), "late/ 1 late\n");
}

static void test_run_can_free_a_full_disk(void **state) {
    struct mount_rig *const rig = *state;
    const struct path disk = small_disk_mount(rig, DISK_TMPFS, 64);
    mount_rig_mount(rig, NULL);
    assert_sys(setenv("DISK", disk.text, 1));
    shell("seq 1000 >mnt/f; ! cat /dev/zero >$DISK/filler; "
          "while mkdir mnt/probe; do rmdir mnt/probe; done; "
          "cd mnt; varve run -- rm f; rm $DISK/filler");
    assert_string_equal(shell("varve diff mnt --run 1; varve fsck mnt >&2"), "D\tf\n");
    assert_string_equal(runs(), "1,exited 0,rm,-\n");
}

static void test_first_run_of_a_store_can_free_a_full_disk(void **state) {
    struct mount_rig *const rig = *state;
    const struct path disk = small_disk_mount(rig, DISK_TMPFS, 64);
    assert_sys(setenv("DISK", disk.text, 1));
    shell("tar xzf " VARVE_SOURCE_DIR "/tests/fixtures/format-1.tar.gz -C $DISK --no-same-owner");
    mount_rig_mount(rig, NULL);
    shell("! cat /dev/zero >$DISK/filler; cd mnt; varve run -- rm long; rm $DISK/filler");
    assert_string_equal(shell("varve diff mnt --run 1"), "D\tlong\n");
}

/* ---- Refusals and listings ---- */

static void assert_not_started(const char *words, const char *const argv[]) {
    assert_one_line((enum cli_status)NOT_STARTED, words, argv);
    assert_errno(access("ran", F_OK), ENOENT);
}

static void test_command_is_not_started_where_nothing_can_be_recorded(void **state) {
    start(state);
    const struct path ran = path_join(((struct mount_rig *)*state)->folder.text, "ran");
    assert_not_started("not in a varve mount", VARVE("run", "touch", ran.text));
    assert_not_started("number or 'last'", IN_MOUNT("run", "--name", "12", "touch", ran.text));
    assert_not_started("number or 'last'", IN_MOUNT("run", "--name", "last", "touch", ran.text));
    assert_not_started("1 to 255", IN_MOUNT("run", "--name", "", "touch", ran.text));
    assert_not_started("ulimit -Hx", SCRIPT("ulimit -x 5; cd mnt; varve run touch ../ran"));
    assert_one_line(CLI_BAD_USAGE, "COMMAND", IN_MOUNT("run", "--"));
    assert_string_equal(runs(), "");
    mount_rig_unmount(*state);
    mount_rig_mount(*state, "ro");
    assert_not_started("read-only", IN_MOUNT("run", "touch", ran.text));
}

static void test_runs_shows_any_name_as_text(void **state) {
    start(state);
    cli_ok(IN_MOUNT("run", "--name", "a\tb\033[2J\xff", "true"));
    assert_string_equal(runs(), "1,exited 0,true,a\\x09b\\x1b[2J\\xff\n");
    mount_rig_unmount(*state);
    const json_t *const run = cli_json(VARVE("runs", "store", "--json"));
    assert_int_equal(number_field(run, "run"), 1);
    assert_int_equal(number_field(run, "uid"), getuid());
    assert_int_equal(number_field(run, "status"), 0);
    assert_string_equal(string_field(run, "state"), "exited");
    assert_string_equal(string_field(run, "program"), "true");
    assert_true(strcmp(string_field(run, "start"), string_field(run, "end")) < 0);
    assert_true(json_is_null(json_object_get(run, "parent")));
}

static void test_undo_goes_by_one_name_everywhere(void **state) {
    start(state);
    shell("cd mnt; varve run -- mkdir d; varve undo");
    assert_string_equal(runs(), "1,exited 0,mkdir,-\n2,exited 0,undo,-\n");
    assert_string_equal(shell("varve log mnt --run 2 --who | cut -f6"), "undo\n");
    assert_string_equal(shell("varve log mnt --run 2 --summary | cut -f6"), "undo\n");
}

/* ---- Time ---- */

static void test_runs_and_actors_last_as_long_as_their_changes(void **state) {
    struct shim *const shim = shim_start(*state);
    cli_ok(VARVE("init", "store", "--retain", "all:10h"));
    start(state);
    shell("cd mnt; varve run -- mkdir old; mkdir same-actor");
    shim_pass_time(shim, INT64_C(9) * HOUR_S);
    shell("cd mnt; mkdir same-actor-later; varve run -- mkdir new; varve gc .");
    assert_string_equal(runs(), "1,exited 0,mkdir,-\n2,exited 0,mkdir,-\n");
    shim_pass_time(shim, INT64_C(3) * HOUR_S);
    shell("varve gc mnt; varve fsck mnt");
    assert_string_equal(runs(), "2,exited 0,mkdir,-\n");
    assert_string_equal(shell("varve log mnt --who | grep created | cut -f4,6,7"),
                        "same-actor-later/\tmkdir\t-\nnew/\tmkdir\t2\n");
    assert_one_line(CLI_FAILED, "no run 1", VARVE("diff", "mnt", "--run", "1"));
    assert_contains(cli_ok(IN_MOUNT("run", "true"))->err, "run 3 ");
    shim_stop(shim);
}

static void test_undo_can_be_undone_for_a_day_under_any_policy(void **state) {
    struct shim *const shim = shim_start(*state);
    start(state);
    shell("cd mnt; echo old >f; varve run -- sh -c 'echo new >f'; varve undo >../redo;"
          "varve retain . all:0 --yes");
    shim_pass_time(shim, INT64_C(23) * HOUR_S);
    assert_string_equal(shell("varve gc mnt >/dev/null; bash redo >/dev/null; cat mnt/f"), "new\n");
    shim_pass_time(shim, INT64_C(26) * HOUR_S);
    shell("varve gc mnt; varve gc mnt");
    assert_one_line(CLI_FAILED, "no run 2", VARVE("diff", "mnt", "--run", "2"));
    shim_stop(shim);
}

static void test_rewind_of_the_clock_moves_runs_with_their_changes(void **state) {
    struct shim *const shim = shim_start(*state);
    start(state);
    shell("cd mnt; varve run -- mkdir before");
    shim->clock_offset_s = shim->asleep_s = INT64_C(1000) * HOUR_S;
    shell("cd mnt; mkdir other; varve run -- mkdir ahead");
    shim->clock_offset_s = 0;
    mount_rig_unmount(*state);
    shim_stop(shim);
    shell("varve clock rewind store --yes; varve fsck store");
    cli_mount(*state);
    shell("cd mnt; varve run -- mkdir after; varve gc .");
    assert_string_equal(shell("for run in 1 2 last; do varve diff mnt --run $run; done"),
                        "A\tbefore/\nA\tahead/\nA\tafter/\n");
    shell("varve runs mnt | cut -f2 | sort --check");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_streams_and_status_are_the_commands),
        CLI_TEST(test_command_inherits_what_it_would_have_anyway),
        CLI_TEST(test_signals_reach_the_command),
        CLI_TEST(test_late_sigcont_does_not_hold_up_the_exit),
        CLI_TEST(test_interactive_program_has_the_terminal_and_job_control),
        CLI_TEST(test_daemon_stays_in_its_run_and_holds_nothing_of_the_callers),
        CLI_TEST(test_runs_nest),
        CLI_TEST(test_run_in_another_mount_leaves_the_outer_run_whole),
        CLI_TEST(test_last_and_names_mean_the_callers_own_runs),
        CLI_TEST(test_killed_supervisor_loses_neither_changes_nor_status),
        CLI_TEST(test_killing_varve_run_kills_the_command),
        CLI_TEST(test_run_that_nobody_ended_is_lost_but_whole),
        CLI_TEST(test_run_goes_on_after_its_daemon_is_killed),
        CLI_TEST(test_end_is_recorded_once_the_mount_is_back),
        CLI_TEST(test_run_can_free_a_full_disk),
        CLI_TEST(test_first_run_of_a_store_can_free_a_full_disk),
        CLI_TEST(test_command_is_not_started_where_nothing_can_be_recorded),
        CLI_TEST(test_runs_shows_any_name_as_text),
        CLI_TEST(test_undo_goes_by_one_name_everywhere),
        CLI_TEST(test_runs_and_actors_last_as_long_as_their_changes),
        CLI_TEST(test_undo_can_be_undone_for_a_day_under_any_policy),
        CLI_TEST(test_rewind_of_the_clock_moves_runs_with_their_changes),
        CLI_TEST(test_ordinary_user_needs_no_root),
    };
    return RUN_TESTS(tests);
}
