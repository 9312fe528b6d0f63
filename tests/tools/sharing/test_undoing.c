/* undo by other users of a shared mount. $T is a time before the changes to undo. */
#include "tests/tools/sharing/office_rig.h"

#define DESCRIBE "describe() { find ann -printf '%p %y %m %U:%G %n %s %l\\n' | sort; }; "

static void test_she_undoes_her_run_and_that_undo(void **state) {
    office_open(state);
    ann(DESCRIBE
        "mkdir -p ann/d/e; seq 9 >ann/f; echo g >ann/d/e/g; ln ann/f ann/twin; echo m >ann/m; "
        "describe >tmp/good; varve run -- sh -c 'cd ann; rm -r d; echo 10 >>f; mv m n; "
        "chmod 0 n; mkdir new; echo 1 >new/f; chmod 555 new'; describe >tmp/bad");
    bob("varve run -- touch team/later");
    ann(DESCRIBE "varve undo >tmp/undo; describe | diff tmp/good -; test -e team/later; "
                 "source tmp/undo; describe | diff tmp/bad -");
}

static void test_her_own_run_is_undone_below_a_directory_that_she_cannot_list(void **state) {
    office_open(state);
    admin("mkdir -m 711 home; install -d -o " ANN " home/ann; mkdir -m 1733 drop");
    ann("echo old >home/ann/f; varve run -- sh -c 'echo new >home/ann/f; echo 1 >drop/f'; "
        "varve undo; test ! -e drop/f");
    assert_text("mnt/home/ann/f", "old\n");
}

static void test_files_of_a_tree_that_has_come_back_are_hers_to_undo(void **state) {
    office_open(state);
    admin("mkdir -m 711 home; install -d -o " ANN " home/ann");
    ann("cd home/ann; mkdir -p d/e; echo old >d/e/f; varve run --name edit -- sh -c 'echo new "
        ">d/e/f'; "
        "varve run -- rm -r d; varve undo >undo; source undo >redo; test ! -e d; source redo; "
        "varve undo --run edit");
    assert_text("mnt/home/ann/d/e/f", "old\n");
}

static void test_her_own_change_does_not_tell_where_another_has_taken_the_file(void **state) {
    office_open(state);
    bob("mkdir -m 711 team/bobs; mkdir team/bobs/secret");
    ann("echo old >team/f; varve run -- sh -c 'echo new >team/f'");
    bob("mv team/f team/bobs/secret");
    const char *const output = ann("ends 3 varve undo");
    assert_no_secret(output);
    assert_contains(output, "conflict\t.\tsome of what you changed here is now where");
    ann("varve undo ann");
}

static void test_nor_where_another_has_taken_a_tree_that_she_restored(void **state) {
    office_open(state);
    bob("mkdir -m 711 team/bobs; mkdir team/bobs/secret");
    ann("mkdir -m 777 team/d; echo 1 >team/d/f");
    mark("T");
    ann("rm -r team/d; varve run -- varve restore team/d --at $T");
    bob("mv team/d team/bobs/secret");
    assert_no_secret(ann("ends 3 varve undo --dry-run"));
}

static void test_nor_the_other_names_of_the_file(void **state) {
    office_open(state);
    bob("cd team; mkdir -m 711 bobs; echo 1 >f; chmod 664 f; ln f bobs/secret");
    ann("varve run -- sh -c 'echo 2 >team/f'");
    assert_no_secret(ann("ends 3 varve undo --dry-run"));
    assert_no_secret(ann("varve run -- setfattr -n user.k team/f; ends 0 varve undo"));
}

static void test_a_repository_or_database_is_not_taken_back_without_its_hidden_part(void **state) {
    office_open(state);
    bob("cd team; umask 002; mkdir -p .git/objects; chmod 700 .git/objects; mkdir -m 733 drop; "
        "echo 1 | tee .git/HEAD .git/objects/secret; printf '1\\0' | tee drop/db drop/db-wal");
    mark("T");
    bob("cd team; rm .git/objects/secret; echo 2 >.git/HEAD; "
        "printf '2\\0' | tee drop/db drop/db-wal");
    assert_no_secret(ann("ends 3 varve undo team --since $T --partial"));
    assert_text("mnt/team/.git/HEAD", "2\n");
    ann("cd team/drop; varve undo db --since $T; grep -a 1 db; cmp db db-wal");
}

static void test_she_puts_nothing_of_anothers_where_she_could_not_take_it_back(void **state) {
    office_open(state);
    bob("echo 1 | tee tmp/moved team/f; chmod 666 team/f; ln team/f tmp/link");
    mark("T");
    bob("mv tmp/moved team; rm tmp/link");
    ann("ends 3 varve undo --since $T --partial; test -e team/moved; rm tmp/link; "
        "varve restore tmp/link --at $T; rm tmp/link");
}

static void test_her_undo_of_a_rename_can_be_undone_though_she_cannot_read_the_file(void **state) {
    office_open(state);
    bob("echo 1 >team/f; chmod 622 team/f");
    ann("varve run -- mv team/f team/g; varve undo >tmp/redo; source tmp/redo; test -e team/g");
}

static void test_lines_merge_in_a_file_that_stays_anothers(void **state) {
    office_open(state);
    bob("mkdir team/bobs; seq 9 >team/bobs/f; chmod 664 team/bobs/f");
    ann("varve run -- sh -c 'echo ann >>team/bobs/f'");
    bob("printf X 1<>team/bobs/f");
    assert_string_equal(ann("varve undo >/dev/null; xargs <team/bobs/f"), "X 2 3 4 5 6 7 8 9\n");
    assert_owner_and_mode("mnt/team/bobs/f", BOB ":" TEAM " 664");
}

static void test_what_she_may_not_change_is_a_conflict(void **state) {
    office_open(state);
    bob("mkdir team/bobs; echo 1 >team/bobs/gone; echo 1 >tmp/f; echo 1 >team/mode");
    ann("echo ann >team/hers");
    mark("T");
    bob("rm team/bobs/gone team/hers; echo 2 >tmp/f; echo 2 >tmp/new; chmod 664 team/mode");
    assert_string_equal(ann("ends 3 varve undo --by " BOB
                            " --since $T | grep ^conflict | cut -f2 | xargs; "
                            "test ! -e team/hers"),
                        "team/bobs/gone team/mode tmp/f tmp/new\n");
    ann("ends 3 varve undo --by " BOB " --since $T --partial --force");
    assert_string_equal(admin("cat team/hers tmp/f tmp/new; ls team/bobs"), "ann\n2\n2\n");
    assert_owner_and_mode("mnt/team/hers", ANN ":" TEAM " 644");
    assert_owner_and_mode("mnt/team/mode", BOB ":" TEAM " 664");
}

static void test_what_she_may_not_know_of_is_no_part_of_it(void **state) {
    office_open(state);
    bob("cd team; mkdir -m 700 closed; mkdir -m 733 drop; mkdir -m 777 drop/secret; echo 1 >f; "
        "for d in closed drop drop/secret; do echo 1 >$d/secret-a; echo 1 >$d/secret-b; done");
    mark("T");
    bob("cd team; rm f; for d in closed drop drop/secret; do rm $d/secret-a; echo 2 >$d/secret-b; "
        "echo 2 >$d/secret-c; done; find closed drop | sort >../../hidden");
    assert_string_equal(ann("varve undo --since $T --dry-run"), "A\tteam/f\n");
    const char *const output = ann("ends 0 varve undo --since $T");
    assert_no_secret(output);
    assert_contains(output, "1 created, 0 changed, 0 renamed, 0 deleted");
    bob("cd team; find closed drop | sort | diff ../../hidden -");
}

static void test_what_she_may_not_read_is_neither_merged_nor_copied_nor_removed(void **state) {
    office_open(state);
    bob("cd team; umask 077; mkdir closed gone; echo secret >gone/secret; echo secret >private; "
        "echo secret >opened; echo secret >renamed; umask 002; echo 1 >closed/secret; echo 1 >hid");
    mark("T");
    bob("cd team; rm -r gone private; echo public >opened; chmod 666 opened; mv renamed moved; "
        "mv closed/secret out; mv hid closed/secret-too; umask 077; echo secret >newer");
    assert_no_secret(ann("ends 3 varve undo --since $T --dry-run"));
    assert_no_secret(ann("ends 3 varve undo --since $T --partial"));
    assert_string_equal(admin("cd team; ls . closed | xargs; cat opened"),
                        ".: closed newer opened out renamed closed: secret-too\npublic\n");
}

static void test_anothers_deleted_tree_comes_back_as_hers_without_privileges(void **state) {
    office_open(state);
    bob("cd team; mkdir -m 2775 d; echo 1 >d/tool; chmod 6755 d/tool");
    ann("varve run -- rm -rf team/d; varve undo");
    assert_owner_and_mode("mnt/team/d", ANN ":" TEAM " 2775");
    assert_owner_and_mode("mnt/team/d/tool", ANN ":" TEAM " 755");
}

static void test_she_takes_changes_back_in_a_branch(void **state) {
    office_open(state);
    ann("echo old >ann/f");
    admin("echo old >ann/roots; varve branch create . b");
    mark("T");
    ann("cd .varve/branches/b; varve run -- sh -c 'echo new >ann/f'; varve undo .; grep old ann/f; "
        "rm -f ann/roots; varve restore ann --at $T; test -O ann/roots");
    assert_owner_and_mode("mnt/ann/roots", "0:0 644");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_she_undoes_her_run_and_that_undo),
        CLI_TEST(test_her_own_run_is_undone_below_a_directory_that_she_cannot_list),
        CLI_TEST(test_files_of_a_tree_that_has_come_back_are_hers_to_undo),
        CLI_TEST(test_her_own_change_does_not_tell_where_another_has_taken_the_file),
        CLI_TEST(test_nor_where_another_has_taken_a_tree_that_she_restored),
        CLI_TEST(test_nor_the_other_names_of_the_file),
        CLI_TEST(test_a_repository_or_database_is_not_taken_back_without_its_hidden_part),
        CLI_TEST(test_she_puts_nothing_of_anothers_where_she_could_not_take_it_back),
        CLI_TEST(test_her_undo_of_a_rename_can_be_undone_though_she_cannot_read_the_file),
        CLI_TEST(test_lines_merge_in_a_file_that_stays_anothers),
        CLI_TEST(test_what_she_may_not_change_is_a_conflict),
        CLI_TEST(test_what_she_may_not_know_of_is_no_part_of_it),
        CLI_TEST(test_what_she_may_not_read_is_neither_merged_nor_copied_nor_removed),
        CLI_TEST(test_anothers_deleted_tree_comes_back_as_hers_without_privileges),
        CLI_TEST(test_she_takes_changes_back_in_a_branch),
    };
    return RUN_TESTS(tests);
}
