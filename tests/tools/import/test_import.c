/* Imports of many batches: all or nothing for a bad file, and an exact account of any other end. */
#include "tests/support/small_disk.h"
#include "tests/tools/import/import_rig.h"

#define FLAGS " --key id --family f"

/* Writes "in": about a KiB in each row, which hardly compresses. */
static void write_rows(int count) {
    noise_write("noise", 1, (size_t)count * 750);
    shell("{ echo id,v; base64 -w 1000 noise | nl -n rz -s ,; } >in");
}

static void test_fault_in_the_last_line_of_a_pipe_leaves_the_table_alone(void **state) {
    (void)state;
    write_rows(10000);
    shell("varve table create store t f");
    assert_script_fails("{ cat in; printf 'big,%016777217d\\n' 0; } | "
                        "varve table import store t -" FLAGS,
                        "standard input: line 10002: a value of 16777217 bytes is over the limit");
    assert_script_fails("printf 'id,v\\n%032769d,1' 0 | varve table import store t -" FLAGS,
                        "line 2: a row key of 32769 bytes is over the limit");
    assert_script_fails("TMPDIR=missing varve table import store t in" FLAGS,
                        "cannot make a temporary file in missing");
    assert_string_equal(cells_of("t"), "");
}

/* One key comes so often that its part of the hashes takes two passes. */
static void test_repeats_are_exact_when_they_take_several_passes(void **state) {
    (void)state;
    assert_contains(shell("{ echo id; seq 2000; seq 530000 | sed c7; seq 2000; } | "
                          "varve table import store t -" FLAGS " 2>&1"),
                    " 532000 repeated keys, first on line 2002 (as on line 8)");
}

static void test_store_that_fills_up_holds_just_the_lines_that_are_reported(void **state) {
    small_disk_mount(*state, DISK_TMPFS, 16);
    write_rows(24000);
    shell(
        "varve init disk/store; varve table create disk/store t f\n"
        "if varve table import disk/store t in" FLAGS " 2>report; then exit 1; fi; cat report\n"
        "lines=$(sed -n 's/.*the file is imported up to line \\([0-9]*\\);.*/\\1/p' report)\n"
        "varve table export disk/store t --raw | tail -n +2 >got\n"
        "sed -n \"2,${lines}p\" in | cmp - got\n"
        "[[ $(varve table export disk/store t --at \"$(sed -n 's/.*--at //p' report)\") == row ]]");
}

/* strace sends the signal as the command takes it over, which is just before the first batch. */
static void test_interrupted_import_says_how_far_it_came(void **state) {
    (void)state;
    text_write("in", "id,v\n1,2\n");
    shell("varve table create store u f --no-history");
    assert_script_fails("export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0\n"
                        "trace='strace -o calls -e trace=rt_sigaction'\n"
                        "$trace varve table import store t in" FLAGS " 2>/dev/null\n"
                        "n=$(grep -n '(SIGTERM' calls | tail -1 | cut -d: -f1)\n"
                        "$trace -e inject=rt_sigaction:signal=TERM:when=$n "
                        "varve table import store u in" FLAGS,
                        "interrupted; nothing was imported; import it again to finish\n");
    assert_string_equal(cells_of("u"), "");
}

static void test_no_cell_is_written_to_a_temporary_file_in_the_clear(void **state) {
    (void)state;
    shell("export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 TMPDIR=$PWD/scratch; mkdir scratch\n"
          "trace() { strace -o calls -y -s 999 -e trace=write \"$@\"; grep /scratch/ calls >>seen; "
          "}\n"
          "printf 'id,v\\n1,swordfish\\n' | trace varve table import store t -" FLAGS "\n"
          "trace varve table export store t >out; grep -q swordfish out\n"
          "(($(wc -l <seen) >= 3)); if grep swordfish seen; then exit 1; fi");
}

static void test_mounted_store_takes_an_import_and_gives_it_back(void **state) {
    cli_mount(*state);
    write_rows(10000);
    shell("mv in mnt/in; varve table import mnt t mnt/in" FLAGS "\n"
          "varve table export store t --raw | tail -n +2 | cmp - <(tail -n +2 mnt/in)");
}

static void test_terminal_shows_progress_and_no_cells_control_bytes(void **state) {
    (void)state;
    text_write("in", "id,v\n1,\033[2J\n");
    const struct terminal terminal = terminal_open();
    const char *const script = "varve table import store t in" FLAGS
                               "; varve table export store t >out; varve table export store t";
    const pid_t command = command_start(SCRIPT(script), terminal.screen, terminal.screen);
    assert_int_equal(command_wait(command), 0);
    const char *const shown = terminal_close(terminal);
    assert_contains(shown, "importing: 0 of 1 cells");
    assert_contains(shown, "\r\033[Kvarve: imported 1 row");
    assert_contains(shown, "exporting: 0 cells");
    assert_contains(shown, "\n1,\\x1b[2J\r\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IMPORT_TEST(test_fault_in_the_last_line_of_a_pipe_leaves_the_table_alone),
        IMPORT_TEST(test_repeats_are_exact_when_they_take_several_passes),
        CLI_TEST(test_store_that_fills_up_holds_just_the_lines_that_are_reported),
        IMPORT_TEST(test_interrupted_import_says_how_far_it_came),
        IMPORT_TEST(test_no_cell_is_written_to_a_temporary_file_in_the_clear),
        IMPORT_TEST(test_mounted_store_takes_an_import_and_gives_it_back),
        IMPORT_TEST(test_terminal_shows_progress_and_no_cells_control_bytes),
    };
    return RUN_TESTS(tests);
}
