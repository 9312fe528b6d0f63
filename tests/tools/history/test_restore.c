#include <sys/stat.h>

#include "tests/tools/history/history_rig.h"

/* Everything that a restore gives back. Running it also fills the kernel's caches. */
#define DESCRIBE                                                                                   \
    "describe() { (cd \"$1\"; "                                                                    \
    "find . -mindepth 1 -printf '%p %y %m %U:%G %n %s %T@ %l\\n' | sort; "                         \
    "find . -type f -exec sha256sum {} + | sort; "                                                 \
    "find . -print0 | sort -z | xargs -0 getfattr -hd) }; "

static void make_tree_and_spoil_it(void) {
    assert_sys(mkdir("mnt/t", 0755));
    noise_write("mnt/t/big", 1, VV_MIB);
    shell(DESCRIBE "cd mnt/t; mkdir -p d/e; echo a >a; echo b >d/b; echo c >d/e/c; ln d/b twin; "
                   "ln -s a link; mkfifo pipe; echo same >same; echo mode >mode; "
                   "setfattr -n user.k -v old mode; touch -d 2001-01-01 a; "
                   "describe . >../../good; mkdir ../.snapshots/good; "
                   "echo A >a; rm -r d; ln -sf same link; chmod 600 mode; echo new >new; "
                   "setfattr -n user.k -v new mode; truncate -s 100 big; "
                   "describe . >../../bad; test ! -e d");
}

static void test_restore_shows_at_once_and_its_printed_command_undoes_it(void **state) {
    cli_mount(*state);
    make_tree_and_spoil_it();
    shell(DESCRIBE "same=$(stat -c '%i %z' mnt/t/same); varve restore mnt/t --at good >undo; "
                   "describe mnt/t | diff good -; test mnt/t/twin -ef mnt/t/d/b; "
                   "test \"$(stat -c '%i %z' mnt/t/same)\" = \"$same\"; "
                   "(cd /; eval \"$(<\"$OLDPWD/undo\")\") >redo; describe mnt/t | diff bad -; "
                   "source redo; describe mnt/t | diff good -");
    const struct command_result *const again = cli_ok(VARVE("restore", "mnt/t", "--at", "good"));
    assert_contains(again->err, "nothing needed to change");
    assert_string_equal(again->out, "");
}

static void test_restore_works_on_an_unmounted_store(void **state) {
    cli_mount(*state);
    make_tree_and_spoil_it();
    mount_rig_unmount(*state);
    shell("varve restore store --at good >undo");
    cli_mount(*state);
    shell(DESCRIBE "describe mnt/t | diff good -; source undo; describe mnt/t | diff bad -");
}

static void test_restore_elsewhere_copies_no_content(void **state) {
    cli_mount(*state);
    make_tree_and_spoil_it();
    const uint64_t before = store_bytes("store");
    shell(DESCRIBE "test ! -e mnt/copy; varve restore mnt/t --at good --to mnt/copy >undo; "
                   "describe mnt/copy | diff good -; describe mnt/t | diff bad -; "
                   "source undo; test ! -e mnt/copy");
    assert_in_range(store_bytes("store"), 0, before + VV_MIB / 4);
}

static void test_undo_outlasts_a_policy_without_history(void **state) {
    cli_mount(*state);
    make_tree_and_spoil_it();
    shell(DESCRIBE "varve retain mnt all:0 --yes; varve restore mnt/t --at good >undo; "
                   "varve gc mnt; source undo; describe mnt/t | diff bad -");
}

static void test_undo_outlasts_a_policy_that_is_shortened_afterwards(void **state) {
    cli_mount(*state);
    make_tree_and_spoil_it();
    shell(DESCRIBE "varve restore mnt/t --at good >undo; varve retain mnt all:0 --yes; "
                   "varve gc mnt; source undo; describe mnt/t | diff bad -");
}

static void test_restore_never_replaces_a_directory_that_holds_its_source(void **state) {
    cli_mount(*state);
    make_tree_and_spoil_it();
    shell(DESCRIBE "for to in mnt/t mnt; do "
                   "if varve restore mnt/t/d --at good --to $to 2>said; then exit 1; fi; "
                   "grep -q 'holds it' said; done; describe mnt/t | diff bad -");
}

static void test_dry_run_lists_the_changes_and_makes_none(void **state) {
    cli_mount(*state);
    make_tree_and_spoil_it();
    const char *const listed = cli_ok(VARVE("restore", "mnt/t", "--at", "good", "--dry-run"))->out;
    static const char *const lines[] = {"M\tt/a\n", "A\tt/d/\n", "m\tt/mode\n", "D\tt/new\n"};
    for (size_t i = 0; i < VV_COUNT(lines); i++) assert_contains(listed, lines[i]);
    assert_null(strstr(listed, "same"));
    shell(DESCRIBE "describe mnt/t | diff bad -");
}

static void test_excluded_files_are_left_alone_by_the_undo_too(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; mkdir d; put() { for f in a.c a.o d/a.o d/log; do echo $1 >$f; done; }; "
              "put 1; mkdir .snapshots/s; put 2; "
              "varve restore . --at s --exclude '*.o' --exclude d/log >../undo; "
              "cat a.c a.o d/a.o d/log; put 3; source ../undo >/dev/null; cat a.c a.o d/a.o d/log"),
        "1\n2\n2\n2\n2\n3\n3\n3\n");
}

static void test_exclude_may_be_any_path_that_a_shell_completes(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir site .snapshots/s; ln -s mnt ../way; mkdir -p 'site/[id]/up'; cd site; "
          "for typed in '. site/[id]/up' '. site/[id]/up/' '. ./site/[id]//up' '. [id]/up' "
          "'. /[id]/up' '. up/' '. site/*/u?' \". $PWD/[id]/up/\" \". $PWD/../../way/site/*/up\" "
          "'site ./[id]/up' 'site/[id] ./up/' 'site/[id] ../*/up' '. ../store/site/[id]/up'; do "
          "  touch new '[id]/new' '[id]/up/photo'; "
          "  (site=$PWD; cd \"../${typed%% *}\"; "
          "   varve restore \"$site\" --at s --exclude \"${typed#* }\") >../../undo; "
          "  test \"$(find . -type f)\" = './[id]/up/photo'; "
          "  touch '[id]/up/later'; source ../../undo >/dev/null; rm new '[id]/up/later'; "
          "done");
}

static void test_exclude_that_matches_nothing_is_refused(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir site other; touch site/old; mkdir .snapshots/s site/uploads; rm site/old");
    static const char *const slips[] = {"upload", "mnt/other", "mnt/site", "site/uploads", "/", ""};
    for (size_t i = 0; i < VV_COUNT(slips); i++) {
        struct command_result result = {0};
        assert_int_equal(RUN_VARVE(&result, "restore", "mnt/site", "--at", "s", "--exclude", "old",
                                   "--exclude", slips[i]),
                         CLI_FAILED);
        assert_contains(result.err, path_format("'%s' matches nothing", slips[i]).text);
        command_result_free(&result);
    }
    /* The undo must not be refused for a pattern that only the restored time had a match for. */
    assert_string_equal(shell("ls mnt/site; varve restore mnt/site --at s --exclude old >undo; "
                              "ls mnt/site; source undo >redo; ls mnt/site"),
                        "uploads\nuploads\n");
}

static void test_restore_says_when_make_needs_touch(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; echo 1 >in; echo 1 >note; mkdir .snapshots/s; "
              "advises() { varve restore \"$@\" --at s 2>&1 >../undo | grep -c -e --touch || true; "
              "}; "
              "rm note; advises note; printf 'out: in\\n\\tcp in out\\n' >Makefile; "
              "echo 2 >in; make -s; advises in; make -s; cat out; "
              "source ../undo >/dev/null; sleep 0.02; advises in --touch; make -s; cat out; "
              "rm in; advises in"),
        "0\n1\n2\n0\n1\n1\n");
}

static void test_touch_makes_restored_files_newer_than_what_was_built(void **state) {
    cli_mount(*state);
    shell("cd mnt; echo old >source; touch -d 2001-01-01 source; mkdir .snapshots/s; "
          "echo new >source; touch -d '1 second ago' built; "
          "varve restore source --at s --touch; test source -nt built");
    assert_text("mnt/source", "old\n");
}

static void test_undo_is_quoted_for_any_name(void **state) {
    cli_mount(*state);
    static const char *const names[] = {
        "two words",     "it's",        "$(false) `false` * ~ !",
        "back\\slash's", "caf\xc3\xa9", "a\n\033b\xe9'",
    };
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        const struct path file = path_join("mnt", names[i]);
        text_write(file.text, "old");
        const struct path old = mark("OLD");
        text_write(file.text, "new");
        const struct path undo =
            path_format("%s", cli_ok(VARVE("restore", file.text, "--at", old.text))->out);
        assert_int_equal(strcspn(undo.text, "\n\033"), strlen(undo.text) - 1);
        assert_text(file.text, "old");
        shell(undo.text);
        assert_text(file.text, "new");
    }
}

static void test_undo_also_removes_the_parents_that_were_made(void **state) {
    cli_mount(*state);
    shell("mkdir -p mnt/a/b; echo f >mnt/a/b/f; mkdir mnt/.snapshots/s; rm -r mnt/a; "
          "varve restore mnt/a/b/f --at s >undo");
    assert_text("mnt/a/b/f", "f\n");
    assert_string_equal(shell("source undo >/dev/null; ls -A mnt"), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_restore_shows_at_once_and_its_printed_command_undoes_it),
        CLI_TEST(test_restore_works_on_an_unmounted_store),
        CLI_TEST(test_restore_elsewhere_copies_no_content),
        CLI_TEST(test_dry_run_lists_the_changes_and_makes_none),
        CLI_TEST(test_undo_outlasts_a_policy_without_history),
        CLI_TEST(test_undo_outlasts_a_policy_that_is_shortened_afterwards),
        CLI_TEST(test_restore_never_replaces_a_directory_that_holds_its_source),
        CLI_TEST(test_excluded_files_are_left_alone_by_the_undo_too),
        CLI_TEST(test_exclude_may_be_any_path_that_a_shell_completes),
        CLI_TEST(test_exclude_that_matches_nothing_is_refused),
        CLI_TEST(test_restore_says_when_make_needs_touch),
        CLI_TEST(test_touch_makes_restored_files_newer_than_what_was_built),
        CLI_TEST(test_undo_is_quoted_for_any_name),
        CLI_TEST(test_undo_also_removes_the_parents_that_were_made),
    };
    return RUN_TESTS(tests);
}
