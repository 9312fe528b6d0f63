/* Commands on a real mount that has a very deep tree. tests/fs/undo/test_growth.c has how their
 * work grows. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

enum {
    LEVELS = 2100 /* No path to the bottom fits in PATH_MAX. */
};

/* Returns a descriptor of the deepest directory. */
static int descend(const char *top, bool makes) {
    int dir = assert_sys(open(top, O_PATH | O_CLOEXEC));
    for (int i = 0; i < LEVELS; i++) {
        if (makes) assert_sys(mkdirat(dir, "a", 0755));
        const int below = assert_sys(openat(dir, "a", O_PATH | O_CLOEXEC));
        assert_sys(close(dir));
        dir = below;
    }
    return dir;
}

static void assert_bottom_has_file(const char *top) {
    const int dir = descend(top, false);
    assert_sys(faccessat(dir, "f", F_OK, 0));
    assert_sys(close(dir));
}

static void assert_queries_reach_the_bottom(void) {
    assert_contains(shell("varve du mnt"), " 7 B\t");
    assert_string_equal(shell("varve diff mnt $EMPTY $FULL | wc -l"), "2101\n");
    assert_string_equal(shell("varve log mnt | grep -c '\tcreated\t.*a/f$'"), "1\n");
    assert_string_equal(shell("varve purge mnt/a --dry-run | wc -l"), "2101\n");
    shell("varve fsck mnt; varve copy mnt replica; varve fsck replica");
}

static void test_deep_tree_disables_no_command_whether_live_or_deleted(void **state) {
    cli_mount(*state);
    mark("EMPTY");
    const int dir = descend("mnt", true);
    const int file = assert_sys(openat(dir, "f", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    assert_int_equal(write(file, "7 bytes", 7), 7);
    assert_sys(close(file));
    assert_sys(close(dir));
    const struct path full = mark("FULL");
    assert_queries_reach_the_bottom();

    shell("varve restore mnt --at $EMPTY; test ! -e mnt/a");
    assert_queries_reach_the_bottom();
    assert_bottom_has_file(path_join("mnt/.snapshots", full.text).text);
    assert_bottom_has_file("mnt/.versions");

    shell("varve restore mnt --at $FULL");
    assert_bottom_has_file("mnt");
    shell("varve purge mnt/a --yes; test ! -e mnt/a -a ! -e mnt/.versions/a; varve fsck mnt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_deep_tree_disables_no_command_whether_live_or_deleted),
    };
    return RUN_TESTS(tests);
}
