/* log, diff and runs by other users of a shared mount. Whatever ann must not learn has "secret" in
 * it. Root makes the history, with a time in $T before the changes that matter. */
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

#define ANN "60001" /* Who is also in TEAM. */
#define BOB "60002"
#define TEAM "60100"

#define AS(uid, groups, script)                                                                    \
    AS_USER(uid, groups, "bash", "-euo", "pipefail", "-c", "PATH=$PWD:$PATH; eval \"$0\"", script)

#define EVENTS " | cut -f2-"

static const char *ann(const char *script) {
    return cli_ok(AS(ANN, TEAM, script))->out;
}

static const char *bob(const char *script) {
    return cli_ok(AS(BOB, BOB, script))->out;
}

static void start(void **state, const char *before) {
    let_nobody_in();
    umask(022);
    cli_ok(VARVE("init", "store"));
    cli_ok(VARVE("mount", "store", "mnt", "-o", "allow_other,history_access=all"));
    cli_adopt_daemon(*state, "mnt");
    shell("chmod 755 mnt; cd mnt; mkdir open; mkdir -m 700 closed");
    shell(before);
    mark("T");
}

/* Asks in each way that takes its own route through the daemon. Run 1 must exist. */
static void assert_no_secrets(const char *path) {
    assert_sys(setenv("P", path, 1));
    const char *const output =
        ann("exec 2>&1; varve log $P --json; varve log $P --summary --run 1; "
            "for what in $T '--run 1'; do varve diff $P $what; varve diff $P $what -p; done");
    if (strstr(output, "secret")) test_fail("%s", output);
}

static void test_a_closed_directory_shows_only_itself(void **state) {
    start(state, "cd mnt; echo 1 > open/a; echo 1 > closed/secret; echo 1 > closed/secret-gone");
    shell("cd mnt; varve run -- sh -c 'echo 2 >> open/a; echo 2 >> closed/secret; "
          "rm closed/secret-gone; mkdir closed/secret-dir; ln open/a closed/secret-link'");
    assert_string_equal(ann("varve log mnt --since $T" EVENTS), "saved\t4\topen/a\n");
    assert_string_equal(ann("varve log mnt --since $T --summary | cut -f3,4"), "1 saved\topen/a\n");
    assert_string_equal(ann("varve diff mnt $T; varve diff mnt --run 1"), "M\topen/a\nM\topen/a\n");
    assert_contains(ann("varve diff mnt $T -p"), " 1\n+2\n");
    assert_string_equal(ann("varve log mnt --deleted; varve diff mnt --by root --since $T"),
                        "M\topen/a\n");
    assert_contains(ann("varve diff mnt --program sh --since $T --stat"), " 1 file changed");
    assert_contains(ann("varve log mnt/closed 2>&1"), "/mnt/closed, so what it holds is left out");
    assert_no_secrets("mnt");
    assert_no_secrets("mnt/closed");
}

static void test_a_rename_whose_other_end_is_hidden_is_an_addition_or_a_deletion(void **state) {
    start(state, "cd mnt; mkdir open/out closed/secret-dir; "
                 "touch open/leaves open/out/f closed/secret closed/secret-dir/g");
    shell(
        "cd mnt; varve run -- sh -c 'mv open/leaves closed/secret-2; mv open/out closed/secret-3; "
        "mv closed/secret open/comes; mv closed/secret-dir open/in'");
    assert_string_equal(ann("varve log mnt --since $T" EVENTS),
                        "deleted\t-\topen/leaves\ndeleted\t-\topen/out/\n"
                        "created\t0\topen/comes\ncreated\t-\topen/in/\n");
    assert_string_equal(ann("varve diff mnt $T"), "A\topen/comes\nA\topen/in/\nA\topen/in/g\n"
                                                  "D\topen/leaves\nD\topen/out/\n");
    assert_string_equal(ann("varve diff mnt --run 1"),
                        "A\topen/comes\nA\topen/in/\nD\topen/leaves\nD\topen/out/\n");
    assert_contains(ann("varve diff mnt $T -p"), "a/open/leaves and /dev/null differ: ? -> 0");
    assert_no_secrets("mnt");
}

static void test_a_runs_changes_stay_where_their_directory_was_last_seen(void **state) {
    start(state, "mkdir -m 711 mnt/blind; mkdir mnt/open/d");
    shell("cd mnt; varve run -- touch open/d/f; mv open/d blind/secret");
    assert_string_equal(ann("varve diff mnt --run 1"), "A\topen/d/f\n");
    assert_no_secrets("mnt");
}

static void test_trees_that_a_restore_builds_or_removes_out_of_sight_are_shown(void **state) {
    start(state,
          "cd mnt/open; mkdir -p d/e; mkdir -m 700 d/closed; echo 1 | tee d/e/f d/closed/secret");
    shell("cd mnt/open; rm -r d; mkdir -p new/e; echo 2 > new/e/g; "
          "varve run -- varve restore . --at $T");
    assert_string_equal(ann("varve diff mnt --run 1"),
                        "A\topen/d/\nA\topen/d/closed/\nA\topen/d/e/\nA\topen/d/e/f\n"
                        "D\topen/new/\nD\topen/new/e/\nD\topen/new/e/g\n");
    assert_string_equal(ann("varve diff mnt --run 1 -p | grep '^[-+][12]'"), "+1\n-2\n");
    assert_no_secrets("mnt");
}

static void test_names_need_the_right_to_list_and_attributes_that_to_search(void **state) {
    start(state, "cd mnt; mkdir -m 711 blind; mkdir -m 744 listed; mkdir blind/secret blind/known");
    shell("cd mnt; varve run -- sh -c 'echo 1 > blind/secret/f; echo 1 > blind/known/f; "
          "echo 1 > listed/f; ln -s secret listed/link'");
    assert_string_equal(ann("varve log mnt --since $T" EVENTS),
                        "created\t-\tlisted/f\ncreated\t-\tlisted/link\n");
    assert_string_equal(ann("varve diff mnt/blind/known $T"), "A\tblind/known/f\n");
    assert_contains(ann("varve log mnt/blind/known/f" EVENTS), "saved\t2\tblind/known/f\n");
    assert_no_secrets("mnt");
}

static void test_content_needs_the_right_to_read_then_and_now(void **state) {
    start(state, "cd mnt/open; for f in was is team acl; do echo secret > $f; done; ln -s 1 link; "
                 "echo 1 | tee team > acl; chmod 600 was acl; chgrp " TEAM " team; chmod 640 team; "
                 "setfacl -m u:" ANN ":r acl");
    shell("cd mnt/open; varve run -- sh -c 'echo 2 | tee -a is team acl > was; ln -sf 2 link'; "
          "chmod 644 was; chmod 600 is");
    const char *const script =
        "varve diff mnt $T --stat --json | grep -o 'open/[a-z]*\\|unreadable'"
        " | xargs";
    assert_string_equal(ann(script),
                        "open/acl open/is unreadable open/link open/team open/was unreadable\n");
    assert_string_equal(bob(script), "open/acl unreadable open/is unreadable open/link "
                                     "open/team unreadable open/was unreadable\n");
    assert_no_secrets("mnt");
}

static void test_a_guess_at_hidden_content_cannot_be_tested(void **state) {
    start(state, "cd mnt/open; chmod 777 .; echo 1234 | tee right > wrong; chmod 600 right wrong");
    assert_string_equal(ann("cd mnt/open; umask 77; rm -f right wrong; echo 1234 > right; "
                            "echo 4321 > wrong; varve diff . $T"),
                        "M\topen/right\nm\topen/right\nM\topen/wrong\nm\topen/wrong\n");
}

static void test_what_was_closed_at_one_time_was_not_there(void **state) {
    start(state, "cd mnt/closed; mkdir d; touch d/stays secret");
    shell("cd mnt; varve run -- sh -c 'rm closed/secret; chmod 755 closed'");
    assert_string_equal(ann("varve diff mnt $T"), "m\tclosed/\nA\tclosed/d/\nA\tclosed/d/stays\n");
    assert_no_secrets("mnt");
}

static void test_a_hidden_path_fails_like_one_that_never_was(void **state) {
    start(state, "cd mnt; touch closed/x; mkdir -m 700 late; touch late/x; rm late/x; "
                 "chmod 755 late; varve run -- true");
    const char *const both =
        "try() { for args in log \"diff $T\" 'diff --run 1'; do set -- $1 $args; "
        "varve $2 $1 ${@:3} 2>&1 || echo $?; done; }; "
        "for d in closed late; do "
        "[[ $(try mnt/$d/x) == $(try mnt/$d/y | sed 's|/y|/x|') ]]; done; "
        "try mnt/late/x";
    assert_contains(ann(both), "/mnt/late/x'; check the path\n1");
}

static void test_notices_name_no_hidden_directory(void **state) {
    start(state,
          "cd mnt; mkdir closed/secret closed/secret-build open/cache; "
          "for d in closed/secret open/cache; do varve retain . all:1h --path $d --yes; done; "
          "setfattr -n user.varve.history -v off closed/secret-build");
    shell("cd mnt; varve run -- touch closed/secret-build/f");
    assert_contains(shell("varve log mnt 2>&1"), "/closed/secret keeps");
    assert_contains(ann("varve log mnt 2>&1"), "/open/cache keeps");
    assert_string_equal(ann("varve diff mnt --run 1 2>&1"), "");
    assert_no_secrets("mnt");
}

static void test_others_runs_are_known_only_by_their_visible_changes(void **state) {
    start(state, "install -d -o " ANN " mnt/ann");
    shell(
        "cd mnt; varve run --name secret -- touch closed/f; varve run --name tidy -- touch ann/f");
    ann("cd mnt/ann; varve run --name mine -- touch g");
    assert_string_equal(
        ann("varve runs mnt --json | grep -o '\"name\": *\"[a-z]*' | grep -o '[a-z]*$'"), "mine\n");
    assert_contains(ann("varve log mnt --run tidy --who"), "ann/f\troot\ttouch\t2 (tidy)\n");
    ann("try() { varve log mnt --run $1 2>&1 | sed s/$1// || echo $?; }; "
        "[[ $(try secret) == $(try never) && $(try never) == *'is named'* ]]");
    ann("try() { varve undo mnt/$1 --run 1 2>&1 | sed s/$1//g || echo $?; }; "
        "[[ $(try secret) == $(try never) ]]");
    assert_no_secrets("mnt");
}

static void test_hidden_runs_do_not_take_the_name_of_a_visible_one(void **state) {
    start(state, "install -d -m 700 -o " BOB " mnt/bob");
    shell("cd mnt; varve run --name tidy -- touch open/f; varve run --name tidy -- touch closed/f");
    bob("cd mnt/bob; varve run --name tidy -- touch f");
    assert_string_equal(ann("varve diff mnt --run tidy"), "A\topen/f\n");
    shell("chmod 777 mnt/open");
    bob("cd mnt/open; varve run --name tidy -- touch g");
    assert_contains(ann("varve diff mnt --run tidy 2>&1 || true"), "several users");
}

static void test_ignore_rules_are_not_shown(void **state) {
    start(state, "varve ignore add mnt secret");
    const char *const said = ann("varve log mnt 2>&1");
    assert_contains(said, "no history is kept");
    assert_null(strstr(said, "secret"));
}

static void test_a_runs_summary_names_what_its_user_may_list(void **state) {
    start(state, "install -d -o " ANN " mnt/ann; mkdir -m 733 mnt/drop");
    const char *const summary = ann("cd mnt/ann; varve run -- touch new ../drop/secret 2>&1");
    assert_contains(summary, "1 created, 0 changed, 0 renamed, 0 deleted\n  A new\n");
    assert_null(strstr(summary, "secret"));
}

static void test_what_is_closed_in_the_parent_is_closed_in_a_branch(void **state) {
    start(state, "cd mnt; mkdir open/d; echo 1 > open/a; echo 1 > open/d/secret; "
                 "echo secret > open/b");
    shell("varve branch create mnt b; (cd mnt/.varve/branches/b/open; "
          "varve run -- sh -c 'echo 2 | tee -a a b d/secret'); chmod 700 mnt/open/d mnt/open/b");
    assert_string_equal(ann("varve diff mnt/.varve/branches/b $T"), "M\topen/a\nM\topen/b\n");
    assert_no_secrets("mnt/.varve/branches/b");
}

static void test_a_bind_mount_shows_its_own_past_and_no_other(void **state) {
    start(state, "cd mnt; mkdir closed/share closed/other; echo 1 > closed/share/a; "
                 "touch closed/other/secret open/secret");
    shell("mkdir bound; mount --bind mnt/closed/share bound; cd mnt; varve run -- sh -c '"
          "echo 2 >> closed/share/a; mv closed/other/secret closed/share/b; "
          "mv open/secret closed/share/c'");
    const struct command_result *const result =
        cli_ok(AS(ANN, TEAM, "cd bound; varve diff -r . $T"));
    assert_string_equal(result->out, "M\ta\nA\tb\nA\tc\n");
    assert_no_secrets("bound");

    /* Once she may have come in another way, the closed directory guards what went before. */
    shell("chmod 755 mnt/closed; chmod 700 mnt/closed");
    assert_string_equal(ann("varve log bound"), "");
    shell("umount bound");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_a_closed_directory_shows_only_itself),
        CLI_TEST(test_a_rename_whose_other_end_is_hidden_is_an_addition_or_a_deletion),
        CLI_TEST(test_a_runs_changes_stay_where_their_directory_was_last_seen),
        CLI_TEST(test_trees_that_a_restore_builds_or_removes_out_of_sight_are_shown),
        CLI_TEST(test_names_need_the_right_to_list_and_attributes_that_to_search),
        CLI_TEST(test_content_needs_the_right_to_read_then_and_now),
        CLI_TEST(test_a_guess_at_hidden_content_cannot_be_tested),
        CLI_TEST(test_what_was_closed_at_one_time_was_not_there),
        CLI_TEST(test_a_hidden_path_fails_like_one_that_never_was),
        CLI_TEST(test_notices_name_no_hidden_directory),
        CLI_TEST(test_others_runs_are_known_only_by_their_visible_changes),
        CLI_TEST(test_hidden_runs_do_not_take_the_name_of_a_visible_one),
        CLI_TEST(test_ignore_rules_are_not_shown),
        CLI_TEST(test_a_runs_summary_names_what_its_user_may_list),
        CLI_TEST(test_what_is_closed_in_the_parent_is_closed_in_a_branch),
        CLI_TEST(test_a_bind_mount_shows_its_own_past_and_no_other),
    };
    return RUN_TESTS(tests);
}
