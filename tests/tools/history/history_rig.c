#include "tests/tools/history/history_rig.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "fs/core/fs.h"
#include "tests/support/rng.h"

const char *shell(const char *script) {
    static struct command_result result;
    if (command_run(&result, SCRIPT(script)) != 0) {
        test_fail("status %d from: %s\n%s%s", result.status, script, result.out, result.err);
    }
    return result.out;
}

void init_with_old_mark(const char *dir) {
    struct varve *db = NULL;
    struct fs *fs = NULL;
    struct fs_attr attr;
    const struct fs_new what = {.mode = S_IFDIR | 0755, .uid = getuid(), .gid = getgid()};
    assert_ok(
        varve_open("store", &(struct varve_options){.mode = VARVE_CREATE_NEW}, &db, &test_error));
    assert_ok(fs_open(db, &fs, &test_error));
    assert_ok(fs_create(fs, (struct fs_name){FS_ROOT_ID, dir}, &what, &attr));
    assert_ok(fs_set_xattr(fs, attr.id, FS_HISTORY_NAME, slice_of_string(FS_HISTORY_OFF), 0));
    assert_ok(fs_close(fs, &test_error));
    assert_ok(varve_close(db, &test_error));
}

int64_t wall_clock_ns(void) {
    struct timespec now;
    assert_sys(clock_gettime(CLOCK_REALTIME, &now));
    return now.tv_sec * VV_NS_PER_S + now.tv_nsec;
}

struct path time_spelled(int64_t ns) {
    return path_format("@%" PRId64 ".%09" PRId64, ns / VV_NS_PER_S, ns % VV_NS_PER_S);
}

struct path mark(const char *variable) {
    const struct path time = time_spelled(wall_clock_ns());
    assert_sys(setenv(variable, time.text, 1));
    return time;
}

void noise_write(const char *path, uint64_t seed, size_t size) {
    uint8_t *const bytes = test_alloc(size);
    struct rng rng = rng_fork(&(struct rng){seed}); /* Or the next seed would only shift it. */
    rng_fill(&rng, bytes, size);
    file_write(path, slice_of(bytes, size));
    free(bytes);
}

uint64_t store_bytes(const char *store) {
    /* A daemon may remove a file while find is looking. */
    const struct path script =
        path_format("find %s -ignore_readdir_race -type f ! -name varve.reserve -printf '%%s\\n' | "
                    "awk '{ sum += $1 } END { printf \"%%.0f\", sum }'",
                    store);
    return strtoull(shell(script.text), NULL, 10);
}

struct terminal terminal_open(void) {
    const int fd = assert_sys(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
    assert_sys(unlockpt(fd));
    return (struct terminal){fd, assert_sys(open(ptsname(fd), O_RDWR | O_NOCTTY | O_CLOEXEC))};
}

const char *terminal_close(struct terminal terminal) {
    static char shown[PATH_MAX];
    assert_sys(close(terminal.screen));
    size_t len = 0;
    for (ssize_t got; (got = read(terminal.fd, shown + len, sizeof shown - 1 - len)) > 0;) {
        len += (size_t)got;
    }
    shown[len] = '\0';
    assert_sys(close(terminal.fd));
    return shown;
}
