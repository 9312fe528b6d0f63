/* Who changed what, as log, diff and the end of a run show it. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

/* A script edits a tree between two of its owner's edits. */
static void make_a_run_among_edits(void) {
    shell("cd mnt; mkdir -p src/old; seq 30 >src/f; echo gone >src/gone; echo x >src/old/x");
    mark("BEFORE");
    shell("cd mnt; sed -i s/^1$/one/ src/f; "
          "varve run --name tidy -- bash -c 'sed -i s/^15$/fifteen/ src/f; rm src/gone; "
          "  mv src/old src/new; echo log >build.log; echo t >tmp; rm tmp' 2>../summary; "
          "sed -i s/^30$/thirty/ src/f");
}

static const char run_lines[] = "A\tbuild.log\nM\tsrc/f\nD\tsrc/gone\nR\tsrc/old/\tsrc/new/\n";

static void test_log_names_and_chooses_actors(void **state) {
    cli_mount(*state);
    make_a_run_among_edits();
    assert_string_equal(shell("varve log mnt --deleted --who | cut -f2-4,6-"),
                        "deleted\t5\tsrc/gone\trm\t1 (tidy)\ndeleted\t2\ttmp\trm\t1 (tidy)\n");
    shell("test $(varve log mnt --who | awk -F'\\t' '{print $(NF-2)}' | sort -u) = $(id -un)");
    assert_string_equal(shell("varve log mnt/src/f --run tidy | wc -l"), "1\n");
    assert_string_equal(shell("varve log mnt/src/f --program sed --since $BEFORE | wc -l"), "3\n");
    assert_string_equal(shell("varve log mnt --run last --program mv | cut -f2-"),
                        "renamed\t-\tsrc/old/\tsrc/new/\n");
    assert_string_equal(shell("varve log mnt --by 4321 --since $BEFORE"), "");
    assert_string_equal(shell("varve log mnt --run 1 --exclude src --exclude '*.log' | cut -f2,4"),
                        "created\ttmp\nsaved\ttmp\ndeleted\ttmp\n");
    shell("cmp <(varve log mnt --until $BEFORE; varve log mnt --since $BEFORE) <(varve log mnt)");

    const json_t *const line = cli_json(VARVE("log", "mnt/src/gone", "--run", "1", "--json"));
    assert_string_equal(string_field(line, "event"), "deleted");
    assert_string_equal(string_field(line, "path"), "src/gone");
    assert_string_equal(string_field(line, "program"), "rm");
    assert_int_equal(number_field(line, "size"), 5);
    assert_int_equal(number_field(line, "run"), 1);
}

static void test_summary_has_one_line_for_a_command_and_what_it_starts(void **state) {
    cli_mount(*state);
    shell("mkdir mnt/out; seq 40 | xargs -I{} sh -c 'touch mnt/out/{}'; cp mnt/out/1 mnt/copy; "
          "cd mnt; varve run -- rm -r out");
    assert_string_equal(shell("varve log mnt --summary | cut -f4,6,7"),
                        "out/\tmkdir\t-\nout/\txargs\t-\ncopy\tcp\t-\nout/\trm\t1\n");
    assert_contains(shell("sh -c 'varve log mnt --summary; true'"), "\txargs\t");
    assert_string_equal(shell("varve log mnt --summary --run 1 | cut -f3"), "41 deleted\n");
    const json_t *const burst = cli_json(VARVE("log", "mnt", "--summary", "--deleted", "--json"));
    assert_int_equal(number_field(json_object_get(burst, "events"), "deleted"), 41);
}

static void test_diff_of_a_run_has_nobody_elses_lines_in_any_copy_of_the_store(void **state) {
    cli_mount(*state);
    make_a_run_among_edits();
    shell("varve copy mnt replica; varve log mnt --who >log");
    for (int i = 0; i < 3; i++) {
        if (i == 1) mount_rig_unmount(*state);
        assert_sys(setenv("TOP", (const char *[]){"mnt", "store", "replica"}[i], 1));
        assert_string_equal(shell("varve diff $TOP --run tidy"), run_lines);
        assert_string_equal(shell("varve diff $TOP/src/f --run last -p | grep '^[-+]'"),
                            "--- a/src/f\n+++ b/src/f\n-15\n+fifteen\n");
        shell("varve log $TOP --who | cmp - log");
    }
}

static void test_diff_of_a_run_leaves_out_edits_between_its_saves(void **state) {
    cli_mount(*state);
    shell("mkfifo go done; cd mnt; seq 30 >f; "
          "varve run -- sh -c 'sed -i s/^1$/one/ f; echo >../done; read x <../go; echo 31 >>f' & "
          "read <../done; sed -i s/^15$/mine/ f; echo >../go; wait $!");
    assert_string_equal(shell("varve diff mnt --run 1 -p | grep '^[-+][^-+]'"), "-1\n+one\n+31\n");
    assert_string_equal(shell("varve diff mnt --run 1 --stat | tr -s ' '"),
                        " f | 3 ++-\n 1 file changed, 2 insertions(+), 1 deletion(-)\n");
}

static void test_diff_of_a_run_matches_a_directory_that_was_built_anew(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir out; echo old >out/f; "
          "varve run -- sh -c 'mv out aside; mkdir out; echo new >out/f; rm -r aside'");
    assert_string_equal(shell("varve diff mnt --run 1"), "M\tout/f\n");
}

static void test_run_ends_with_its_net_changes(void **state) {
    const struct mount_rig *const rig = *state;
    cli_mount(*state);
    make_a_run_among_edits();
    assert_text("summary", path_format("varve: run 1: 1 created, 1 changed, 1 renamed, 1 deleted\n"
                                       "  A build.log\n  M src/f\n  D src/gone\n"
                                       "  R src/old/ -> src/new/\n"
                                       "varve: to undo it: varve undo %s --run 1\n",
                                       rig->mount.text)
                               .text);
    assert_contains(shell("cd mnt/src; varve run -- touch ../top $'a\\033b' c d e g h 2>&1"),
                    "7 created, 0 changed, 0 renamed, 0 deleted\n  A a\\x1bb\n  A c\n  A d\n  A e\n"
                    "  A g\n  and 2 more\n");
    assert_contains(shell("cd mnt/src; varve run -- sh -c 'echo >>../top; chmod 600 ../top' 2>&1"),
                    "0 created, 1 changed, 0 renamed, 0 deleted\n  M ../top\nvarve: to undo");
    assert_string_equal(shell("cd mnt; varve run -- sh -c ': >t; rm t' 2>&1"),
                        path_format("varve: run 4 changed nothing in %s\n", rig->mount.text).text);
}

static void test_run_gives_one_line_to_a_whole_directory(void **state) {
    cli_mount(*state);
    assert_contains(shell("cd mnt; varve run -- sh -c 'mkdir .git d; touch .git/x d/x e' 2>&1"),
                    "5 created, 0 changed, 0 renamed, 0 deleted\n"
                    "  A .git/ (1 inside)\n  A d/ (1 inside)\n  A e\nvarve: to undo");
    assert_contains(shell("cd mnt; varve run -- sh -c 'echo >.git/x; : >.git/y; mkdir new; "
                          "mv e new' 2>&1"),
                    "\n  M .git/ (2 inside)\n  A new/\n  R e -> new/e\nvarve: to undo");
    assert_contains(shell("cd mnt; varve run -- sh -c 'rm -r .git d; touch a b c x y' 2>&1"),
                    "\n  D .git/ (2 inside)\n  A a\n  A b\n  A c\n  D d/ (1 inside)\n"
                    "  and 2 more\n");
}

static void test_run_says_that_it_changed_files_without_history(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir cache; setfattr -n user.varve.history -v off cache; "
          "mkdir cache/d cache/e; echo old | tee cache/f cache/g >cache/d/f");
    static const char *const changes[] = {"rm f",
                                          "echo more >>g",
                                          ": >g",
                                          ": >new",
                                          "chmod 600 g",
                                          "mv g h",
                                          "ln h link",
                                          "ln -s h sym",
                                          "rmdir e",
                                          "rm d/f",
                                          "setfattr -n user.k d",
                                          "mkdir d/new",
                                          "fallocate -l 9 h"};
    for (size_t i = 0; i < VV_COUNT(changes); i++) {
        assert_sys(setenv("CHANGE", changes[i], 1));
        assert_string_equal(shell("cd mnt/cache; varve run -- sh -c \"$CHANGE\" 2>&1"),
                            path_format("varve: run %zu changed files in directories without "
                                        "history; those changes are not listed, and cannot be "
                                        "undone\n",
                                        i + 1)
                                .text);
    }
    const char *const both = shell("cd mnt; varve run -- touch kept cache/new 2>&1");
    assert_contains(both, "  A kept\nvarve: run 14 changed files in directories without history");
    assert_contains(both, "cannot be undone\nvarve: to undo it");
    assert_contains(shell("cd mnt; varve run -- cat cache/h 2>&1 >/dev/null"),
                    "changed nothing in");
}

static void test_run_across_mounts_does_not_vouch_for_files_without_history(void **state) {
    init_with_old_mark("cache");
    cli_mount(*state);
    shell("mkfifo go done; : >mnt/cache/f");
    const pid_t run = command_start(
        SCRIPT("env -C mnt varve run -- sh -c 'rm cache/f; cd ..; echo >done; read x <go' 2>said"),
        STDOUT_FILENO, STDERR_FILENO);
    shell("read <done; until varve unmount mnt; do :; done");
    assert_int_equal(mount_rig_wait(*state), 0);
    cli_mount(*state);
    shell("echo >go");
    assert_int_equal(command_wait(run), 0);
    assert_contains(shell("cat said"), "run 1 changed nothing that keeps history in");
}

static void test_changes_after_exit_are_told_apart(void **state) {
    cli_mount(*state);
    const char *const summary =
        shell("mkfifo go done; cd mnt; varve run -- sh -c ': >early; "
              "(read x <../go; : >late; echo >../done) >/dev/null 2>&1 &' 2>&1; "
              "echo >../go; read <../done");
    assert_contains(summary, "  A early\nvarve: some of its processes are still running");
    assert_string_equal(shell("varve log mnt --run 1 --summary | cut -f4,7"),
                        "early\t1\nlate\t1 after exit\n");
    assert_contains(shell("varve log mnt/late --json"), "\"after_exit\":true");
    const struct command_result *const diff = cli_ok(VARVE("diff", "mnt", "--run", "1"));
    assert_string_equal(diff->out, "A\tearly\nA\tlate\n");
    assert_contains(diff->err, "--after-exit");
    assert_string_equal(shell("varve diff mnt --run 1 $(varve diff mnt --run 1 2>&1 >/dev/null | "
                              "grep -o -- '--until .*')"),
                        "A\tearly\n");
}

static void test_thinned_run_does_not_pass_for_one_that_changed_nothing(void **state) {
    cli_mount(*state);
    assert_contains(
        shell("cd mnt; varve snapshot create . before; mkfifo ../go ../done; "
              "varve run -- sh -c ': >f; echo >../done; read x <../go' 2>&1 & "
              "read <../done; varve retain . all:0 --yes; varve gc .; echo >../go; wait $!"),
        "cannot summarize run 1: retention has already thinned");
    assert_contains(shell("! varve diff mnt --run 1 2>&1"), "retention has thinned");
    assert_contains(cli_ok(VARVE("log", "mnt", "--run", "1"))->err, "retention has thinned");
    assert_string_equal(cli_ok(VARVE("log", "mnt", "--who"))->err, "");
}

static void test_other_user_learns_no_names_from_the_past(void **state) {
    require_root();
    let_nobody_in();
    cli_ok(VARVE("mount", "store", "mnt", "-o", "allow_other"));
    cli_adopt_daemon(*state, "mnt");
    shell("mkdir -m 777 mnt/shared; echo secret >mnt/private; rm mnt/private");
    const char *const summary =
        cli_ok(AS_NOBODY("env", "-C", "mnt/shared", "../../varve", "run", "--", "touch", "theirs"))
            ->err;
    assert_contains(summary, "1 created, 0 changed, 0 renamed, 0 deleted\n"
                             "varve: the mount's owner or root can undo it: varve undo");
    assert_string_equal(shell("varve diff mnt --by " NOBODY " --since 1h-ago"),
                        "A\tshared/theirs\n");
    assert_one_line(CLI_FAILED, "", VARVE_AS_NOBODY("log", "mnt", "--who"));
    assert_one_line(CLI_FAILED, "", VARVE_AS_NOBODY("diff", "mnt", "--run", "1", "-p"));
}

static void test_relative_paths_can_be_pasted(void **state) {
    cli_mount(*state);
    const struct path empty = mark("EMPTY");
    shell("cd mnt; mkdir a b; touch a/-n b/x \"it's here\"");
    assert_string_equal(shell("cd mnt/a; varve diff .. $EMPTY --relative"),
                        "A\t./\nA\t./-n\nA\t../b/\nA\t../b/x\nA\t../it's here\n");
    assert_string_equal(shell("varve log mnt/b/x -r | cut -f4 | uniq"), "mnt/b/x\n");
    const struct terminal terminal = terminal_open();
    const pid_t command =
        command_start(VARVE("diff", "mnt", empty.text, "-r"), terminal.screen, terminal.screen);
    assert_int_equal(command_wait(command), 0);
    assert_contains(terminal_close(terminal), "A\t'mnt/it'\\''s here'");
}

static void test_flags_that_do_not_go_together_are_refused(void **state) {
    cli_mount(*state);
    assert_one_line(CLI_BAD_USAGE, "'FROM' or '--run'", VARVE("diff", "mnt"));
    assert_one_line(CLI_BAD_USAGE, "either FROM", VARVE("diff", "mnt", "now", "--run", "1"));
    assert_one_line(CLI_BAD_USAGE, "-p or --stat", VARVE("diff", "mnt", "now", "-p", "--stat"));
    assert_one_line(CLI_FAILED, "no run 7", VARVE("diff", "mnt", "--run", "7"));
    assert_one_line(CLI_FAILED, "'typo'", VARVE("log", "mnt", "--run", "typo"));
    assert_one_line(CLI_BAD_USAGE, "needs --since", VARVE("log", "mnt", "--program", "make"));
    assert_one_line(CLI_BAD_USAGE, "needs --since", VARVE("diff", "mnt", "--by", "root"));
}

static void test_other_listings_print_json_lines(void **state) {
    cli_mount(*state);
    shell("varve snapshot create mnt s; echo text >mnt/f; varve table create mnt t c --split m");
    assert_string_equal(string_field(cli_json(VARVE("snapshot", "list", "mnt", "--json")), "name"),
                        "s");
    /* Its size on disk goes by how well the store's other cells happen to compress. */
    assert_string_equal(
        shell("varve du mnt/f --json | sed -E 's/(live_disk_bytes\":)[1-5],/\\1N,/'"),
        "{\"path\":\"f\",\"live_bytes\":5,\"history_bytes\":0,\"live_disk_bytes\":N,"
        "\"history_disk_bytes\":0,\"keeps_history\":true}\n");
    assert_contains(shell("varve purge mnt/f --dry-run --json"),
                    "{\"change\":\"D\",\"path\":\"f\"");
    assert_one_line(CLI_BAD_USAGE, "--dry-run", VARVE("purge", "mnt/f", "--yes", "--json"));
    assert_string_equal(shell("varve table list mnt --json"),
                        "{\"name\":\"t\",\"parent\":null,\"forked\":null}\n");
    assert_string_equal(
        shell("varve table splits mnt t --json"),
        "{\"from_row\":\"\",\"to_row\":\"6d\"}\n{\"from_row\":\"6d\",\"to_row\":\"\"}\n");
    assert_string_equal(shell("varve diff mnt s --json"),
                        "{\"change\":\"A\",\"path\":\"f\",\"old_path\":null}\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_log_names_and_chooses_actors),
        CLI_TEST(test_summary_has_one_line_for_a_command_and_what_it_starts),
        CLI_TEST(test_diff_of_a_run_has_nobody_elses_lines_in_any_copy_of_the_store),
        CLI_TEST(test_diff_of_a_run_leaves_out_edits_between_its_saves),
        CLI_TEST(test_diff_of_a_run_matches_a_directory_that_was_built_anew),
        CLI_TEST(test_run_ends_with_its_net_changes),
        CLI_TEST(test_run_gives_one_line_to_a_whole_directory),
        CLI_TEST(test_run_says_that_it_changed_files_without_history),
        CLI_TEST(test_run_across_mounts_does_not_vouch_for_files_without_history),
        CLI_TEST(test_changes_after_exit_are_told_apart),
        CLI_TEST(test_thinned_run_does_not_pass_for_one_that_changed_nothing),
        CLI_TEST(test_other_user_learns_no_names_from_the_past),
        CLI_TEST(test_relative_paths_can_be_pasted),
        CLI_TEST(test_flags_that_do_not_go_together_are_refused),
        CLI_TEST(test_other_listings_print_json_lines),
    };
    return RUN_TESTS(tests);
}
