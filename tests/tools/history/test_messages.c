/* Messages name what the user can act on: paths that can be pasted, and who holds a mount. */
#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

/* `hold COMMAND...` leaves a process that has run the command's redirections, as $! and `sleep`.
 * `says` prints the message of a command that fails, with the folder as @ and that pid as PID. */
#define HELPERS                                                                                    \
    "hold() { \"$@\" >/dev/null 2>&1 &"                                                            \
    "         until [[ $(</proc/$!/comm) == sleep ]]; do sleep 0.01; done; };"                     \
    "release() { kill $!; wait $! || true; };"                                                     \
    "says() { { ! \"$@\"; } 2>&1 | sed \"s|^varve: ||; s|$PWD|@|g; s|pid ${!:-0})|PID)|\"; };"

static void test_paths_are_below_the_mount_that_was_named(void **state) {
    require_root();
    cli_mount(*state);
    assert_string_equal(
        shell(HELPERS "mkdir -p mnt/d/e bound; varve branch create mnt b 2>/dev/null;"
                      "varve retain mnt +daily:1y --path d >/dev/null;"
                      "mount --bind mnt/d/e bound; trap 'umount bound' EXIT;"
                      "says varve log mnt/d/x; says varve log bound/x; says varve log store/x;"
                      "says varve log mnt/.varve/branches/b/x;"
                      "says varve retain mnt/.varve/branches/b all:0 --path d | grep -o 'name.*';"
                      "varve retain bound --path . 2>&1 >/dev/null | sed \"s|$PWD|@|g\""),
        "no time that is kept has '@/mnt/d/x'; check the path\n"
        "no time that is kept has '@/bound/x'; check the path\n"
        "no time that is kept has '@/store/x'; check the path\n"
        "no time that is kept has '@/mnt/.varve/branches/b/x'; check the path\n"
        "name @/mnt/d to change them\n"
        "varve: @/bound follows @/store/d\n");
}

static void test_long_path_does_not_cut_off_the_remedy(void **state) {
    cli_mount(*state);
    assert_one_line(CLI_FAILED, "7'; check the path",
                    VARVE("log", path_format("mnt/%0250d", 7).text));
}

static void test_busy_mount_names_who_holds_it(void **state) {
    require_root();
    cli_mount(*state);
    assert_string_equal(
        shell(HELPERS "mkdir mnt/d; varve branch create mnt b 2>/dev/null;"
                      "hold sh -c 'cd mnt/d; exec sleep 99'; says varve unmount mnt; release;"
                      "hold sh -c 'exec sleep 99 3>mnt/f'; says varve unmount mnt; release;"
                      "hold sh -c 'exec sleep 99 3>mnt/.varve/branches/b/f';"
                      "says varve branch delete mnt b | grep -o 'sleep.*there'; release;"
                      "mount -t tmpfs none mnt/d; says varve unmount mnt; umount mnt/d"),
        "@/mnt is busy: sleep (PID) is in @/mnt/d; move that first\n"
        "@/mnt is busy: sleep (PID) has @/mnt/f open; end that first\n"
        "sleep (PID) has open files there\n"
        "@/mnt is busy: @/mnt/d is mounted in it; unmount that first\n");
}

static void test_store_that_a_container_keeps_open_names_its_process(void **state) {
    require_root();
    cli_mount(*state);
    const char *const said = shell(
        HELPERS "mkdir data; hold unshare -m --propagation private"
                " sh -c 'mount --bind mnt data; umount mnt; exec sleep 99';"
                "umount mnt; { says varve mount store mnt; says varve fsck store --repair; }"
                " | grep -c 'sleep (PID) has it mounted at @/data, in mount namespace'; release");
    assert_string_equal(said, "2\n");
    assert_int_equal(mount_rig_wait(*state), 0);
}

static void test_store_that_an_overlay_keeps_open_says_where_to_look(void **state) {
    require_root();
    cli_mount(*state);
    assert_contains(shell(HELPERS "mkdir mnt/{upper,work} lower merged; mount -t overlay overlay "
                                  "-o lowerdir=lower,upperdir=mnt/upper,workdir=mnt/work merged;"
                                  "umount mnt; says varve mount store mnt; umount merged"),
                    "an overlay or a loop device holds it (see 'findmnt -t overlay'");
    assert_int_equal(mount_rig_wait(*state), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_paths_are_below_the_mount_that_was_named),
        CLI_TEST(test_long_path_does_not_cut_off_the_remedy),
        CLI_TEST(test_busy_mount_names_who_holds_it),
        CLI_TEST(test_store_that_a_container_keeps_open_names_its_process),
        CLI_TEST(test_store_that_an_overlay_keeps_open_says_where_to_look),
    };
    return RUN_TESTS(tests);
}
