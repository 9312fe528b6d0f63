/* Times as people type them, and snapshots whose names read as times, on a real mount. */
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

static void test_paths_and_flags_take_the_same_spellings(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; echo old >f; now=$(date +%s.%N); echo new >f;"
              "for format in '%a %b %e %T.%N %Z %Y' '%a, %d %b %Y %T.%N %z' '%T.%N' '%A %T.%N'; do"
              "  time=$(LC_ALL=C date -d @$now \"+$format\");"
              "  cat \".snapshots/$time/f\"; varve diff . \"$time\" 2>/dev/null;"
              "done | sort | uniq -c | xargs; cat '.snapshots/0 Minutes ago/f'"),
        "4 M f 4 old\nnew\n");
    assert_one_line(CLI_FAILED, "day or the month first", VARVE("diff", "mnt", "03/04/2026"));
    assert_one_line(CLI_FAILED, "minutes as min", VARVE("diff", "mnt", "1M-ago"));
    assert_one_line(CLI_FAILED, "months as mo", VARVE("retain", "mnt", "+monthly:12m"));
    assert_one_line(CLI_FAILED, "months as mo", VARVE("retain", "mnt", "+weekly:6m"));
    assert_one_line(CLI_FAILED, "has no unit", VARVE("retain", "mnt", "+max:200"));
}

static void test_snapshot_wins_over_the_time_that_its_name_spells(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; for name in Now '0 hours ago' today 1M-ago; do"
              "  echo \"$name\" >f; mkdir -p \".snapshots/$name\"; echo later >f;"
              "  test ! -L \".snapshots/$name\"; ls .snapshots | grep -x \"$name\" >/dev/null;"
              "  if mkdir \".snapshots/$name\" 2>/dev/null; then exit 1; fi;"
              "  varve restore f --at \"$name\" >/dev/null 2>&1; cmp f \".snapshots/$name/f\";"
              "  cat f; rmdir \".snapshots/$name\";"
              "done; test -L .snapshots/Now"),
        "Now\n0 hours ago\ntoday\n1M-ago\n");
}

/* The word is 0s since, unlike monday, that is within the store's life on any day. */
static void test_bare_word_is_a_time_only_to_commands_that_change_nothing(void **state) {
    cli_mount(*state);
    shell("echo a >mnt/f; mkdir past; test ! -e mnt/.snapshots/0s -a ! -e mnt/.varve/snapshots/0s");
    const char *const refusal = "there is no snapshot '0s'; if you mean a time";
    assert_one_line(CLI_FAILED, refusal, VARVE("restore", "mnt/f", "--at", "0s"));
    assert_one_line(CLI_FAILED, refusal, VARVE("undo", "mnt", "--since", "0s"));
    assert_one_line(CLI_FAILED, refusal, VARVE("snapshot", "create", "mnt", "s", "--at", "0s"));
    assert_one_line(CLI_FAILED, refusal, VARVE("branch", "create", "mnt", "b", "--at", "0s"));
    assert_one_line(CLI_FAILED, "nor a snapshot", VARVE("mount", "store", "past", "-o", "at=noon"));
    assert_contains(cli_ok(VARVE("diff", "mnt", "0s"))->err, "'0s' is ");
    assert_contains(cli_ok(VARVE("log", "mnt", "--since", "2h"))->out, "f\n");
}

/* Covering the file in /proc hides the system call, as Yama does. */
static void test_programs_that_accept_an_existing_directory_make_the_snapshot(void **state) {
    require_root();
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt/.snapshots; for hide in : 'mount --bind /dev/null /proc/$$/syscall'; do"
              "  make() { test -d Now; sh -ec \"$hide; exec \\\"\\$@\\\"\" - \"$@\";"
              "           ls | grep -x Now; rmdir Now; };"
              "  make mkdir -p Now;"
              "  make python3 -c 'import os; os.makedirs(\"Now\", exist_ok=True)';"
              "done | xargs"),
        "Now Now Now Now\n");
    shell("mkdir mnt/d; cd mnt/d/.varve/snapshots; test -d Now; ! mkdir -p Now");
}

static void test_mount_of_the_past_takes_the_snapshot_or_the_commands_own_zone(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("export TZ=NPT-5:45; mkdir past; echo old >mnt/f; time=$(date +%T.%N);"
              "show() { varve mount store past -o \"at=$time\" 2>/dev/null; cat past/f;"
              "         varve unmount past; };"
              "echo new >mnt/f; show; varve snapshot create mnt $time >/dev/null; show"),
        "old\nnew\n");
}

static void test_diff_from_before_the_store_starts_at_its_beginning(void **state) {
    cli_mount(*state);
    shell("mkdir mnt/d; echo a >mnt/d/f; echo b >mnt/gone; rm mnt/gone");
    for (int round = 0; round < 2; round++) {
        const struct command_result *const result = cli_ok(VARVE("diff", "mnt", "1y-ago"));
        assert_string_equal(result->out, "A\td/\nA\td/f\n");
        assert_contains(result->err, "before the store was made; starting at its beginning");
        shell("varve retain mnt all:0 --yes; varve gc mnt");
    }
    assert_contains(cli_ok(VARVE("diff", "mnt/d/f", "yesterday", "-p"))->out, "+a\n");
    assert_contains(cli_ok(VARVE("log", "mnt", "--since", "yesterday"))->out, "d/f\n");
}

static void test_weekly_and_monthly_tiers_are_stored_for_store_directory_and_table(void **state) {
    cli_mount(*state);
    shell("mkdir mnt/d; varve table create mnt t f:ttl=1.5h --retain all:1h+monthly:forever;"
          "varve retain mnt +weekly:1y; varve retain mnt +monthly:2y --path d");
    mount_rig_unmount(*state);
    assert_string_equal(shell("varve retain store; varve retain store --path d;"
                              "varve retain store --table t; varve copy store replica 2>/dev/null;"
                              "varve retain replica"),
                        "all:48h+hourly:14d+daily:90d+weekly:365d\n"
                        "all:48h+hourly:14d+daily:90d+weekly:365d+monthly:730d\n"
                        "all:1h+monthly:forever\n"
                        "all:48h+hourly:14d+daily:90d+weekly:365d\n");
    assert_one_line(CLI_FAILED, "keeps less", VARVE("retain", "store", "+weekly:6mo"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_paths_and_flags_take_the_same_spellings),
        CLI_TEST(test_snapshot_wins_over_the_time_that_its_name_spells),
        CLI_TEST(test_bare_word_is_a_time_only_to_commands_that_change_nothing),
        CLI_TEST(test_programs_that_accept_an_existing_directory_make_the_snapshot),
        CLI_TEST(test_mount_of_the_past_takes_the_snapshot_or_the_commands_own_zone),
        CLI_TEST(test_diff_from_before_the_store_starts_at_its_beginning),
        CLI_TEST(test_weekly_and_monthly_tiers_are_stored_for_store_directory_and_table),
    };
    return RUN_TESTS(tests);
}
