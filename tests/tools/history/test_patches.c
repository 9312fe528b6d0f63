/* diff -p, judged by git itself. */
#include <stdio.h>

#include "base/buf.h"
#include "tests/support/rng.h"
#include "tests/tools/history/history_rig.h"

/* Runs the script in the mount as a run. Then git applies both kinds of patch to a copy of the old
 * tree, and takes them back. It keeps no empty directories, so only files are compared. */
static void check_with_git(const char *script) {
    text_write("script", script);
    shell("list() { (cd $1; find . ! -type d -printf '%p %y %m %l\\0' | sort -z; "
          "  find . -type f -print0 | sort -z | xargs -0r cksum); }; "
          "trap 'cat script patch >&2' ERR; export GIT_CEILING_DIRECTORIES=$PWD "
          "GIT_CONFIG_GLOBAL=/dev/null; "
          "rm -rf copy; cp -a mnt copy; find copy -mindepth 1 -type d -empty -delete; "
          "list copy >old; from=@$(date +%s.%N); "
          "(cd mnt; varve run -- bash ../script); list mnt >new; "
          "for choice in $from --run=last; do "
          "  varve diff mnt $choice -p >patch; "
          "  (cd mnt; varve diff . $choice -p --relative) | cmp - patch >&2; "
          "  git -C copy apply --allow-empty <patch; list copy | diff -a new - >&2; "
          "  git -C copy apply --allow-empty -R <patch; list copy | diff -a old - >&2; "
          "done");
}

static void test_git_applies_every_kind_of_change(void **state) {
    cli_mount(*state);
    check_with_git("mkdir -p dir/sub to_file; seq 40 | tee edited moved dir/sub/f >to_file/f; "
                   ": >empty; : >filled; echo x | tee gone emptied to_link to_dir mode >tool; "
                   "chmod +x tool; ln -s a link; ln -s a from_link; printf 'a\\nb' >open_end; "
                   "printf 'a\\r\\nb\\r\\n' >crlf; printf -- '-- a\\n++ b\\n\\\\ c\\n' >tricky");
    check_with_git("sed -i s/^20$/x/ edited; mv moved there; echo more >>there; mv dir elsewhere; "
                   "rm empty gone; echo x >filled; : >emptied; chmod +x mode; echo y >>tool; "
                   "ln -sfn b link; rm from_link; echo f >from_link; ln -sf a to_link; "
                   "rm -r to_dir to_file; mkdir to_dir; echo f | tee to_file >to_dir/f; "
                   "echo >>open_end; printf 'c\\r\\n' >>crlf; printf 'caf\\351' >tricky");
}

static void test_git_applies_changes_to_any_name(void **state) {
    cli_mount(*state);
    assert_sys(setenv("NAMES",
                      "'a b' ' lead' 'trail ' 'q\"uote' \"it's\" $'new\\nline' $'t\\tab' "
                      "$'\\351\\377' 'back\\slash' é -dash",
                      1));
    static const char *const changes[] = {": >\"$n\"",
                                          "chmod +x \"$n\"",
                                          "echo text >\"$n\"",
                                          "mv \"$n\" \"$n 2\"",
                                          "mv \"$n 2\" \"$n\"; echo more >>\"$n\"",
                                          "rm \"$n\""};
    for (size_t i = 0; i < VV_COUNT(changes); i++)
        check_with_git(
            path_format("eval \"set -- $NAMES\"; for n; do n=./$n; %s; done", changes[i]).text);
}

static struct path pick_path(struct rng *rng) {
    static const char *const dirs[] = {"", "", "a/", "b/", "a/b/"};
    return path_format("%s%c", RNG_PICK(rng, dirs), 'a' + (int)rng_below(rng, 3));
}

static void test_git_applies_random_changes(void **state) {
    static const char *const commands[] = {"mkdir -p $1",
                                           "mkdir -p $1",
                                           "echo $RANDOM >>$1",
                                           "seq 9 >$1",
                                           "sed -i 1d $1",
                                           "mv -T $1 $2",
                                           "mv -T $1 $2",
                                           "rm -r $1",
                                           "ln -sT nowhere/x $1",
                                           "ln -PT $1 $2",
                                           "test -f $1 && chmod +x $1",
                                           "cp -aT $1 $2"};
    cli_mount(*state);
    struct rng rng = rng_for_test(1);
    for (uint64_t round = test_setting("VARVE_ROUNDS", 8); round > 0; round--) {
        struct buf script = {0};
        for (int i = 0; i < 25; i++) {
            const struct path first = pick_path(&rng);
            const struct path second = pick_path(&rng);
            const struct path line =
                path_format("set %s %s; %s\n", first.text, second.text, RNG_PICK(&rng, commands));
            buf_put(&script, slice_of_string(line.text));
        }
        buf_put(&script, slice_of("true", sizeof "true"));
        check_with_git((const char *)script.ptr);
        buf_free(&script);
    }
}

static void test_binary_and_huge_files_are_summarized_and_the_rest_applies(void **state) {
    cli_mount(*state);
    shell("cd mnt; head -c 9 /dev/zero >binary; echo old >text; cp -a . ../copy");
    const struct path before = mark("BEFORE");
    shell("cd mnt; echo >>binary; seq 300000 >huge; mkfifo pipe; mkdir .git; echo x >.git/HEAD; "
          "echo new >text");
    assert_string_equal(shell("varve diff mnt $BEFORE -p | tee patch | grep '^#'"),
                        "# Git's own files in .git/ differ: 1 file\n"
                        "# Binary files a/binary and b/binary differ: 9 -> 10 bytes\n"
                        "# Huge files /dev/null and b/huge differ: 0 -> 1988895 bytes\n"
                        "# Special files /dev/null and b/pipe differ: 0 -> 0 bytes\n");
    assert_contains(cli_ok(VARVE("diff", "mnt", before.text, "-p"))->err, "content of 3 files");
    shell("GIT_CEILING_DIRECTORIES=$PWD git -C copy apply <patch");
    assert_text("copy/text", "new\n");
    assert_contains(shell("varve diff mnt $BEFORE --stat"), "| Bin 9 -> 10 bytes\n");
    assert_string_equal(
        string_field(cli_json(VARVE("diff", "mnt/huge", before.text, "--stat", "--json")),
                     "omitted"),
        "huge");
}

static void test_patch_program_changes_a_symlink(void **state) {
    cli_mount(*state);
    shell("cd mnt; ln -s old link; cp -a . ../copy; varve run -- ln -sf new link");
    assert_string_equal(
        shell("varve diff mnt --run 1 -p | patch -s -d copy -p1; readlink copy/link"), "new\n");
}

static void test_git_dir_takes_one_line_unless_it_is_asked_about(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir -p .git sub/.git; varve run -- sh -c "
          "'echo a >.git/config; echo b >.git/HEAD; echo c >.gitignore; echo d >sub/.git/HEAD'");
    assert_string_equal(shell("varve diff mnt --run 1 --stat"),
                        " .git/      | Git 2 files\n"
                        " .gitignore | 1 +\n"
                        " sub/.git/  | Git 1 file\n"
                        " 1 file changed, 1 insertion(+)\n");
    assert_string_equal(shell("varve diff mnt --run 1 -p | grep '^[#+]'"),
                        "# Git's own files in .git/ differ: 2 files\n+++ b/.gitignore\n+c\n"
                        "# Git's own files in sub/.git/ differ: 1 file\n");
    assert_string_equal(shell("varve diff mnt/.git --run 1 -p | grep '^[#+]'"),
                        "+++ b/.git/HEAD\n+b\n+++ b/.git/config\n+a\n");
    assert_string_equal(shell("varve diff mnt --run 1 --stat --json | wc -l"), "4\n");
}

static void test_names_that_git_takes_for_its_own_do_not_spoil_the_patch(void **state) {
    cli_mount(*state);
    shell("mkdir copy; cd mnt; varve run -- bash -ec 'mkdir GIT~1; ln -s x .gitmodules; "
          "echo x | tee GIT~1/f .git. \".git \" .git:x \"a\\\\.git\" .git.d git~12 >plain'");
    assert_string_equal(shell("varve diff mnt --run 1 -p | tee patch | grep -c \"^# Git's\""),
                        "6\n");
    assert_string_equal(
        shell("GIT_CEILING_DIRECTORIES=$PWD git -C copy apply <patch; LC_ALL=C ls -A copy"),
        ".git.d\ngit~12\nplain\n");
}

static void test_counts_line_up_whatever_the_names(void **state) {
    cli_mount(*state);
    shell("cd mnt; varve run -- bash -c \"seq 60 >a_name_that_is_longer_than_forty_columns_is; "
          "seq 2 >$'e\\033'; seq 30 >日本\"");
    assert_string_equal(
        shell("LC_ALL=C.UTF-8 varve diff mnt --run 1 --stat"),
        " a_name_that_is_longer_than_forty_columns_is | 60 ++++++++++++++++++++++++++++++\n"
        " e\\x1b                                       |  2 +\n"
        " 日本                                        | 30 +++++++++++++++\n"
        " 3 files changed, 92 insertions(+)\n");
}

static void test_content_cannot_steer_the_terminal(void **state) {
    cli_mount(*state);
    const struct path empty = mark("EMPTY");
    text_write("mnt/f", "\033[2J \302\233 \233\t\\n\n");
    const struct terminal terminal = terminal_open();
    const pid_t command =
        command_start(VARVE("diff", "mnt", empty.text, "-p"), terminal.screen, terminal.screen);
    assert_int_equal(command_wait(command), 0);
    assert_contains(terminal_close(terminal), "+\\x1b[2J \\xc2\\x9b \\x9b\t\\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_git_applies_every_kind_of_change),
        CLI_TEST(test_git_applies_changes_to_any_name),
        CLI_TEST(test_git_applies_random_changes),
        CLI_TEST(test_binary_and_huge_files_are_summarized_and_the_rest_applies),
        CLI_TEST(test_patch_program_changes_a_symlink),
        CLI_TEST(test_git_dir_takes_one_line_unless_it_is_asked_about),
        CLI_TEST(test_names_that_git_takes_for_its_own_do_not_spoil_the_patch),
        CLI_TEST(test_counts_line_up_whatever_the_names),
        CLI_TEST(test_content_cannot_steer_the_terminal),
    };
    return RUN_TESTS(tests);
}
