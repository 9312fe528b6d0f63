#include "tests/tools/mount/adopt_rig.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const char tree_script[] = VARVE_SOURCE_DIR "/tests/fuse/programs/tree";

void shell(const char *script) {
    cli_ok(ARGV("sh", "-ec", script));
}

void make_folder(void) {
    require_root();
    require_fuse();
    cli_ok(ARGV(tree_script, "make", "work"));
    remember_folder();
}

void remember_folder(void) {
    text_write("remembered", cli_ok(ARGV(tree_script, "describe", "work"))->out);
}

void assert_as_remembered(const char *path) {
    assert_text("remembered", cli_ok(ARGV(tree_script, "describe", path))->out);
}

void assert_adopted(struct mount_rig *rig) {
    cli_adopt_daemon(rig, "work");
    assert_as_remembered("work");
    assert_as_remembered(ASIDE);
    assert_errno(access(STAGED, F_OK), ENOENT);
    cli_ok(VARVE("unmount", "work"));
    assert_int_equal(mount_rig_wait(rig), 0);
}

void undo_adoption(void) {
    assert_sys(rename(ASIDE, "work"));
    tree_remove(STORE);
}

pid_t start_and_stop(const char *const argv[]) {
    const int fd = assert_sys(open("message", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    const pid_t child = command_start(argv, fd, fd);
    assert_sys(close(fd));
    int status = 0;
    assert_sys(waitpid(child, &status, WUNTRACED));
    assert_true(WIFSTOPPED(status));
    return child;
}

int continue_to_end(pid_t child) {
    assert_sys(kill(child, SIGCONT));
    return command_wait(child);
}
