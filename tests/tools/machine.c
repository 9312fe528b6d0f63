#include "tests/tools/machine.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define BIN "/usr/local/bin"

void require_root(void) {
    if (geteuid() != 0) test_cannot_run("this takes root");
}

void let_nobody_in(void) {
    require_root();
    assert_sys(chmod(".", 01777)); /* A sanitizer's report on nobody's daemon goes here too. */
    cli_ok(ARGV("install", "-m", "755", varve_command, "varve"));
}

void enter_own_machine(void) {
    static bool has_entered;
    let_nobody_in();
    require_fuse();
    if (has_entered) return;

    /* What was installed there stays out of sight, so the tests need nothing from it. */
    assert_sys(mount("tmpfs", BIN, "tmpfs", 0, "mode=755"));
    cli_ok(ARGV("install", "-m", "755", varve_command, BIN));

    struct stat device;
    assert_sys(stat("/dev/fuse", &device));
    assert_sys(mknod(BIN "/fuse", S_IFCHR, device.st_rdev));
    assert_sys(chmod(BIN "/fuse", 0666));
    assert_sys(mount(BIN "/fuse", "/dev/fuse", NULL, MS_BIND, NULL));
    has_entered = true;
}
