#include "tests/fs/views/shim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/mount_rig.h"
#include "tests/support/test.h"

struct shim *shim_start(const struct mount_rig *rig) {
    require_fuse();
    const struct path file = path_join(rig->folder.text, "shim");
    const int fd = assert_sys(open(file.text, O_CREAT | O_RDWR | O_CLOEXEC, 0600));
    assert_sys(ftruncate(fd, sizeof(struct shim)));
    struct shim *const shim = mmap(NULL, sizeof *shim, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(shim != MAP_FAILED);
    assert_sys(close(fd));
    assert_sys(setenv(SHIM_VARIABLE, file.text, 1));
    const char *const others = getenv("LD_PRELOAD"); /* With Ceph, a sanitizer needs one. */
    if (!others || !strstr(others, SHIM_LIBRARY))
        assert_sys(
            setenv("LD_PRELOAD", path_format("%s %s", SHIM_LIBRARY, others ? others : "").text, 1));
    const char *const asan = getenv("ASAN_OPTIONS"); /* The rig sets it anew for each test. */
    assert_non_null(asan);
    assert_sys(setenv("ASAN_OPTIONS", path_format("%s:verify_asan_link_order=0", asan).text, 1));
    return shim;
}

void shim_pass_time(struct shim *shim, int64_t seconds) {
    shim->uptime_offset_s += seconds;
    shim->clock_offset_s += seconds;
}

void shim_spare_later_processes(void) {
    const char *const all = getenv("LD_PRELOAD");
    const char *const ours = all ? strstr(all, SHIM_LIBRARY " ") : NULL;
    if (ours) assert_sys(setenv("LD_PRELOAD", ours + strlen(SHIM_LIBRARY " "), 1));
}

void shim_stop(struct shim *shim) {
    shim_spare_later_processes();
    assert_sys(munmap(shim, sizeof *shim));
}
