/* `varve undo`, and a restore of several paths, with real programs on a real mount. */
#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/buf.h"
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

/* For scripts: `run COMMAND` is a quiet run, and `status COMMAND` prints only the exit status.
 * After that, `side was` and `side is` run the commands that conflicts have offered. */
#define IN_MOUNT                                                                                   \
    "cd mnt; run() { varve run -- bash -euc \"$1\" 2>../said; }; "                                 \
    "status() { local s=0; \"$@\" >../out 2>../err || s=$?; echo $s; }; "                          \
    "side() { sed -n \"s/^  as it $1: *//p\" ../out | bash -e >/dev/null; }; "

#define WITH_GIT                                                                                   \
    IN_MOUNT                                                                                       \
    "export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME=a "                  \
    "GIT_AUTHOR_EMAIL=a@example.org GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.org; "      \
    "commit() { echo $1 >$1; git add $1; git commit -qm $1; }; export -f commit; "                 \
    "check() { git fsck --strict --no-dangling 2>&1; git log --format=%s | xargs; }; "             \
    "git init -q -b main; commit first; "

static void test_script_is_undone_and_a_later_edit_stays_in_any_store(void **state) {
    mount_rig_mount(*state, NULL);
    assert_string_equal(
        shell(IN_MOUNT
              "seq 9 >f; mkdir d; echo x >d/x; ln -s f link; echo y >y; touch -d 2001-01-01 f y;"
              "run 'sed -i 2d f; rm -r d; mv y z; echo n >n; ln -sfn z link; chmod 700 .';"
              "sed -i s/8/eight/ f; echo mine >mine;"
              "status varve undo; xargs <f; echo *; readlink link; cat d/x; stat -c %a .;"
              "find f y -newermt 2002-01-01; tail -n1 ../out | bash >/dev/null 2>&1;"
              "xargs <f; echo *"),
        "0\n1 2 3 4 5 6 7 eight 9\nd f link mine y\nf\nx\n755\nf\ny\n"
        "1 3 4 5 6 7 eight 9\nf link mine n z\n");
}

static void test_conflict_changes_nothing_and_its_commands_give_either_side(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT
              "f=$'it\\'s\\n$(x)'; export f; echo old | tee \"$f\" >other;"
              "run 'echo ours | tee \"$f\" >other'; echo theirs >\"$f\";"
              "status varve undo; grep -c . ../out; cat other; cp ../out ../sides;"
              "for n in 2 3; do sed -n \"${n}s/^[^:]*: *//p\" ../sides | bash >/dev/null 2>&1;"
              "cat \"$f\"; done; status varve undo --partial; cat other;"
              "tail -n1 ../out | bash >/dev/null 2>&1; cat other"),
        "3\n3\nours\nold\ntheirs\n3\nold\nours\n");
}

static void test_conflict_about_a_new_file_offers_to_remove_only_that(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "mkdir f; run 'touch made'; rmdir f; mv made f; status varve undo;"
                              "side was; ls"),
                        "3\n");
}

static void test_conflicts_offer_either_side_where_renames_have_put_the_file(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "mkdir d; echo old | tee d/x d/taken d/gone >d/moved;"
                              "run 'rm d/taken; mv d e; echo ours | tee e/x e/gone e/moved >e/new';"
                              "mv e/moved e/y; echo theirs | tee e/x e/y e/taken >e/new; rm e/gone;"
                              "show() { grep -r . * | sort | xargs; };"
                              "status varve undo; side was; show; side is; show"),
                        "3\ne/gone:old e/taken:old e/x:old e/y:old\n"
                        "e/new:theirs e/taken:theirs e/x:theirs e/y:theirs\n");
}

static void test_conflicts_offer_either_side_after_a_partial_undo_has_renamed(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "mkdir d; echo old | tee d/x d/taken >d/gone;"
                              "run 'rm d/taken; mv d e; echo ours | tee e/x e/gone >e/new';"
                              "echo theirs | tee e/x e/taken >e/new; rm e/gone;"
                              "show() { grep -r . * | sort | xargs; }; status varve undo --partial;"
                              "cut -sf2 ../out | xargs; side was; show; side is; show"),
                        "3\nd/gone d/new d/taken d/x\nd/gone:old d/taken:old d/x:old\n"
                        "d/new:theirs d/taken:theirs d/x:theirs\n");
}

static void test_conflict_about_a_directorys_mode_offers_to_change_only_that(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "mkdir -m 755 d empty; echo old | tee d/f >d/.hidden;"
                                       "run 'chmod 777 d empty'; chmod 750 d empty;"
                                       "echo mine | tee d/f d/.hidden >d/new; status varve undo;"
                                       "for s in was is; do side $s; stat -c %a d empty | xargs;"
                                       "cat d/f d/.hidden d/new | xargs; done"),
                        "3\n755 755\nmine mine mine\n750 750\nmine mine mine\n");
}

static void test_program_and_path_narrow_it_and_a_dry_run_only_lists(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "mkdir a b .snapshots/s; touch a/t b/t; mkdir a/m;"
                                       "status varve undo a --program touch --since s --dry-run;"
                                       "cat ../out; echo */*;"
                                       "status varve undo a --program touch --since s; echo */*"),
                        "0\nD\ta/t\na/m a/t b/t\n0\na/m b/t\n");
}

static void test_mistakes_are_named(void **state) {
    cli_mount(*state);
    assert_one_line(CLI_FAILED, "no finished run", VARVE("undo", "mnt"));
    assert_one_line(CLI_FAILED, "no run 7", VARVE("undo", "mnt", "--run", "7"));
    assert_one_line(CLI_BAD_USAGE, "--since", VARVE("undo", "mnt", "--by", "root"));
    assert_one_line(CLI_FAILED, "mount", VARVE("undo"));
    shell(IN_MOUNT "run 'touch f'");
    assert_one_line(CLI_FAILED, "typo", VARVE("undo", "mnt/f", "mnt/typo"));
    assert_one_line(CLI_FAILED, "--run 1", VARVE("undo", "mnt/1"));
    assert_string_equal(shell("ls mnt"), "f\n");
}

static void test_it_says_which_run_it_takes_and_what_it_did(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "touch a b c; run 'touch first';"
                              "run 'echo x >a; chmod 700 b; mv c d; rm first';"
                              "status varve undo; cut -d, -f1-4 ../err | sed 's/ at .*//'"),
                        "0\nvarve: your last run is 2 (bash), which ended\n"
                        "varve: 1 created, 2 changed, 1 renamed, 0 deleted; to undo this\n");
}

static void test_it_says_that_changes_without_history_stay(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "mkdir d; setfattr -n user.varve.history -v off d;"
                                       "run 'touch f d/f'; status varve undo; find . -type f;"
                                       "grep -c 'without history stays' ../err"),
                        "0\n./d/f\n1\n");
}

static void test_unmounted_store_is_undone_too(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "echo old >f; run 'mv f g'");
    mount_rig_unmount(*state);
    assert_contains(shell("varve undo store"), "/store --run 2\n");
    cli_mount(*state);
    assert_string_equal(shell("ls mnt"), "f\n");
}

/* ---- Among running programs ---- */

static void test_file_open_for_writing_is_refused_unless_only_renamed(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT
              "echo old | tee f >log; run 'echo ours >f; mv log moved'; exec 3>>f 4>>moved;"
              "status varve undo; grep -c \"/f' open for writing\" ../err; echo *;"
              "status varve undo --force; echo more >&4; cat f log"),
        "1\n1\nf moved\n0\nold\nold\nmore\n");
}

static void test_mount_point_is_neither_moved_nor_removed(void **state) {
    require_root();
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "mkdir a; run 'mv a b; touch f'; export -f status;"
                              "unshare -m bash -c 'mount -t tmpfs t b; status varve undo --force';"
                              "grep -c \"/b' is a mount point\" ../err; echo *"),
                        "1\n1\nb f\n");
}

static void test_watchers_hear_of_each_name(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT
          "touch old mode deleted; run 'mv old new; chmod 600 mode; rm deleted; touch made'");
    const int fd = assert_sys(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    assert_sys(inotify_add_watch(fd, "mnt", IN_MOVED_TO | IN_DELETE | IN_ATTRIB));
    cli_ok(VARVE("undo", "mnt"));
    _Alignas(struct inotify_event) char bytes[4096];
    const ssize_t len = read(fd, bytes, sizeof bytes);
    assert_sys(close(fd));
    struct buf heard = {0};
    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *const event = (const void *)(bytes + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->len > 0) buf_put(&heard, slice_of_string(path_format("%s ", event->name).text));
    }
    assert_slice_equal(buf_slice(&heard), slice_of_string("made old deleted mode "));
    buf_free(&heard);
}

/* ---- Repositories and databases ---- */

static void test_repository_that_two_committed_to_stays_sound(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(WITH_GIT
                              "run 'commit one'; commit theirs; run 'commit two; git gc -q';"
                              "status varve undo --run 1; cut -sf2 ../out; check;"
                              "status varve undo --run 1 --partial; echo *; check; tail -n1 ../out "
                              "| bash >/dev/null 2>&1;"
                              "status varve undo .git/objects --run 1 --partial; check;"
                              "status varve undo .git/refs --run 2; check;"
                              "status varve undo --run 1 --partial; check"),
                        "3\n.git/\ntwo theirs one first\n"
                        "3\nfirst theirs two\ntwo theirs one first\n"
                        "3\ntwo theirs one first\n"
                        "0\ntheirs one first\n"
                        "3\ntheirs one first\n");
}

static void test_commits_go_back_in_turn_and_looking_is_no_conflict(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(WITH_GIT "run 'commit one'; run 'commit two; git gc -q'; touch first;"
                                       "git status -s; status varve undo; check;"
                                       "tail -n1 ../out | bash >/dev/null 2>&1; check;"
                                       "status varve undo; git status -s; check;"
                                       "status varve undo --run 1; git status -s; check"),
                        "0\none first\ntwo one first\n0\none first\n0\nfirst\n");
}

static void test_either_side_of_a_repository_is_offered_after_it_was_moved_back(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(WITH_GIT "mkdir a; mv .git first a; run 'mv a b; cd b; commit one';"
                                       "(cd b; commit theirs); status varve undo --partial;"
                                       "side was; (cd a; check); side is; (cd a; check); echo *"),
                        "3\nfirst\ntheirs one first\na\n");
}

static void test_database_goes_back_with_its_journal_or_not_at_all(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT
              "add() { sqlite3 db '.dbconfig no_ckpt_on_close on' \"insert into t values ($1)\" "
              ">/dev/null; }; export -f add;"
              "sqlite3 db 'pragma journal_mode=wal; create table t (n)' >/dev/null; add 1;"
              "show() { sqlite3 -readonly db 'pragma integrity_check; select n from t' | xargs; };"
              "run 'add 2'; show; status varve undo db; show;"
              "run 'add 3'; add 4; status varve undo --partial; cut -sf2 ../out; show"),
        "ok 1 2\n0\nok 1\n3\ndb\nok 1 3 4\n");
}

/* ---- A restore of several paths ---- */

static void test_several_paths_are_restored_with_one_undo_command(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(
            IN_MOUNT
            "mkdir -p a/x b; echo old | tee a/x/1 a/x/2 a/x/3 a-1 b/f b/f.o >c; mkdir .snapshots/s;"
            "rm -r a; echo new | tee a-1 b/f b/f.o c >passing; rm passing;"
            "status varve restore b/f a/x/2 a-1 b a/x/1 b passing --at s --exclude b/f.o;"
            "wc -l <../out; echo a/x/*; cat a-1 b/* c | xargs;"
            "bash ../out >/dev/null 2>&1; echo *; cat a-1 b/* | xargs;"
            "status varve restore * --at s --exclude c; cat a-1 c | xargs"),
        "0\n1\na/x/1 a/x/2\nold old new new\na-1 b c\nnew new new\n0\nold new\n");
}

static void test_one_bad_path_among_several_changes_nothing(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "echo old >a; mkdir .snapshots/s; echo new | tee a >b;"
                                       "status varve restore a typo --at s; grep -c /typo ../err;"
                                       "status varve restore a b --at s --to c; exec 3>>b;"
                                       "status varve restore a b --at s; cat a"),
                        "1\n1\n1\n1\nnew\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_script_is_undone_and_a_later_edit_stays_in_any_store),
        CLI_TEST(test_conflict_changes_nothing_and_its_commands_give_either_side),
        CLI_TEST(test_conflict_about_a_new_file_offers_to_remove_only_that),
        CLI_TEST(test_conflicts_offer_either_side_where_renames_have_put_the_file),
        CLI_TEST(test_conflicts_offer_either_side_after_a_partial_undo_has_renamed),
        CLI_TEST(test_conflict_about_a_directorys_mode_offers_to_change_only_that),
        CLI_TEST(test_program_and_path_narrow_it_and_a_dry_run_only_lists),
        CLI_TEST(test_mistakes_are_named),
        CLI_TEST(test_it_says_which_run_it_takes_and_what_it_did),
        CLI_TEST(test_it_says_that_changes_without_history_stay),
        CLI_TEST(test_unmounted_store_is_undone_too),
        CLI_TEST(test_file_open_for_writing_is_refused_unless_only_renamed),
        CLI_TEST(test_mount_point_is_neither_moved_nor_removed),
        CLI_TEST(test_watchers_hear_of_each_name),
        CLI_TEST(test_repository_that_two_committed_to_stays_sound),
        CLI_TEST(test_commits_go_back_in_turn_and_looking_is_no_conflict),
        CLI_TEST(test_either_side_of_a_repository_is_offered_after_it_was_moved_back),
        CLI_TEST(test_database_goes_back_with_its_journal_or_not_at_all),
        CLI_TEST(test_several_paths_are_restored_with_one_undo_command),
        CLI_TEST(test_one_bad_path_among_several_changes_nothing),
    };
    return RUN_TESTS(tests);
}
