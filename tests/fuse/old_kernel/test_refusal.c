/* A kernel that is too old for adopt. */
#include <sys/stat.h>

#include "fuse/kernel/mount_point.h"
#include "tests/support/mount_rig.h"
#include "tests/support/test.h"
#include "tests/support/wrap.h"

static uint64_t unknown_attributes;

WRAP(int, statx, int dir_fd, const char *path, int flags, unsigned mask, struct statx *out) {
    const int rc = REAL(statx)(dir_fd, path, flags, mask, out);
    if (rc == 0) out->stx_attributes_mask &= ~unknown_attributes;
    return rc;
}

static void test_only_adopt_refuses_linux_before_5_8(void **state) {
    const struct mount_rig *const rig = *state;
    require_fuse();
    assert_ok(mount_point_check_ahead(rig->store.text, rig->mount.text, &test_error));

    unknown_attributes = STATX_ATTR_MOUNT_ROOT;
    assert_ok(mount_point_check(rig->store.text, rig->mount.text, &test_error));
    assert_fails_saying(mount_point_check_ahead(rig->store.text, rig->mount.text, &test_error),
                        -ENOSYS, "needs Linux 5.8 or newer");
    unknown_attributes = 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_only_adopt_refuses_linux_before_5_8),
    };
    return RUN_TESTS(tests);
}
