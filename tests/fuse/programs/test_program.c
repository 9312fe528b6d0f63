/* Usage: test_program SCRIPT
 * Has a script use a real program on a mount and check the result, then check it again after a
 * remount, when the page cache can hide nothing. common.sh has the script's side. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/tools/machine.h"

enum {
    EXIT_CANNOT_RUN = 77
};

static const char *script;

/* Not command_wait, whose minute a build on a busy machine may exceed. */
static void run_step(const char *step) {
    const pid_t child =
        command_start(ARGV("timeout", "240", "bash", "-c", "source \"$0\"; \"$1\"", script, step),
                      STDOUT_FILENO, STDERR_FILENO);
    int status = 0;
    assert_sys(waitpid(child, &status, 0));
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_CANNOT_RUN) {
        test_cannot_run("a program is missing; run 'scripts/packages test'");
    }
    if (status != 0) test_fail("%s: '%s' failed", script, step);
}

static void test_programs_work_is_right_before_and_after_a_remount(void **state) {
    require_root();
    assert_sys(setenv("VARVE", varve_command, 1));
    mount_rig_mount(*state, "allow_other");
    run_step("use");
    run_step("check");
    mount_rig_unmount(*state);
    mount_rig_mount(*state, "allow_other");
    run_step("check");
    mount_rig_unmount(*state);
}

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_FAILURE;
    script = argv[1];
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_programs_work_is_right_before_and_after_a_remount),
    };
    return RUN_TESTS(tests);
}
